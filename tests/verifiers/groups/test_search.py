"""The queries over all groups at once, against one query for each group."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand import solvers
from evenhand.encoders.models import encode
from evenhand.ir.formula import Quantifier
from evenhand.readers.subjects import read_subject
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.ssat import branch_and_bound, lowering, solver
from tests.oracles import contains, value_by_definition


def people(seed, protected, rows, values=3):
    """Each protected column moves the outcome itself, and some move a feature the other way."""
    random = np.random.default_rng(seed)
    flags = random.integers(0, 2, (rows, protected))
    shifts = flags @ (random.normal(size=(protected, 2)) * (random.random((protected, 2)) < 0.4))
    features = (random.normal(size=(rows, 2)) + shifts).round().clip(-1, values - 2)
    score = features @ [1, -1] + flags @ random.normal(0, 0.7, protected)
    table = pd.DataFrame(flags).add_prefix("a").assign(u=features[:, 0], v=features[:, 1])
    return table, (score + random.logistic(size=rows) > np.median(score)).astype(int)


MODELS = {
    "tree": lambda table, y: DecisionTreeClassifier(max_depth=5, random_state=0).fit(table, y),
    "linear": lambda table, y: LogisticRegression().fit(table, y),
    "rules": lambda table, y: eh.Rules(
        "(a0 == 1 and u > 0) or (a1 == 0 and v < 1)", then=1, otherwise=0
    ),
}


def formula_over_groups(kind, seed, protected=5):
    table, y = people(seed, protected, 60)
    model, names = MODELS[kind](table, y), list(table)[:protected]
    report = eh.verify(model, table, protected=names, favorable=1, groups="search")
    subject = read_subject(model, table, 1, features=None, also=names)
    learner = report.population.learner
    formula = encode(subject.compiled, subject.columns).formula(learner.tables())
    return replace(formula, decision_variables=learner.decision_variables)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("quantifier", [Quantifier.EXISTS, Quantifier.FOR_ALL])
def test_the_search_and_its_ceilings_agree_with_listing(kind, quantifier):
    for seed in range(6):
        formula = replace(formula_over_groups(kind, seed), decided_by=quantifier)
        keys = list(formula.decision_variables)
        values = {
            picks: value_by_definition(formula.given(dict(zip(keys, picks, strict=True))))
            for picks in product([0, 1], repeat=len(keys))
        }
        highest = quantifier is Quantifier.EXISTS
        best = solvers.optimize(formula, SolverGoal(0.005))
        bounds, decisions = best.bounds, best.decisions
        assert contains(bounds, (max if highest else min)(values.values()))
        assert contains(bounds, values[tuple(decisions[key] for key in keys)])
        assert bounds.width <= (0.005 if kind == "linear" else 1e-10)

        ceiling = branch_and_bound.relax(formula, SolverGoal(0.005))[0]
        for picks, depth in product(list(values)[::7], range(len(keys) + 1)):
            worth = values[picks] if highest else 1 - values[picks]
            assert ceiling(dict(zip(keys, picks[:depth], strict=False))) >= worth


@pytest.mark.parametrize("quantifier", [Quantifier.EXISTS, Quantifier.FOR_ALL])
def test_picks_lower_to_an_outer_block(quantifier):
    formula = replace(formula_over_groups("tree", 0, protected=3), decided_by=quantifier)
    plain = lowering.lower(formula)
    assert [each.quantifier for each in plain.prefix[:4]] == [quantifier] * 3 + [Quantifier.RANDOM]
    expected = solvers.probability(formula, SolverGoal()).to_list()
    assert solver.solve(plain, SolverGoal()).to_list() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("kind", MODELS)
def test_both_encodings_give_the_same_report(kind):
    table, y = people(0, 3, 3000, values=4)
    options = {"protected": ["a0", "a1", "a2"], "favorable": 1, "population": "independent"}
    model = MODELS[kind](table, y)
    listed, found = (
        eh.verify(model, table, groups=how, **options).to_dict() for how in ("list", "search")
    )
    rates = {json.dumps(group["group"]): group["verified"][0] for group in listed["groups"]}
    for name, end, pick in (
        ("most_favored", "highest_rate", max),
        ("least_favored", "lowest_rate", min),
    ):
        assert found["search"][end] == pytest.approx([pick(rates.values())] * 2, abs=0.005)
        assert rates[json.dumps(found[name])] == pytest.approx(pick(rates.values()), abs=0.005)
    assert found["groups"][0]["verified"] == pytest.approx(listed["groups"][0]["verified"])
    assert (found["verdict"], found["search"]["groups"]) == (listed["verdict"], 8)


def test_a_million_groups_are_searched_with_their_correlations():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(0, 2, (4000, 20))).add_prefix("a")
    protected = list(table)
    table["pay"] = (random.normal(size=4000) + table.a3 - table.a17).round(1)
    model = eh.Rules("pay > 0 and (a5 == 1 or pay > 1)")
    report = eh.verify(model, table, protected=protected, favorable=True)
    fields = report.to_dict()
    assert [fields["most_favored"][name] for name in ("a3", "a17", "a5")] == [1, 0, 1]
    assert [fields["least_favored"][name] for name in ("a3", "a17", "a5")] == [0, 1, 0]
    best = table.query("a3 == 1 and a17 == 0").pay.gt(0).mean()
    assert fields["search"]["highest_rate"] == pytest.approx([best, best])
    assert (fields["verdict"], fields["population_verdict"]) == ("unknown", "refuted")
    assert sum(group["rows"] for group in fields["groups"]) == 4000
    assert "1,048,576 groups" in report.summary.text
    assert report.population.sample(2000).groupby("a3").pay.mean().diff()[1] > 0.8


def test_large_groups_can_refute_but_never_vouch_for_the_rest():
    random = np.random.default_rng(0)
    table = pd.DataFrame((random.random((6000, 14)) < 0.08).astype(int)).add_prefix("a")
    options = {"protected": list(table), "favorable": True}
    table["pay"] = random.normal(size=6000)
    assert eh.verify(eh.Rules("pay > -9"), table, **options).verdict == "unknown"
    assert eh.verify(eh.Rules("a0 == 0"), table, **options).verdict == "refuted"
    with pytest.raises(eh.InputError, match="a census"):
        eh.verify(eh.Rules("a0 == 0"), table, groups="search", confidence=None, **options)
