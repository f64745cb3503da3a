"""A shared option means the same in every verb that takes it."""

import inspect
from pathlib import Path

import pytest
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.api.commands import COMMANDS
from evenhand.api.options import MetricLimits, declared
from evenhand.ir.metrics import Metric

TRAIN, LOANS = eh.loan_applications(1500, 1), eh.loan_applications(400)
INPUTS = ["age", "income"]
TREE = DecisionTreeClassifier(max_depth=2, random_state=0).fit(TRAIN[INPUTS], TRAIN["loan"])
USUAL = {
    "model": TREE,
    "other": TREE,
    "learner": DecisionTreeClassifier(max_depth=1),
    "data": LOANS,
    "protected": ["sex"],
    "favorable": "approved",
    "label": "loan",
}
OWN = {
    "verify": {},
    "scan": {},
    "verify_individual": {},
    "compare": {},
    "mitigate": {"train": TRAIN, "test": LOANS, "time_limit": 0},
    "certify": {
        "train": TRAIN[:60],
        "test": LOANS[:3],
        "features": INPUTS,
        "bias": "flip(1)",
        "favorable": None,
    },
}


def taking(option):
    return [verb for verb in OWN if option in inspect.signature(getattr(eh, verb)).parameters]


def ask(verb, **options):
    usual = {name: value for name, value in USUAL.items() if verb in taking(name)}
    return getattr(eh, verb)(**usual | OWN[verb] | options).to_dict()


@pytest.mark.parametrize("verb", taking("bins"))
def test_names_are_respelled(verb):
    exact = ask(verb, protected=["sex", "age"], bins={"age": [40]})
    assert ask(verb, protected=["Sex", "Age"], bins={"AGE": [40]}) == exact


@pytest.mark.parametrize("verb", taking("threshold"))
def test_the_threshold_may_be_the_median(verb):
    scores = TREE.predict_proba(LOANS[INPUTS])[:, 0]
    above = sorted(score for score in scores if score > sorted(scores)[len(scores) // 2])[0]
    key = {"verify": "metrics", "scan": "findings"}.get(verb, "verdict")
    at_median, fixed = (ask(verb, threshold=t, confidence=None) for t in ("median", above - 1e-6))
    assert at_median[key] == fixed[key]


@pytest.mark.parametrize("verb", taking("confidence"))
def test_no_confidence_is_a_census(verb):
    assert ask(verb, confidence=None)["confidence"] is None


@pytest.mark.parametrize("verb", taking("random_state"))
def test_the_seed_may_be_left_open(verb):
    assert ask(verb, random_state=None)["verdict"] == ask(verb)["verdict"]


@pytest.mark.parametrize("verb", taking("favorable_label"))
def test_the_label_may_be_spelled_otherwise(verb):
    table = LOANS.assign(loan=LOANS["loan"].map({"approved": 1, "denied": 0}))
    key = {"verify": "metrics", "scan": "error_findings"}[verb]
    assert ask(verb, data=table, favorable_label="1")[key] == ask(verb)[key]
    with pytest.raises(eh.InputError, match="favorable_label"):
        ask(verb, data=table, favorable_label=2)


@pytest.mark.parametrize("verb", ["verify", "scan", "mitigate"])
def test_a_judged_row_may_lack_its_label(verb):
    argument = "test" if verb == "mitigate" else "data"
    gaps, words = (LOANS["loan"].mask(LOANS.index % 3 == 0, own) for own in (None, "N/A"))
    report = ask(verb, **{argument: LOANS.assign(loan=gaps)})
    assert report == ask(verb, **{argument: LOANS.assign(loan=words)})
    assert report != ask(verb)


@pytest.mark.parametrize(
    ("option", "value"),
    [("confidence", 95), ("random_state", -1), ("time_limit", "1"), ("n_jobs", 0)],
)
def test_a_bad_value_gets_one_message(option, value):
    messages = set()
    for verb in taking(option):
        with pytest.raises(eh.InputError, match=option) as failure:
            ask(verb, **{option: value})
        messages.add(str(failure.value))
    assert len(messages) == 1


def test_every_metric_has_its_limit():
    assert set(declared(MetricLimits)) == {metric.option for metric in Metric if metric.rates}
    assert set(declared(MetricLimits)) <= set(COMMANDS["verify"].keys)


def test_a_check_does_not_inherit_a_shared_key_that_it_took_up_later(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOANS.to_csv("loans.csv", index=False)
    shared = 'data = "loans.csv"\nrules = "age > 30"\nfavorable = true\nprotected = ["sex"]\n'
    checks = '{ run = "verify" }, { run = "individual" }, { run = "individual", census = true }'
    Path("audit.toml").write_text(f"{shared}census = true\ncheck = [{checks}]")
    reports = eh.audit("audit.toml").reports.values()
    assert [report.to_dict()["confidence"] for report in reports] == [None, 0.95, None]
