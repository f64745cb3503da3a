"""Strata and tables of counts: agreement with peers and published audits, and time."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from measure import timed

import evenhand as eh

# Admitted and rejected men, then women (Bickel, Hammel and O'Connell, 1975).
BERKELEY = {
    "A": (512, 313, 89, 19),
    "B": (353, 207, 17, 8),
    "C": (120, 205, 202, 391),
    "D": (138, 279, 131, 244),
    "E": (53, 138, 94, 299),
    "F": (22, 351, 24, 317),
}
CELLS = [("M", 1), ("M", 0), ("F", 1), ("F", 0)]


def verify(table, **options):
    return eh.verify("chosen", table, **{"protected": ["sex"], "favorable": 1} | options).to_dict()


def by_fairlearn(table):
    from fairlearn.metrics import MetricFrame, selection_rate

    return MetricFrame(
        metrics=selection_rate,
        y_true=table["chosen"],
        y_pred=table["chosen"],
        sensitive_features=table["sex"],
        control_features=table["job"],
    ).ratio()


def ratios(found):
    return np.array([each["metrics"]["disparate_impact"]["observed"] for each in found["strata"]])


def berkeley():
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    rows = [(job, *c, n) for job, own in BERKELEY.items() for c, n in zip(CELLS, own, strict=True)]
    table = pd.DataFrame(rows, columns=["job", "sex", "chosen", "n"])
    people = table.loc[table.index.repeat(table["n"])]
    crude, found = verify(table, counts="n"), verify(table, counts="n", within=["job"])
    mixed = [each["standardized"]["observed"] for each in found["groups"]]
    print(
        "Berkeley, women and men: {:.1%} and {:.1%} in all, {:.1%} and {:.1%} standardized.".format(
            *(each["observed"] for each in crude["groups"]), *mixed
        ),
        f"The verdict is {crude['verdict']} in all, and {found['verdict']} within departments.",
    )
    risks = [sm.stats.Table2x2(np.reshape(own, (2, 2))).riskratio for own in BERKELEY.values()]
    saturated = smf.ols("chosen ~ sex * job", people).fit()
    margins = [saturated.predict(people.assign(sex=sex)).mean() for sex in "FM"]
    for name, ours, theirs in (
        ("fairlearn's ratios", ratios(found), by_fairlearn(people).to_numpy()),
        ("statsmodels' ratios", ratios(found), np.minimum(risks, np.reciprocal(risks))),
        ("statsmodels' standardized rates", mixed, margins),
    ):
        print(f"Largest difference from {name}: {np.abs(np.subtract(ours, theirs)).max():.1g}.")


def audits(path):
    """Counts that an audit gives only as a rate are rounded to whole people."""
    table = pd.read_csv(path).rename(
        columns={"number_of_applications": "rows", "n_selected_or_n_above_median": "hits"}
    )
    table["group"] = table["race_ethnicity"] + ", " + table["sex"]
    table = table[~table["group"].str.contains("Missing")].dropna(subset=["rows", "hits"])
    results, refused = [], []
    for _, own in table.groupby(["audit_id", "protected_char_group", "selection_or_scoring_rate"]):
        hits = own["hits"].round()
        cells = pd.concat(
            [own.assign(chosen=1, n=hits), own.assign(chosen=0, n=own["rows"] - hits)]
        )
        # Many audits divide by another group than the most favored: the one whose ratio is 1.
        base = own.loc[(own["impact_ratio"] - 1).abs().fillna(np.inf).idxmin()]
        try:
            found = verify(
                cells[["group", "chosen", "n"]],
                protected=["group"],
                counts="n",
                reference={"group": base["group"]},
                confidence=None,
            )
        except eh.InputError as error:
            refused.append(str(error))
            continue
        ours = {each["group"]["group"]: each["ratio"]["observed"] for each in found["groups"]}
        exact = hits / own["rows"] / (hits / own["rows"])[base.name]
        results.append(own.assign(ours=own["group"].map(ours), exact=exact))
    found = pd.concat(results).astype({"ours": float})
    both = found.dropna(subset=["ours", "impact_ratio"])
    print(
        f"Audits: {len(results)} tables of {found['audit_id'].nunique()} audits load, and "
        f"{len(refused)} are refused {sorted(set(refused))}. The largest difference from plain "
        f"division is {(both['ours'] - both['exact']).abs().max():.1g}. Of {len(both):,} "
        f"published ratios, {((both['ours'] - both['impact_ratio']).abs() <= 0.01).mean():.1%} "
        "are within 0.01."
    )


def speed(rows):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "sex": random.choice(["F", "M"], rows),
            "job": random.integers(1000, size=rows),
            "chosen": random.integers(2, size=rows),
        }
    )
    found, ours = timed(lambda: verify(table, within=["job"]))
    theirs, seconds = timed(lambda: by_fairlearn(table))
    print(
        f"{rows:,} rows in 1,000 strata: {ours:.1f} s with ranges and verdicts. fairlearn: "
        f"{seconds:.1f} s without. They differ by {np.abs(ratios(found) - theirs).max():.1g}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audits", type=Path, help="audits_full.csv of Gerchick and others (2025)")
    parser.add_argument("--rows", type=int, default=1_000_000, help="for the timing; 0 skips it")
    arguments = parser.parse_args()
    berkeley()
    if arguments.audits:
        audits(arguments.audits)
    if arguments.rows:
        speed(arguments.rows)
