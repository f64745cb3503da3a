"""Linear models under flipped labels, and the fairness verdict under bias.

No other tool certifies logistic regression or a fairness metric against biased labels, so each
bound is shown beside what a retrained witness reaches.
"""

from functools import partial

import pandas as pd
from measure import in_fresh_process, parser, print_machine, print_table, timed
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh

LEARNERS = {
    "ridge": make_pipeline(StandardScaler(), RidgeClassifier()),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
    "tree of depth 1": DecisionTreeClassifier(max_depth=1),
    "tree of depth 2": DecisionTreeClassifier(max_depth=2),
}
ROW_RUNS = [
    ("ridge", "adult", 0.1),
    ("logistic", "compas", 0.4),
    ("logistic", "compas", 1),
    ("logistic", "drug", 0.4),
    ("logistic", "adult", 0.1),
]
MORE_RUNS = [("logistic", name, share) for name in ("compas", "drug") for share in (0.1, 0.2, 0.7)]


def tables(data, name):
    return [pd.read_csv(data / "tree_bias" / f"{name}_{part}.csv") for part in ("train", "test")]


def decide_rows(data, learner, name, share):
    train, test = tables(data, name)
    if learner == "ridge":  # The published test table has 500 rows, so 500 more are held out.
        train, test = train[:-500], pd.concat([test, train[-500:]])
    work = partial(
        eh.certify, LEARNERS[learner], train, test, label="label", bias=f"flip({share}%)"
    )
    report, seconds = timed(work)
    shares = [f"{report.to_dict()[key]:.1%}" for key in ("certified", "refuted", "unknown")]
    return [learner, name, f"{share}%", len(test), *shares, f"{seconds:.1f}"]


def row_lines(data, runs):
    for run in runs:
        line, peak = in_fresh_process(decide_rows, data, *run)
        yield [*line, f"{peak:.0f}"]


def fairness_lines(data, learners):
    options = {"label": "label", "bias": "flip(0.4%)", "favorable": 0, "min_ratio": 0.8}
    for learner in learners:
        work = partial(eh.certify, LEARNERS[learner], *tables(data, "compas"), **options)
        report, seconds = timed(partial(work, protected=["african_american"]))
        ratio = report.to_dict()["fairness"]["metrics"]["disparate_impact"]
        figures = ratio["given"], ratio["reached"], ratio["proved"][0], ratio["counted"][0]
        yield [learner, *(f"{each:.3f}" for each in figures), f"{seconds:.1f}"]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--all", action="store_true", help="more budgets and learners")
    options = arguments.parse_args()
    print_machine()
    print_table(
        "Predictions under flipped labels",
        ["Model", "Data", "Flips", "Rows", "Certified", "Refuted", "Unknown", "Seconds", "Peak MB"],
        row_lines(options.data, ROW_RUNS + MORE_RUNS * options.all),
    )
    print_table(
        "The least disparate impact by race on COMPAS, under 0.4% flips",
        ["Model", "As given", "Witness", "Proved", "By counting", "Seconds"],
        fairness_lines(options.data, [n for n in LEARNERS if options.all or n != "logistic"]),
    )


if __name__ == "__main__":
    main()
