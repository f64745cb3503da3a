"""fairlearn's mitigators, against their own chances on the whole population."""

import warnings
from copy import deepcopy
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient, GridSearch
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.readers.estimators.mitigators import with_chances
from evenhand.verifiers.groups.results import View
from tests.readers.libraries import complete
from tests.readers.models import NUMBERS

TRAIN, TABLE = complete(), complete().sample(200, replace=True, random_state=0)
TREE = DecisionTreeClassifier(max_depth=3, random_state=0)
THRESHOLDS = {
    "probabilities": {"estimator": LogisticRegression()},
    "scores": {"estimator": LinearSVC(), "objective": "balanced_accuracy_score", "flip": True},
    "tree": {"estimator": TREE, "constraints": "equalized_odds"},
    "classes": {"estimator": TREE, "predict_method": "predict"},
    "regressor": {"estimator": LinearRegression()},
    "two columns": {"estimator": TREE},
    "neighbors": {"estimator": KNeighborsClassifier()},
}


@cache
def mitigated(kind):
    """The model, its sensitive columns, and its chances of class 1."""
    sensitive = ["group", "color"] if kind == "two columns" else ["group"]
    if kind == "gradient":
        model = ExponentiatedGradient(TREE, DemographicParity(), max_iter=5)
    else:
        model = ThresholdOptimizer(**THRESHOLDS[kind])
    with warnings.catch_warnings(action="ignore"):
        model.fit(TRAIN[NUMBERS], TRAIN.y, sensitive_features=TRAIN[sensitive])

    def chances(rows):
        groups = {} if kind == "gradient" else {"sensitive_features": rows[sensitive]}
        return model._pmf_predict(rows[NUMBERS], **groups)[:, 1]

    return model, sensitive, chances


@pytest.mark.parametrize(
    ("kind", "favorable"),
    [*((kind, 1) for kind in list(THRESHOLDS)[:-1]), ("gradient", 1), ("gradient", 0), ("tree", 0)],
)
def test_rates_are_the_mean_chances(kind, favorable):
    model, sensitive, chances = mitigated(kind)
    assert (chances(TABLE) % 1).any()
    options = {"protected": sensitive, "favorable": favorable, "population": "independent"}
    for each in eh.verify(model, TABLE, **options).result.groups:
        rows, figure = TABLE.iloc[each.group.rows], each.rate.figure
        shares = [rows[name].value_counts(normalize=True) for name in NUMBERS]
        grid = pd.DataFrame(product(*(own.index for own in shares)), columns=NUMBERS)
        mean = np.outer(*shares).ravel() @ chances(grid.assign(**each.group.values))
        proved = figure[View.VERIFIED]
        assert proved.lower - 1e-12 <= abs(1 - favorable - mean) <= proved.upper + 1e-12
        assert proved.width <= 0.01
        observed = abs(1 - favorable - chances(rows).mean())
        assert float(figure[View.OBSERVED].lower) == pytest.approx(observed)


@pytest.mark.parametrize("kind", ["probabilities", "neighbors"])
def test_a_census_is_judged_by_the_chances(kind):
    options = {"protected": "group", "favorable": 1, "confidence": None}
    report = eh.verify(mitigated(kind)[0], TRAIN, min_ratio=0.9999, **options)
    assert report.verdict == "certified"
    assert "with groups from 'group'" in " ".join(str(report).split())


def test_error_rates_and_weights_follow_the_chances():
    model, _, chances = mitigated("tree")
    table = TABLE.assign(w=np.arange(len(TABLE)) % 4 + 0.5, p=chances(TABLE))
    report = eh.verify(model, table, protected="group", favorable=1, label="y", weights="w")
    for each in report.result.groups:
        rows = table.iloc[each.group.rows]
        for rate, own in zip(each.odds, (rows[rows.y == 1], rows[rows.y == 0]), strict=True):
            assert float(rate.share) == pytest.approx(np.average(own.p, weights=own.w))
        precision = np.average(rows.y, weights=rows.w * rows.p)
        assert float(each.precision.share) == pytest.approx(precision)


def test_people_without_a_group_make_it_one_draw():
    table = TABLE.assign(color=TABLE.color.mask(TABLE["size"] == 0))
    report = eh.verify(mitigated("tree")[0], table, protected="color", favorable=1, confidence=None)
    assert report.settings.confidence == 0.95


def test_sensitive_columns_that_cannot_be_found_are_refused():
    model, table = mitigated("tree")[0], TABLE.assign(twin=TABLE.group)
    with pytest.raises(eh.InputError, match="could be"):
        eh.verify(model, table, protected=["group", "twin"], favorable=1)
    with pytest.raises(eh.InputError, match="could be"):  # It may have been fitted on the other.
        eh.verify(model, TABLE.assign(sex=TABLE.group), protected="group", favorable=1)
    with pytest.raises(eh.InputError, match="sensitive_features"):
        eh.verify(model, TABLE.replace({"group": {"a": "c"}}), protected="group", favorable=1)


@pytest.mark.parametrize(
    ("kind", "column", "favorable"),
    [("tree", "group", None), ("probabilities", "group", 0), ("gradient", "size", 1)],
)
def test_twins_are_compared_by_their_chances(kind, column, favorable):
    model, _, chances = mitigated(kind)
    report = eh.verify_individual(model, TABLE, protected=column, favorable=favorable)
    fields = report.to_dict()
    assert (fields["verdict"], fields["by_chances"]) == ("refuted", True)
    of_one = chances(pd.DataFrame(fields["witness"]))
    assert abs(of_one[0] - of_one[1]) > 1e-6
    assert fields["decisions"] == pytest.approx(1 - of_one if favorable == 0 else of_one, abs=1e-6)
    others = [chances(TABLE.assign(**{column: each})) for each in TABLE[column].unique()]
    assert fields["share"]["depending"] == (np.ptp(others, axis=0) > 1e-6).sum()
    assert "with chances of" in " ".join(str(report).split())


def test_equal_chances_are_certified_unless_the_sensitive_columns_were_guessed():
    report = eh.verify_individual(mitigated("gradient")[0], TABLE, protected="group")
    assert str(report).startswith("CERTIFIED: People who differ only in 'group' always get the")
    assert "the same chance of getting 1." in " ".join(str(report).split())
    guessed = eh.verify_individual(mitigated("tree")[0], TABLE, protected="color")
    assert guessed.verdict == "unknown"
    assert "does not record" in guessed.result.reason


@pytest.mark.parametrize("favorable", [0, 1])
def test_a_mitigator_is_compared_by_its_chances(favorable):
    model, _, chances = mitigated("tree")
    plain = model.estimator_
    fields = eh.compare(plain, model, TABLE, protected="group", favorable=favorable).to_dict()
    assert (fields["verdict"], fields["by_chances"]) == ("refuted", True)
    differs = abs(chances(TABLE) - plain.predict(TABLE[NUMBERS])) > 1e-6
    assert fields["share"]["differing"] == differs.sum()
    row = pd.DataFrame([fields["witness"]["input"]])
    of_one = np.r_[plain.predict(row[NUMBERS]), chances(row)]
    assert fields["witness"]["decisions"] == pytest.approx(abs(1 - favorable - of_one), abs=1e-6)
    same = eh.compare(model, model, TABLE, protected="group", favorable=favorable).to_dict()
    assert (same["verdict"], same["share"]["differing"]) == ("unknown", 0)


def test_a_refutation_names_the_columns_that_were_guessed():
    model, table = mitigated("tree")[0], TABLE.rename(columns={"group": "other"})
    for report in (
        eh.verify_individual(model, table, protected="other"),
        eh.compare(model.estimator_, model, table, favorable=1),
    ):
        assert report.verdict == "refuted"
        assert "(with groups from 'other')" in " ".join(str(report).split())


def test_a_grid_search_is_its_best_model():
    model = GridSearch(TREE, DemographicParity(), grid_size=3)
    with warnings.catch_warnings(action="ignore"):
        model.fit(TRAIN[NUMBERS], TRAIN.y, sensitive_features=TRAIN.group)
    for each in eh.verify(model, TABLE, protected="group", favorable=1).result.groups:
        assert each.rate.figure[View.VERIFIED].is_exact


@pytest.mark.parametrize(
    ("kind", "favorable"),
    [("probabilities", 1), ("scores", 0), ("tree", 1), ("regressor", 1), ("gradient", 0)],
)
@pytest.mark.parametrize("term", ["move", "drift"])
def test_shifted_ranges_are_those_of_each_persons_draw(kind, favorable, term):
    model, _, chances = mitigated(kind)
    options = {"protected": "group", "favorable": favorable, "min_ratio": 0.01}
    report = eh.verify(model, TABLE, shift=f"{term}(size, -1, 1)", **options)
    assert report.verdict == "certified"
    moved = [chances(TABLE.assign(size=TABLE["size"] + step)) for step in (-1, 0, 1)]
    favored = (
        with_chances(model, TABLE, None, ["group"]).draws(len(TABLE)) < np.array(moved)
    ) == favorable
    assert (favored != favored[1]).any()
    if term == "move":
        favored = np.array([favored.all(axis=0), favored.any(axis=0)])
    for each, span in zip(report.result.groups, report.shifted.groups, strict=True):
        rates = favored[:, each.group.rows].mean(axis=1)
        assert span == pytest.approx((rates.min(), rates.max()), abs=1e-6)


def test_a_drift_refutes_a_mitigator_and_moves_leave_it_unknown():
    table = TRAIN.sample(4000, replace=True, random_state=1)
    options = {"protected": "group", "favorable": 1, "min_ratio": 0.5}
    verify = partial(eh.verify, mitigated("probabilities")[0], table, **options)
    assert verify(shift="move(amount, -0.01, 0.01)").verdict == "certified"
    assert verify(shift="move(amount, -30, 30)").verdict == "unknown"
    drifted = verify(shift="drift(amount, -30, 30, where=group == 'a')")
    assert drifted.verdict == "refuted"
    rows = drifted.shifted_rows()
    rates = pd.Series(mitigated("probabilities")[2](rows)).groupby(rows.group).mean()
    assert rates.min() < 0.5 * rates.max()


def test_a_witness_does_not_hang_on_the_draws():
    table = TRAIN.sample(4000, replace=True, random_state=1)
    lottery = deepcopy(mitigated("tree")[0])
    for rule in lottery.interpolated_thresholder_.interpolation_dict.values():
        rule.update(p_ignore=1.0, prediction_constant=0.5)
    verify = partial(eh.verify, data=table, protected="group", favorable=1)
    report = verify(lottery, shift="reweight(1.5)")  # Any weights leave each rate at one half.
    assert report.verdict == "unknown"
    assert "one draw" in report.result.reason

    model, _, chances = mitigated("probabilities")
    shift = "drift(amount, -30, 30, where=group == 'a') + move(amount, -30, 30) + reweight(1.1)"
    report = verify(model, shift=shift)
    rows = report.shifted_rows()
    assert (rows.weight == 1).all()
    assert np.ptp((rows.amount - table.amount.to_numpy())[rows.group == "a"]) < 1e-9
    rates = pd.Series(chances(rows)).groupby(rows.group).mean()
    assert rates.min() < 0.8 * rates.max()


@pytest.mark.parametrize(
    ("kind", "shift", "why"),
    [("neighbors", "drift(size, -1, 1)", "KNeighbors"), ("two columns", "move(race)", "groups")],
)
def test_a_shift_has_no_proof_past_what_is_compiled(kind, shift, why):
    options = {"protected": "group", "favorable": 1, "min_ratio": 0.01}
    table = TABLE.rename(columns={"color": "race"})
    report = eh.verify(mitigated(kind)[0], table, shift=shift, **options)
    assert report.verdict == "unknown"
    assert why in report.result.reason


def test_the_draws_follow_the_values_and_not_their_types():
    def draws(table):
        return with_chances(mitigated("gradient")[0], table, None).draws(len(table)).tolist()

    assert draws(TABLE) == draws(TABLE.astype({"size": "float32"}).reset_index(drop=True))
    assert draws(TABLE) != draws(TRAIN.sample(len(TABLE), replace=True, random_state=1))
