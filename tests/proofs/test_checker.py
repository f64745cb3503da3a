"""The checker rejects what is false, damaged or too large, wherever it is copied."""

import ast
import copy
import json
import random
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import skops.io

import evenhand as eh
from evenhand import checker
from evenhand.proofs import boxes, input_steps, inputs, rate_steps, rates
from tests.proofs.cases import INPUTS, accepts, fitted, proof_of, table
from tests.proofs.meaning import is_true

ROWS = table(0)
RISING = {"favorable": 1, "increasing": ["a"], "always": "a > 4 and b > 2 and c > 0"}
STEP = eh.Rules("a > 2 or (a > 3 and s == 1) or (b > 2 and c > 1)", then=1, otherwise=0)


def by_groups(kind, **options):
    return eh.verify(fitted(kind, ROWS), ROWS, protected=["s"], favorable=1, **options)


def twins(model, **options):
    return eh.verify_individual(model, ROWS, shares=False, **options)


@pytest.fixture(scope="module")
def proofs(tmp_path_factory):
    blind = table(3, effect=0)
    reports = {
        "tree rates": by_groups("tree", min_ratio=0.3, population="independent"),
        "linear rates": by_groups("linear", population="independent"),
        "boosted rates": by_groups("boosted", reference={"s": 0}, population="independent"),
        "twins": twins(STEP, protected=["s"]),
        "boosted twins": twins(fitted("boosted", blind), protected=["s"]),
        "refuted twins": twins(fitted("linear", ROWS), tolerance={"a": 1}),
        "linear order": eh.verify_property(fitted("linear", ROWS), ROWS, **RISING),
        "boosted order": eh.verify_property(fitted("boosted", ROWS), ROWS, **RISING),
        "agreement": eh.compare(STEP, eh.Rules("a > 2 or (c > 1 and b > 2)", then=1, otherwise=0),
                                ROWS, favorable=1),
    }  # fmt: skip
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rate_steps, "_MOST_LISTED", 1)
        return {name: proof_of(own, tmp_path_factory.mktemp("p")) for name, own in reports.items()}


def scores_of(proof):
    return [score for model in proof["model"]["models"] for score in model["scores"]]


def nodes_of(proof, key):
    return [n for score in scores_of(proof) for tree in score["trees"] for n in tree if key in n]


def step_lists(proof):
    if proof["population"] is None:
        return proof["steps"]
    return [own for group in proof["steps"] for own in group["selection_rate"]]


def change_claim(proof, pick):
    claim = proof["claim"]
    if "verdict" in claim and pick([True, False]):
        pick(claim["forbidden"])["moves"] = {pick(INPUTS): pick(["any", "up", "down", 0.5, 2])}
    elif "verdict" in claim:
        claim["verdict"] = "refuted" if claim["witness"] is None else "certified"
        claim["witness"] = (
            None if claim["witness"] else [ROWS[INPUTS].iloc[pick(range(99))].to_dict()]
        )
    elif (way := pick(range(3))) == 0:
        claim["population_verdict"] = pick(["certified", "refuted"])
    elif way == 1:
        claim["limits"] = {pick(["min_ratio", "max_difference"]): pick(range(11)) / 10}
    else:
        group, by = pick(claim["groups"]), pick([-0.1, -1e-6, 1e-6, 0.1])
        group["verified"] = [max(end + by, 0) for end in group["verified"]]


def change_leaf(proof, pick):
    leaves = nodes_of(proof, "low")
    other = pick(leaves)
    pick(leaves).update(low=other["low"], high=other["high"])


def change_split(proof, pick):
    node = pick(nodes_of(proof, "column"))
    node["column"] = pick(list(proof["model"]["columns"]))
    at = pick(range(len(proof["model"]["columns"][node["column"]]["values"])))
    node["in"] = [[at, at + 1]]


def change_weight(proof, pick):
    weights = pick([own for score in scores_of(proof) for own in score["weights"].values()])
    weights[pick(range(len(weights)))] = pick(weights)


def change_mass(proof, pick):
    variable = pick(pick(proof["population"]["networks"]))
    pick(pick(variable["table"])[1])[1] *= pick([2, 50])


def change_with_a_step(proof, pick):
    """A false model, whose steps are bent as well."""
    change_leaf(proof, pick)
    steps = pick(step_lists(proof))
    at = pick([at for at, step in enumerate(steps) if isinstance(step, str)])
    steps[at] = pick(
        ["favored", "unfavored"] if proof["population"] else ["unmet", "paired", "apart"]
    )


TREES = ["tree rates", "boosted rates", "twins", "boosted twins", "boosted order", "agreement"]
CHANGES = {
    change_claim: [*TREES, "linear rates", "linear order", "refuted twins"],
    change_leaf: TREES,
    change_split: TREES,
    change_with_a_step: TREES,
    change_weight: ["linear rates", "linear order", "refuted twins"],
    change_mass: ["tree rates", "linear rates", "boosted rates"],
}


@pytest.mark.parametrize("change", CHANGES, ids=lambda change: change.__name__)
def test_no_change_that_makes_the_claim_false_is_accepted(change, proofs):
    pick, false = random.Random(0).choice, 0
    for name in CHANGES[change] * (42 // len(CHANGES[change])):
        change(proof := json.loads(json.dumps(proofs[name])), pick)
        if not is_true(proof):
            false += 1
            assert not accepts(proof), name
    assert false >= 8


@pytest.mark.parametrize("name", ["tree rates", "boosted rates", "agreement"])
def test_a_missing_branch_is_rejected(name, proofs):
    for at in range(len(step_lists(proofs[name])[0])):
        proof = copy.deepcopy(proofs[name])
        del step_lists(proof)[0][at]
        with pytest.raises(checker.Rejected, match="a branch is missing"):
            checker.Proof(proof).check()


def test_the_verdict_must_follow_from_the_claimed_rates(proofs, tmp_path, command):
    proof = copy.deepcopy(proofs["tree rates"])
    proof["claim"]["groups"][0]["verified"] = [0, 1]
    with pytest.raises(checker.Rejected, match="limits give the population_verdict unknown"):
        checker.Proof(proof).check()
    proof["claim"]["population_verdict"] = "unknown"
    (path := tmp_path / "proof.json").write_text(json.dumps(proof))
    assert command("check-proof", path).status == 3


@pytest.mark.parametrize(
    ("cells", "whole", "has_hole"),
    [
        ([[0, 2], [3, 5]], True, False),
        ([[0, 2], [4, 5]], True, True),
        ([[0, 2], [3, 5]], False, True),
        ([[0, 2.0], [2.0000000000000004, 5]], False, False),
        ([[0, 2.0], [2.000000000000001, 5]], False, True),
    ],
)
def test_cells_must_tile_their_range(cells, whole, has_hole):
    record = {"values": cells, "range": {"whole": whole, "bits": 64}}
    if has_hole:
        with pytest.raises(checker.Rejected, match="a hole"):
            checker.ProofColumn(record)
    else:
        assert checker.ProofColumn(record).locate(5) == 2


def narrower(own):
    return lambda self, box: (sum(own(self, box)) // 2,) * 2


def without_witness(_):
    return lambda result: []


def doubled(own):
    def claim_rates(claim, found, base):
        return own(claim, [{k: (2 * a, 2 * b) for k, (a, b) in found[0].items()}, *found[1:]], base)

    return claim_rates


FAULTS = {
    "a range too narrow": ("rates", [(boxes.TreeRanges, "range", narrower)]),
    "a wrong rate": ("rates", [(rates, "_claim_rates", doubled)]),
    "a score that never falls": (
        "twins",
        [(input_steps.InputSearch, "_falls", lambda _: lambda *_: [])],
    ),
    "no move between cells": (
        "twins",
        [(input_steps.InputSearch, "_may_move", lambda _: lambda _, k, p: p[0][k] & p[1][k])],
    ),
    "a box settled too soon": ("twins", [(boxes.TreeRanges, "range", narrower)]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_weakened_prover_is_caught(fault, monkeypatch, tmp_path):
    kind, patches = FAULTS[fault]
    monkeypatch.setattr(rate_steps, "_MOST_LISTED", 1)
    report = by_groups("boosted")
    if kind == "twins":  # They exist, and the prover is told to show that they do not.
        report = twins(fitted("boosted", ROWS), tolerance={"a": 1})
        patches = [*patches, (inputs, "_witness_of", without_witness)]
    for owner, name, weakened in patches:
        monkeypatch.setattr(owner, name, weakened(getattr(owner, name)))
    with pytest.raises(eh.InputError, match="the checker rejects it"):
        report.save_proof(tmp_path / "proof.json")
    assert not list(tmp_path.iterdir())


def test_a_false_certificate_of_the_verifier_gets_no_proof(monkeypatch, tmp_path):
    from evenhand.api import individual

    real = individual.verify_twins

    def lenient(*arguments):
        return replace(real(*arguments), verdict=eh.Verdict.CERTIFIED, witness=None)

    monkeypatch.setattr(individual, "verify_twins", lenient)
    report = twins(fitted("linear", ROWS), protected=["s"])
    with pytest.raises(eh.InputError, match="found no proof"):
        report.save_proof(tmp_path / "proof.json")


def with_version(text):
    return text.replace('"format_version": 1', '"format_version": 2')


DAMAGE = {
    "JSONDecodeError": lambda text: text[: len(text) // 2],
    "RecursionError": lambda text: "[" * 200_000,
    "not a proof file": lambda text: '{"report": "verify", "format_version": 1}',
    "format version 1": with_version,
    "given twice": lambda text: text.replace("{", '{"claim": 1,', 1),
    "not finite": lambda text: text.replace("0.3", "NaN", 1),
    "out of range": lambda text: text.replace('"yes": 1', '"yes": 0', 1),
    "expected the keys": lambda text: text.replace('"limits"', '"verdict": "certified", "limits"'),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_damaged_file(words, proofs, tmp_path, command):
    (path := tmp_path / "proof.json").write_text(DAMAGE[words](json.dumps(proofs["tree rates"])))
    outcome = command("check-proof", path)
    assert (outcome.status, outcome.out) == (2, "")
    assert words in outcome.err


def test_too_large_a_file_or_too_much_work(proofs, tmp_path, command):
    with (path := tmp_path / "proof.json").open("wb") as file:
        file.truncate(checker.MOST_BYTES + 1)
    assert "over 50,000,000 bytes" in command("check-proof", path).err

    proof = copy.deepcopy(proofs["tree rates"])
    wide = [{"name": f"v{n}", "size": 999, "parents": [], "table": []} for n in range(9)]
    ties = [
        {"name": f"t{n}", "size": 1, "parents": [f"v{n}", "v8"], "table": [[[0, 0], [[0, 1]]]]}
        for n in range(8)
    ]
    wide[-1]["table"] = [[[], [[0, 1]]]]
    proof["population"]["networks"][0] += wide + ties
    path.write_text(json.dumps(proof))
    assert "more work than the checker allows" in command("check-proof", path).err


def test_it_runs_alone_on_the_standard_library(proofs, tmp_path):
    source = Path(shutil.copy(checker.__file__, tmp_path))
    nodes = list(ast.walk(ast.parse(source.read_text())))
    imported = [n.module for n in nodes if isinstance(n, ast.ImportFrom)]
    imported += [each.name for n in nodes if isinstance(n, ast.Import) for each in n.names]
    assert {name.partition(".")[0] for name in imported} <= sys.stdlib_module_names
    for name, status in {"twins": 0, "refuted twins": 1}.items():
        (path := tmp_path / "proof.json").write_text(json.dumps(proofs[name]))
        done = subprocess.run([sys.executable, "-IS", source, path], capture_output=True, text=True)
        assert done.returncode == status
        assert "Taken on trust" in done.stdout


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    skops.io.dump(model := fitted("tree", ROWS), "tree.skops")
    ROWS.assign(real=model.predict(ROWS[INPUTS])).to_csv("rows.csv", index=False)


VERIFY = ["verify", "rows.csv", "--model", "tree.skops", "--protected", "s", "--favorable", "1"]


@pytest.mark.usefixtures("folder")
def test_the_commands_write_check_and_replay(command):
    report = command(*VERIFY, "--min-ratio", "0.3", "--json", "--proof", "proof.json").json
    outcome = command("check-proof", "proof.json", "--replay", "rows.csv", "--decisions", "real")
    assert (report["population_verdict"], outcome.status) == ("certified", 0)
    assert "They agree with 'real'" in outcome.out
    outcome = command("check-proof", "proof.json", "--replay", "rows.csv", "--decisions", "y")
    assert (outcome.status, outcome.out) == (2, "")
    assert "unlike the record" in outcome.err
    assert "would overwrite the input" in command(*VERIFY, "--proof", "rows.csv").err


@pytest.mark.usefixtures("folder")
def test_an_audit_file_cannot_ask_for_a_proof(command):
    check = 'run = "verify"\nmodel = "tree.skops"\nprotected = ["s"]\nfavorable = 1\n'
    Path("audit.toml").write_text(f'data = "rows.csv"\n[[check]]\n{check}')
    assert command("audit", "audit.toml").status != 2
    Path("audit.toml").write_text(f'data = "rows.csv"\n[[check]]\n{check}proof = "proof.json"\n')
    outcome = command("audit", "audit.toml")
    assert outcome.status == 2
    assert "'proof'" in outcome.err
    assert not Path("proof.json").exists()
