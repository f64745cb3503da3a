"""Ensembles and networks: the default call, and the width of the proved bounds against time."""

import re
import warnings

import numpy as np
from joblib.externals.loky import get_reusable_executor
from lightgbm import LGBMClassifier
from measure import in_fresh_process, parser, print_machine, print_table, timed
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from xgboost import XGBClassifier

import evenhand as eh
from evenhand.learners.baselines import with_preparation
from evenhand.solvers.ensembles import depth_first

MODELS = {
    "50 boosted trees, depth 3": lambda: GradientBoostingClassifier(
        n_estimators=50, random_state=0
    ),
    "LightGBM": lambda: LGBMClassifier(verbose=-1),
    "XGBoost": XGBClassifier,
    "Forest, depth 8": lambda: RandomForestClassifier(max_depth=8, random_state=0),
    "Forest, unlimited": lambda: RandomForestClassifier(random_state=0),
    "LightGBM, 500 trees": lambda: LGBMClassifier(n_estimators=500, verbose=-1),
    "Network, 32 and 16 units": lambda: MLPClassifier((32, 16), max_iter=50, random_state=0),
}
USUAL = list(MODELS)[:4]


def read(data, name):
    """The inputs, whether each row's outcome is the favorable one, and the protected column."""
    files = {"COMPAS": "compas", "Law School": "law_school", "Communities": "communities"}
    table = eh.read_table(data / "tables" / f"{files.get(name, 'adult')}.csv")
    if name == "COMPAS":
        table = table.drop(columns=["decile_score", "score_text"])
        return table, table.pop("two_year_recid") == 0, {"protected": ["sex"]}
    if name == "Law School":
        return table, table.pop("pass_bar") == 1, {"protected": ["sex"]}
    if name == "Communities":
        table = table.dropna(axis=1)
        violence = table.pop("ViolentCrimesPerPop")
        groups = {"protected": ["racepctblack"], "bins": {"racepctblack": [0.06]}}
        return table, violence <= violence.median(), groups
    table = table if name == "Adult with fnlwgt" else table.drop(columns="fnlwgt")
    return table, table.pop("income-per-year") == ">50K", {"protected": ["sex"]}


def fitted(data, name, kind):
    """A model trained on half of the rows, and the arguments that verify it on the others."""
    table, truth, groups = read(data, name)
    train, test, labels, _ = train_test_split(table, truth, test_size=0.5, random_state=0)
    model = with_preparation(MODELS[kind](), train).set_params(prepare__sparse_threshold=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(train, labels.astype(int)), test, groups | {"favorable": 1}


def run(model, test, options, limit):
    """Seconds, the report, and its widest bounds. The compiled engine is loaded beforehand."""
    if limit:
        depth_first.load()
    report, seconds = timed(lambda: eh.verify(model, test, time_limit=limit, **options).to_dict())
    return seconds, report, max(np.ptp(each["verified"]) for each in report["groups"])


def measure(model, test, options, limits):
    seconds, report, width = run(model, test, options, None)
    cells = [f"{seconds:.1f}", report["verdict"], _shown(width)]
    for limit in limits:
        if width <= 0.005:
            cells.append("")
            continue
        seconds, _, width = run(model, test, options, limit)
        cells.append(_shown(width) + (f" at {seconds:.1f} s" if width <= 0.005 else ""))
    # This process would otherwise wait minutes for joblib's idle workers.
    get_reusable_executor(reuse=True).shutdown(kill_workers=True)
    return cells


def _shown(width):
    return f"{width:.2g}" if width else "exact"


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--limits", type=float, nargs="*", default=[3, 30], help="in seconds")
    arguments.add_argument("--only", default="", help="a pattern to find in 'table: model'")
    arguments.add_argument("--jobs", type=int, help="n_jobs of each call")
    arguments = arguments.parse_args()
    cases = [("Adult", kind) for kind in MODELS]
    others = ("Adult with fnlwgt", "COMPAS", "Law School", "Communities")
    cases += [(name, kind) for name in others for kind in USUAL]
    print_machine()

    def rows():
        for name, kind in cases:
            if re.search(arguments.only, f"{name}: {kind}"):
                model, test, options = fitted(arguments.data, name, kind)
                options["n_jobs"] = arguments.jobs
                cells, peak = in_fresh_process(measure, model, test, options, arguments.limits)
                yield [name, kind, *cells, f"{peak:.0f}"]

    limits = [f"In {limit:g} s" for limit in arguments.limits]
    columns = ["Table", "Model", "Default, s", "Verdict", "Width", *limits, "MB"]
    print_table("The wider of the two groups' bounds", columns, rows())


if __name__ == "__main__":
    main()
