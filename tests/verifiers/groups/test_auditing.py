"""What an auditor must be able to recompute: counts, ratios, tests, bands and omissions."""

import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as peer
from scipy import stats
from sklearn.metrics import precision_score

import evenhand as eh
from evenhand.verifiers.groups.significance import fisher_exact
from tests.verifiers.groups.test_judging import decisions, judged


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("protected", [["sex"], ["sex", "region"]])
def test_rates_on_rows_equal_fairlearns(protected, weights):
    table = eh.loan_applications(1500)
    table = table.assign(y=table.loan == "approved", d=table.income > 35_000, w=table.debt**0.5)
    report = eh.verify("d", table, protected=protected, favorable=True, label="y", weights=weights)
    report = report.to_dict()
    weighting = {"sample_weight": table.w} if weights else {}
    measures = {
        "selection": peer.selection_rate,
        "true_positive_rate": peer.true_positive_rate,
        "false_positive_rate": peer.false_positive_rate,
        "positive_predictive_value": precision_score,
    }
    frame = peer.MetricFrame(
        metrics=measures,
        y_true=table.y * 1,
        y_pred=table.d * 1,
        sensitive_features=table[protected],
        sample_params=dict.fromkeys(measures, weighting),
    )
    for name in measures:
        ours = [group.get(name, group)["observed"] for group in report["groups"]]
        assert ours == pytest.approx(list(frame.by_group[name]), abs=1e-12)
    gaps = frame.difference()
    assert {name: each["observed"] for name, each in report["metrics"].items()} == pytest.approx(
        {
            "disparate_impact": frame.ratio()["selection"],
            "statistical_parity": gaps["selection"],
            "equalized_odds": gaps[["true_positive_rate", "false_positive_rate"]].max(),
            "equal_opportunity": gaps["true_positive_rate"],
            "predictive_parity": gaps["positive_predictive_value"],
        }
    )


def test_fishers_test_equals_scipys():
    random = np.random.default_rng(0)
    tables = list(product([0, 1, 3], repeat=4))[1:]
    tables += [random.integers(0, 60, 4).tolist() for _ in range(60)]
    tables += [
        (10**6 + random.integers(0, 4000, 4)).tolist(),
        (9, 10**6, 10**6, 9),
        (0, 3, 7, 10**6),
    ]
    for a, b, c, d in tables:
        expected = stats.fisher_exact([[a, b], [c, d]]).pvalue
        assert fisher_exact(a, a + b, c, c + d) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("reference", "comparisons"), [(None, 6), ({"group": "a"}, 3)])
def test_significance_counts_every_pair_that_could_be_tested(reference, comparisons):
    table = decisions(a=(60, 100), b=(42, 100), c=(20, 100), d=(55, 100), tiny=(1, 1))
    report = judged(table, reference=reference, min_group_size=2)
    a, b, c, _, tiny = report["groups"]
    expected = stats.fisher_exact([[42, 58], [60, 40]]).pvalue
    assert (b["p_value"], b["adjusted_p_value"]) == pytest.approx(
        (expected, expected * comparisons)
    )
    assert (b["significant"], c["significant"]) == (reference is not None, True)
    assert (a["p_value"], tiny["p_value"]) == (None, None)
    assert report["significance"]["comparisons"] == comparisons


@pytest.mark.parametrize("reference", [None, {"group": "c"}])
def test_every_ratio_follows_from_the_counts_shown(reference):
    table = decisions(a=(33, 70), b=(61, 90), c=(20, 51))
    report = eh.verify("outcome", table, protected="group", favorable="hired", reference=reference)
    fields, text = report.to_dict(), " ".join(str(report).split())
    base = fields["compared_with"]
    assert base["group"] == (reference or {"group": "b"})
    for group in fields["groups"]:
        ratio = group["favored"] / group["rows"] / (base["favored"] / base["rows"])
        assert group["ratio"]["observed"] == pytest.approx(ratio)
        assert f"{group['favored']}/{group['rows']}" in text
    assert f"that of group = {base['group']['group']} ({base['favored']}/{base['rows']})" in text
    assert [each["direction"] for each in fields["metrics"].values()] == ["at least", "at most"]


def test_a_ratio_just_below_the_limit_does_not_look_like_it():
    table = decisions(a=(3999, 5000), b=(8, 10), c=(10, 10))
    report = eh.verify("outcome", table, protected="group", favorable="hired", confidence=None)
    assert [g["below_min_ratio"] for g in report.to_dict()["groups"]] == [True, False, False]
    assert "a ratio of 0.7998, where" in " ".join(str(report).split())


def test_bands_start_exactly_at_their_ratios():
    table = decisions(a=(7, 21), b=(8, 21), c=(9, 21), d=(10, 21))
    names = ["under 0.8", "0.8 to under 0.9", "0.9 or more"]
    groups = judged(table, bands=[0.8, 0.9])["groups"]
    assert [group["band"] for group in groups] == [*names, names[-1]]
    assert groups[0]["possible_bands"] == names
    assert (
        judged(table, bands=[0.8, 0.9], confidence=None)["groups"][0]["possible_bands"] == names[:1]
    )
    for wrong in ([0.9, 0.8], [80, 90], [], "red", 0.8):
        with pytest.raises(eh.InputError, match="bands must be rising ratios"):
            judged(table, bands=wrong)


@pytest.mark.parametrize(("rows", "verdict"), [(7, "refuted"), (6, "certified")])
def test_a_group_of_exactly_the_least_share_counts(rows, verdict):
    # In floats, 0.07 * 100 is just over 7.
    table = decisions(a=(40, 50), b=(35, 50 - rows), small=(0, rows))
    report = judged(table, min_group_share=0.07, confidence=None)
    assert (report["verdict"], report["groups"][2]["observed"]) == (verdict, 0)


def test_every_row_left_out_is_counted_alike_everywhere(command, tmp_path):
    table = decisions(a=(50, 100), b=(50, 100), c=(1, 2))
    table = table.assign(sex=["f", "m"] * 101, truth=table.outcome, unrelated=np.nan)
    table.loc[[0, 1, 2], "group"] = [None, "Declined", None]
    table.loc[[2, 150], "sex"] = None
    table.loc[7, "truth"] = None
    table.to_csv(tmp_path / "t.csv", index=False)
    options = ["--decision", "outcome", "--favorable", "hired", "--protected", "group,sex"]
    options += ["--label", "truth", "--unknown", "Declined", "--min-group-share", 0.02, "--json"]
    options += ["--html", tmp_path / "t.html", "--csv", tmp_path / "out", "--witnesses"]
    printed = command("verify", tmp_path / "t.csv", *options).json
    report = judged(
        table, ["group", "sex"], label="truth", unknown="Declined", min_group_share=0.02
    )
    assert printed == report

    assert sum(group["rows"] for group in report["groups"]) == report["rows"] == len(table)
    assert report["unknowns"] == {"rows": 4, "by_column": {"group": 3, "sex": 2}}
    listed = pd.read_csv(tmp_path / "out/verify-rows_left_out.csv").groupby("reason").row.agg(list)
    assert listed.to_dict() == {
        "a protected value is missing": [0, 1, 2, 150],
        "the group has under 2% of the rows": [200, 201],
        "the label is missing": [7],
    }
    page = (tmp_path / "t.html").read_text()
    assert len(report["left_out"]) == 3
    for each in report["left_out"]:
        assert f"because {each['reason']}: {len(listed[each['reason']])}." in page


NUMBERS = ["int8", "uint64", "Int64", "float32", "Float64", "int64[pyarrow]", "Sparse[int]"]


@pytest.mark.parametrize("kind", [*NUMBERS, "category", object, "str", "string[pyarrow]"])
def test_a_protected_column_of_any_dtype_takes_bins_or_makes_groups(kind):
    table = decisions(a=(20, 40)).assign(age=[20, 30, 30, 70] * 10).astype({"age": kind})
    assert [g["rows"] for g in judged(table, ["age"])["groups"]] == [10, 20, 10]
    groups = judged(table, ["age"], bins={"age": [30]}, unknown=[70])["groups"]
    found = [(g["group"]["age"], g["rows"]) for g in groups]
    assert found == [("under 30", 10), ("30 or more", 20), (None, 10)]


@pytest.mark.parametrize(
    "values",
    [
        pd.array([True, False, None], "boolean"),
        pd.Categorical(["x", "y", None], ["unused", "y", "x"], ordered=True),
        pd.to_datetime(["2020-01-01", "2021-01-01", None]),
        pd.to_timedelta([1, 2, None], "D"),
        pd.PeriodIndex(["2020", "2021", None], freq="Y"),
        pd.cut([1, 30, np.nan], [0, 25, 99]),
        np.array([1, "other", None], dtype=object),
    ],
)
def test_other_dtypes_make_groups_and_references(values):
    table = decisions(a=(15, 30)).assign(kind=pd.Series(values).iloc[[0, 1, 2] * 10].array)
    first, *_, last = groups = judged(table, ["kind"])["groups"]
    assert ([g["rows"] for g in groups], last["group"]) == ([10] * 3, {"kind": None})
    assert judged(table, ["kind"], reference=first["group"])["compared_with"]["rows"] == 10


@pytest.mark.parametrize("protected", [["name"], ["u", "v"]])
def test_too_many_groups_are_refused(protected):
    rows = np.arange(22_500)
    table = pd.DataFrame({"name": rows, "u": rows % 150, "v": rows // 150}).astype(str)
    with pytest.raises(eh.InputError, match="22,500 groups, and the limit is 20,000"):
        judged(table.assign(outcome="hired"), protected)


def test_memory_is_a_few_words_for_each_row():
    random, rows = np.random.default_rng(0), 300_000
    table = pd.DataFrame(random.integers(0, 2, (rows, 4)), columns=["u", "v", "d", "y"])
    eh.verify("d", table.head(100), protected=["u"], favorable=1)
    tracemalloc.start()
    try:
        eh.verify("d", table, protected=["u", "v"], favorable=1, label="y").to_dict()
        assert tracemalloc.get_traced_memory()[1] < 150 * rows
    finally:
        tracemalloc.stop()


def test_a_refutation_names_the_groups_that_it_rests_on():
    table = decisions(a=(800, 1000), b=(400, 1000), tiny=(1, 4))
    finding = eh.verify("outcome", table, protected="group", favorable="hired").summary
    assert finding.headline.startswith("The group group = b falls short: 40.0%")


def test_an_unrelated_column_of_lists_does_no_harm():
    table = decisions(a=(5, 10), b=(4, 10)).assign(notes=[[1]] * 20)
    report = eh.verify(lambda rows: rows.outcome, table, protected="group", favorable="hired")
    assert report.to_dict()["metrics"]["disparate_impact"]["observed"] == 0.8
