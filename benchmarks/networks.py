"""The proved share of inputs whose decision depends on a protected value, beside FairQuant.

Both tools draw each input evenly from its whole numbers. Undecided is the upper bound less the
lower. `verify_individual` starts afresh with ever longer time limits, until it has halved
FairQuant's undecided share or has had FairQuant's own time. Times leave out imports and compiling.
"""

import argparse
import math
import re
import subprocess
import tempfile
from pathlib import Path

import measure
import numpy as np
import pandas as pd
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import LabelBinarizer

import evenhand as eh

PROTECTED = {"AC": 8, "BM": 0, "GC": 11, "compas": 3}
LEAST_ROWS = 1000
LIMITS = [1, 4, 16, 64]
RESULT = re.compile(r"([\d.]+) sec.*fal_rate: ([\d.]+)%, und_rate: ([\d.]+)%", re.DOTALL)


def read_network(path):
    """The model in a .nnet file, and each input's least and greatest values."""
    lines = [line for line in path.read_text().splitlines() if line and not line.startswith("//")]
    rows = [np.array(line.strip().rstrip(",").split(","), dtype=float) for line in lines]
    sizes, rest = rows[1].astype(int), iter(rows[7:])
    model = MLPClassifier(tuple(sizes[1:-1]))
    model.coefs_, model.intercepts_ = [], []
    for size in sizes[1:]:
        model.coefs_.append(np.column_stack([next(rest) for _ in range(size)]))
        model.intercepts_.append(np.concatenate([next(rest) for _ in range(size)]))
    model.n_layers_, model.n_outputs_, model.out_activation_ = len(sizes), 1, "logistic"
    model._label_binarizer = LabelBinarizer().fit([0, 1])
    model.classes_, model.n_features_in_ = np.array([0, 1]), sizes[0]
    model.feature_names_in_ = np.array([f"x{at}" for at in range(sizes[0])], dtype=object)
    return model, rows[3].astype(int), rows[4].astype(int)


def even_table(names, lows, highs, protected):
    """In each group, every value of a column comes equally often, give or take one row."""
    random, sizes = np.random.default_rng(0), highs - lows + 1
    count = min(math.lcm(*sizes.tolist()), int(sizes.max() * np.ceil(LEAST_ROWS / sizes.max())))
    steps = np.arange(count)[:, None] * sizes // count
    table = pd.DataFrame(lows + random.permuted(steps, axis=0), columns=names)
    ends = lows[protected], highs[protected]
    return pd.concat([table.assign(**{names[protected]: end}) for end in ends], ignore_index=True)


def by_fairquant(path, protected, arguments):
    """Its seconds, and its falsified and undecided percentages. None if it passes the cap."""
    saved = arguments.results / "res" / f"{path.stem}-{protected}.txt"
    if not saved.exists():
        saved.parent.mkdir(parents=True, exist_ok=True)
        command = [arguments.fairquant.resolve(), path.resolve(), str(protected)]
        try:
            subprocess.run(
                command,
                cwd=arguments.results,
                timeout=arguments.cap,
                capture_output=True,
                check=True,
            )
        except subprocess.TimeoutExpired:
            return None
    return [float(each) for each in RESULT.search(saved.read_text()).groups()]


def by_evenhand(path, protected, seconds):
    """Its seconds, and its bounds as percentages."""
    model, lows, highs = read_network(path)
    names = list(model.feature_names_in_)
    table = even_table(names, lows, highs, protected)
    options = {"protected": [names[protected]], "population": "independent", "time_limit": seconds}
    report, taken = measure.timed(lambda: eh.verify_individual(model, table, **options))
    return taken, 100 * np.array(report.to_dict()["share"]["verified"] or [0, 1])


def rows(paths, arguments):
    halved = []
    for path in paths:
        protected = PROTECTED[path.stem.split("-")[0]]
        if (peer := by_fairquant(path, protected, arguments)) is None:
            yield path.stem, f"over {arguments.cap:g}", *[None] * 6
            continue
        seconds, falsified, undecided = peer
        for limit in [*(each for each in LIMITS if 2 * each < seconds), seconds]:
            taken, (lower, upper) = by_evenhand(path, protected, limit)
            if is_halved := upper - lower <= undecided / 2 + 1e-9:
                break
        halved.append(is_halved)
        theirs = f"{seconds:.2f}", f"{falsified:.2f} to {falsified + undecided:.2f}", undecided
        ours = f"{taken:.2f}", f"{lower:.2f} to {upper:.2f}", f"{upper - lower:.2f}"
        yield path.stem, *theirs, *ours, "yes" if halved[-1] else "no"
    yield "All", *[None] * 6, f"{sum(halved)} of {len(paths)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", type=Path, help="FairQuant's folder of models")
    parser.add_argument("--fairquant", type=Path, required=True, help="its network_test program")
    parser.add_argument("--results", type=Path, help="a folder that keeps FairQuant's results")
    parser.add_argument("--cap", type=float, default=4, help="the most seconds for FairQuant")
    parser.add_argument("--only", default="", help="a pattern for the networks' names")
    arguments = parser.parse_args()
    found = arguments.networks.glob("*/*.nnet")
    paths = sorted(
        (each for each in found if re.match(arguments.only, each.stem)),
        key=lambda each: (each.parent, len(each.stem), each.stem),
    )
    measure.print_machine()
    by_evenhand(paths[0], PROTECTED[paths[0].stem.split("-")[0]], 1)  # Loads the modules.
    figures = ["s", "share, %", "undecided, %"]
    columns = [f"{tool} {each}" for tool in ("FairQuant", "Evenhand") for each in figures]
    with tempfile.TemporaryDirectory() as folder:
        arguments.results = arguments.results or Path(folder)
        title = "The share of inputs that are treated unequally"
        measure.print_table(title, ["Network", *columns, "Halved"], rows(paths, arguments))


if __name__ == "__main__":
    main()
