"""The experiments of the Justicia paper: accuracy, scaling, mitigation and stability."""

import numpy as np
import pandas as pd
from groups import MODELS, TABLES, prepared
from measure import parser, print_machine, print_table, timed
from scipy.stats import norm
from sklearn.model_selection import train_test_split

import evenhand as eh
from evenhand.learners.baselines import with_preparation


def middle(report, metric="disparate_impact"):
    return np.mean(report.to_dict()["metrics"][metric]["verified"] or np.nan)


def accuracy(data):
    """Health insurance by fitness and income, after the paper's first example, with our numbers."""
    fitness = {"under 40": (0.7, 0.1), "40 or more": (0.3, 0.15)}
    income = {"under 40": (0.3, 0.1), "40 or more": (0.7, 0.1)}
    people = eh.DeclaredPopulation(
        {
            "age": eh.Categorical(dict.fromkeys(fitness, 0.5)),
            "fitness": eh.Given("age", {age: eh.Normal(*own) for age, own in fitness.items()}),
            "income": eh.Given("age", {age: eh.Normal(*own) for age, own in income.items()}),
        }
    )
    model = eh.Rules("fitness >= 0.61 and income >= 0.29 or fitness < 0.61 and income >= 0.79")
    rates = [
        norm.sf(0.61, *fitness[age]) * norm.sf(0.29, *income[age])
        + norm.cdf(0.61, *fitness[age]) * norm.sf(0.79, *income[age])
        for age in fitness
    ]
    truth, options = min(rates) / max(rates), {"protected": ["age"], "favorable": True}
    declared = middle(eh.verify(model, population=people, **options))
    rows = [["declared", f"{abs(declared - truth):.0e}", None]]
    for size in (200, 2000, 20_000):
        reports = [eh.verify(model, people.sample(size, seed), **options) for seed in range(30)]
        observed = [each.to_dict()["metrics"]["disparate_impact"]["observed"] for each in reports]
        errors = (
            np.abs(np.array(own) - truth).mean() for own in (list(map(middle, reports)), observed)
        )
        rows.append([f"learned from {size:,} rows", *(f"{error:.4f}" for error in errors)])
    title = f"Mean error in disparate impact, whose true value is {truth:.4f}"
    print_table(title, ["Population", "Proved", "On the rows"], rows)


def scaling(data):
    random, rows = np.random.default_rng(0), []
    for columns, groups in [(5, 2), (20, 2), (80, 2), (200, 2), (20, 8), (20, 32), (20, 128)]:
        values = random.normal(size=(40_000, columns)) + random.normal(size=(40_000, 1))
        table = pd.DataFrame(values.round(2)).add_prefix("x")
        labels = values @ random.normal(size=columns) + random.logistic(size=40_000) > 0
        test = table[20_000:].assign(group=random.integers(groups, size=20_000).astype(str))
        row = [columns, groups]
        for kind in ("tree, depth 10", "logistic"):
            model = MODELS[kind]().fit(table[:20_000], labels[:20_000])
            report, seconds = timed(
                lambda m=model, t=test: eh.verify(m, t, protected="group", favorable=True)
            )
            width = max(np.ptp(group["verified"]) for group in report.to_dict()["groups"])
            row += [f"{seconds:.2f} s", f"{width:.4f}"]
        rows.append(row)
    columns = ["Columns", "Groups", "Tree", "Width", "Logistic", "Width"]
    print_table("20,000 generated rows of correlated columns", columns, rows)


def mitigation(data):
    privileged = {"adult": "White", "compas": "Caucasian"}
    methods = (lambda model, _: model, eh.Reweighing, eh.OptimizedPreprocessing)
    rows = []
    for name, favorable in (("adult", ">50K"), ("compas", 0)):
        label, _, leaks = TABLES[name]
        table = eh.read_table(data / "tables" / f"{name}.csv").drop(columns=leaks)
        table["race"] = np.where(table.race == privileged[name], "White", "other")
        train, test = train_test_split(table, test_size=0.5, random_state=0)
        inputs = train.drop(columns=label)
        for protected in ("race", "sex"):
            for kind in ("tree, depth 4", "logistic"):
                row = [name, protected, kind]
                for method in methods:
                    model = method(with_preparation(MODELS[kind](), inputs), [protected])
                    model.fit(inputs, train[label])
                    report = eh.verify(
                        model, test, protected=protected, favorable=favorable, label=label
                    )
                    figures = [
                        middle(report),
                        middle(report, "equalized_odds"),
                        model.score(test, test[label]),
                    ]
                    row.append(" / ".join(f"{figure:.2f}" for figure in figures))
                rows.append(row)
    columns = ["Table", "Groups", "Model", "Original", "Reweighing", "Optimized preprocessing"]
    print_table("Proved disparate impact / proved equalized odds / accuracy", columns, rows)


def stability(data):
    rows = []
    for kind in ("tree, depth 4", "logistic"):
        model, _, test = prepared(data, "adult", kind, test_size=0.5)
        options = {"protected": ["sex"], "favorable": ">50K"}
        truth = middle(eh.verify(model, test, population="rows", **options))
        for size in (200, 1000, 5000):
            samples = [test.sample(size, replace=True, random_state=seed) for seed in range(30)]
            row = [kind, f"{size:,}"]
            for population in ("rows", "network", "independent"):
                found = [
                    middle(eh.verify(model, s, population=population, **options)) for s in samples
                ]
                row.append(f"{np.std(found):.3f} / {np.mean(found) - truth:+.3f}")
            rows.append(row)
    columns = ["Model", "Rows", "On the rows", "Network", "Independent"]
    print_table("Disparate impact by sex on Adult, 30 samples: spread / bias", columns, rows)


PARTS = {part.__name__: part for part in (accuracy, scaling, mitigation, stability)}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("parts", nargs="+", choices=PARTS)
    arguments = options.parse_args()
    print_machine()
    for part in arguments.parts:
        PARTS[part](arguments.data)
