"""Proof files on Adult by sex: their size, and the time to write and to check them.

No other tool writes proofs of these claims, so the proved ranges stand beside the report's own.
"""

import json
import sys
import tempfile
from pathlib import Path

from measure import parser, print_machine, print_table, run, timed
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand import checker
from evenhand.learners.baselines import with_preparation

MODELS = {
    "Tree, depth 10": DecisionTreeClassifier(max_depth=10, random_state=0),
    "Logistic regression": LogisticRegression(max_iter=500),
    "50 boosted trees": GradientBoostingClassifier(n_estimators=50, random_state=0),
}
VERDICTS = {status: verdict for verdict, status in checker.STATUS.items()}


def ranges(groups):
    return ", ".join("{:.3f} to {:.3f}".format(*group["verified"]) for group in groups)


def measured(report, path):
    try:
        _, seconds = timed(lambda: report.save_proof(path))
    except eh.InputError:
        return [report.population_verdict, "no proof", *[None] * 5]
    checked = run([sys.executable, "-IS", checker.__file__, path], cap=120)
    return [
        report.population_verdict,
        VERDICTS.get(checked.status, "rejected"),
        ranges(report.to_dict()["groups"]),
        ranges(json.loads(path.read_text())["claim"]["groups"]),
        f"{path.stat().st_size / 1e6:.2f}",
        f"{seconds:.1f}",
        f"{checked.seconds:.1f}",
    ]


def rows(data, limits, path):
    table = eh.read_table(data / "tables" / "adult.csv").drop(columns="fnlwgt")
    truth = (table.pop("income-per-year") == ">50K").astype(int)
    train, test, labels, _ = train_test_split(table, truth, test_size=0.5, random_state=0)
    for name, classifier in MODELS.items():
        model = with_preparation(classifier, train).fit(train, labels)
        for limit in limits:
            report = eh.verify(model, test, protected=["sex"], favorable=1, min_ratio=limit)
            yield [name, limit, *measured(report, path)]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--min-ratio", type=float, nargs="+", default=[0.8, 0.25])
    options = arguments.parse_args()
    print_machine()
    columns = ["Model", "Limit", "Report", "Checker", "Report's rates", "Proof's rates"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            "Proofs on Adult by sex (targets: decided, under 50 MB, checked in under 60 s)",
            [*columns, "MB", "Write (s)", "Check (s)"],
            rows(options.data, options.min_ratio, Path(folder) / "proof.json"),
        )
