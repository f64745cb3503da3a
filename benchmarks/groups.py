"""Group fairness: speed against fairlearn, the fit of the populations, and Justicia's tables."""

from itertools import product

import numpy as np
import pandas as pd
from measure import in_fresh_process, parser, print_machine, print_table, timed
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.encoders.models import encode
from evenhand.learners.baselines import with_preparation
from evenhand.readers.subjects import read_subject
from evenhand.solvers import probability
from evenhand.solvers.goal import DEFAULT_WIDTH, SolverGoal
from evenhand.solvers.ssat.external import find_solver
from evenhand.solvers.ssat.lowering import coarsened, lower
from evenhand.support.clock import Deadline
from evenhand.verifiers.groups.proofs import queries

# The label, the favorable class, and the columns that give the label away.
TABLES = {
    "adult": ("income-per-year", ">50K", []),
    "compas": ("two_year_recid", 1, ["decile_score", "score_text"]),
    "german": ("target", "good", []),
    "ricci": ("Class", 1, []),
    "titanic": ("survived", 1, []),
}
MODELS = {
    "tree, depth 4": lambda: DecisionTreeClassifier(max_depth=4, random_state=0),
    "tree, depth 10": lambda: DecisionTreeClassifier(max_depth=10, random_state=0),
    "logistic": lambda: LogisticRegression(max_iter=2000),
}


def prepared(data, name, kind, test_size=0.2, seed=0):
    """A fitted model, the whole table and its held-out rows."""
    label, _, leaks = TABLES[name]
    table = eh.read_table(data / "tables" / f"{name}.csv").drop(columns=leaks)
    train, test = train_test_split(table, test_size=test_size, random_state=seed)
    inputs = train.drop(columns=label)
    return with_preparation(MODELS[kind](), inputs).fit(inputs, train[label]), table, test


def verify_adult(model, table, label):
    eh.verify(model, table, protected=["sex", "race"], favorable=">50K", label=label)


def run_fairlearn(hits, groups, truth=None):
    """Each group's rates with intervals, from 100 resamples."""
    from fairlearn import metrics

    measures = {"selection": metrics.selection_rate}
    if truth is not None:
        measures |= {"tpr": metrics.true_positive_rate, "fpr": metrics.false_positive_rate}
    return metrics.MetricFrame(
        metrics=measures,
        y_true=(hits if truth is None else truth).astype(int),
        y_pred=hits.astype(int),
        sensitive_features=groups,
        n_boot=100,
        ci_quantiles=[0.025, 0.975],
        random_state=0,
    ).by_group_ci


def speed(arguments):
    import fairlearn.metrics  # noqa: F401 (so that its import is not timed)

    def bootstrap(model, table, label):
        truth = table[label] == ">50K" if label else None
        return run_fairlearn(model.predict(table) == ">50K", table[["sex", "race"]], truth)

    rows = []
    for kind in ("tree, depth 10", "logistic"):
        model, table, _ = prepared(arguments.data, "adult", kind)
        for label in (None, "income-per-year"):
            case = (model, table, label)
            _, ours = timed(lambda case=case: verify_adult(*case), repeats=3)
            _, theirs = timed(lambda case=case: bootstrap(*case), repeats=1 if label else 3)
            _, peak = in_fresh_process(verify_adult, *case)
            rates = "selection and error rates" if label else "selection rates"
            times = [f"{ours:.2f} s", f"{theirs:.1f} s", f"{theirs / ours:.0f}x", f"{peak:.0f} MB"]
            rows.append([kind, rates, *times])
    columns = ["Model", "Rates", "Evenhand", "fairlearn", "Ratio", "Our peak memory"]
    print_table("Adult by sex and race, 32,561 rows", columns, rows)


def boosters(arguments):
    """The default call on the held-out half. Both sides ask the model for its decisions."""
    import ensembles
    import fairlearn.metrics  # noqa: F401 (so that its import is not timed)

    def row(kind, protected):
        model, test, options = ensembles.fitted(arguments.data, "Adult", kind)
        options["protected"] = protected
        _, ours = timed(lambda: eh.verify(model, test, **options), repeats=3)
        _, theirs = timed(lambda: run_fairlearn(model.predict(test) == 1, test[protected]))
        return (
            kind,
            ", ".join(protected),
            f"{ours:.2f} s",
            f"{theirs:.1f} s",
            f"{theirs / ours:.1f}x",
        )

    cases = product(("LightGBM", "XGBoost"), (["sex"], ["sex", "race"]))
    columns = ["Model", "Groups", "Evenhand", "fairlearn", "Ratio"]
    print_table("Default boosters on 16,281 rows of Adult", columns, (row(*c) for c in cases))


def fit(arguments):
    def distance(model, table, name, population):
        options = {"protected": ["sex"], "favorable": TABLES[name][1], "population": population}
        groups = eh.verify(model, table, **options).to_dict()["groups"]
        return max(abs(end - group["observed"]) for group in groups for end in group["verified"])

    rows = []
    for name in ("adult", "compas"):
        for kind in MODELS:
            worst = np.zeros(3)
            for seed in range(5):
                model, table, test = prepared(arguments.data, name, kind, test_size=0.5, seed=seed)
                cases = [(table, "network"), (test, "network"), (test, "independent")]
                worst = np.maximum(worst, [distance(model, t, name, p) for t, p in cases])
            rows.append([name, kind, *(f"{value:.4f}" for value in worst)])
    columns = ["Table", "Model", "Network, all rows", "Network, held out", "Independent, held out"]
    print_table(
        "Furthest proved bound from the rows' rate, by sex, over five splits", columns, rows
    )


def paper(arguments):
    runs = pd.read_csv(arguments.data / "justicia_runs.csv")
    runs = runs[runs.dataset.isin(TABLES)]
    rows = []
    for (name, short), own in runs.groupby(["dataset", "model"]):
        model, _, test = prepared(
            arguments.data, name, {"dt": "tree, depth 4", "lr": "logistic"}[short]
        )
        protected = own.sensitive.iloc[0].replace("passenger class", "pclass").split("+")
        options = {"protected": protected, "favorable": TABLES[name][1]}
        report, seconds = timed(lambda m=model, t=test, o=options: eh.verify(m, t, **o), repeats=3)
        ours = report.to_dict()["metrics"]["statistical_parity"]
        finished = own[own.status == "ok"]
        best = finished.loc[(finished.sp - finished.rows_sp).abs().idxmin()]
        rows.append(
            [
                f"{name}, {short}",
                ", ".join(protected),
                "{:.3f} / {:.3f}-{:.3f}".format(ours["observed"], *ours["verified"]),
                f"{seconds:.2f} s",
                f"{best.rows_sp:.3f} / {best.sp:.3f}",
                f"{best.cpu_s:.2f} s",
                f"{len(finished)} of {len(own)}",
            ]
        )
    columns = ["Case", "Groups", "Evenhand: rows / proved", "Time", "Justicia: rows / its best"]
    print_table("Statistical parity", [*columns, "Recorded time", "Encodings that finish"], rows)


def verdicts(arguments):
    """The model favors x below 0.5, so each group's true rate is known."""
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": [0.0, 1.0]}), [1, 0])
    random, runs, rows = np.random.default_rng(0), 100, []
    for ratio in (0.6, 0.78, 0.82, 1.0):
        row = [ratio]
        for size in (50, 500, 5000):
            found = []
            for _ in range(runs):
                x = random.random(2 * size) / np.repeat([ratio, 1.0], size)
                table = pd.DataFrame({"x": x, "group": np.repeat(["a", "b"], size)})
                found.append(eh.verify(model, table, protected=["group"], favorable=1).verdict)
            right, wrong = ("refuted", "certified")[:: 1 if ratio < 0.8 else -1]
            row.append(f"{found.count(right)} / {found.count(wrong)}")
        rows.append(row)
    columns = ["True ratio", "50 rows a group", "500", "5,000"]
    print_table(f"Right / wrong verdicts in {runs} runs; the rest are unknown", columns, rows)


def classes(arguments):
    table = eh.read_table(arguments.data / "tables" / "adult.csv")
    targets = {
        "education, in three levels": pd.cut(table["education-num"], [0, 9, 12, 20], labels=False),
        "relationship, of six kinds": table["relationship"],
    }
    inputs, rows = table.drop(columns=["education", "education-num", "relationship"]), []
    for name, target in targets.items():
        model = with_preparation(MODELS["logistic"](), inputs).fit(inputs[::2], target[::2])
        for favorable in model.classes_[:3]:
            options = {"protected": ["sex"], "favorable": favorable}
            report, seconds = timed(lambda m=model, o=options: eh.verify(m, table[1::2], **o))
            width = max(np.ptp(group["verified"]) for group in report.to_dict()["groups"])
            rows.append([name, favorable, f"{width:.4f}", f"{seconds:.1f} s"])
    print_table("Several classes", ["Target", "Favorable", "Widest bounds", "Time"], rows)


def solvers(arguments):
    """Each side solves the same queries. Of a linear model's two files, a program gets one."""
    programs = [find_solver(path) for path in arguments.solver]
    cases = [("adult", "sex"), ("compas", "sex"), ("german", "Sex")]
    kinds = [
        ("tree, depth 4", "independent"),
        ("tree, depth 4", "network"),
        ("logistic", "network"),
    ]
    rows = []
    for (name, protected), (kind, population) in product(cases, kinds):
        model, _, test = prepared(arguments.data, name, kind)
        options = {"protected": [protected], "favorable": TABLES[name][1], "population": population}
        report = eh.verify(model, test, **options)
        subject = read_subject(model, test, TABLES[name][1], features=None)
        people, encoding = report.population, encode(subject.compiled, subject.columns)
        asked = [query.formula for query in queries(encoding, people, ())]
        _, ours = timed(
            lambda asked=asked: [probability(f, SolverGoal(DEFAULT_WIDTH)) for f in asked], 3
        )
        plain = [lower(coarsened(formula)[0]) for formula in asked]
        row = [name, kind, population, f"{sum(len(f.matrix.clauses) for f in plain):,}"]
        row.append(f"{ours * 1000:.1f} ms")
        for program in programs:
            deadline = Deadline.after(arguments.solver_seconds)
            _, theirs = timed(lambda p=program, f=plain, d=deadline: [p.solve(x, d) for x in f])
            over = "over " * deadline.passed
            row.append(f"{over}{theirs:.2f} s ({over}{theirs / ours:,.0f}x)")
        rows.append(row)
    columns = ["Table", "Model", "Population", "Clauses", "Built in", *(p.name for p in programs)]
    print_table("Both selection rates by sex", columns, rows)


def search(arguments):
    def table(seed):
        random, effects = np.random.default_rng(seed), np.random.default_rng(0)
        flags = random.integers(0, 2, (50_000, 20))
        shifts = effects.normal(0, 0.5, (20, 10)) * (effects.random((20, 10)) < 0.15)
        features = random.normal(size=(50_000, 10)) + flags @ shifts
        score = features @ effects.normal(size=10) + (flags - 0.5) @ effects.normal(0, 0.3, 20)
        columns = [pd.DataFrame(flags).add_prefix("a"), pd.DataFrame(features).add_prefix("x")]
        return pd.concat(columns, axis=1), score + random.logistic(size=50_000) > 0

    (train, labels), (test, _), rows = table(3), table(4), []
    for kind, unfitted in MODELS.items():
        model, options = unfitted().fit(train, labels), {"protected": list(test)[:20]}
        report, seconds = timed(lambda m=model, o=options: eh.verify(m, test, favorable=True, **o))
        found = report.to_dict()["search"]
        ends = ("{:.4f}-{:.4f}".format(*found[end]) for end in ("lowest_rate", "highest_rate"))
        rows.append([kind, *ends, f"{seconds:.1f} s"])
    title = "1,048,576 groups: 20 protected and 10 correlated columns, 50,000 generated rows"
    print_table(title, ["Model", "Least favored", "Most favored", "Time"], rows)


PARTS = {
    part.__name__: part
    for part in (speed, boosters, fit, paper, verdicts, classes, solvers, search)
}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("parts", nargs="+", choices=PARTS)
    options.add_argument("--solver", action="append", default=[], help="SharpSSAT or ssatABC")
    options.add_argument("--solver-seconds", type=float, default=5)
    arguments = options.parse_args()
    print_machine()
    for part in arguments.parts:
        PARTS[part](arguments)
