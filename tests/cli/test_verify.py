import pickle
import re
import subprocess
import sys

import pandas as pd
import pytest
import skops.io
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.learners.baselines import with_preparation

TRAIN, LOANS = eh.loan_applications(400, random_state=1), eh.loan_applications(3000)
INPUTS = ["work", "income", "debt"]
BY_SEX = ["--protected", "sex", "--favorable", "approved"]


@pytest.fixture
def loans(tmp_path):
    LOANS.to_csv(tmp_path / "loans.csv", index=False)
    return tmp_path / "loans.csv"


def trained(classifier, train=TRAIN):
    return with_preparation(classifier, train[INPUTS]).fit(train[INPUTS], train.loan)


@pytest.mark.parametrize("kind", ["tree", "logistic", "svm", "sgd", "ridge", "rules"])
def test_fit_judges_on_the_rows_it_did_not_train_on(command, loans, kind):
    outcome = command("verify", loans, "--fit", kind, "--label", "loan", *BY_SEX, "--json")
    assert (outcome.status, outcome.json["rows"]) == (1, 1500)
    assert outcome.json["basis"] == ["proof", "statistics"]
    assert outcome.json["least_favored"] == {"sex": "female"}


@pytest.mark.parametrize(("ratio", "status"), [(0.5, 0), (0.9, 1), (0.68, 3)])
def test_the_exit_status_is_the_verdict(command, loans, ratio, status):
    outcome = command("verify", loans, "--decision", "loan", *BY_SEX, "--min-ratio", ratio)
    assert outcome.status == status
    assert outcome.out.startswith({0: "CERTIFIED", 1: "REFUTED", 3: "UNKNOWN"}[status])


def test_the_command_and_the_library_agree(command, loans, tmp_path):
    options = ["--protected", "sex, age", "--favorable", "approved", "--census"]
    options += ["--bins", "age=40", "--reference", "sex=male", "--min-group-size", 10]
    report = eh.verify(
        "loan",
        loans,
        protected=["sex", "age"],
        favorable="approved",
        confidence=None,
        bins={"age": [40]},
        reference={"sex": "male"},
        min_group_size=10,
    )
    printed = command("verify", loans, "--decision", "loan", *options, "--json").json
    assert printed == report.to_dict()
    outcome = command(
        "verify", loans, "--decision", "loan", *options, "--html", tmp_path / "a.html"
    )
    report.to_html(tmp_path / "b.html")
    # Only the next step differs, which is spelled as a command or as a call.
    step = re.compile(r"^  evenhand.*?\n\n", re.MULTILINE | re.DOTALL)
    assert step.sub("", outcome.out) == step.sub("", f"{report}\n")
    for page in ("a.html", "b.html"):
        text = (tmp_path / page).read_text()
        assert all(f"{g['favored']:,}/{g['rows']:,}" in text for g in printed["groups"])


@pytest.mark.parametrize(("good", "bad", "typed"), [(1, 0, "1"), (True, False, "true")])
def test_favorable_matches_numbers_and_flags(command, tmp_path, good, bad, typed):
    table = LOANS.assign(loan=LOANS.loan.map({"approved": good, "denied": bad}))
    table.to_csv(tmp_path / "t.csv", index=False)
    options = ["--decision", "loan", "--protected", "sex", "--favorable", typed, "--json"]
    assert repr(command("verify", tmp_path / "t.csv", *options).json["favorable"]) == repr(good)


def test_a_users_text_stays_text(command, tmp_path):
    names = {"female": "<script>alert(1)</script>", "male": "[red]\x1b[2J"}
    LOANS.replace(names).to_csv(tmp_path / "t.csv", index=False)
    page = tmp_path / "report.html"
    outcome = command("verify", tmp_path / "t.csv", "--decision", "loan", *BY_SEX, "--html", page)
    assert "[red]\\x1b[2J" in outcome.out
    assert "\x1b" not in outcome.out
    assert "&lt;script&gt;" in page.read_text()
    assert "<script" not in page.read_text()


@pytest.mark.parametrize(
    "classifier",
    [
        DecisionTreeClassifier(max_depth=3),
        GridSearchCV(
            LogisticRegression(), {"tol": [1e-4]}, cv=StratifiedKFold(2), scoring="roc_auc"
        ),
        RandomForestClassifier(3),
        HistGradientBoostingClassifier(max_iter=3),
        KNeighborsClassifier(),
        CalibratedClassifierCV(cv=2),
    ],
)
def test_ordinary_saved_models_load(command, loans, tmp_path, classifier):
    model = trained(classifier)
    skops.io.dump(model, tmp_path / "model.skops")
    outcome = command("verify", loans, "--model", tmp_path / "model.skops", *BY_SEX, "--json")
    report = eh.verify(model, LOANS, protected=["sex"], favorable="approved").to_dict()
    assert outcome.json == report


@pytest.mark.parametrize("spellings", [{"part-time": "NA"}, {"part-time": " part-time"}])
def test_a_file_is_read_as_the_model_learned_it(command, tmp_path, spellings):
    for name, table in (("train", TRAIN), ("test", LOANS)):
        table.replace(spellings).to_csv(tmp_path / f"{name}.csv", index=False)
    model = trained(LogisticRegression(), pd.read_csv(tmp_path / "train.csv"))
    skops.io.dump(model, tmp_path / "model.skops")
    own = (model.predict(pd.read_csv(tmp_path / "test.csv")[INPUTS]) == "approved").sum()
    options = ["--model", tmp_path / "model.skops", *BY_SEX, "--json"]
    by_path = eh.verify(model, tmp_path / "test.csv", protected="sex", favorable="approved")
    for report in (command("verify", tmp_path / "test.csv", *options).json, by_path.to_dict()):
        assert sum(group["favored"] for group in report["groups"]) == own


def test_a_stray_word_among_numbers_is_named():
    table = LOANS.assign(debt=["#DIV/0!", *map(str, LOANS.debt[1:])])
    with pytest.raises(eh.InputError, match="'debt' holds amounts, but '#DIV/0!'"):
        eh.verify(trained(LogisticRegression()), table, protected="sex", favorable="approved")


def test_unknown_categories_are_reported():
    table = LOANS.replace({"part-time": "casual"})
    report = eh.verify(trained(LogisticRegression()), table, protected="sex", favorable="approved")
    assert "The model never saw 'casual' in the column 'work'." in " ".join(str(report).split())
    assert "The model never saw 1 of the values in the column 'work'." in report.assumptions


class MakesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_pickle_runs_only_when_allowed(command, loans, tmp_path):
    saved = tmp_path / "model.skops"
    saved.write_bytes(pickle.dumps(MakesAFile(tmp_path / "ran")))
    outcome = command("verify", loans, "--model", saved, *BY_SEX)
    assert (outcome.status, "--allow-pickle" in outcome.err) == (2, True)
    assert not (tmp_path / "ran").exists()

    saved.write_bytes(pickle.dumps(trained(LogisticRegression())))
    assert command("verify", loans, "--model", saved, *BY_SEX, "--allow-pickle").status == 1


def test_a_skops_file_with_other_code_is_refused(command, loans, tmp_path):
    skops.io.dump(make_pipeline(FunctionTransformer(print), LogisticRegression()), tmp_path / "m")
    outcome = command("verify", loans, "--model", tmp_path / "m", *BY_SEX, "--allow-pickle")
    assert (outcome.status, "'builtins.print'" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.csv --decision loan --protected sex --favorable approved", "No such file"),
        (". --decision loan --protected sex --favorable approved", "directory"),
        ("loans.csv --decision loan --protected sex", "which of 'approved', 'denied'"),
        ("loans.csv --decision loan --protected sex --favorable yes", "'yes' is not among"),
        ("loans.csv --decision loan --protected gender --favorable approved", "'gender'"),
        ("loans.csv --protected sex --favorable approved", "exactly one option"),
        ("loans.csv --fit tree --protected sex --favorable approved", "needs --label"),
        ("loans.csv --fit trees --label loan --protected sex --favorable approved", "'tree'"),
        ("loans.csv --fit tree --label income --protected sex --favorable 1", "classes"),
        ("loans.csv --fit tree --label loan --protected sex --favorable yes", "'yes'"),
        ("dirty.csv --fit tree --label loan --protected sex --favorable approved", "'about 40'"),
        ("loans.csv --model absent.skops --protected sex --favorable approved", "No such file"),
        ("loans.csv --model loans.csv --allow-pickle --protected sex --favorable 1", "Cannot load"),
        ("loans.csv --decision loan --protected sex --favorable denied --encoding x", "encoding"),
        ("loans.csv --decision loan --protected age --favorable denied --bins age=a", "rising"),
        ("loans.csv --decision loan --protected sex --favorable denied --reference male", "'male'"),
        ("loans.csv --decision loan --favorable denied", "--protected"),
        ("loans.csv --decision loan --protected sex --min-ratio high", "--min-ratio"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(command, loans, monkeypatch, arguments, cause):
    monkeypatch.chdir(loans.parent)
    LOANS.assign(age=["about 40", *LOANS.age[1:]]).to_csv("dirty.csv", index=False)
    outcome = command("verify", *arguments.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err
    assert outcome.err.count("\n") == 1


def test_the_demo_finds_the_planted_disparity_and_exits_0(command):
    outcome = command("demo", "--json")
    assert (outcome.status, outcome.json["verdict"]) == (0, "refuted")


def test_help_loads_no_numerical_library():
    script = "import sys, evenhand.cli.main; print({'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize(
    "line",
    [
        "verify --decision loan --protected debt",
        "individual --model model.skops --tolerance debt=100",
        "property --model model.skops --never income>90000",
        "property --model model.skops --decreasing debt",
        "encode --model model.skops --save model.cnf",
    ],
)
def test_every_command_names_a_stray_word(command, tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    skops.io.dump(trained(DecisionTreeClassifier(max_depth=3)), "model.skops")
    LOANS.assign(debt=["about 900", *LOANS.debt[1:]]).to_csv("loans.csv", index=False)
    outcome = command(*line.split(), "loans.csv", "--favorable", "approved")
    assert (outcome.status, "'debt' holds amounts, but 'about 900'" in outcome.err) == (2, True)


def test_a_protected_column_keeps_a_word_among_numbers_on_request():
    table = LOANS.assign(age=LOANS.age.map(str).replace("65", "65 or over"))
    report = eh.verify("loan", table, protected="age", favorable="approved", bins={"age": "each"})
    assert {each["group"]["age"] for each in report.to_dict()["groups"]} == set(table.age)


def test_a_few_numbered_groups_are_not_taken_for_amounts():
    table = LOANS.assign(grade=[f"{4 + row % 12}th" for row in range(len(LOANS))])
    report = eh.verify("loan", table, protected="grade", favorable="approved")
    assert len(report.to_dict()["groups"]) == 12
