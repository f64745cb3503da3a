"""The comments of an exported linear query speed up its solution, and cannot change its value."""

import re

import numpy as np

import evenhand as eh
from evenhand.ir.formula import Formula, Matrix
from evenhand.readers.languages.sdimacs import parse_sdimacs
from evenhand.solvers.ssat.annotations import annotate, solve_annotated
from evenhand.solvers.ssat.cnf import to_sdimacs
from evenhand.solvers.ssat.lowering import lower
from evenhand.support.clock import NEVER
from tests.oracles import contains, value_by_definition
from tests.solvers.formulas import random_constraint, random_network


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


def test_the_comments_give_the_value_of_the_clauses():
    used = 0
    for seed in range(40):
        formula, side = query(seed), ("low", "high")[seed % 2]
        if found := annotated(text_of(formula, side)):
            assert contains(found.bounds, value_by_definition(formula, side))
            assert found.bounds.width < 1e-10
            used += 1
    assert used > 20


def test_comments_that_do_not_fit_the_clauses_are_ignored():
    first, second, *_ = (text for text in map(text_of, map(query, range(9))) if annotated(text))
    comments, clauses = first.split("p cnf")
    for changed in (
        re.sub(r"\nr \S+", "\nr 0.123", first, count=1),
        first.replace("\n1 0\n", "\n-1 0\n"),
        f"{second.split('p cnf')[0]}p cnf{clauses}",
        f"{comments[:70]}\np cnf{clauses}",
        f"c evenhand-linear-1 [[[[7], 2, [0], [0], [1]]], [], 0]\np cnf{clauses}",
    ):
        assert changed != first
        assert annotated(changed) is None


def test_a_fraction_comes_from_the_clauses():
    text = next(text for text in map(text_of, map(query, range(9))) if annotated(text))
    assert contains(eh.solve(text).bounds, eh.solve(text, exact=True).fraction)
