"""Strata, periods, clusters, counts, several good outcomes and top shares, against plain pandas."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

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
LOANS = eh.loan_applications(3000)


def counted(jobs, **more):
    rows = [
        (job, *cell, n) for job, own in jobs.items() for cell, n in zip(CELLS, own, strict=True)
    ]
    rows += [
        (job, None, hired, n)
        for job, own in more.items()
        for hired, n in zip((1, 0), own, strict=True)
    ]
    return pd.DataFrame(rows, columns=["job", "sex", "hired", "n"])


def ask(table, model="hired", **options):
    report = eh.verify(model, table, **{"protected": ["sex"], "favorable": 1} | options)
    assert str(report)
    assert report.tables()
    return json.loads(json.dumps(report.to_dict(), allow_nan=False))


def by_job(jobs, gaps=None, **options):
    return ask(counted(jobs, **gaps or {}), counts="n", within=["job"], **options)


def ratio(found):
    return found["metrics"]["disparate_impact"]


def scored(rows, shift=0.0, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"sex": random.choice(["F", "M"], rows), "job": random.integers(3, size=rows)}
    )
    return table.assign(score=random.normal(table["job"] + shift * (table["sex"] == "M")))


def test_berkeley_reverses_by_department():
    crude, found = ask(counted(BERKELEY), counts="n"), by_job(BERKELEY)
    assert (crude["verdict"], crude["least_favored"]) == ("refuted", {"sex": "F"})
    assert found["least_favored"] == {"sex": "M"}
    cells = np.array(list(BERKELEY.values()))
    men, women = (
        cells.sum(axis=1) @ (cells[:, at] / cells[:, at : at + 2].sum(axis=1)) for at in (0, 2)
    )
    assert ratio(found)["observed"] == pytest.approx(men / women)
    assert found["groups"][0]["standardized"]["observed"] == pytest.approx(women / cells.sum())
    assert found["groups"][0]["observed"] == crude["groups"][0]["observed"]
    assert ratio(found)["worst_stratum"]["observed"] == ratio(found["strata"][0])["observed"]
    assert ratio(found["strata"][0])["observed"] == pytest.approx((512 / 825) / (89 / 108))


@pytest.mark.parametrize(
    "options",
    [
        {"within": ["job"], "pooled": True},
        {"min_ratio": 0.68, "confidence": None, "label": "y"},
        {"protected": ["sex", "job"], "min_group_size": 30},
        {"weights": "w"},
        {"cluster": "job"},
    ],
)
def test_counts_equal_the_expanded_table(options):
    table = counted(BERKELEY, A=(30, 0)).assign(w=lambda own: 1 + own.index % 3)
    table["y"] = table["w"].map({1: 0, 2: 1})
    expanded = ask(table.loc[table.index.repeat(table["n"])], **options)
    found = ask(table, counts="n", **options)
    for report in (expanded, found):
        del report["summary"]["next_step"]  # A repair needs the rows themselves.
    for key in expanded.keys() - {"counts", "assumptions"}:
        assert found[key] == expanded[key], key


def test_a_billion_people_are_counted_and_not_listed():
    table = counted({"a": (2 * 10**8, 3 * 10**8, 16 * 10**7 + 10**5, 34 * 10**7)})
    assert ask(table, counts="n")["verdict"] == "certified"
    with pytest.raises(eh.InputError, match="one by one"):
        ask(table, counts="n", weights="n")


def test_equal_totals_do_not_hide_a_gap_in_every_job():
    jobs = {"easy": (400, 100, 1760, 2240), "hard": (1600, 2400, 110, 390)}
    assert ask(counted(jobs), counts="n")["verdict"] == "certified"
    assert by_job(jobs)["verdict"] == by_job(jobs, pooled=True)["verdict"] == "refuted"


def test_opposite_gaps_cancel_only_when_pooled():
    jobs = {"a": (600, 400, 300, 700), "b": (300, 700, 600, 400)}
    assert by_job(jobs)["verdict"] == "refuted"
    assert by_job(jobs, pooled=True)["verdict"] == "certified"
    assert "pooled" in str(
        eh.verify(
            "hired",
            counted(jobs),
            protected="sex",
            favorable=1,
            counts="n",
            within="job",
            pooled=True,
        )
    )


def test_standardized_rates_refute_with_half_of_the_risk_unless_they_decide_alone():
    jobs = {"a": (300, 200, 200, 300), "b": (200, 300, 120, 380)}
    beside_strata = ratio(by_job(jobs, confidence=0.9))["interval"][1]
    assert beside_strata == pytest.approx(ratio(by_job(jobs, pooled=True))["interval"][1])


def test_thin_strata_refute_together_and_certify_only_pooled():
    assert by_job(dict.fromkeys(range(150), (3, 1, 1, 3)))["verdict"] == "refuted"
    even = dict.fromkeys(range(300), (2, 2, 2, 2))
    assert "pooled=True" in by_job(even)["reason"]
    assert by_job(even, pooled=True)["verdict"] == "certified"


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("confidence", [0.95, None])
def test_a_stratum_that_lacks_a_group_is_named_and_no_pass(pooled, confidence):
    jobs = {"both": (2000,) * 4, "men": (2000, 500, 0, 0)}
    found = by_job(jobs, pooled=pooled, confidence=confidence)
    assert found["verdict"] == "unknown"
    assert "lacks a group" in found["reason"]
    assert [each["lacking"] for each in found["strata"]] == [[], [{"sex": "F"}]]


@pytest.mark.parametrize("confidence", [0.95, None])
def test_missing_groups_are_bounded_in_each_stratum(confidence):
    jobs, gaps = {"a": (9000,) * 4, "b": (600,) * 4}, {"b": (0, 500)}
    found = by_job(jobs, gaps, confidence=confidence)
    assert [each["verdict"] for each in found["strata"]] == ["certified", "unknown"]
    assert ratio(found["strata"][1])["with_missing"][0] == pytest.approx(1200 / 1700)
    assert found["verdict"] == "unknown"
    for lenient in ({"missing_groups": "ignore"}, {"pooled": True}):
        assert by_job(jobs, gaps, confidence=confidence, **lenient)["verdict"] == "certified"


def test_strata_match_separate_calls_with_proofs_labels_weights_and_a_reference():
    inputs, table = ["income", "debt"], LOANS.assign(w=1 + LOANS.index % 4)
    train = eh.loan_applications(1000, 1)
    tree = DecisionTreeClassifier(max_depth=3, random_state=0).fit(train[inputs], train["loan"])
    options = {"favorable": "approved", "label": "loan", "weights": "w", "population": "rows"}
    options |= {"reference": {"sex": table["sex"][0]}, "max_odds_difference": 0.3}
    found = ask(table, tree, within=["work"], **options)
    for stratum in found["strata"]:
        alone = ask(table[table["work"] == stratum["stratum"]["work"]], tree, **options)
        for name, own in stratum["metrics"].items():
            for view in ("observed", "verified"):
                assert own[view] == pytest.approx(alone["metrics"][name][view])
    assert ratio(found)["verified"] == pytest.approx([ratio(found)["observed"]] * 2)


def test_dates_are_cut_into_periods():
    days = ["2024-03-31 23:30:00-08:00", "2024/4/1", "2023-12-01", None]
    table = counted(dict.fromkeys(range(4), (5,) * 4)).assign(day=np.repeat(days, 4))
    found = ask(table, within=["day"], bins={"day": "quarter"})
    assert [s["stratum"]["day"] for s in found["strata"]] == ["2023Q4", "2024Q1", "2024Q2", None]
    stamped = table.assign(day=pd.date_range("2024-01-01", periods=16, freq="30D", tz="UTC"))
    assert len(ask(stamped, within=["day"], bins={"day": "year"})["strata"]) == 2
    with pytest.raises(eh.InputError, match="year first"):
        ask(table.assign(day="03/04/2024"), within=["day"], bins={"day": "month"})


def test_copies_of_a_row_are_no_more_evidence():
    people = counted({"a": (40,) * 4})
    people = people.loc[people.index.repeat(people["n"])].assign(person=range(160), n=50)
    assert ask(people, counts="n")["verdict"] == "certified"
    copied = ask(people, counts="n", cluster="person")
    assert copied["verdict"] == "unknown"
    assert copied["significance"] is None
    assert ratio(copied)["interval"][0] < ratio(ask(people))["interval"][0]
    assert ratio(ask(people, cluster="person")) == ratio(ask(people))
    # The same people in every stratum add nothing to the standardized rates either.
    again = pd.concat([people.assign(job=job) for job in range(30)])
    pooled = ask(again, within=["job"], pooled=True, cluster="person")
    assert ratio(pooled)["interval"] == pytest.approx(ratio(copied)["interval"], abs=0.03)


def test_several_good_outcomes_are_pooled():
    grades = pd.cut(
        LOANS["income"],
        LOANS["income"].quantile([0, 0.3, 0.6, 1]),
        labels=list("abc"),
        include_lowest=True,
    )
    table = LOANS.assign(grade=grades.astype(str), good=(grades != "a").astype(int))
    train = table.assign(income=table["income"] + 7)[:500]
    tree = DecisionTreeClassifier(max_depth=2).fit(train[["income"]], train["grade"])
    assert ask(table, "grade", favorable=["b", "c"])["metrics"] == ask(table, "good")["metrics"]
    found = ask(table, tree, favorable="b,c", label="grade", population="rows")
    table["hired"] = (tree.predict(table[["income"]]) != "a").astype(int)
    assert (found["favorable"], found["unfavorable"]) == (["b", "c"], ["a"])
    for name, own in ask(table, label="good")["metrics"].items():
        assert found["metrics"][name]["verified"] == pytest.approx([own["observed"]] * 2)


def test_the_top_share_is_taken_in_each_stratum_and_ties_are_reported():
    table = scored(3000)
    found = ask(table, "score", favorable="low", top="10%", within=["job"])
    ranks = table.groupby("job")["score"].rank()
    best = ranks <= np.ceil(table.groupby("job")["score"].transform("size") / 10)
    assert [g["favored"] for g in found["groups"]] == best.groupby(table["sex"]).sum().tolist()
    tied = ask(table.round(), "score", favorable="high", top=0.1)
    at_cut = table["score"].round() == tied["threshold"]["value"]
    assert found["top"]["tied"] == 0
    assert tied["top"]["tied"] == at_cut.sum() > 1


@pytest.mark.parametrize("cut", [{"top": "30%"}, {"threshold": "median"}])
@pytest.mark.parametrize("options", [{}, {"within": ["job"], "pooled": True}, {"weights": "w"}])
def test_a_chosen_cut_widens_the_range_and_still_decides(cut, options):
    for shift, verdict in ((0, "certified"), (1, "refuted")):
        table = scored(20_000, shift).assign(w=lambda own: 1 + own.index % 2)
        found = ask(table, "score", favorable="high", min_ratio=0.7, **cut, **options)
        assert found["verdict"] == verdict
    if not options:
        fixed = ask(table, "score", favorable="high", threshold=found["threshold"]["value"])
        (low, high), (least, most) = (ratio(each)["interval"] for each in (found, fixed))
        assert low < least < most < high


def test_a_median_that_may_fall_on_either_side_of_a_tie_is_not_certified():
    # Above 1 the groups are even. The population's median may as well be 0, where they are not.
    rows = [
        ("F", 0, 7600),
        ("F", 1, 400),
        ("F", 2, 2000),
        ("M", 0, 2380),
        ("M", 1, 5620),
        ("M", 2, 2000),
    ]
    table = pd.DataFrame(rows, columns=["sex", "score", "n"])
    options = {"favorable": "high", "counts": "n"}
    assert ask(table, "score", threshold=2, **options)["verdict"] == "certified"
    found = ask(table, "score", threshold="median", **options)
    assert (ratio(found)["observed"], found["verdict"]) == (1, "unknown")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"counts": "half"}, "whole numbers"),
        ({"counts": "minus"}, "not negative"),
        ({"cluster": "one"}, "single cluster"),
        ({"pooled": True}, "pooled needs within"),
        ({"within": ["sex"]}, "protected"),
        ({"within": ["job"], "explain": True}, "explain"),
        ({"within": ["job"], "shift": "reweight(1.1)"}, "within"),
        ({"favorable": [0, 1]}, "every decision"),
        ({"favorable": []}, "favorable"),
        ({"top": "110%", "favorable": "high"}, "share between"),
        ({"top": "90%", "favorable": "high"}, "everyone ties"),
        ({"top": "10%", "threshold": 1}, "threshold"),
    ],
)
def test_refusals_name_the_cause(options, message):
    with pytest.raises(eh.InputError, match=message):
        ask(counted(BERKELEY).assign(half=0.5, minus=-1, one="x"), **options)


def test_a_change_is_beyond_chance_only_if_the_ranges_part():
    def report(women, **options):
        return ask(counted({"a": (500, 500, women, 1000 - women)}), counts="n", **options)

    small, large = (eh.before_after(report(300), report(women)) for women in (320, 480))
    assert [ratio(own.to_dict())["beyond_chance"] for own in (small, large)] == [False, True]
    assert "may be chance" in " ".join(str(small).split())
    low, high = ratio(large.to_dict())["interval"]
    assert 0 < low < ratio(large.to_dict())["change"] < high
    exact = eh.before_after(report(300, confidence=None), report(320, confidence=None))
    assert ratio(exact.to_dict())["beyond_chance"] is None


def test_init_offers_keys_that_an_audit_runs(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = scored(400).assign(applicant_id=np.arange(400) // 2, n=2, hired=list("abcd") * 100)
    table.rename(columns={"job": "job_id"}).to_csv("rows.csv", index=False)
    command("init", "rows.csv", "--decision", "hired", "--favorable", "a")
    text = (
        (tmp_path / "audit.toml").read_text().replace('favorable = "a"', 'favorable = ["a", "b"]')
    )
    for line in ('within = ["job_id"]', 'cluster = "applicant_id"', 'counts = "n"'):
        assert f"# {line}" in text
        text = text.replace(f"# {line}", line)
    (tmp_path / "audit.toml").write_text(text)
    found = eh.audit("audit.toml").to_dict()["checks"][0]["report"]
    assert (len(found["strata"]), found["cluster"]["clusters"], found["rows"]) == (3, 200, 800)
    assert found["favorable"] == ["a", "b"]


def test_an_audit_keeps_the_bins_of_strata(tmp_path):
    table = scored(400).assign(day=pd.date_range("2024-01-01", periods=400), race=list("ab") * 200)
    table.to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "audit.toml").write_text(
        'data = "rows.csv"\ndecision = "score"\nfavorable = "high"\nprotected = ["sex", "race"]\n'
        'within = ["day"]\nbins = { day = "year" }\n[[check]]\nrun = "verify"\nthreshold = "all"\n'
        "max_mean_difference = 1\namount_range = [-9, 9]\n"
    )
    checks = eh.audit(tmp_path / "audit.toml").to_dict()["checks"]
    assert [len(each["report"]["strata"]) for each in checks] == [2, 2, 2]
    assert checks[0]["report"]["amount_range"] == [-9, 9]


def test_strata_may_be_numbered_in_an_arrow_column():
    table = scored(300).assign(hired=lambda rows: (rows["score"] > 1) * 1)
    arrow = table.astype({"job": "int64[pyarrow]"})
    assert ask(arrow, within=["job"])["strata"] == ask(table, within=["job"])["strata"]
