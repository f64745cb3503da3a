import pandas as pd
import pytest


@pytest.fixture
def tree(command, tmp_path):
    rows = [(age, "clerk" if age % 2 else "cook", "FM"[age % 3 == 0]) for age in range(20, 60)]
    train = pd.DataFrame(rows, columns=["age", "job", "sex"])
    train["hired"] = (train["age"] >= 40).map({False: "no", True: "yes"})
    train["score"] = [None, 1, 1, 1] * 10
    train.to_csv(tmp_path / "train.csv", index=False)
    train.iloc[[8, 19, 20, 31]].to_csv(tmp_path / "test.csv", index=False)
    files = tmp_path / "train.csv", tmp_path / "test.csv"
    return lambda *options: command("certify", "tree", *files, "--label", "hired", *options)


def test_text_and_gaps_work_under_every_bias(tree):
    outcome = tree("--bias", "miss(1) + flip(1) + fake(1)", "--protected", "sex", "--json")
    assert outcome.status == 0
    verdicts = [row["verdict"] for row in outcome.json["rows"]]
    assert verdicts == ["certified", "refuted", "refuted", "certified"]
    assert [group["group"] for group in outcome.json["groups"]] == [{"sex": "F"}, {"sex": "M"}]


@pytest.mark.parametrize(
    ("options", "status"), [(["0.5"], 0), (["0.6"], 1), (["0.6", "--no-refute"], 3)]
)
def test_the_requirement_sets_the_exit_status(tree, options, status):
    assert tree("--bias", "flip(1)", "--features", "age", "--require", *options).status == status


def test_radii_reach_the_terminal_and_the_page(tree, tmp_path):
    page = tmp_path / "report.html"
    outcome = tree("--bias", "flip(1)", "--max-depth", 1, "--radius", "--html", page)
    assert "Certified share by the number" in outcome.out
    assert "2 of 4 predictions" in page.read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--bias", "flip(1, agee < 3)"], "character 9"),
        (["--bias", "flip(1)", "--max-depth", 0], "--max-depth"),
        (["--bias", "flip(1)", "--criterion", "ginni"], "Did you mean 'gini'"),
        (["--bias", "flip(1)", "--features", "agee"], "Did you mean 'age'"),
    ],
)
def test_bad_input_is_one_line(tree, options, message):
    outcome = tree(*options)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err
