"""Monotony of a default LightGBM on Adult, column by column, with and without its constraints.

The peer is what one does without a prover: move the column across its values at a thousand rows,
which can refute but never certify. Each time starts from the fitted model, and leaves out imports
and Evenhand's one-time compilation.
"""

from functools import partial

import measure
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

import evenhand as eh

TARGET_SECONDS = 5
ROWS_SWEPT, VALUES_SWEPT = 1000, 32


def adult(folder):
    table = pd.read_csv(folder / "tables" / "adult.csv")
    labels = (table.pop("income-per-year") == ">50K").astype(int)
    texts = table.select_dtypes(exclude="number").columns
    return table.astype(dict.fromkeys(texts, "category")), labels


def sweep(model, table, name):
    rows = table.sample(ROWS_SWEPT, random_state=0)
    values = np.unique(np.linspace(table[name].min(), table[name].max(), VALUES_SWEPT).round())
    decisions = [model.predict(rows.assign(**{name: value})) for value in values]
    return "refuted" if (np.diff(decisions, axis=0) < 0).any() else "unknown"


def results(table, labels):
    numeric = list(table.select_dtypes("number"))
    for constraints in (None, [int(name in numeric) for name in table]):
        model = LGBMClassifier(monotone_constraints=constraints, verbose=-1, n_jobs=1)
        model.fit(table, labels)
        for name in numeric:
            ask = partial(eh.verify_property, model, table, favorable=1, increasing=[name])
            report, seconds = measure.timed(ask)
            tried, own = measure.timed(partial(sweep, model, table, name))
            setting = "yes" if constraints else "no"
            yield setting, name, report.verdict.value, f"{seconds:.2f}", tried, f"{own:.2f}"


def main():
    table, labels = adult(measure.parser(__doc__).parse_args().data)
    measure.print_machine()
    eh.verify_property(eh.Rules("age > 30"), table[:100], favorable=True, increasing=["age"])
    measure.print_table(
        f"Raising a column never loses the decision (target: under {TARGET_SECONDS} s each)",
        ["Constrained", "Column", "Evenhand", "Seconds", "Sweep of rows", "Seconds"],
        results(table, labels),
    )


if __name__ == "__main__":
    main()
