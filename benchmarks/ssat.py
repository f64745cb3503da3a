"""The built-in SSAT solver: the reference values, and its time beside SharpSSAT's."""

import csv
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

from groups import TABLES, prepared
from measure import parser, print_machine, print_table, timed
from overview_inputs import formula_text

import evenhand as eh
from evenhand.solvers.ssat.solver import load_compiled

# From NTU-ALComLab/ssat-benchmarks, picked by SharpSSAT's time alone. Within a family they are in
# order of that time, and every second one was held out of all tuning.
HARDER = {
    "er-random-k-CNF": [
        "rand-4-40-200-20.71",
        "rand-5-30-180-15.51",
        "rand-5-30-120-15.41",
        "rand-4-50-300-25.100",
        "rand-4-40-120-20.64",
        "rand-4-40-160-20.66",
        "rand-6-30-240-15.56",
        "rand-8-30-210-15.41",
    ],
    "ere-MPEC": ["ere-dec-0.125-0.10", "ere-cavlc-0.125-0.10"],
    "ere-ToiletA": [
        "toilet_a_06_01.8",
        "toilet_a_08_01.6",
        "toilet_a_06_05.3",
        "toilet_a_08_05.2",
        "toilet_a_06_01.9",
        "toilet_a_06_01.12",
        "toilet_a_08_01.7",
        "toilet_a_06_01.10",
        "toilet_a_08_01.8",
        "toilet_a_06_01.11",
    ],
    "ere-conformant": ["cube_c3_ser--opt-6_", "ring_r3_ser--opt-8_"],
    "ere-sand-castle": ["SC-13", "SC-14", "SC-15", "SC-16", "SC-17", "SC-18"],
    "re-PEC": ["re-dec-0.125-0.10", "re-cavlc-0.125-0.10"],
    "re-random-k-CNF": [
        "rand-8-30-210-15.144",
        "rand-9-30-240-15.142",
        "rand-9-30-300-15.153",
        "rand-7-30-270-15.158",
        "rand-6-30-240-15.158",
        "rand-8-30-300-15.155",
        "rand-4-40-120-20.163",
        "rand-4-50-250-25.190",
    ],
    "re-strategic-company": ["x25.14", "x25.19", "x25.9", "x25.4", "x30.14", "x30.19"],
}
# From the benchmarks of NTU-ALComLab/ClauSSat. They were divided before any was run.
FAMILIES = {
    "Tuned on": ["Adder", "Counter", "Tree", "arbiter", "ev-pr-4x4-log", "k_branch_n", "tlc"],
    "Held out": [
        "Connect2",
        "RobotsD2",
        "gttt_3x3",
        "k_ph_p",
        "Planning-CTE/depots",
        "Planning-CTE/pipesnotankage",
    ],
}
FILES_EACH = 4
FAMILY_SECONDS = 5
TIME_LIMIT = 60
# SharpSSAT reads probabilities in single precision and prints seven digits.
TOLERANCE = 1e-5


def agrees(ours, theirs, tolerance=TOLERANCE):
    return ours is not None and abs(ours - theirs) <= tolerance * theirs


def reference(options):
    folder = options.data / "ssat"
    with (folder / "reference.csv").open() as file:
        rows = list(csv.DictReader(file))
    times, matches = [], 0
    for row in rows:
        report, seconds = timed(
            lambda row=row: eh.solve(folder / row["file"], time_limit=TIME_LIMIT)
        )
        tolerance = 1e-12 if row["exact"] == "True" else TOLERANCE
        matches += agrees(report.probability, float(row["probability"]), tolerance)
        times.append(seconds)
    print_table(
        "Reference values",
        ["Instances", "Match", "Within 10 s", "Slowest, s", "All together, s"],
        [
            [
                len(rows),
                matches,
                sum(t <= 10 for t in times),
                f"{max(times):.2f}",
                f"{sum(times):.2f}",
            ]
        ],
    )


def run_sharpssat(program, path, cap=None):
    command = [Path(shutil.which(program) or program).resolve(), "-s", "-p", path.resolve()]
    with tempfile.TemporaryDirectory() as folder:  # It writes a file where it runs.
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, check=True, timeout=cap, cwd=folder
            )
        except subprocess.TimeoutExpired:
            return None
    return float(re.search(r"satisfying probability = (\S+)", done.stdout)[1])


def harder(options):
    if options.instances is None:
        print("\nThe harder instances need --instances.")
        return
    peer = options.sharpssat
    if peer:
        trivial = options.instances / "ere-sand-castle" / "SC-1.sdimacs"
        peer_start_up = timed(lambda: run_sharpssat(peer, trivial), repeats=5)[1]
    groups = defaultdict(list)
    for family, names in HARDER.items():
        for position, name in enumerate(names):
            path = options.instances / family / f"{name}.sdimacs"
            report, ours = timed(lambda path=path: eh.solve(path, time_limit=TIME_LIMIT))
            theirs = None
            if peer:
                value, theirs = timed(lambda path=path: run_sharpssat(peer, path))
                theirs -= peer_start_up
                if not agrees(report.probability, value):
                    sys.exit(f"{name}: we say {report.probability} and SharpSSAT says {value}.")
            print(
                f"{name}: {ours:.3f} s" + (f", SharpSSAT {theirs:.3f} s" if peer else ""),
                file=sys.stderr,
            )
            for group in (family, "Held out" if position % 2 else "Tuned on", "All"):
                groups[group].append((ours, theirs))
    print_table(
        "Harder instances (geometric means)",
        ["Family", "Instances", "Ours, s", "SharpSSAT, s", "Ours / SharpSSAT", "We are faster on"],
        [summary(group, groups[group]) for group in (*HARDER, "Tuned on", "Held out", "All")],
    )


def summary(group, times):
    ours, theirs = zip(*times, strict=True)
    row = [group, len(times), f"{geometric_mean(ours):.3f}"]
    if None in theirs:
        return [*row, None, None, None]
    ratio = geometric_mean(ours) / geometric_mean(theirs)
    return [*row, f"{geometric_mean(theirs):.3f}", f"{ratio:.2f}", sum(a < b for a, b in times)]


def evenly_by_size(folder):
    paths = sorted(folder.glob("*.sdimacs"), key=lambda path: (path.stat().st_size, path.name))
    return [paths[at * (len(paths) - 1) // (FILES_EACH - 1)] for at in range(FILES_EACH)]


def race(path, peer):
    """Our seconds and the peer's, its start-up included. None where time ran out."""
    report, ours = timed(lambda: eh.solve(path, time_limit=FAMILY_SECONDS))
    value, theirs = timed(lambda: run_sharpssat(peer, path, FAMILY_SECONDS))
    if None not in (report.probability, value) and not agrees(report.probability, value):
        sys.exit(f"{path.name}: we say {report.probability} and SharpSSAT says {value}.")
    print(f"{path.name}: {ours:.3f} s, SharpSSAT {theirs:.3f} s", file=sys.stderr)
    return None if report.probability is None else ours, None if value is None else theirs


def tally(name, times):
    """The ratio is over the files that either solved, with the limit for the one that did not."""
    solved = [sum(seconds is not None for seconds in side) for side in zip(*times, strict=True)]
    ratios = [(a or FAMILY_SECONDS) / (b or FAMILY_SECONDS) for a, b in times if a or b]
    return [name, len(times), *solved, f"{geometric_mean(ratios):.2f}" if ratios else None]


def families(options):
    if not (options.families and options.sharpssat):
        print("\nThe other families need --families and --sharpssat.")
        return
    rows, everything = [], []
    for group, names in FAMILIES.items():
        together = []
        for name in names:
            paths = evenly_by_size(options.families / name / "sdimacs")
            times = [race(path, options.sharpssat) for path in paths]
            rows.append(tally(name, times))
            together += times
        rows.append(tally(f"**{group}**", together))
        everything += together
    print_table(
        f"Other families, {FAMILY_SECONDS} s a file (target: more solved, at a ratio of 0.5)",
        ["Family", "Files", "We solve", "SharpSSAT solves", "Ours / SharpSSAT"],
        [*rows, tally("**All**", everything)],
    )


def shapes(options):
    def row(name, formula, target):
        report, seconds = timed(lambda: eh.solve(formula, time_limit=TIME_LIMIT))
        return [name, report.probability, f"{seconds:.2f}", target]

    rows = [
        row(f"A chain of {size:,} variables", formula_text(size), "Near linear")
        for size in (200, 2_000, 20_000)
    ]
    variables = " ".join(map(str, range(1, 20_001)))
    clause = f"p cnf 20000 1\nr 0.0001 {variables} 0\n{variables} 0\n"
    rows.append(row("One clause of 20,000 literals", clause, "1 s"))
    for name, protected in [("german", "Sex"), ("compas", "sex"), ("adult", "sex")]:
        model, _, test = prepared(options.data, name, "logistic")
        with tempfile.TemporaryDirectory() as folder:
            eh.verify(model, test, protected=[protected], favorable=TABLES[name][1], export=folder)
            rows.append(row(f"Logistic, {name}", min(Path(folder).glob("*.sdimacs")), "Solved"))
    print_table(
        "Easy shapes, and exported queries", ["Formula", "Value", "Seconds", "Target"], rows
    )


PARTS = {"reference": reference, "shapes": shapes, "harder": harder, "families": families}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--part", choices=PARTS, action="append", help="default: all")
    arguments.add_argument("--instances", type=Path, help="a copy of ssat-benchmarks")
    arguments.add_argument("--families", type=Path, help="ClauSSat's folder of benchmarks")
    arguments.add_argument("--sharpssat", default=os.environ.get("SHARPSSAT"), help="the program")
    chosen = arguments.parse_args()
    print_machine()
    load_compiled()  # So that no instance pays for the start-up.
    for part in chosen.part or PARTS:
        PARTS[part](chosen)
