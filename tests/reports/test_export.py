"""Exported queries, solved from their files, give the report's rates."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from tests.solvers.stand_in import install

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.integers(0, 3, (40, 3)), columns=["u", "v", "group"])
TABLE["y"] = (TABLE.u - TABLE.v + RANDOM.normal(size=40) > 0) * 1
MODELS = [
    DecisionTreeClassifier(max_depth=3).fit(TABLE[["u", "v", "group"]], TABLE.y),
    LogisticRegression().fit(TABLE[["u", "v", "group"]], TABLE.y),
    eh.Rules("u > 0 and v < 2 or u > 1 and group == 1", then=1, otherwise=0),
]


def exported(folder, model, **options):
    report = eh.verify(model, TABLE, protected="group", favorable=1, export=folder, **options)
    index = json.loads((folder / "index.json").read_text())
    for query in index["queries"]:
        values = [
            eh.solve(folder / query[end]).to_dict()["probability"] for end in ("lower", "upper")
        ]
        query["value"] = sorted(1 - value if index["complemented"] else value for value in values)
    return report.to_dict(), index["queries"]


@pytest.mark.parametrize("model", MODELS)
def test_every_rate_is_a_file(model, tmp_path):
    report, queries = exported(tmp_path, model, label="y")
    assert len(queries) == 9
    for query in queries:
        (entry,) = (each for each in report["groups"] if each["group"] == query["group"])
        rate = entry if query["rate"] == "selection" else entry[f"{query['rate']}_rate"]
        assert query["value"] == pytest.approx(rate["verified"], abs=1e-9)


@pytest.mark.parametrize("model", MODELS)
def test_the_extremes_are_files(model, tmp_path):
    report, (most, least, *_) = exported(tmp_path, model, groups="search")
    assert most["value"] == pytest.approx(report["search"]["highest_rate"], abs=0.005)
    assert least["value"] == pytest.approx(report["search"]["lowest_rate"], abs=0.005)


def test_the_map_explains_the_variables(tmp_path):
    exported(tmp_path, eh.Rules("u > 0", then=1, otherwise=0), population="independent")
    mapped = json.loads((tmp_path / "001-selection.json").read_text())
    assert mapped["outcomes"] == {"u": [[0], [1, 2]]}
    test, (variable, chance) = mapped["variables"].pop("1"), mapped["variables"].popitem()
    assert (test, chance) == ({"test": "u", "edges": [1]}, {"choice": "u", "is": 0, "given": {}})
    (line,) = (
        line.split()
        for line in (tmp_path / "001-selection.sdimacs").read_text().splitlines()
        if line.startswith("r")
    )
    assert (float(line[1]), line[2]) == (TABLE.query("group == 0").u.eq(0).mean(), variable)


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "index.json").write_text("mine")
    with pytest.raises(eh.InputError, match="not empty"):
        exported(tmp_path, MODELS[0])
    assert (tmp_path / "index.json").read_text() == "mine"


@pytest.mark.parametrize("name", ["SharpSSAT", "abc"])
@pytest.mark.parametrize("groups", ["list", "search"])
def test_an_external_solver_gives_the_same_rates(command, tmp_path, name, groups):
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    arguments = ["verify", tmp_path / "table.csv", "--rules", "u > 0", "--protected", "group"]
    arguments += [
        "--favorable",
        "true",
        "--population",
        "independent",
        "--groups",
        groups,
        "--json",
    ]
    own, other = (
        command(*arguments).json,
        command(*arguments, "--solver", install(tmp_path, name)).json,
    )
    for entry, expected in zip(other["groups"], own["groups"], strict=True):
        assert entry["verified"][0] <= expected["verified"][0] <= entry["verified"][1]
        assert entry["verified"] == pytest.approx(expected["verified"], abs=1e-5)
    assert (other["most_favored"], other["least_favored"]) == (
        own["most_favored"],
        own["least_favored"],
    )
    assert any("The proofs trust" in line for line in other["assumptions"])
