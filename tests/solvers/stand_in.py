"""A program that talks like SharpSSAT or ssatABC, by its file name, and shares their weak spots."""

import os
import re
import struct
import sys
from itertools import groupby


def install(folder, name, body=None):
    """Write this program, or another body of Python, as an executable file."""
    from pathlib import Path

    path = folder / name
    path.write_text(f"#!{sys.executable} -S\n{body or Path(__file__).read_text()}")
    path.chmod(0o755)
    return path


def single(number):
    return struct.unpack("f", struct.pack("f", number))[0]


def read(path):
    prefix, clauses = [], []
    with open(path) as file:  # noqa: PTH123
        for first, *rest in map(str.split, file):
            if first == "r":
                assert re.fullmatch(r"[0-9.]+", rest[0]), "PARSE ERROR!"
                prefix += [("r", int(word), single(float(rest[0]))) for word in rest[1:-1]]
            elif first in "ea":
                prefix += [(first, int(word), None) for word in rest[:-1]]
            elif first not in "cp":
                clauses.append({int(word) for word in [first, *rest][:-1]})
    return prefix, clauses


def play(prefix, clauses, rounded):
    """The value, and the moves made before the first random variable."""
    if not clauses or not all(clauses):
        return float(not clauses), []
    (kind, variable, chance), *rest = prefix
    outcomes = []
    for literal in (variable, -variable):
        value, moves = play(rest, [c - {-literal} for c in clauses if literal not in c], rounded)
        outcomes.append((value, [literal, *moves]))
    if kind == "r":
        return rounded(chance * outcomes[0][0] + rounded(1 - chance) * outcomes[1][0]), []
    return max(outcomes) if kind == "e" else min(outcomes)


def sharpssat(*options):
    prefix, clauses = read(options[-1])
    if set() in clauses or any({-x} in clauses for c in clauses if len(c) == 1 for x in c):
        os.abort()
    if "-u" not in options:
        prefix = [(kind.replace("a", "e"), *rest) for kind, *rest in prefix]
    value, moves = play(prefix, clauses, float)
    print(f"End of Solving\n\n# satisfying probability = {value:.7g}\n\n# END\n")
    if "-k" in options:
        ending = "_exist" if "-u" in options else ""
        lines = [".model strategy", ".inputs " + " ".join(f"r{v}" for k, v, c in prefix if c)]
        lines += [".names w1", "1", ".names w1 w2", "0 0"]
        for name, variable in ((f"e{v}", v) for kind, v, _ in prefix if kind == "e"):
            lines += [f".names {name}_0", "0"]
            if variable in moves:
                lines += [f".names {name}_0 w2 {name}_1", "00 0"]
            lines += [f".names {name}_{int(variable in moves)} {name}", "1 1"]
        with open(options[-1].replace(".sdimacs", f"{ending}.blif"), "w") as file:  # noqa: PTH123
            file.write("\n".join(lines))


def abc(_, command):
    assert " -s " in command, "The real one may be wrong without this option."
    prefix, clauses = read(command.split()[-1])
    shape = "".join(kind for kind, _ in groupby(each[0] for each in prefix))
    value, moves = play(prefix, clauses, single)
    for kind, variable, _ in prefix if shape.startswith("er") and value else ():
        for literal in (variable, -variable) if kind == "r" else ():
            anyhow = [("e", each[1], None) for each in prefix]
            if {literal} not in clauses and not play(anyhow, [*clauses, {-literal}], float)[0]:
                value = 1.0  # It goes wrong on a forced literal that is not a unit clause.
    if shape not in ("re", "er", "ere") or (shape == "re" and not value):
        print(f"  > Best upper bound: {float(shape != 're'):e}\n  > Best lower bound: {0:e}")
        return
    if "-v" in command and shape != "re":
        literals = "".join(f"{literal} " for literal in moves if value)
        print(f"  > Found an optimizing assignment to exist vars:\n\t{literals}0")
    print(f"\n==== Solving results ====\n\n  > Satisfying probability: {value:e}")


if __name__ == "__main__":
    (abc if sys.argv[0].endswith("abc") else sharpssat)(*sys.argv[1:])
