"""The inputs of benchmarks/overview.py, at any size. Every table's label is `y`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

import evenhand as eh

LABEL = "y"
# A column's mean for each sex, in the declared population and the program.
MEANS = {"a": (48, 52), "b": (50, 51), "c": (53, 50), "d": (50, 50)}
SPREAD = 10


@dataclass(frozen=True)
class Source:
    draw: Callable[[int, int], pd.DataFrame]
    """From a number of rows and a seed."""
    protected: tuple[str, ...] = ("sex",)
    scanned: tuple[str, ...] = ("sex", "x0", "x1")
    depth: int | None = 8
    certified_depth: int = 2


def resampled(table, rows, seed):
    """Noise on the columns of many values keeps the copies of a row apart."""
    random = np.random.default_rng(seed)
    drawn = table.sample(rows, replace=True, random_state=random, ignore_index=True)
    for name, cells in table.select_dtypes("number").items():
        if cells.nunique() > 20:
            drawn[name] = (drawn[name] + random.normal(0, cells.std() / 10, rows)).round(2)
    return drawn


def generated(rows, seed, columns=10, categories=0, groups=0, classes=2):
    """Correlated numbers. The seed changes the rows, and not the law that they follow."""
    random, law = np.random.default_rng(seed), np.random.default_rng(0)
    sex = random.integers(0, 2, rows)
    shared = random.normal(size=(rows, 3)) @ law.normal(0, 0.5, (3, columns))
    numbers = shared + random.normal(size=(rows, columns)) + np.outer(sex, law.random(columns) / 4)
    scores = numbers @ law.normal(0, 3 / columns**0.5, (columns, classes))
    table = pd.DataFrame(numbers.round(3)).add_prefix("x").assign(sex=sex)
    for name, count in {"kind": categories, "place": groups}.items():
        if count:
            codes = random.integers(0, count, rows)
            table[name] = np.char.add(name, codes.astype(str))
            scores += law.normal(size=(count, classes))[codes]
    return table.assign(**{LABEL: (scores + random.gumbel(size=scores.shape)).argmax(axis=1)})


def sources(data):
    def public(name, label, is_favorable):
        table = pd.read_csv(data / "tables" / f"{name}.csv", na_values="?").copy()
        return table.drop(columns=label).assign(**{LABEL: is_favorable(table[label]).astype(int)})

    law = public("law_school", "pass_bar", lambda passed: passed == 1)
    law = law.assign(sex=law["sex"] - 1, race=(law["race"] == 7).astype(int))
    titanic = public("titanic", "survived", lambda survived: survived == 1)
    crime = public("communities", "ViolentCrimesPerPop", lambda rate: rate < rate.median())
    crime = crime.dropna(axis=1).assign(black=(crime["racepctblack"] > 0.2).astype(int))
    shares = ("racepctblack", "racePctAsian", "racePctHisp", "agePct65up", "FemalePctDiv")
    return {
        "Law School": Source(partial(resampled, law), ("sex", "race"), ("sex", "race", "fam_inc")),
        "Titanic": Source(partial(resampled, titanic), ("sex", "pclass"), ("sex", "pclass", "age")),
        "Communities": Source(partial(resampled, crime), ("black",), shares),
        "Generated": Source(generated),
        "1,000 categories": Source(partial(generated, categories=1000), scanned=("sex", "kind")),
        "200 columns": Source(partial(generated, columns=200)),
        "Deep trees": Source(generated, depth=None, certified_depth=3),
        "500 groups": Source(partial(generated, groups=250), ("sex", "place")),
        "40 groups": Source(partial(generated, columns=30, groups=20), ("sex", "place")),
        "20 classes": Source(partial(generated, classes=20)),
    }


def declared_people():
    columns = {
        name: eh.Given(["sex"], {(sex,): eh.Normal(mean, SPREAD) for sex, mean in enumerate(means)})
        for name, means in MEANS.items()
    }
    return eh.DeclaredPopulation({"sex": eh.Categorical({0: 0.5, 1: 0.5}), **columns})


def program_text(tree):
    """The same people and a fitted tree, as a FairSquare program."""

    def draws(sex):
        return [f"        {name} = gaussian({at[sex]}, {SPREAD**2})" for name, at in MEANS.items()]

    def branch(node, indent):
        if tree.children_left[node] < 0:
            return [f"{indent}t = {tree.value[node].argmax()}"]
        return [
            f"{indent}if {list(MEANS)[tree.feature[node]]} <= {tree.threshold[node]:.4f}:",
            *branch(tree.children_left[node], indent + "    "),
            f"{indent}else:",
            *branch(tree.children_right[node], indent + "    "),
        ]

    people = ["def popModel():", "    sex = step([(0,1,0.5), (1,2,0.5)])", "    if sex < 1:"]
    people += [*draws(0), "    else:", *draws(1), "    sensitiveAttribute(sex < 1)", ""]
    return "\n".join([*people, "def F():", *branch(0, "    "), "    fairnessTarget(t > 0.5)", ""])


def formula_text(variables):
    """Chance and choice take turns. A clause joins nearby variables, so the width stays fixed."""
    random, reach = np.random.default_rng(0), 10
    clauses = [
        (start + random.choice(reach, 4, replace=False)) * random.choice([-1, 1], 4)
        for start in random.integers(1, variables - reach + 2, 2 * variables)
    ]
    lines = [f"p cnf {variables} {len(clauses)}"]
    for variable in range(1, variables, 2):
        lines += [f"r {random.uniform(0.2, 0.8):.2f} {variable} 0", f"e {variable + 1} 0"]
    return "\n".join([*lines, *(f"{' '.join(map(str, clause))} 0" for clause in clauses), ""])


def write_decisions(path, millions):
    from pyarrow import Table, csv

    with path.open("wb") as file:
        for seed in range(millions):
            block = Table.from_pandas(eh.loan_applications(1_000_000, seed))
            csv.write_csv(block, file, csv.WriteOptions(include_header=not seed))
