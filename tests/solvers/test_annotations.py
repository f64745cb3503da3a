"""The comments of an exported linear query speed up its solution, and cannot change its value."""

import re

import numpy as np
import pytest

import evenhand as eh
from evenhand.ir.events import PBConstraint
from evenhand.ir.formula import Formula, Matrix, Quantifier
from evenhand.ir.network import CPT
from evenhand.readers.languages.sdimacs import parse_sdimacs
from evenhand.solvers.ssat import annotations
from evenhand.solvers.ssat.annotations import annotate, solve_annotated
from evenhand.solvers.ssat.cnf import to_sdimacs
from evenhand.solvers.ssat.lowering import lower
from evenhand.support.clock import NEVER
from tests.oracles import contains, value_by_definition
from tests.solvers.formulas import assert_true_of, random_constraint, random_network


def query(seed):
    random = np.random.default_rng(seed)
    network, leaves = random_network(random, hidden=2, leaves=3, most_outcomes=4)
    constraint = random_constraint(random, network, leaves, 300, slack=20)
    return Formula(Matrix(constraints=[constraint]), (), network)


def text_of(formula, side="low"):
    return to_sdimacs(lower(formula, side), annotate(formula, side))


def annotated(text):
    read = parse_sdimacs(text)
    return solve_annotated(read, read.comments, NEVER)


@pytest.mark.parametrize("is_listed", [True, False])
def test_the_comments_give_the_value_of_the_clauses(is_listed, monkeypatch):
    if not is_listed:
        monkeypatch.setattr(annotations, "_by_listing", lambda *_: None)
    used = 0
    for seed in range(40):
        formula, side = query(seed), ("low", "high")[seed % 2]
        if found := annotated(text_of(formula, side)):
            assert contains(found.bounds, value_by_definition(formula, side))
            assert found.bounds.width < 1e-10
            used += 1
    assert used > 20


@pytest.mark.parametrize("quantifier", [Quantifier.EXISTS, Quantifier.FOR_ALL])
def test_decisions_attain_the_value(quantifier):
    for seed in range(6):
        random, sizes = np.random.default_rng(seed), {"d": 3, "e": 2}
        network = {
            key: CPT.tally(
                {key.lower(): n}, 2, np.arange(3 * n) // 3, random.integers(2, size=3 * n)
            )
            for key, n in [("D", 3), ("E", 2)]
        }
        matrix = Matrix(constraints=[random_constraint(random, network, network, 3)])
        text = text_of(Formula(matrix, (), network, sizes, quantifier))
        found = annotated(text)
        assert_true_of(parse_sdimacs(text), found.bounds, found.assignment)


def test_a_context_without_entries_is_left_to_the_clauses():
    root = CPT.tally({}, 3, 0, np.arange(3))
    network = {"a": root, "b": CPT.tally({"a": 3}, 2, np.array([0, 0, 2]), np.array([0, 1, 1]))}
    weights = {"b": np.array([0, 5])}
    matrix = Matrix(constraints=[PBConstraint(weights, weights, 3)])
    assert annotated(text_of(Formula(matrix, (), network))) is None


def test_comments_that_do_not_fit_the_clauses_are_ignored():
    first, second, *_ = (text for text in map(text_of, map(query, range(9))) if annotated(text))
    comments, clauses = first.split("p cnf")
    for changed in (
        re.sub(r"\nr \S+", "\nr 0.123", first, count=1),
        first.replace("\n1 0\n", "\n-1 0\n"),
        f"{second.split('p cnf')[0]}p cnf{clauses}",
        f"{comments[:70]}\np cnf{clauses}",
        f"c evenhand-linear-1 [1, [], [[[7], 2, [0], [0], [1]]], [], 0]\np cnf{clauses}",
    ):
        assert changed != first
        assert annotated(changed) is None


def test_a_fraction_comes_from_the_clauses():
    text = next(text for text in map(text_of, map(query, range(9))) if annotated(text))
    assert contains(eh.solve(text).bounds, eh.solve(text, exact=True).fraction)
