"""Amounts: the widest gap over all cut-offs, and the means."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.linear_model import LinearRegression

import evenhand as eh


def prices(rows, spread=1.0, shift=0.0, groups="ab", seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"g": random.choice(list(groups), rows), "job": random.integers(2, size=rows)}
    )
    is_a = table["g"] == "a"
    return table.assign(price=random.normal(10 + shift * is_a, np.where(is_a, spread, 1)))


def ask(table, model="price", **options):
    usual = {"protected": ["g"], "favorable": "low", "threshold": "all"}
    report = eh.verify(model, table, **usual | options)
    assert str(report)
    assert report.tables()
    return json.loads(json.dumps(report.to_dict(), allow_nan=False))


def gap(found, name="statistical_parity"):
    return found["metrics"][name]


@pytest.mark.parametrize("seed", range(6))
def test_the_widest_gap_and_the_means_match_a_count_at_every_cut(seed):
    table = prices(60, 2, 0.5, "abc", seed).round().assign(w=lambda own: own.index % 3)
    found = ask(table, max_difference=0.1, weights="w", confidence=None)
    full = table.loc[table.index.repeat(table["w"])]
    rates = [(full["price"] < cut).groupby(full["g"]).mean() for cut in full["price"].unique()]
    assert gap(found)["observed"] == pytest.approx(max(own.max() - own.min() for own in rates))
    at_cut = (full["price"] < found["widest_cut"]).groupby(full["g"]).mean()
    assert [each["observed"] for each in found["groups"]] == pytest.approx(at_cut.tolist())
    assert np.ptp(at_cut) == pytest.approx(gap(found)["observed"])
    means = full.groupby("g")["price"].mean()
    assert [each["mean"] for each in found["groups"]] == pytest.approx(means.tolist())
    assert gap(found, "mean_difference")["observed"] == pytest.approx(np.ptp(means))


def test_equal_medians_do_not_hide_a_gap_in_the_tails():
    table = prices(8000, spread=3)
    assert ask(table, threshold="median", max_difference=0.1)["verdict"] == "certified"
    found = ask(table, max_difference=0.1)
    assert found["verdict"] == "refuted"
    samples = (own for _, own in table.groupby("g")["price"])
    assert gap(found)["observed"] == pytest.approx(ks_2samp(*samples).statistic)
    assert ask(prices(8000), max_difference=0.1)["verdict"] == "certified"


@pytest.mark.parametrize(("shift", "verdict"), [(0, "certified"), (1.5, "refuted")])
def test_means_need_a_range_or_a_census(shift, verdict):
    table, limit = prices(8000, shift=shift), {"max_mean_difference": 0.5}
    assert "amount_range" in ask(table, **limit)["reason"]
    assert ask(table, confidence=None, **limit)["verdict"] == verdict
    assert ask(table, amount_range=(0, 20), **limit)["verdict"] == verdict
    assert ask(table, amount_range=(0, 1e6), **limit)["verdict"] == "unknown"


def test_the_ends_of_a_gap_follow_from_the_published_inequalities():
    table = prices(2000, shift=1)
    found, sizes = gap(ask(table, max_difference=0.1)), table["g"].value_counts().to_numpy()
    # Each end has half of the risk, and the two groups' bands share that of the lower one.
    massart = np.sqrt(np.log(2 / 0.0125) / (2 * sizes)).sum()
    hoeffding = np.sqrt(np.log(1 / 0.025) / 2 * (1 / sizes).sum())
    assert found["interval"] == pytest.approx(found["observed"] + np.array([-massart, hoeffding]))


def test_a_regressor_gives_amounts():
    table = prices(2000, shift=1)
    model = LinearRegression().fit(pd.DataFrame({"price": [0, 1]}), [0, 2])
    found, plain = (ask(table, each, max_difference=0.1) for each in (model, "price"))
    assert gap(found) == gap(plain)
    assert found["groups"][0]["mean"] == pytest.approx(2 * plain["groups"][0]["mean"])


def test_amounts_combine_with_strata_clusters_and_missing_groups():
    table, limit = prices(12_000), {"max_difference": 0.12}
    assert ask(table, within=["job"], **limit)["verdict"] == "certified"
    opposed = table.assign(price=table["price"] + ((table["g"] == "a") == table["job"]))
    assert ask(opposed, within=["job"], **limit)["verdict"] == "refuted"
    assert ask(opposed, within=["job"], pooled=True, **limit)["verdict"] == "certified"
    lacking = table.assign(job=table["job"].mask((table["g"] == "a") & (table.index < 6000), 2))
    for pooled in (False, True):
        assert ask(lacking, within=["job"], pooled=pooled, **limit)["verdict"] == "unknown"
    assert ask(table.assign(c=table.index % 9), cluster="c", **limit)["verdict"] == "unknown"
    gaps = table.assign(g=table["g"].mask(table.index < 1500))
    assert "missing" in ask(gaps, **limit)["reason"]
    assert ask(gaps, missing_groups="ignore", **limit)["verdict"] == "certified"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs max_difference or"),
        ({"max_difference": 0.1, "min_ratio": 0.9}, "min_ratio"),
        ({"max_difference": 0.1, "label": "job"}, "label"),
        ({"max_mean_difference": 1, "threshold": 10}, "needs threshold='all'"),
        ({"max_mean_difference": 1, "amount_range": (0, 10)}, "outside"),
        ({"max_mean_difference": 1, "amount_range": (0, np.inf)}, "finite"),
        ({"max_mean_difference": -1}, "max_mean_difference"),
    ],
)
def test_refusals_name_the_cause(options, message):
    with pytest.raises(eh.InputError, match=message):
        ask(prices(50), **options)


@pytest.mark.parametrize("within", [[], ["job"]])
@pytest.mark.parametrize("witnesses", [False, True])
def test_files_hold_the_mean_of_one_person_only_on_request(tmp_path, within, witnesses):
    rows = [("a", "chief", 98765), *[("b", "chief", 70000)] * 6, *[("b", "clerk", 40000)] * 6]
    table = pd.DataFrame(
        rows + [("a", "clerk", 41000)] * 6 * bool(within), columns=["g", "job", "pay"]
    )
    options = {"threshold": "all", "max_mean_difference": 2000, "min_ratio": 0, "confidence": None}
    report = eh.verify("pay", table, protected=["g"], favorable="low", within=within, **options)
    assert "98,765" in report.to_text(details=True)
    report.to_html(tmp_path / "page.html", witnesses=witnesses)
    page = (tmp_path / "page.html").read_text()
    tables = "".join(each.read_text() for each in report.to_csv(tmp_path, witnesses=witnesses))
    assert ("98,765" in page, "98765" in tables) == (witnesses, witnesses)
    assert ("41,000" in page, "41000" in tables) == (bool(within), bool(within))
