import json

import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import evenhand as eh
from evenhand.learners.baselines import with_preparation
from tests.api.test_scan import PROTECTED, people, planted
from tests.api.test_scan_sampling import TERMS, comments

INPUTS = [*PROTECTED, "skill"]


@pytest.fixture(scope="module")
def case():
    train, test = (planted(people(3000, seed), ("race == 'C'", -0.25)) for seed in (0, 1))
    model = with_preparation(LogisticRegression(), train[INPUTS]).fit(train[INPUTS], train["hired"])
    return model, train, test


def test_retraining_narrows_the_gap_on_held_out_rows(case):
    model, train, test = case
    predictions = model.predict(test)
    report = eh.mitigate(model, train, test, PROTECTED, label="hired", max_accuracy_loss=0.1)
    fields = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    before, after = fields["before"], fields["after"]
    assert fields["query"] == before["scan"]["findings"][0]["query"] == "race == 'C'"
    assert after["score"] < before["score"] / 2
    assert before["accuracy"] - 0.1 < after["accuracy"] < before["accuracy"]
    assert after["rows"] + after["rows_outside"] + report.tuning_rows == len(test)
    assert set(zip(report.added["race"], report.added["hired"], strict=True)) == {("C", "yes")}

    hired, inside = report.model.predict(test) == "yes", test["race"] == "C"
    assert abs(hired[inside].mean() - hired[~inside].mean()) < before["score"] / 2
    assert (model.predict(test) == predictions).all()
    # Equal rates against these labels move the harm to the subgroup's false positives.
    assert after["scan"]["error_findings"][0]["measure"] == "false_positive_rate"
    assert "Did the harm move?" in report.to_text(details=True)


def test_the_model_is_kept_when_there_is_no_time(case):
    model, train, _ = case
    finding = eh.scan(model, train, PROTECTED).findings[0]
    report = eh.mitigate(*case, PROTECTED, label="hired", finding=finding, time_limit=0)
    assert report.model is model
    assert report.added.empty
    assert "unchanged" in str(report)


def test_no_more_accuracy_is_given_up_than_allowed(case):
    report = eh.mitigate(*case, PROTECTED, label="hired", max_accuracy_loss=0.01)
    assert min(trial.accuracy for trial in report.trials) < report.trials[0].accuracy - 0.01
    assert report.chosen.accuracy >= report.trials[0].accuracy - 0.01


def test_a_text_model_is_retrained_on_replaced_terms():
    table = comments()
    biased = table["comment"].str.contains("rude|old Jain|young Jain")
    train = table.assign(toxic=biased)
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(train["comment"], biased)
    report = eh.mitigate(model, train, table, label="toxic", text="comment", terms=TERMS)
    assert report.added["comment"].str.contains("Jain").all()
    assert report.after.gap.score < report.before.gap.score / 2


def test_bad_input_is_named(case):
    model, train, test = case
    for changes, message in [
        ({"model": "hired"}, "classifier to clone"),
        ({"finding": "race == 'C'"}, "one of a scan's findings"),
        ({"protected": ["sex"]}, "nothing to mitigate"),
        ({"test": test.query("race != 'C'")}, "more rows inside and outside"),
        ({"test": test.drop(columns="skill")}, "test table has no column 'skill'"),
        ({"train": train.assign(hired=None)}, "empty in 3,000"),
    ]:
        arguments = {"model": model, "train": train, "test": test, "protected": PROTECTED}
        with pytest.raises(eh.InputError, match=message):
            eh.mitigate(**{**arguments, **changes}, label="hired")
