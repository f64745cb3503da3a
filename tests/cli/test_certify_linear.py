from pathlib import Path

import pytest

import evenhand as eh


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, seed in (("train", 0), ("test", 1)):
        table = eh.loan_applications(300, seed)[["sex", "age", "work", "loan"]]
        table["loan"] = table["loan"].map({"approved": "Offer", "denied": "None"})
        table.to_csv(f"{name}.csv", index=False)
    return "train.csv", "test.csv", "--label", "loan"


@pytest.mark.parametrize("kind", ["logistic", "ridge"])
def test_the_fairness_verdict_sets_the_exit_status(command, files, kind):
    options = "--kind", kind, "--bias", "flip(1)", "--protected", "sex", "--favorable", "Offer"
    outcome = command("certify", "linear", *files, *options, "--min-ratio", 1, "--census", "--json")
    assert (outcome.status, outcome.json["fairness"]["verdict"]) == (1, "refuted")
    assert outcome.json["method"].startswith(kind)
    assert outcome.json["certified"] > 0.5


def test_a_check_does_not_inherit_the_requirements(files):
    shared = (
        'train = "train.csv"\ntest = "test.csv"\nlabel = "loan"\nbias = "flip(1)"\nmax_depth = 1\n'
        'data = "test.csv"\nrules = "age > 30"\nprotected = ["sex"]\nfavorable = true\n'
        "min_ratio = 0.8\nconfidence = 0.5\n"
    )
    own = '{ run = "certify tree", favorable = "Offer", min_ratio = 0.1 }'
    checks = f'{{ run = "verify", without = ["label"] }}, {{ run = "certify tree" }}, {own}'
    Path("audit.toml").write_text(f"{shared}check = [{checks}]")
    first, plain, asked = (report.to_dict() for report in eh.audit("audit.toml").reports.values())
    assert "fairness" not in plain
    # Two checks share the risk: the one without a fairness verdict is a proof.
    assert (first["confidence"], asked["fairness"]["confidence"]) == (0.75, 0.975)
