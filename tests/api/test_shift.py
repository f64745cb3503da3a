"""`verify` with a shift, as it is used: margins, other options, populations and bad input."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
import skops.io
from joblib import parallel_config
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.testing import assert_certified
from evenhand.verifiers.groups.shift import decisions

# It approves an income above 49.5.
TRAIN = pd.DataFrame({"income": [49.0, 50.0]})
TREE = DecisionTreeClassifier().fit(TRAIN, [0, 1])
TABLE = pd.DataFrame(
    {
        "sex": ["f"] * 10 + ["m"] * 10,
        "income": [10, 20, 60, 60, 60, *[90] * 5, 10, 20, *[90] * 8],
        "region": ["north", "south"] * 10,
    }
)
LARGE = pd.concat([TABLE] * 200, ignore_index=True)


def verify(shift, table=TABLE, model=TREE, **options):
    usual = {"protected": ["sex"], "favorable": 1, "confidence": None}
    return eh.verify(model, table, shift=shift, **usual | options)


def counted_ratio(rows, model=TREE):
    rows = rows.assign(hits=rows.weight * model.predict(rows[["income"]]))
    sums = rows.groupby("sex")[["hits", "weight"]].sum()
    return (sums.hits / sums.weight).min() / (sums.hits / sums.weight).max()


def test_the_margin_the_curve_and_the_witness():
    report = verify("drift(income, -20%, 0%)")
    found = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert (found["verdict"], found["unshifted_verdict"]) == ("refuted", "certified")
    assert report.shift_margin == found["shift_margin"] == pytest.approx(10.5 / 12, abs=0.0011)
    assert found["metrics"]["disparate_impact"]["shifted"] == [5 / 8, 1]
    assert [each["verdict"] for each in found["groups"]] == ["refuted", "unknown"]
    curve = {each["size"]: each["disparate_impact"] for each in found["shift_curve"]}
    assert (curve[0], curve[0.75], curve[1]) == (1, 1, 5 / 8)
    assert found["shift_witness"]["sentence"].startswith("If income falls by 20%, the selection")
    assert counted_ratio(report.shifted_rows()) == 5 / 8
    with pytest.raises(AssertionError, match="income falls by 20%"):
        assert_certified(report)


def test_a_certificate_has_a_margin_of_at_least_one_and_no_witness():
    report = verify("drift(income, -1, 0)")
    assert (report.verdict, report.shift_margin) == ("certified", 4)
    with pytest.raises(eh.InputError, match="only where a shift refutes"):
        report.shifted_rows()
    assert verify("move(income)").shift_margin is None


def test_a_shift_that_excludes_today_is_judged_alone():
    unfair = TABLE.assign(income=TABLE.income - 15)
    report = verify("drift(income, 10, 12)", unfair)
    assert (report.verdict, report.shift_margin) == ("certified", None)
    assert counted_ratio(verify("drift(income, 0, 12)", unfair).shifted_rows()) == 5 / 8


def test_recorded_decisions_can_be_reweighted_but_not_moved():
    table = TABLE.assign(hired=TREE.predict(TABLE[["income"]]))
    least, most = (0.8 * f / (0.8 * f + 0.2 / f) for f in (1 / 1.2, 1.2))
    found = verify("reweight(1.2)", table, "hired").to_dict()
    assert found["metrics"]["disparate_impact"]["shifted"] == pytest.approx([least / most, 1])
    assert found["verdict"] == "certified"
    with pytest.raises(eh.InputError, match="only a record"):
        verify("drift(income, -1, 0)", table, "hired")


def test_a_black_box_can_be_refuted_but_not_certified():
    def model(rows):
        return (rows["income"] > 49.5).astype(int)

    assert counted_ratio(verify("move(income, -20%, 0%)", model=model).shifted_rows()) < 0.8
    assert verify("drift(income, 0, 1, where=income < 15)", model=model).verdict == "unknown"


def test_several_terms_with_cells_have_a_witness_that_multiplies_their_weights():
    table = TABLE.assign(income=TABLE.income.where(TABLE.index > 2, 90), old=TABLE.index % 3 == 0)
    report = verify("reweight(2, region, sex) + reweight(3, old)", table)
    rows = report.shifted_rows()
    assert counted_ratio(rows) < 0.8
    logs = np.log(rows.groupby(["region", "sex", "old"]).weight.first()).unstack()
    assert np.ptp(logs[True] - logs[False]) < 1e-9
    assert logs.abs().max(axis=None) <= np.log(6) + 1e-9


def test_weights_equal_repeated_rows():
    times = np.arange(20) % 3 + 1
    shift = "drift(income, -20%, 0%) + reweight(1.3, region)"
    weighted = verify(shift, TABLE.assign(n=times), weights="n")
    repeated = verify(shift, TABLE.loc[TABLE.index.repeat(times)])
    ends = [r.to_dict()["metrics"]["disparate_impact"]["shifted"] for r in (weighted, repeated)]
    assert ends[0] == pytest.approx(ends[1], abs=1e-4)
    assert counted_ratio(weighted.shifted_rows()) == pytest.approx(ends[0][0], abs=1e-4)


def test_counts_equal_repeated_rows():
    times, shift = np.arange(20) % 3 + 1, "move(income, -20%, 0%)"
    counted = verify(shift, TABLE.assign(n=times), counts="n")
    repeated = verify(shift, TABLE.loc[TABLE.index.repeat(times)])
    assert counted.to_dict()["metrics"] == repeated.to_dict()["metrics"]
    assert counted.shifted_rows().drop(columns="n").equals(repeated.shifted_rows())


def test_a_reference_and_a_column_that_is_named_weight():
    shift = "drift(income, -20%, 0%)"
    found = verify(shift, reference={"sex": "f"}).to_dict()
    assert found["verdict"] == "certified"
    assert found["metrics"]["disparate_impact"]["shifted"] == [1, 8 / 5]
    rows = verify(shift, TABLE.assign(weight=70)).shifted_rows()
    assert (set(rows.weight), set(rows.shift_weight)) == ({70}, {1})


def test_people_whose_group_is_missing_shift_too():
    others = pd.DataFrame({"sex": None, "income": [51] * 4, "region": "north"})
    table, shift = pd.concat([TABLE, others]), "drift(income, -5, 0)"
    found = verify(shift, table).to_dict()
    assert (found["unshifted_verdict"], found["verdict"]) == ("certified", "unknown")
    assert verify(shift, table, missing_groups="ignore").verdict == "certified"


def test_a_sample_needs_enough_rows_that_the_model_has_not_seen():
    verdicts = [
        verify(f"drift(income, {fall}, 0) + reweight(1.1, region)", table, confidence=0.95).verdict
        for table, fall in product([TABLE, LARGE], [-5, -15])
    ]
    assert verdicts == ["unknown", "unknown", "certified", "refuted"]
    table = LARGE.assign(income=LARGE.income + np.linspace(0, 1, len(LARGE)))
    assert verify("drift(income, 1, 2)", table, confidence=0.95, train=table).verdict == "unknown"


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_certificate_is_no_easier_than_on_the_worst_shifted_table(weights):
    """The weights change no rate, and only leave less evidence."""
    table = LARGE[:600].assign(w=lambda rows: 1 + rows.index // 20 % 3 * 4)
    options = {"confidence": 0.95, "weights": weights}
    worst = verify(None, table.assign(income=table.income - 15), confidence=0.95).to_dict()
    least = worst["metrics"]["disparate_impact"]["interval"][0]
    verdicts = [
        verify("drift(income, -15, 0)", table, min_ratio=least + step, **options).verdict
        for step in (-0.05 if weights else -0.002, 0.002)
    ]
    assert verdicts == ["certified", "unknown"]


def test_weights_that_only_fit_noise_do_not_refute():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"sex": ["f", "m"] * 300, "cell": random.integers(0, 60, 600)})
    table["hired"] = random.integers(0, 2, 600)
    assert verify("reweight(3, cell)", table, "hired").verdict == "refuted"
    assert verify("reweight(3, cell)", table, "hired", confidence=0.95).verdict == "unknown"


def test_a_large_shift_that_a_step_cannot_take_only_limits_the_margin():
    model = make_pipeline(FunctionTransformer(np.log), LogisticRegression(C=1e9))
    model.fit(pd.DataFrame({"income": [1.0, 1.5]}), [0, 1])
    report = verify("drift(income, -30%, 0%)", model=model)
    assert (report.verdict, report.shift_margin) == ("certified", 2)


def test_out_of_time_is_unknown_with_bounds_that_hold():
    found = verify("drift(income, -20%, 0%)", time_limit=0).to_dict()
    assert (found["verdict"], found["reason"][:12]) == ("unknown", "Time ran out")
    assert found["metrics"]["disparate_impact"]["shifted"][0] <= 5 / 8


def test_workers_change_nothing(monkeypatch):
    monkeypatch.setattr(decisions, "_BOXES_IN_A_TASK", 8)
    with parallel_config("threading"):
        alone, shared = (verify("move(income, -20%, 0%)", n_jobs=n) for n in (1, 2))
    assert alone.to_dict() == shared.to_dict()
    assert alone.shifted_rows().equals(shared.shifted_rows())


POPULATION = eh.DeclaredPopulation(
    {
        "sex": eh.Categorical({"f": 0.5, "m": 0.5}),
        "income": eh.Given(["sex"], {("f",): eh.Normal(60, 10), ("m",): eh.Normal(65, 10)}),
    }
)


@pytest.mark.parametrize("model", [TREE, LogisticRegression(C=1e9, tol=1e-12).fit(TRAIN, [0, 1])])
@pytest.mark.parametrize(
    ("shift", "falls"), [("drift(income, -12, 0)", (12, 12)), ("move(income, -9, 0)", (9, 0))]
)
def test_a_declared_population_gets_a_proof(model, shift, falls):
    cut = 49.5 if model is TREE else -model.intercept_[0] / model.coef_[0, 0]
    truth = norm.sf(cut + falls[0], 60, 10) / norm.sf(cut + falls[1], 65, 10)
    report = verify(shift, None, model, population=POPULATION, min_ratio=truth + 0.005)
    assert truth - 0.003 < report.to_dict()["metrics"]["disparate_impact"]["shifted"][0] <= truth
    assert report.verdict == report.population_verdict == "refuted"
    assert counted_ratio(report.shifted_rows(), model) < truth + 0.005
    assert 0.9 < report.shift_margin < 1


def test_a_learned_population_gives_no_verdict():
    learned = verify(None, LARGE).population
    report = verify("drift(income, -20%, 0%)", None, population=learned)
    assert (report.verdict, report.population_verdict) == ("unknown", "refuted")


@pytest.mark.parametrize(
    ("shift", "options", "message"),
    [
        ("drift(incme, -1, 0)", {}, "no column 'incme'"),
        ("drift(income, 1, 0)", {}, "wrong way round"),
        ("drift(income, -1%, 5)", {}, "both ends as percentages"),
        ("drift(income, 0.2, 0.4)", {}, "whole numbers"),
        ("drift(region, 0, 1)", {}, "does not hold finite numbers"),
        ("move(sex)", {}, "it is protected"),
        ("move(income)", {"weights": "income"}, "it holds weights"),
        ("reweight(0.5)", {}, "from 1 to"),
        ("reweight(2, where=region == 'nrth')", {}, "never 'nrth'"),
        ("slide(income)", {}, "no shift 'slide'"),
        ("drift(income, -1, 0", {}, "shift"),
        ("", {}, "shift"),
        ("reweight(2)", {"threshold": "median"}, "must be a number"),
        ("reweight(2)", {"within": ["region"]}, "combined with within"),
        ("reweight(2)", {"groups": "search"}, "with shift"),
    ],
)
def test_bad_input_is_named(shift, options, message):
    with pytest.raises(eh.InputError, match=message):
        verify(shift, **options)


def test_the_command_and_an_audit(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("people.csv", index=False)
    skops.io.dump(TREE, "tree.skops")
    shift = "drift(income, -20%, 0%)"
    words = "verify people.csv --model tree.skops --protected sex --favorable 1 --census"
    outcome = command(*words.split(), "--shift", shift, "--json")
    assert (outcome.status, outcome.json["shift"]) == (1, shift)
    (tmp_path / "audit.toml").write_text(
        'data = "people.csv"\nmodel = "tree.skops"\nprotected = ["sex"]\nfavorable = 1\n'
        f'[[check]]\nrun = "verify"\ncensus = true\nshift = "{shift}"\n'
    )
    outcome = command("audit", "audit.toml")
    assert outcome.status == 1
    assert "income falls by 20%" in " ".join(outcome.out.split())


def test_a_certificate_says_if_the_model_is_not_given_a_column_that_moves():
    table = TABLE.assign(salary=TABLE["income"] * 12)
    report = verify("drift(salary, -90%, 0%)", table, within=None)
    assert report.verdict == "certified"
    assert "The model is not given 'salary'" in report.summary.text
    assert "not given" not in verify("drift(income, -1%, 0%)", table).summary.text


def test_a_certificate_says_if_nobody_meets_a_condition():
    report = verify("drift(income, -90%, 0%, where=income > 900)")
    assert report.verdict == "certified"
    assert "Nobody meets income > 900" in report.summary.text
    assert "Nobody" not in verify("drift(income, -1%, 0%, where=income > 80)").summary.text


def test_dropping_a_shift_does_not_pass_for_an_improvement():
    shifted, plain = verify("reweight(3)"), verify(None)
    text = eh.before_after(shifted, plain).summary.text
    assert "from refuted to certified. The reports differ in shift" in text
    assert "differ" not in eh.before_after(plain, plain).summary.text


def test_more_people_get_more_work_and_a_lack_of_it_is_not_blamed_on_the_rows(monkeypatch):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=12_000), "g": random.integers(0, 2, 12_000)})
    model = DecisionTreeClassifier(max_depth=1).fit(table[["x"]][:9], table.x[:9] > 0)
    verifier = "evenhand.verifiers.groups.shift.verify"

    def judged():
        return eh.verify(model, table[9:], protected="g", favorable=True, shift="drift(x, -1, 1)")

    monkeypatch.setattr(f"{verifier}._WORK_FOR_VERDICT", 1000)
    monkeypatch.setattr(f"{verifier}.LARGEST_SIZE", 1)
    assert "allows more work" in judged().to_dict()["reason"]
    monkeypatch.setattr(f"{verifier}._PEOPLE_FOR_THAT_WORK", 20)
    assert judged().verdict == "certified"


@pytest.mark.parametrize("kind", ["Float32", "float32[pyarrow]", pd.SparseDtype("float32", 0)])
def test_a_column_moves_alike_however_its_numbers_are_stored(kind):
    usual, other = (
        verify("drift(income, -20%, 0%)", TABLE.astype({"income": own})).to_dict()
        for own in ("float32", kind)
    )
    assert (other["groups"], other["shift_margin"]) == (usual["groups"], usual["shift_margin"])
