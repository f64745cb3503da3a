"""`repair` on ten splits beside fairlearn and OxonFair, and its wrong certificates."""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from lightgbm import LGBMClassifier
from measure import parser, print_machine, print_table, timed
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh

TABLES, LEARNERS = ("adult", "compas", "law_school"), ("lightgbm", "logistic")
OPTIONS = {"label": "y", "protected": ["low"], "favorable": 1, "min_ratio": 0.8}


def read(data, name):
    """The inputs, the label `y`, and `low`: whether a row is in the less favored group."""
    table = pd.read_csv(data / "tables" / f"{name}.csv")
    if name == "adult":
        good, low = table.pop("income-per-year") == ">50K", table.pop("sex") == "Female"
        table = table.drop(columns=["fnlwgt", "education"])
    elif name == "compas":
        table = table[table["race"].isin(["African-American", "Caucasian"])]
        table = table.drop(columns=["decile_score", "score_text", "days_b_screening_arrest"])
        good, low = table.pop("two_year_recid") == 0, table.pop("race") == "African-American"
    else:
        table = table[table["race"].isin([3, 7])].dropna()
        good, low = table.pop("pass_bar") == 1, table.pop("race") == 3
    texts = table.columns.difference(table.select_dtypes("number").columns)
    return table.astype(dict.fromkeys(texts, "category")).assign(y=good * 1, low=low * 1)


def learner_for(kind, table):
    if kind == "lightgbm":
        return LGBMClassifier(verbose=-1, n_jobs=1)
    texts = list(table.select_dtypes("category"))
    encode = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    prepare = make_column_transformer((encode, texts), remainder=StandardScaler())
    return make_pipeline(prepare, LogisticRegression(max_iter=1000))


def splits(table, count):
    return (train_test_split(table, test_size=0.3, random_state=seed) for seed in range(count))


def inputs_of(table):
    return table.drop(columns=["y", "low"])


def figures(chances, test):
    """The less favored group's rate over the other's, which may pass 1, and the accuracy."""
    low = test["low"].to_numpy() == 1
    accuracy = np.where(test["y"], chances, 1 - chances).mean()
    return chances[low].mean() / chances[~low].mean(), accuracy


def ours(learner, train, test):
    """The figures are of the chosen model, whether or not it is certified."""
    report, seconds = timed(lambda: eh.repair(learner, train, test=test, **OPTIONS))
    found = report.to_dict()
    rates = {each["group"]["low"]: each["observed"] for each in found["groups"]}
    own = rates[1] / rates[0], found["accuracy"], found["before"]["accuracy"]
    return *own, report.verdict == "certified", seconds


def reductions(learner, train, test, bound):
    """The expected figures of its randomized model, and the time to fit it."""
    rows, fresh = inputs_of(train), inputs_of(test)

    def fit():
        nonlocal rows, fresh, learner
        if hasattr(learner, "steps"):  # As for us, the transformers are fitted once.
            prepare, learner = clone(learner[0]).fit(rows), learner[-1]
            rows, fresh = prepare.transform(rows), prepare.transform(fresh)
        moment = DemographicParity(ratio_bound=bound, ratio_bound_slack=0.001)
        model = ExponentiatedGradient(learner, moment)
        return model.fit(rows, train["y"], sensitive_features=train["low"])

    model, seconds = timed(fit)
    return *figures(model._pmf_predict(fresh)[:, 1], test), seconds


def inferred_groups(learner, train, test, ratios):
    """OxonFair's figures at each of these ratios, with its thresholds set on 30% of `train`."""
    import oxonfair
    from oxonfair import group_metrics

    fitting, tuning = train_test_split(train, test_size=0.3, random_state=0)
    label, group = (clone(learner).fit(inputs_of(fitting), fitting[own]) for own in ("y", "low"))
    known, fresh = (
        oxonfair.DataDict(own["y"].to_numpy(), inputs_of(own), own["low"].to_numpy())
        for own in (tuning, test)
    )
    model, found = oxonfair.FairPredictor(label, known, inferred_groups=group), []
    for at, ratio in enumerate(ratios):
        model.fit(group_metrics.accuracy, group_metrics.disparate_impact, ratio, recompute=not at)
        found.append(figures(np.asarray(model.predict(fresh)), test))
    return found


def accuracy_at(ratio, points):
    """On the line through a peer's mean figures. Past their ends, that of the nearest."""
    ratios, accuracies = np.array(sorted(map(tuple, points))).T[:2]
    beyond = "" if ratios[0] <= ratio <= ratios[-1] else f" at {ratio.clip(*ratios[[0, -1]]):.3f}"
    return f"{np.interp(ratio, ratios, accuracies):.2%}{beyond}"


def rows_of_results(arguments):
    for name in arguments.tables:
        table = read(arguments.data, name)
        for kind in arguments.learners:
            learner, parts = learner_for(kind, table), list(splits(table, arguments.splits))
            ratio, accuracy, plain, passed, seconds = np.mean([ours(learner, *p) for p in parts], 0)
            row = [name, kind, f"{round(passed * len(parts))} of {len(parts)}", f"{ratio:.3f}"]
            row += [f"{plain:.2%}", f"{accuracy:.2%}", f"{seconds:.2f}"]
            if "peers" in arguments.parts:
                runs = [[reductions(learner, *p, b) for b in arguments.bounds] for p in parts]
                points = np.mean(runs, axis=0)
                nearest = points[abs(points[:, 0] - ratio).argmin(), 2]
                row += [accuracy_at(ratio, points), f"{nearest:.2f}", f"{nearest / seconds:.1f}"]
                runs = [inferred_groups(learner, *p, np.linspace(0.8, 0.99, 8)) for p in parts]
                row.append(accuracy_at(ratio, np.mean(runs, axis=0)))
            yield row


def people(count, random, gap, hidden=0.0):
    """Skill differs by `gap` between the groups. `hidden` of the strong in one group hide it."""
    low = random.random(count) < 0.4
    skill, proxy = random.normal(-gap * low), random.normal(1.0 * low)
    table = pd.DataFrame({"skill": skill, "proxy": proxy, "low": low * 1.0})
    table["y"] = (skill + random.normal(0, 0.6, count) > 0) * 1
    is_hidden = ~low & (skill > 0) & (random.random(count) < hidden)
    return table.assign(low=table["low"].mask(is_hidden)), low


def rows_of_simulations(runs):
    """The truth is a certified model's ratio among 200,000 more people, whose groups are known.

    The search leaves room, so few of its models are unfair. In the last cases, the test rows have a
    wider gap than the training rows, which puts the chosen model just below the limit.
    """
    logistic, tree = LogisticRegression(), DecisionTreeClassifier(max_depth=4)
    cases = {
        "logistic": (logistic, 0.6, 0.0),
        "tree": (tree, 0.6, 0.0),
        "some groups missing": (logistic, 0.6, 0.1),
        "logistic, wider gap in the test": (logistic, 0.83, 0.0),
        "tree, wider gap in the test": (tree, 0.83, 0.0),
    }
    for name, (learner, gap, hidden) in cases.items():
        random = np.random.default_rng(0)
        everyone, low = people(200_000, random, gap)
        certified = wrong = 0
        for _ in range(runs):
            train, test = (people(2000, random, own, hidden)[0] for own in (0.6, gap))
            if model := eh.repair(learner, train, test=test, **OPTIONS).model:
                favored = model.predict(inputs_of(everyone))
                rates = favored[low].mean(), favored[~low].mean()
                certified, wrong = certified + 1, wrong + (min(rates) < 0.8 * max(rates))
        yield [name, runs, certified, f"{wrong} ({wrong / runs:.1%})"]


def main():
    options = parser(__doc__)
    parts = ("splits", "peers", "wrong")
    options.add_argument("--parts", nargs="+", choices=parts, default=["splits", "wrong"])
    options.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES[:1])
    options.add_argument("--learners", nargs="+", choices=LEARNERS, default=LEARNERS[:1])
    options.add_argument("--splits", type=int, default=10)
    options.add_argument("--runs", type=int, default=40, help="of each simulation")
    options.add_argument("--bounds", nargs="+", type=float, default=[0.9, 1.0], help="fairlearn's")
    options.add_argument("--oxonfair", type=Path, help="a folder that it is installed in")
    arguments = options.parse_args()
    sys.path += [str(arguments.oxonfair)] * bool(arguments.oxonfair)
    warnings.simplefilter("ignore")
    print_machine()
    if {"splits", "peers"} & set(arguments.parts):
        columns = ["Table", "Learner", "Certified", "Ratio", "Plain", "Repaired", "Seconds"]
        if "peers" in arguments.parts:
            columns += ["Reductions", "Their seconds", "Times as fast", "OxonFair"]
        title = "Mean accuracy on the 30% held out, with the peers' at the same ratio"
        print_table(title, columns, rows_of_results(arguments))
    if "wrong" in arguments.parts:
        columns = ["Case", "Runs", "Certified", "Certified but not fair"]
        print_table("Simulations", columns, rows_of_simulations(arguments.runs))


if __name__ == "__main__":
    main()
