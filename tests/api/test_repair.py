import json
import pickle
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh

OPTIONS = {"label": "y", "protected": ["sex"], "favorable": "yes"}


def people(count, seed, gap=0.6):
    random = np.random.default_rng(seed)
    low = random.random(count) < 0.4
    skill = random.normal(-gap * low)
    good = skill + random.normal(0, 0.6, count) > 0
    table = pd.DataFrame({"skill": skill, "proxy": random.normal(1.5 * low)})
    return table.assign(sex=np.where(low, "F", "M"), y=np.where(good, "yes", "no"))


TRAIN, TEST, EVERYONE = people(4000, 0), people(4000, 1), people(60_000, 2)


def repair(learner=None, train=TRAIN, **options):
    learner = LogisticRegression() if learner is None else learner
    return eh.repair(learner, train, **OPTIONS | {"test": TEST} | options)


def rates(report, rows=EVERYONE, by="sex"):
    return (pd.Series(report.model.predict(rows[report.features])) == "yes").groupby(
        [rows[name].to_numpy() for name in by.split()]
    ).mean()  # fmt: skip


@pytest.fixture(scope="module")
def repaired():
    return repair(make_pipeline(StandardScaler(), LogisticRegression()))


def test_the_model_is_fair_ordinary_and_judged_as_verify_does(repaired):
    found, own = repaired.to_dict(), rates(repaired)
    assert found["verdict"] == "certified"
    assert 0.8 < own["F"] / own["M"] < 1
    assert found["before"]["metrics"]["disparate_impact"]["observed"] < 0.7
    assert type(repaired.model) is Pipeline
    assert b"evenhand" not in pickle.dumps(repaired.model)
    again = eh.verify(repaired.model, TEST, **OPTIONS).to_dict()
    ours, theirs = (each["metrics"]["disparate_impact"] for each in (found, again))
    assert (again["verdict"], ours["interval"]) == ("certified", theirs["interval"])
    assert found["accuracy"] == repaired.model.score(TEST[repaired.features], TEST["y"])
    assert found["before"]["accuracy"] - 0.05 < found["accuracy"] < found["before"]["accuracy"]


def test_the_record(repaired, tmp_path):
    found = json.loads(json.dumps(repaired.to_dict(), allow_nan=False))
    assert [each["chosen"] for each in found["frontier"]].count(True) == 1
    women, men = found["costs"]
    assert women["gained"] > women["lost"]
    assert men["lost"] > men["gained"]
    moved = {each["column"]: each["after"] - each["before"] for each in found["influence"]}
    assert moved["proxy"] > 0.1
    repaired.to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert all(words in page for words in ("no longer risks", "more even model costs", "<svg"))
    assert {"frontier", "costs", "influence", "before_metrics"} <= repaired.tables().keys()


def test_the_test_rows_do_not_steer_the_choice(repaired):
    learner = make_pipeline(StandardScaler(), LogisticRegression())
    # On the first table, another of the candidates would pass.
    for gap in (0, 2):
        other = repair(learner, test=people(len(TEST), 3, gap))
        assert other.to_dict()["frontier"] == repaired.to_dict()["frontier"]
        assert (other.verdict, other.model) == ("refuted", None)


def test_no_row_of_a_person_who_is_held_out_is_learned_from(monkeypatch):
    fit, learned = LogisticRegression.fit, set()

    def watched(self, X, y, sample_weight=None):
        learned.update(X["skill"])
        return fit(self, X, y, sample_weight)

    monkeypatch.setattr(LogisticRegression, "fit", watched)
    twice = pd.concat([people(1000, 4, gap=0).reset_index(names="person")] * 2, ignore_index=True)
    report = repair(train=twice, test=None, id="person")
    tested = sum(each["rows"] for each in report.to_dict()["groups"])
    assert (len(learned), tested) == (700, 2 * 300)


def test_recodings_of_a_protected_column_are_withheld():
    def recoded(rows):
        return rows.assign(sex_M=(rows.sex == "M") * 1, code=rows.sex.map({"F": 7, "M": 3}))

    report = repair(train=recoded(TRAIN), test=recoded(TEST))
    assert list(report.model.feature_names_in_) == ["skill", "proxy"]
    assert report.withheld == ["sex", "sex_M", "code"]


def test_a_fair_learner_is_kept():
    report = repair(train=people(3000, 4, gap=0), test=people(3000, 5, gap=0))
    assert (report.verdict, report.chosen, len(report.candidates)) == ("certified", 0, 1)


def test_training_rows_in_the_test_are_never_certified():
    coarse = TRAIN.round(0)
    for train, test in [(coarse, coarse), (TRAIN, pd.concat([TEST, TRAIN[:500]]))]:
        report = repair(train=train, test=test)
        assert (report.verdict, report.model) == ("unknown", None)
        assert "training" in report.reason
    both = pd.concat([TRAIN, TEST], ignore_index=True).reset_index(names="who")
    report = repair(train=both[:4000], test=both[3500:], id="who")
    assert (report.verdict, report.to_dict()["test_rows"]) == ("certified", 4000)
    assert "who" not in report.features


def test_missing_groups_are_bounded():
    train, test = (own.assign(sex=own.sex.mask(own.index % 4 == 0)) for own in (TRAIN, TEST))
    assert repair(train=train, test=test).model is None
    assert repair(train=train, test=test, missing_groups="ignore").verdict == "certified"


def test_a_group_that_the_test_lacks_is_not_vouched_for():
    report = repair(train=TRAIN.assign(sex=TRAIN.sex.mask(TRAIN.index < 500, "X")))
    assert (report.after.verification.verdict, report.model) == ("certified", None)
    assert "nobody with sex = X" in report.reason


def test_no_repair_says_why(tmp_path):
    few = repair(test=TEST[:60], save=tmp_path / "model.skops")
    assert (few.verdict, few.model, list(tmp_path.iterdir())) == ("unknown", None, [])
    assert "rows" in few.reason
    dear = repair(max_accuracy_loss=0.001)
    assert (dear.verdict, dear.model) == ("refuted", None)
    assert "cost is too high" in dear.reason
    late = repair(time_limit=0)
    assert (late.verdict, late.model, late.to_dict()["frontier"]) == ("unknown", None, [])
    assert "time ran out" in str(late)


def test_a_model_that_is_even_by_accepting_everyone_is_no_repair():
    def lenient(rows):
        return rows.assign(y=np.where(rows.index % 10, "yes", "no"), skill=0.0, proxy=1.0)

    report = repair(train=lenient(TRAIN), test=lenient(TEST))
    assert report.after.verification.verdict == "certified"
    assert (report.verdict, report.model) == ("unknown", None)
    assert "nearly everyone" in report.reason


def test_a_lottery_is_no_repair():
    report = repair(DummyClassifier(strategy="uniform"))
    assert (report.after.verification.verdict, report.model) == ("certified", None)


def test_equalized_odds_with_a_learner_that_has_no_probabilities():
    train, test = people(8000, 6, gap=1.2), people(8000, 7, gap=1.2)
    report = repair(LinearSVC(), train, test=test, min_ratio=None, max_odds_difference=0.1)
    assert report.to_dict()["before"]["metrics"]["equalized_odds"]["observed"] > 0.1
    own = rates(report, people(60_000, 8, gap=1.2), "sex y")
    assert (own["F"] - own["M"]).abs().max() < 0.1


def test_crossed_groups_with_a_scorer():
    def crossed(rows):
        return rows.assign(area=np.where(rows.index % 2, "north", "south"))

    options = {"protected": ["sex", "area"], "scoring": "balanced_accuracy", "test": None}
    report = repair(DecisionTreeClassifier(max_depth=6), crossed(people(14_000, 9)), **options)
    own = rates(report, crossed(EVERYONE), "sex area")
    assert own.min() > 0.8 * own.max()
    assert 0.7 < report.to_dict()["score"] < report.to_dict()["before"]["score"]


def test_it_stays_fair_under_a_shift():
    report = repair(shift='drift(skill, -0.15, 0, where=sex == "F")')
    own = rates(report, EVERYONE.assign(skill=EVERYONE.skill - 0.15 * (EVERYONE.sex == "F")))
    assert own["F"] > 0.8 * own["M"]
    assert report.to_dict()["metrics"]["disparate_impact"]["shifted"][0] > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": KNeighborsClassifier()}, "takes no weights"),
        ({"learner": len}, "classifier to clone"),
        (
            {
                "learner": make_pipeline(
                    make_column_transformer(("passthrough", ["sex"])), LogisticRegression()
                )
            },
            "never given a protected",
        ),
        ({"features": ["sex"]}, "no column is left"),
        ({"label": "skill"}, "two classes"),
        ({"favorable": "maybe"}, "not among"),
        ({"scoring": "roc_auc"}, "scorer of decisions"),
        ({"max_predictive_difference": 0.1}, "cannot aim"),
        ({"test_size": 0.5}, "cannot go with test"),
        ({"test": None, "confidence": None}, "census needs test"),
        ({"test": TEST.drop(columns="proxy")}, "test table has no column"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(eh.InputError, match=message):
        repair(**options)


def test_from_a_refuted_verify_to_a_saved_model(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = people(9000, 10)
    table.assign(hired=table.skill > 0).to_csv("t.csv", index=False)
    line = "verify t.csv --decision hired --favorable true --protected sex --census --label y"
    printed = command(*line.split(), "--favorable-label", "yes").out.replace("\\\n", "")
    _, *words = shlex.split(re.search(r"^  evenhand .*", printed, re.MULTILINE)[0])
    assert command(*words).status == 0
    saved = skops.io.load("repaired.skops", trusted=["numpy.dtype"])
    assert list(saved.feature_names_in_) == ["skill", "proxy"]
    assert command(*words[:-1], "t.csv").status == 2

    check = '[[check]]\nrun = "repair"\ndata = "t.csv"\nfit = "logistic"\nlabel = "y"\n'
    check += 'protected = ["sex"]\nfavorable = "yes"\nexclude = ["hired"]\n'
    Path("audit.toml").write_text(check)
    assert command("audit", "audit.toml", "--html", "a.html", "--csv", "out").status == 0
    Path("audit.toml").write_text(f'{check}save = "other.skops"')
    assert "cannot be set in an audit" in command("audit", "audit.toml").err


def test_a_shift_is_refused_if_people_have_several_test_rows():
    train = TRAIN.assign(who=TRAIN.index // 2)
    with pytest.raises(eh.InputError, match="by the id 'who' some people have several"):
        repair(train=train, test=None, id="who", shift="drift(skill, -0.1, 0)")


@pytest.mark.parametrize("row", range(8))
def test_a_stray_word_is_refused_whichever_side_of_the_split_it_falls(row):
    table = TRAIN[:300].astype({"skill": object}).assign(skill=TRAIN.skill.round(2).map(str))
    table.loc[row, "skill"] = "about 1"
    with pytest.raises(eh.InputError, match="'about 1' is not a plain number"):
        repair("logistic", table, test=None)


def test_test_rows_that_spell_a_category_otherwise_are_refused():
    with pytest.raises(eh.InputError, match="both 'own' and 'OWN'"):
        repair(
            "logistic",
            TRAIN.assign(home=["own", "rent"] * 2000),
            test=TEST.assign(home=["OWN", "RENT"] * 2000),
        )
