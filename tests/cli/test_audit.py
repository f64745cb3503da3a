import html
import json
import pickle
import shlex
import signal
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
import skops.io
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.api.commands import COMMANDS
from evenhand.testing import assert_certified, assert_not_refuted
from tests.programs import program

LOANS = eh.loan_applications(5000)
TREE = DecisionTreeClassifier(max_depth=2).fit(
    (seen := eh.loan_applications(300, 1))[["age", "income"]], seen["loan"]
)
SHARED = """
data = "loans.csv"
decision = "loan"
favorable = "approved"
protected = ["sex", "region"]
"""
VERIFY = '[[check]]\nrun = "verify"\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOANS.to_csv("loans.csv", index=False)
    return tmp_path


def written(text, path="audit.toml"):
    Path(path).write_text(text, encoding="utf-8")
    return path


def test_each_column_is_judged_alone_and_crossed_under_one_confidence(command):
    outcome = command("audit", written(SHARED + VERIFY), "--json")
    assert (outcome.status, outcome.json["verdict"]) == (1, "refuted")
    assert 0.95 <= outcome.json["confidence"] < 0.951
    ways = [["sex"], ["region"], ["sex", "region"]]
    for check, columns in zip(outcome.json["checks"], ways, strict=True):
        alone = eh.verify("loan", LOANS, protected=columns, favorable="approved", confidence=0.9834)
        assert check["name"] == f"verify by {' and '.join(columns)}"
        assert check["report"] == alone.to_dict()
    assert outcome.json == eh.audit("audit.toml").to_dict()


def test_without_sharing_the_report_states_the_weaker_joint_confidence():
    report = eh.audit(written("share_confidence = false" + SHARED + VERIFY))
    assert [each.to_dict()["confidence"] for each in report.reports.values()] == [0.95] * 3
    assert report.confidence == 0.85


def test_a_census_takes_no_share_of_the_risk():
    text = f'{SHARED}{VERIFY}census = true\n{VERIFY}split = "crossed"\nconfidence = 0.9'
    report = eh.audit(written(text))
    assert [each.to_dict()["confidence"] for each in report.reports.values()] == [None] * 3 + [0.9]
    assert list(report.reports)[-1] == "verify by sex and region (check 4)"


def test_each_cut_off_is_a_check_with_the_bins_and_reference_of_its_columns():
    text = """
    data = "loans.csv"
    decision = "income"
    threshold = [30000, "median"]
    favorable = "high"
    protected = ["sex", "age"]
    bins = { Age = [40] }
    reference = { sex = "male" }
    [[check]]
    run = "verify"
    split = "alone"
    """
    reports = {name: each.to_dict() for name, each in eh.audit(written(text)).reports.items()}
    assert [each["reference"] for each in reports.values()] == [{"sex": "male"}, None] * 2
    young = reports["verify by age, threshold 30000"]["groups"][0]
    assert young["favored"] == len(LOANS.query("age < 40 and income >= 30000"))
    women = reports["verify by sex, threshold median"]["groups"][0]
    assert women["favored"] == (LOANS.query("sex == 'female'").income > LOANS.income.median()).sum()


def test_every_verifier_runs_and_its_line_repeats_it(command):
    Path("models").mkdir()
    skops.io.dump(TREE, "models/tree.skops")
    seen[:60].to_csv("models/train.csv", index=False)
    LOANS[:4].to_csv("models/test.csv", index=False)
    written("p cnf 1 1\nr 0.25 1 0\n1 0\n", "models/coin.sdimacs")
    people = "u = step([(0, 2, 1)])\nsensitiveAttribute(u < 1)"
    written(program(people, "fairnessTarget(u > 0.18)"), "models/p.fr")
    text = """
    data = "../loans.csv"
    model = "tree.skops"
    favorable = "approved"
    protected = ["sex"]
    train = "train.csv"
    test = "test.csv"
    label = "loan"
    bias = "flip(1)"
    check = [
      { run = "verify" },
      { run = "individual", tolerance = { age = 1 } },
      { run = "scan", decision = "loan" },
      { run = "compare", other = "tree.skops" },
      { run = "program", program = "p.fr", min_ratio = 0.85 },
      { run = "solve", formula = "coin.sdimacs" },
      { run = "certify tree", max_depth = 1, refute = false },
      { run = "certify knn", neighbors = 3, scaler = "none" },
      { run = "certify bagflip", partitions = 5 },
    ]
    """
    audit = command("audit", written(text, "models/audit.toml"), "--json").json
    assert [check["error"] for check in audit["checks"]] == [None] * 9
    assert audit["checks"][4]["verdict"] == "refuted"
    assert audit["checks"][5]["report"]["probability"] == 0.25
    for check in audit["checks"]:
        assert command(*shlex.split(check["command"])[1:], "--json").json == check["report"]
    assert [each["source"] for each in audit["provenance"]["inputs"]] == [
        f"models/{name}"
        for name in ("audit.toml", "../loans.csv", "tree.skops", "p.fr", "coin.sdimacs")
    ] + ["models/train.csv", "models/test.csv"]


def test_each_table_and_model_is_read_once(monkeypatch):
    from evenhand.readers.tables import sources as tables

    skops.io.dump(TREE, "tree.skops")
    reads, read_table, loads = [], tables.read_table, skops.io.loads
    monkeypatch.setattr(
        tables, "read_table", lambda path, **how: reads.append(path) or read_table(path, **how)
    )
    monkeypatch.setattr(skops.io, "loads", lambda *a, **k: reads.append("model") or loads(*a, **k))
    text = SHARED.replace('decision = "loan"', 'model = "tree.skops"')
    report = eh.audit(written(f'{text}{VERIFY}[[check]]\nrun = "compare"\nother = "tree.skops"'))
    assert len(report.reports) == 4
    assert [str(each) for each in reads if not isinstance(each, pd.DataFrame)] == [
        "loans.csv",
        "model",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{SHARED}{VERIFY}{VERIFY}min_ration = 0.9", "Check 2: There is no key 'min_ration'"),
        (f"{SHARED}{VERIFY}min-ratio = 0.9", "Did you mean 'min_ratio'?"),
        (f"favourable = 1{SHARED}{VERIFY}", "Did you mean 'favorable'?"),
        (f'{SHARED}{VERIFY}[[checks]]\nrun = "scan"', "Did you mean 'check'?"),
        (f'{SHARED}[check]\nrun = "scan"', "in double brackets"),
        (f'{SHARED}[[check]]\nrun = "verfy"', "Did you mean 'verify'?"),
        (f"{SHARED}[[check]]\nrun = [1]", "run cannot be [1]"),
        (f"{SHARED}[[check]]\nmin_ratio = 1", 'run = "verify"'),
        (f'{SHARED}{VERIFY}min_ratio = "0.9"', "min_ratio takes a number, not '0.9'"),
        (f"{SHARED}{VERIFY}min_ratio = true", "min_ratio takes a number"),
        (f'{SHARED}{VERIFY}census = "no"', "census takes true or false"),
        (f"{SHARED}{VERIFY}min_group_size = 1.5", "takes a whole number"),
        (f'{SHARED}{VERIFY}label = ["loan"]', "label takes text"),
        (f"{SHARED}{VERIFY}protected = [1]", "protected takes a list"),
        (f"{SHARED}{VERIFY}protected = []", "needs the key protected"),
        (f"{SHARED}{VERIFY}bins = [25]", "bins takes a table"),
        (f"{SHARED}{VERIFY}threshold = []", "threshold takes one value"),
        (f"{SHARED}{VERIFY}confidence = 95", "confidence must be"),
        (f"{SHARED}{VERIFY}confidence = nan", "confidence must be"),
        (f'{SHARED}{VERIFY}reference = {{ sx = "male" }}', "Did you mean 'sex'?"),
        (f'{SHARED}{VERIFY}split = "each"', "split cannot be"),
        (f'{SHARED}{VERIFY}without = ["favorable"]', "needs the key favorable"),
        (f'split = "alone"{SHARED}{VERIFY}', "belongs below"),
        (f'{SHARED}{VERIFY}title = "x"', "belongs above"),
        (f'{SHARED}{VERIFY}data = "p.fr"', 'run = "program"'),
        (f'{SHARED}{VERIFY}data = ""', "'' is not a path"),
        (f'model = "m.skops"{SHARED}{VERIFY}', "exactly one of"),
        (f"require = 0.9{SHARED}{VERIFY}", "None of the checks uses the shared key require"),
        (f'{SHARED}{VERIFY}[[check]]\nrun = "certify tree"', "needs the key train"),
        (f"format_version = 2{SHARED}{VERIFY}", "reads format_version = 1"),
        (f"{SHARED}{VERIFY}threshold = {list(range(400))}", "at most 1,000 checks"),
        (f"allow_pickle = true{SHARED}{VERIFY}", "only the option --allow-pickle"),
        (f'{SHARED}{VERIFY}solver = "./SharpSSAT"', "start a program"),
        (f'{SHARED}{VERIFY}export = "queries"', "writes only where"),
        ("data = loans.csv", "line 1"),
        ("a = " + "[" * 5000, "not an audit file"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_fault_in_the_file_is_named_before_any_check_runs(command, monkeypatch, text, message):
    monkeypatch.setattr("evenhand.api.audit._run", pytest.fail)
    outcome = command("audit", written(text))
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_no_command_has_an_option_that_an_audit_file_cannot_spell():
    samples = [True, 1, 0.5, "text", ["a"], {"a": 1}]
    for kind in COMMANDS.values():
        assert not kind.keys.keys() & {"run", "name", "without", "split", "title", "check"}
        for key in kind.keys.values():
            assert any(key.form.fits(sample) for sample in samples)
            assert not key.form.fits({"a": {"b": 1}})


def test_a_check_that_fails_to_run_keeps_the_others_and_is_never_a_pass(command):
    text = f'{SHARED}{VERIFY}protected = ["region"]\nmin_ratio = 0.1\n{VERIFY}protected = ["sx"]'
    outcome = command("audit", written(text), "--json", "--junit", "j.xml", "--html", "r.html")
    assert (outcome.status, outcome.json["verdict"]) == (2, "unknown")
    passed, failed = outcome.json["checks"]
    assert (passed["verdict"], failed["report"]) == ("certified", None)
    assert "Did you mean 'sex'?" in failed["error"]
    assert failed["error"] in outcome.err
    assert "did not run" in Path("r.html").read_text("utf-8")
    suite = ElementTree.parse("j.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["2", "0", "1"]
    with pytest.raises(AssertionError, match="did not run"):
        assert_not_refuted(eh.audit("audit.toml"))


def test_a_crash_keeps_the_others(command, monkeypatch):
    monkeypatch.setattr("evenhand.api.scan.scan", lambda *_, **__: 1 / 0)
    outcome = command("audit", written(f'{SHARED}[[check]]\nrun = "scan"\n{VERIFY}'), "--json")
    assert (outcome.status, outcome.json["verdict"]) == (4, "refuted")
    assert "ZeroDivisionError" in outcome.json["checks"][0]["error"]


def test_ctrl_c_keeps_the_finished_checks_and_is_never_a_pass(command, monkeypatch):
    from evenhand.api import inputs

    real = inputs.ResolvedInputs.decider

    def interrupting(self, *given):
        if hasattr(self.request, "max_findings"):
            signal.raise_signal(signal.SIGINT)
        return real(self, *given)

    monkeypatch.setattr(inputs.ResolvedInputs, "decider", interrupting)
    text = f'{SHARED}{VERIFY}split = "crossed"\nmin_ratio = 0.1\n' + '[[check]]\nrun = "scan"\n' * 2
    outcome = command("audit", written(text), "--json")
    assert [each["verdict"] for each in outcome.json["checks"]] == ["certified"] + ["unknown"] * 2
    assert (outcome.status, outcome.json["provenance"]["interrupted"]) == (3, True)


@pytest.mark.parametrize(
    ("checks", "status", "verdict"),
    [
        (f'{VERIFY}min_ratio = 0.1\n[[check]]\nrun = "scan"', 0, "certified"),
        ('[[check]]\nrun = "scan"', 0, None),
        (f'{VERIFY}protected = ["region"]\nmin_ratio = 0.9\n{VERIFY}min_ratio = 0', 3, "unknown"),
    ],
)
def test_the_status_follows_the_checks_that_have_a_requirement(command, checks, status, verdict):
    outcome = command("audit", written(SHARED + checks), "--json")
    assert (outcome.status, outcome.json["verdict"]) == (status, verdict)


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_only_the_command_line_can_allow_a_pickle(command):
    Path("tree.pkl").write_bytes(pickle.dumps(Touches()))
    written(SHARED.replace('decision = "loan"', 'model = "tree.pkl"') + VERIFY)
    assert "--allow-pickle" in command("audit", "audit.toml").err
    assert not Path("ran").exists()
    Path("tree.pkl").write_bytes(pickle.dumps(TREE))
    assert command("audit", "audit.toml", "--allow-pickle").status == 1
    keys = 'train = "a"\ntest = "b"\nlabel = "y"\ncheckpoint = "votes"'
    written(f'[[check]]\nrun = "certify bagflip"\n{keys}')
    assert "A checkpoint holds pickles" in command("audit", "audit.toml").err


def test_names_and_values_with_commas_quotes_and_dashes_reach_the_check():
    column, value = '--race, "self"', "White, non-Hispanic"
    table = LOANS.assign(**{column: LOANS["sex"].map({"male": value, "female": "=1"})})
    table.to_csv("-loans.csv", index=False)
    text = SHARED.replace('["sex", "region"]', json.dumps([column])).replace("loans", "-loans")
    text += f"{VERIFY}reference = {{ {json.dumps(column)} = {json.dumps(value)} }}"
    (report,) = eh.audit(written(text)).reports.values()
    assert report.to_dict()["reference"] == {column: value}


def test_a_file_saved_on_windows_gives_the_same_audit():
    clean = eh.audit(written(SHARED + VERIFY)).to_dict()
    Path("audit.toml").write_bytes((SHARED + VERIFY).replace("\n", "\r\n").encode("utf-8-sig"))
    assert eh.audit("audit.toml").to_dict()["checks"] == clean["checks"]


@pytest.mark.parametrize("target", ["loans.csv", "audit.toml"])
def test_an_audit_writes_over_none_of_its_inputs(command, target):
    written(SHARED + VERIFY)
    before = Path(target).read_bytes()
    outcome = command("audit", "audit.toml", "--html", target)
    assert (outcome.status, outcome.out, Path(target).read_bytes()) == (2, "", before)


def test_the_assertion_shows_only_the_checks_that_failed():
    report = eh.audit(written(f'{SHARED}{VERIFY}split = "alone"\nmin_ratio = 0.75\ncensus = true'))
    with pytest.raises(AssertionError, match="verify by sex") as failure:
        assert_certified(report)
    assert "region" not in str(failure.value)


def test_an_audits_files_hold_a_witness_only_on_request(command):
    rows = LOANS[:500].assign(income=LOANS["income"] + 0.125)
    rows.to_csv("loans.csv", index=False)
    keys = 'rules = "sex == \'male\' and income > 30000"\nwithout = ["favorable"]'
    written(f'{SHARED}{VERIFY}[[check]]\nrun = "individual"\n{keys}')
    for flags in ([], ["--witnesses"]):
        command("audit", "audit.toml", "--html", "p.html", "--junit", "j.xml", "--csv", "t", *flags)
        tables = "".join(path.read_text("utf-8") for path in Path("t").iterdir())
        texts = [Path("p.html").read_text("utf-8"), Path("j.xml").read_text("utf-8"), tables]
        assert ["00.125" in text for text in texts] == [bool(flags)] * 3


def test_the_tables_of_all_checks_are_written(command):
    command("audit", written(SHARED + VERIFY), "--csv", "out")
    assert list(pd.read_csv("out/audit-checks.csv")["verdict"])[:2] == ["refuted", "certified"]
    assert pd.read_csv(next(Path("out").glob("*by_sex-groups.csv")))["rows"].sum() == len(LOANS)


def test_the_worst_check_leads_and_the_page_holds_the_file(command):
    text = (
        f'author = "Model risk"\ndate = 2030-01-31\n{SHARED}{VERIFY}split = "alone"\ncensus = true'
    )
    text = text.replace('["sex", "region"]', '["region", "sex"]')
    fields = command("audit", written(text), "--json", "--html", "p.html", "--date", "May").json
    assert [check["verdict"] for check in fields["checks"]] == ["certified", "refuted"]
    assert fields["summary"]["worst"]["group"] == {"sex": "female"}
    assert (fields["author"], fields["date"]) == ("Model risk", "May")
    assert eh.audit("audit.toml").date == "2030-01-31"
    page = html.unescape(Path("p.html").read_text("utf-8"))
    assert page.index("verify by sex") < page.index("verify by region")
    assert (text in page, "Model risk · May" in page) == (True, True)


def test_a_certified_audit_says_who_was_left_out():
    LOANS.assign(region=LOANS["region"].mask(LOANS.index < 9, "isles")).to_csv("loans.csv")
    keys = 'split = "alone"\nmin_ratio = 0.1\nmin_group_size = 10'
    summary = eh.audit(written(SHARED + VERIFY + keys)).summary
    assert summary.headline == "Of 2 checks, 2 are certified, but some people were left out."
    assert "region = isles (9 rows" in summary.text


@pytest.mark.parametrize("key", ["counts", "cluster"])
def test_a_scan_does_not_take_a_published_table_for_single_people(key):
    rows = {"sex": [*"FFMM"], "hired": ["yes", "no"] * 2, "n": [10, 90, 90, 10]}
    pd.DataFrame(rows).to_csv("totals.csv", index=False)
    shared = f'data = "totals.csv"\ndecision = "hired"\nfavorable = "yes"\n{key} = "n"\n'
    text = f'{shared}protected = ["sex"]\n{VERIFY}[[check]]\nrun = "scan"\nmax_gap = 0.1\n'
    with pytest.raises(eh.InputError, match=f"Check 2: scan cannot allow for the shared key {key}"):
        eh.audit(written(text))
    report = eh.audit(written(f'{text}without = ["{key}"]'))
    assert report.to_dict()["checks"][1]["unused"] == [key]
