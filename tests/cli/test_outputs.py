from pathlib import Path
from xml.etree import ElementTree

import pytest
import skops.io
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh

LOANS = eh.loan_applications(1500)
VERIFY = (
    "verify",
    "loans.csv",
    "--decision",
    "loan",
    "--favorable",
    "approved",
    "--protected",
    "sex",
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOANS.to_csv("loans.csv", index=False)


@pytest.mark.parametrize("option", ["--html", "--junit"])
@pytest.mark.parametrize("spelling", ["loans.csv", "./sub/../loans.csv", "soft", "hard"])
def test_no_output_replaces_an_input(command, option, spelling):
    Path("sub").mkdir()
    Path("soft").symlink_to("loans.csv")
    Path("hard").hardlink_to("loans.csv")
    before = Path("loans.csv").read_bytes()
    outcome = command(*VERIFY, option, spelling)
    assert (outcome.status, outcome.out, Path("loans.csv").read_bytes()) == (2, "", before)
    assert "overwrite the input loans.csv" in outcome.err


def test_no_exported_table_replaces_an_input(command):
    before = Path("loans.csv").rename("verify-groups.csv").read_bytes()
    assert command("verify", "verify-groups.csv", *VERIFY[2:], "--csv", ".").status == 2
    assert Path("verify-groups.csv").read_bytes() == before


def test_two_outputs_cannot_share_a_file(command):
    assert "Two outputs" in command(*VERIFY, "--html", "out", "--junit", "./out").err


def test_a_file_that_cannot_be_written_costs_no_other_output(command):
    outcome = command(*VERIFY, "--html", "nowhere/page.html", "--junit", "j.xml")
    assert (outcome.status, Path("j.xml").exists()) == (2, True)
    assert "sex = female" in outcome.out


def test_a_private_file_stays_private_and_a_failed_write_leaves_it_whole(command, monkeypatch):
    Path("page.html").touch(mode=0o600)
    command(*VERIFY, "--html", "page.html")
    assert Path("page.html").stat().st_mode & 0o777 == 0o600
    before = Path("page.html").read_bytes()

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "replace", full)
    assert "No space" in command(*VERIFY, "--census", "--html", "page.html").err
    assert Path("page.html").read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == ["loans.csv", "page.html"]


@pytest.mark.parametrize(("min_ratio", "kind"), [(0.1, None), (0.65, "unknown"), (0.99, "refuted")])
def test_junit_passes_only_what_is_certified(command, min_ratio, kind):
    command(*VERIFY, "--min-ratio", min_ratio, "--junit", "j.xml")
    root = ElementTree.parse("j.xml").getroot()
    assert [each.get("type") for each in root.iter("failure")] == [kind] * bool(kind)
    assert (root.get("tests"), root.get("failures")) == ("1", str(int(bool(kind))))


def test_junit_is_valid_whatever_the_groups_are_called(command):
    name = '<b a="1">&amp;]]>\x1b\ufffe 女'
    LOANS.replace("female", name).to_csv("loans.csv", index=False)
    command(*VERIFY, "--junit", "j.xml")
    (failure,) = ElementTree.parse("j.xml").iter("failure")
    assert '<b a="1">&amp;]]>\\x1b\\ufffe 女' in failure.get("message")
    assert not len(failure)


def test_files_hold_a_witness_only_on_request(command):
    rows = LOANS.assign(income=LOANS["income"] + 0.125)
    rows.to_csv("loans.csv", index=False)
    for depth in (1, 4):
        tree = DecisionTreeClassifier(max_depth=depth).fit(rows[["income", "debt"]], rows["loan"])
        skops.io.dump(tree, f"{depth}.skops")
    compare = ("compare", "loans.csv", "1.skops", "4.skops", "--favorable", "approved")
    for flags in ([], ["--witnesses"]):
        command(*compare, "--html", "p.html", "--junit", "j.xml", "--csv", "out", *flags)
        tables = "".join(path.read_text("utf-8") for path in Path("out").iterdir())
        texts = [Path("p.html").read_text("utf-8"), Path("j.xml").read_text("utf-8"), tables]
        assert ["00.125" in text for text in texts] == [bool(flags)] * 3
