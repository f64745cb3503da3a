"""Nearest neighbors: the tables of the FairKNN paper beside ours, speed, and memory."""

import contextlib
import io
import json
import os
import runpy
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from measure import in_fresh_process, parser, print_machine, print_table, timed
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier

import evenhand as eh

NOTIONS = {
    "flip": "Flips",
    "flip+individual": "+ protected",
    "flip+individual+epsilon": "+ tolerance",
}
RACE = {"compas": "race_other", "adult": "race"}

# Percent certified in Li, Wang and Wang (CAV 2023), tables 3 and 4.
PAPER_RATES = {
    ("salary", "sex"): (33.3, 33.3, 33.3),
    ("student", "sex"): (60.0, 44.6, 32.3),
    ("german", "sex"): (48.0, 44.0, 43.0),
    ("compas", "race"): (95.0, 62.4, 56.4),
    ("compas", "sex"): (95.0, 65.3, 59.4),
    ("adult", "race"): (76.2, 65.3, 53.5),
    ("adult", "sex"): (76.2, 52.5, 43.6),
}
PAPER_GROUPS = {
    "compas": {"White men": 61.9, "White women": 100.0, "Other men": 52.2, "Other women": 60.0},
    "adult": {"White men": 35.3, "White women": 33.3, "Other men": 33.3, "Other women": 66.7},
}
# The columns are standardized. These are the signs that the paper reads as White and as male.
WHITE_AND_MALE = {"compas": (1, -1), "adult": (-1, 1)}


class Dataset:
    def __init__(self, data, name):
        self.settings = json.loads((data / "knn" / "settings.json").read_text())[name]
        self.train, self.test = (
            pd.read_csv(data / "knn" / f"{name}_{part}.csv") for part in ("train", "test")
        )
        self.columns = {"sex": next(iter(self.settings["protected"])), "race": RACE.get(name)}

    def certify(self, vary=(), tolerance=False, search=True):
        ks = self.settings["k_candidates"]
        learner = KNeighborsClassifier(ks[0])
        return eh.certify(
            GridSearchCV(learner, {"n_neighbors": ks}, cv=KFold(10)) if search else learner,
            self.train,
            self.test,
            label="label",
            bias=f"flip({self.settings['n']})",
            vary=[self.columns[each] for each in vary],
            tolerance=self.settings["epsilon"] if tolerance else None,
        )


def rates(arguments):
    tool = pd.read_csv(arguments.data / "knn" / "reference.csv", index_col=[0, 1])["certified"]
    rows = []
    for (name, protected), published in PAPER_RATES.items():
        dataset = Dataset(arguments.data, name)
        for step, (setting, notion) in enumerate(NOTIONS.items()):
            report = dataset.certify(vary=[protected] * (step > 0), tolerance=step == 2)
            counts, size = Counter(row.verdict for row in report.rows), len(report.rows)
            rows.append(
                [
                    f"{name} ({protected})",
                    notion,
                    size,
                    f"{published[step]}%",
                    tool[name, setting] if protected == "sex" or not step else None,
                    f"{counts['certified']} ({counts['certified'] / size:.1%})",
                    counts["refuted"],
                    counts["unknown"],
                ]
            )
    columns = ["Data", "Notion", "Rows", "Paper", "Its tool", "Certified", "Refuted", "Unknown"]
    print_table("Rows certified", columns, rows)


def exactness(arguments):
    """Brute force over the tests' random tables, on seeds that the tests do not use."""
    sys.path.insert(0, str(Path(__file__).parent.parent))
    from tests.verifiers.neighbors import oracle

    rows = []
    for name, draw, tables in [
        ("Flips, vary and tolerance, fixed K", oracle.flip_case, 300),
        ("The same with the search for K", oracle.search_case, 120),
        ("Miss and fake", oracle.row_case, 300),
        ("Miss or fake, refitting a scaler", oracle.scaled_case, 60),
    ]:
        cases = [draw(np.random.default_rng(2000 + seed)) for seed in range(tables)]
        robust, certified, unknown = sum(map(oracle.check, cases))
        size = sum(len(case.queries) for case in cases)
        rows.append([name, size, robust, f"{certified} ({certified / robust:.1%})", unknown])
    print_table("Against brute force", ["Case", "Rows", "Robust", "Certified", "Unknown"], rows)

    rows = []
    for name, ks, folds in [("own_label_a", [2, 7], 7), ("own_label_b", [3, 9], 10)]:
        learner = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": ks}, cv=KFold(folds))
        tables = (arguments.data / "knn" / f"{name}_{part}.csv" for part in ("train", "test"))
        (row,) = eh.certify(learner, *tables, label="label", bias="flip(1)").to_dict()["rows"]
        rows.append([name, row["verdict"], json.dumps(row.get("witness"))])
    print_table("Where the paper's bound is unsound", ["Table", "Verdict", "Witness"], rows)


def groups(arguments):
    rows = []
    for name, published in PAPER_GROUPS.items():
        dataset = Dataset(arguments.data, name)
        report = dataset.certify(vary=["race", "sex"], tolerance=True)
        signs = np.sign(dataset.test[[dataset.columns["race"], dataset.columns["sex"]]].to_numpy())
        is_white, is_male = (signs == WHITE_AND_MALE[name]).T
        members = np.where(is_white, "White ", "Other ") + np.where(is_male, "men", "women")
        verdicts = np.array([row.verdict.value for row in report.rows])
        for group, share in published.items():
            own = verdicts[members == group]
            shares = [f"{np.mean(own == each):.1%}" for each in ("certified", "refuted", "unknown")]
            rows.append([name, group, len(own), f"{share}%", *shares])
    columns = ["Data", "Group", "Rows", "Paper", "Certified", "Refuted", "Unknown"]
    print_table("By group: flips, any race and sex, and the tolerance", columns, rows)


def run_fairknn(folder, dataset, arrays):
    """Its own script on the split's saved arrays, in this process so that no import is timed."""
    settings, columns = dataset.settings, list(dataset.train.columns)
    weights = {
        int(label): weight for label, weight in settings["class_weights_in_cv_error"].items()
    }
    options = [
        arrays,
        weights,
        10,
        settings["k_candidates"],
        [columns.index(name) for name in settings["protected"]],
        0.01,
        [columns.index(name) for name in settings["epsilon"]],
        settings["n"],
    ]
    given, sys.argv = sys.argv, ["our_all.py", *map(str, options)]
    with contextlib.redirect_stdout(io.StringIO()):
        result = runpy.run_path(str(folder / "our_all.py"), run_name="__main__")
    sys.argv = given
    return result["test_cnt"] - len(result["unfair_indicies"])


def speed(arguments):
    Dataset(arguments.data, "german").certify()  # Loads the compiled loops.
    adult = Dataset(arguments.data, "adult")
    report, ours = timed(lambda: adult.certify(vary=["sex"], tolerance=True), repeats=2)
    counts = Counter(row.verdict for row in report.rows)
    rows = [["Evenhand", counts["certified"], counts["refuted"], f"{ours:.1f}", 1]]
    if arguments.peer:
        arrays = arguments.peer / "fair_datasets" / "adult-10.npy"
        certified, theirs = timed(lambda: run_fairknn(arguments.peer, adult, arrays))
        rows.append(["FairKNN", certified, 0, f"{theirs:.1f}", f"{theirs / ours:.0f}"])
    else:
        rows.append(["FairKNN", None, None, None, None])
    columns = ["Tool", "Certified", "Refuted", "Seconds", "Ratio"]
    print_table("Adult, 101 rows, all three notions, with the search for K", columns, rows)


def certify_enlarged(data, size, search):
    """Adult's rows drawn with replacement, with noise on one column so that they differ."""
    dataset, random = Dataset(data, "adult"), np.random.default_rng(0)
    dataset.train = dataset.train.sample(size, replace=True, random_state=0)
    dataset.train["fnlwgt"] += random.normal(0, 0.1, size)
    dataset.test = dataset.test[:20]
    return timed(lambda: dataset.certify(vary=["sex"], tolerance=True, search=search))[1]


def memory(arguments):
    rows = []
    for search in (False, True):
        for size in (15_000, 50_000, 150_000):
            seconds, peak = in_fresh_process(certify_enlarged, arguments.data, size, search)
            k = "470 to 510, by 10 folds" if search else 470
            rows.append([k, f"{size:,}", f"{peak:,.0f}", f"{seconds:.1f}"])
    columns = ["K", "Training rows", "Peak MB", "Seconds"]
    print_table("Enlarged Adult, 20 rows, all three notions", columns, rows)


PARTS = {part.__name__: part for part in (rates, groups, exactness, speed, memory)}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("parts", nargs="+", choices=PARTS)
    options.add_argument(
        "--peer",
        type=Path,
        default=os.environ.get("FAIRKNN"),
        help="a checkout of YannanLiCS/FairKNN, which imports z3; by default $FAIRKNN",
    )
    arguments = options.parse_args()
    print_machine()
    for name in arguments.parts:
        PARTS[name](arguments)
