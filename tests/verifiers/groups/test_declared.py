"""Rates under declared populations, against closed forms and against sampling."""

import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import skops.io
from lightgbm import LGBMClassifier
from scipy.stats import norm
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    SplineTransformer,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import evenhand as eh
from evenhand.learners.baselines import fit_on_half

SEX = eh.Categorical({"f": 0.3, "m": 0.7})
NORMALS = eh.DeclaredPopulation(
    {
        "sex": SEX,
        "u": eh.Given("sex", {"f": eh.Normal(-0.5, 2), "m": eh.Normal(0.4, 1)}),
        "v": eh.Normal(100, 30),
    }
)
PEOPLE = eh.DeclaredPopulation(
    {
        "sex": SEX,
        "age": eh.Uniform([(20, 40, 0.6), (40, 70, 0.4)]),
        "_older": eh.Bins("age", [35], [False, True]),
        "work": eh.Given(
            ["sex", "_older"],
            {("f", True): eh.Categorical({"part": 0.6, "full": 0.3, None: 0.1})},
            otherwise=eh.Categorical({"part": 0.2, "full": 0.8}),
        ),
        "pay": eh.Given(
            "work", {"part": eh.Normal(15, 4), "full": eh.Uniform([(20, 50, 1)])}, eh.Normal(5, 1)
        ),
        "_rich": eh.Bins("pay", [25]),
        "y": eh.Given(
            "_rich",
            {
                "under 25": eh.Categorical({0: 0.8, 1: 0.2}),
                "25 or more": eh.Categorical({0: 0.3, 1: 0.7}),
            },
        ),
    }
)


def rates(model, population, protected="sex", **options):
    report = eh.verify(model, protected=protected, favorable=1, population=population, **options)
    return [group["verified"] for group in report.to_dict()["groups"]]


def trained(model, population):
    rows = population.sample(400)
    inputs = rows.drop(columns="y", errors="ignore")
    return model.fit(inputs, rows.y if "y" in rows else (rows.u + rows.v / 30 > 3.3) * 1)


@pytest.mark.parametrize("width", [0.005, 0.0005])
def test_a_linear_model_of_normals(width):
    prepare = make_column_transformer((StandardScaler(), ["u", "v"]))
    model = trained(make_pipeline(prepare, LogisticRegression()), NORMALS)
    scaler = prepare.transformers_[0][1]
    weights = model[-1].coef_[0] / scaler.scale_
    found = rates(model, NORMALS, max_width=width)
    for (lower, upper), (mean, std) in zip(found, [(-0.5, 2), (0.4, 1)], strict=True):
        centre = weights @ ([mean, 100] - scaler.mean_) + model[-1].intercept_[0]
        assert lower <= norm.cdf(centre / np.hypot(*(weights * [std, 30]))) <= upper
        assert upper - lower <= width


def test_a_binned_column_among_scaled_ones_keeps_the_bounds_close():
    people = NORMALS.replaced("w", eh.Normal(0, 1)).replaced("z", eh.Normal(0, 1))
    binning = KBinsDiscretizer(12, strategy="uniform")
    prepare = make_column_transformer((binning, ["v"]), (StandardScaler(), ["u", "w", "z"]))
    model = trained(make_pipeline(prepare, LogisticRegression()), people)
    women = people.sample(100_000).query("sex == 'f'")
    lower, upper = rates(model, people)[0]
    assert upper - 0.015 <= lower - 0.01 < model.predict(women).mean() < upper + 0.01


def test_coarse_cells_still_enclose_the_rate():
    model = LogisticRegression().fit(pd.DataFrame({"v": [50, 60, 130, 160]}), [0, 1, 0, 1])
    truth = norm.sf(-model.intercept_[0] / model.coef_[0, 0], 100, 30)
    lower, upper = rates(model, NORMALS, max_width=0.3)[0]
    assert lower + 0.001 < truth < upper - 0.001


def test_mass_between_neighboring_floats_widens_the_bounds():
    people = NORMALS.replaced("v", eh.Normal(1e9, 1e-4))
    lower, upper = rates(eh.Rules("v > 1e9", then=1, otherwise=0), people)[0]
    assert 0.49 < lower <= 0.5 <= upper < 0.51


def test_rules_and_trees_of_normals_are_exact():
    narrow = norm.cdf(100.001, 100, 30) - norm.cdf(100, 100, 30)
    rules = eh.Rules("u > 0 and (100 < v < 100.001 or v < 70)", then=1, otherwise=0)
    expected = norm.sf(0, [-0.5, 0.4], [2, 1]) * (narrow + norm.cdf(-1))
    assert np.array(rates(rules, NORMALS)) == pytest.approx(np.c_[expected, expected], abs=1e-11)

    tree = make_pipeline(StandardScaler(), DecisionTreeClassifier())
    tree.fit(pd.DataFrame({"u": [0.0, 1.0, 2.0]}), [0, 1, 0])
    expected = norm.cdf(1.5, [-0.5, 0.4], [2, 1]) - norm.cdf(0.5, [-0.5, 0.4], [2, 1])
    found = np.array(rates(tree, NORMALS))
    assert found == pytest.approx(np.c_[expected, expected], abs=1e-7)  # Up to the float32 cast.
    assert (found[:, 0] == found[:, 1]).all()


@pytest.mark.parametrize("numbers", [StandardScaler(), KBinsDiscretizer(4, strategy="uniform")])
@pytest.mark.parametrize("classifier", [DecisionTreeClassifier(max_depth=5), LogisticRegression()])
def test_a_whole_network_agrees_with_sampling(numbers, classifier):
    prepare = make_column_transformer((numbers, ["age", "pay"]), (OneHotEncoder(), ["work"]))
    model = trained(make_pipeline(prepare, classifier), PEOPLE)
    options = {"protected": ["sex", "age"], "bins": {"age": [50]}, "label": "y", "favorable": 1}
    report = eh.verify(model, population=PEOPLE, **options).to_dict()
    sampled = eh.verify(model, PEOPLE.sample(60_000), confidence=0.999, time_limit=0, **options)
    assert report["verdict"] == report["population_verdict"]
    assert (report["basis"], len(report["groups"])) == (["proof"], 4)
    for group in report["groups"]:
        (drawn,) = (g for g in sampled.to_dict()["groups"] if g["group"] == group["group"])
        for pick in (
            lambda g: g,
            lambda g: g["true_positive_rate"],
            lambda g: g["false_positive_rate"],
        ):
            (lower, upper), (least, most) = pick(group)["verified"], pick(drawn)["interval"]
            assert lower <= most
            assert least <= upper <= lower + 0.005


@pytest.mark.parametrize(("chance", "verdict"), [(0.28, "certified"), (0.27999999, "refuted")])
def test_decimals_are_exact_at_the_threshold(chance, verdict):
    def passing(p):
        return eh.Categorical({1: p, 0: float(1 - Fraction(str(p)))})

    test = eh.Given("sex", {"f": passing(chance), "m": passing(0.35)})
    people = eh.DeclaredPopulation({"sex": SEX, "test": test})
    assert (
        eh.verify(eh.Rules("test == 1"), protected="sex", favorable=True, population=people).verdict
        == verdict
    )


def test_a_protected_column_may_depend_on_others():
    sex = eh.Given("job", {"a": eh.Categorical({"f": 0.9, "m": 0.1}), "b": SEX})
    people = eh.DeclaredPopulation({"sex": sex, "job": eh.Categorical({"a": 0.25, "b": 0.75})})
    found = rates(eh.Rules("job == 'a'", then=1, otherwise=0), people)
    assert found == [[0.5, 0.5], [1 / 22, 1 / 22]]


@pytest.mark.parametrize("kind", ["tree", "logistic"])
@pytest.mark.parametrize("population", ["network", "independent", "rows"])
def test_a_learned_population_is_saved_edited_and_loaded(kind, population, tmp_path):
    inputs = ["age", "work", "income"]
    model, unseen = fit_on_half(kind, eh.loan_applications(1500), "loan", inputs, 0)
    options = {"protected": ["sex"], "favorable": "approved"}
    learned = eh.verify(model, unseen, population=population, **options)
    learned.population.save(tmp_path / "people.json")
    loaded = eh.verify(model, population=tmp_path / "people.json", **options)
    richer = loaded.population.shifted("income", 5000)
    on_richer_rows = unseen.assign(income=unseen.income + 5000)
    for declared, rows in (
        (loaded, learned),
        (
            eh.verify(model, population=richer, **options),
            eh.verify(model, on_richer_rows, population=population, **options),
        ),
    ):
        for own, other in zip(declared.to_dict()["groups"], rows.to_dict()["groups"], strict=True):
            slack = 0.02 if declared is not loaded and population == "network" else 1e-9
            assert own["verified"][0] - slack <= other["verified"][1]
            assert other["verified"][0] - slack <= own["verified"][1] <= own["verified"][0] + 0.005


VERSION_1 = """
format_version = 1
[variables]
sex.categorical = {f = 0.3, m = 0.7}
v.uniform = [[0, 1, 0.5], [1, 3, 0.5]]
_high = {bins = "v", at = [2], labels = ["no", "yes"]}
[variables.u]
given = ["sex", "_high"]
table = [{when = ["f", "yes"], normal = {mean = 0, std = 2}}]
otherwise.uniform = [[1, 2, 1]]
"""


def test_version_1_files_load_and_survive_a_round_trip(command, tmp_path):
    (tmp_path / "people.toml").write_text(VERSION_1)
    people = eh.DeclaredPopulation.load(tmp_path / "people.toml")
    people.save(tmp_path / "people.json")
    assert eh.DeclaredPopulation.load(tmp_path / "people.json").parts == people.parts
    options = ["--protected", "sex", "--favorable", "true", "--json"]
    outcome = command(
        "verify", "--rules", "u > 0", "--population", tmp_path / "people.toml", *options
    )
    assert outcome.status == 0
    assert outcome.json["metrics"]["disparate_impact"]["verified"] == pytest.approx([0.875] * 2)

    model = DecisionTreeClassifier().fit(pd.DataFrame({"u": [-1, 1]}), [False, True])
    skops.io.dump(model, tmp_path / "model.skops")
    arguments = ["--model", tmp_path / "model.skops", "--population", tmp_path / "people.json"]
    assert command("verify", *arguments, *options).json["verdict"] == "certified"


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"a": {"categorical": {"x": 0.5, "y": 0.4}}}, "at 'a', The probabilities must sum to 1"),
        ({"a": {"normal": {"mean": 0, "sd": 1}}}, "Did you mean 'std'"),
        ({"a": {"normal": {"mean": 0, "std": 0}}}, "std must be"),
        ({"a": {"uniform": [[2, 1, 1]]}}, "high end"),
        ({"a": {"bins": "b", "at": [1]}}, "undeclared 'b'"),
        ({"a": {"bins": "b", "at": [1]}, "b": {"bins": "a", "at": [1]}}, "circle"),
        ({"a": 3}, "at 'a'"),
    ],
)
def test_a_faulty_file_names_the_spot(tmp_path, variables, message):
    (tmp_path / "p.json").write_text(json.dumps({"variables": variables}))
    with pytest.raises(eh.InputError, match=message):
        eh.DeclaredPopulation.load(tmp_path / "p.json")


def test_what_cannot_be_proved_is_refused():
    rules = eh.Rules("u > 0", then=1, otherwise=0)
    with pytest.raises(eh.InputError, match=r"no distribution for \{'sex': 'm'\}"):
        rates(rules, NORMALS.replaced("u", eh.Given("sex", {"f": eh.Normal(0, 1)})))
    with pytest.raises(eh.InputError, match="'sex' is never 'F'"):
        NORMALS.replaced("u", eh.Given("sex", {"F": eh.Normal(0, 1)}))
    with pytest.raises(eh.InputError, match="'v' is continuous"):
        rates(rules, NORMALS, protected="v")
    with pytest.raises(eh.InputError, match="no column 'w'"):
        rates(eh.Rules("w > 0"), NORMALS)
    for steps, culprit in (
        ([SplineTransformer(), LogisticRegression()], "SplineTransformer"),
        ([KNeighborsClassifier()], "KNeighborsClassifier"),
    ):
        model = make_pipeline(make_column_transformer(("passthrough", ["u"])), *steps)
        with pytest.raises(eh.InputError, match=culprit):
            rates(trained(model, NORMALS), NORMALS)


@pytest.mark.parametrize(
    ("learner", "widest"),
    [
        (RandomForestClassifier(8, max_depth=3, random_state=0), 1e-9),
        (HistGradientBoostingClassifier(max_iter=8, max_depth=2), 1e-9),
        (XGBClassifier(n_estimators=6, max_depth=2, missing=0.0), 1e-9),
        (LGBMClassifier(n_estimators=6, num_leaves=4, zero_as_missing=True, verbose=-1), 1e-9),
        (MLPClassifier((4,), solver="lbfgs", tol=0.01, random_state=0), 0.02),
    ],
    ids=lambda value: type(value).__name__,
)
def test_ensembles_and_networks_over_continuous_columns(learner, widest):
    rows = NORMALS.sample(400)
    model = make_pipeline(StandardScaler().set_output(transform="pandas"), learner)
    model.fit(rows[["u", "v"]], (rows["u"] + (rows["v"] - 100) / 30 > 0.2).astype(int))
    people = NORMALS.sample(200_000, random_state=1)
    sampled = pd.Series(model.predict(people[["u", "v"]])).groupby(people["sex"]).mean()
    for (lower, upper), rate in zip(rates(model, NORMALS), sampled, strict=True):
        assert lower - 0.007 <= rate <= upper + 0.007
        assert upper - lower <= widest


def test_a_networks_bounds_allow_for_the_width_of_a_cell():
    rows = pd.DataFrame({"u": [-1.0, 1.0]})
    model = MLPClassifier((1,), solver="lbfgs", tol=1e3).fit(rows, [0, 1])
    model.coefs_ = [np.ones((1, 1)), np.ones((1, 1))]
    model.intercepts_ = [np.zeros(1), np.array([-0.3])]
    expected = [norm.sf(0.3, -0.5, 2), norm.sf(0.3, 0.4, 1)]
    for (lower, upper), rate in zip(rates(model, NORMALS, max_width=0.3), expected, strict=True):
        assert lower <= rate <= upper


def test_a_continuous_column_is_no_category():
    rows = pd.DataFrame({"u": np.arange(60.0) % 3})
    model = LGBMClassifier(n_estimators=2, min_data_per_group=1, verbose=-1)
    model.fit(rows, rows["u"] == 1, categorical_feature=["u"])
    with pytest.raises(eh.InputError, match="'u' for categories"):
        rates(model, NORMALS)


def after_a_logarithm(*steps, before=()):
    """Favors the numbers just above -1, where the logarithm starts, and no others."""
    rows = pd.DataFrame({"u": np.repeat([-3, -0.9, -0.2, 5], 20)})
    with np.errstate(invalid="ignore"):
        model = make_pipeline(*before, FunctionTransformer(np.log1p), *steps)
        return model.fit(rows, (rows.u == -0.9).astype(int))


@pytest.mark.filterwarnings("ignore:.*encountered in log1p")
@pytest.mark.parametrize(
    ("learner", "end"),
    [
        (LGBMClassifier(n_estimators=9, min_child_samples=2, verbose=-1, n_jobs=1), 0.08**0.5 - 1),
        (XGBClassifier(n_estimators=9, n_jobs=1), -0.2),
    ],
    ids=["lightgbm", "xgboost"],
)
@pytest.mark.parametrize("before", [[], [StandardScaler(with_mean=False, with_std=False)]])
def test_a_sliver_beside_the_numbers_that_have_no_logarithm_is_found(learner, end, before):
    model = after_a_logarithm(learner, before=before)
    wide = NORMALS.replaced("u", eh.Uniform([(-1000, 1003, 1)]))
    assert rates(model, wide)[0] == pytest.approx([(end + 1) / 2003] * 2)


@pytest.mark.filterwarnings("ignore:.*encountered in sqrt")
def test_an_imputer_fills_in_for_the_numbers_that_have_no_root():
    rows = pd.DataFrame({"u": np.repeat([0.04, 0.16], 20)})
    steps = FunctionTransformer(np.sqrt), SimpleImputer(strategy="constant", fill_value=3)
    model = make_pipeline(*steps, LogisticRegression()).fit(rows, (rows.u < 0.1).astype(int))
    model[-1].coef_, model[-1].intercept_ = np.array([[-1.0]]), np.array([0.3])
    wide = NORMALS.replaced("u", eh.Uniform([(-4000, 4003, 1)]))
    lower, upper = rates(model, wide, max_width=0.1)[0]
    assert lower <= 0.09 / 8003 <= upper


def test_an_imputer_that_hides_where_a_logarithm_starts_is_refused():
    steps = SimpleImputer(), DecisionTreeClassifier()
    model = after_a_logarithm(*steps, before=[StandardScaler(with_mean=False)])
    with pytest.raises(eh.InputError, match="imputed after a logarithm"):
        rates(model, NORMALS.replaced("u", eh.Uniform([(0, 1, 1)])))


def test_a_column_that_enters_twice_is_refused():
    """Two monotone features can add up to a score that turns inside a cell."""
    twice = make_union(StandardScaler(), FunctionTransformer(np.tanh))
    model = make_pipeline(twice, LogisticRegression()).fit(pd.DataFrame({"u": [0.0, 1]}), [0, 1])
    with pytest.raises(eh.InputError, match="may enter the model only once"):
        rates(model, NORMALS)
