"""Enumeration and branch and bound, against a brute force over the rows."""

import itertools

import numpy as np
import pandas as pd
import pytest

from evenhand.support.clock import NEVER
from evenhand.verifiers.subgroups import branch_and_bound, subsets, tables
from evenhand.verifiers.subgroups.axes import Categories, RangeAxis
from evenhand.verifiers.subgroups.gaps import Split, radius_for
from evenhand.verifiers.subgroups.incumbent import Incumbent
from evenhand.verifiers.subgroups.space import WorkBudget
from evenhand.verifiers.subgroups.tables import TableSpace

RISK = 0.025


def random_case(seed):
    random = np.random.default_rng(seed)
    rows = int(random.choice([40, 150, 2000]))
    axes, rules, effect = [], [], np.zeros(rows)
    for kind, size in [[("set", 7), ("range", 3)], [("set", 2), ("range", 3), ("set", 5)],
                       [("range", 4), ("range", 3), ("range", 3)]][seed % 3]:  # fmt: skip
        drawn = random.choice(size, rows, p=random.dirichlet(np.full(size, 2.0)))
        drawn[:2] = 0, 1
        slots = np.unique(drawn, return_inverse=True)[1]
        size, cells = slots.max() + 1, pd.Series(slots, name=f"x{len(axes)}")
        axes.append(Categories.of(cells) if kind == "set" else RangeAxis.of(cells, 10))
        subsets_of = [s for n in range(1, size) for s in itertools.combinations(range(size), n)]
        rules.append([s for s in subsets_of if kind == "set" or s[-1] - s[0] == len(s) - 1])
        effect = effect * random.normal(1, 1, size)[slots] + random.normal(0, 1, size)[slots]
    hits = random.random(rows) < 1 / (1 + np.exp(random.normal() - effect * random.random()))
    hits[:2] = True, False
    return axes, rules, hits, float(random.choice([0.02, 0.1, 0.3]))


def brute_force(space, rules, hits, risk):
    """Each frequent rule set with the lower end of its interval."""
    options = [
        [(None, np.ones(len(hits), dtype=bool))] + [(s, np.isin(axis.slots, s)) for s in listed]
        for axis, listed in zip(space.axes, rules, strict=True)
    ]
    found = {}
    for choice in itertools.product(*options):
        inside = np.all([rows for _, rows in choice], axis=0)
        rule_set = tuple((column, s) for column, (s, _) in enumerate(choice) if s)
        frequent = space.min_support * len(hits) - 1e-9 <= inside.sum() < len(hits)
        if frequent and len(rule_set) <= space.most_rules:
            found[rule_set] = (hits & inside).sum(), (~hits & inside).sum(), space.cost(rule_set)
    inside, missed, costs = np.array(list(found.values())).T
    split = Split.of(inside, missed, (hits.sum(), (~hits).sum()))
    radius = 0.0 if risk is None else radius_for(risk, costs)
    ends = np.maximum(split.lower_end(radius), -split.upper_end(radius))
    return dict(zip(found, ends, strict=True)), np.exp(-costs).sum()


def set_to_beat(incumbent, top):
    """With a incumbent just short of the top, any bound that is too tight loses the top."""
    incumbent._rank = max(incumbent._rank, (top - 1e-6, 0, 0))


def search(space, hits, risk, work=np.inf, nearly=0):
    counts = np.array([np.bincount(space.cells, outcome) for outcome in (hits, ~hits)])
    incumbent = Incumbent(counts.sum(axis=1), space.least_rows(len(hits)), risk)
    set_to_beat(incumbent, nearly)
    return space.search(incumbent, counts, WorkBudget(work, NEVER)), incumbent.rule_set


def use_bounds_alone(monkeypatch):
    monkeypatch.setattr(tables, "_MOST_ENUMERATED", 0)
    monkeypatch.setattr(tables, "hill_climb", lambda grid, *_: list(range(len(grid.axes))))
    monkeypatch.setattr(subsets, "_MOST_LISTED_VALUES", 4)
    monkeypatch.setattr(subsets, "_BATCH", 100)
    monkeypatch.setattr(branch_and_bound, "_BATCH", 16)


def check_against_brute_force(seed, risk, monkeypatch):
    axes, rules, hits, support = random_case(seed)
    most_rules = 2 if seed % 5 == 0 else None
    enumerated = TableSpace(axes, support, most_rules)
    ends, shares = brute_force(enumerated, rules, hits, risk)
    assert shares <= 1 + 1e-9
    assert enumerated.count == (len(ends), True)
    results = [search(enumerated, hits, risk)]
    monkeypatch.setattr(tables, "_MOST_ENUMERATED", 0)
    results.append(search(TableSpace(axes, support, most_rules), hits, risk))
    use_bounds_alone(monkeypatch)
    results.append(search(TableSpace(axes, support, most_rules), hits, risk))
    nearly = max(ends.values())
    results.append(search(TableSpace(axes, support, most_rules), hits, risk, nearly=nearly))
    for proved, rule_set in results:
        assert proved == enumerated.most_rules
        assert (ends[rule_set] if rule_set else 0) == pytest.approx(
            max(0, *ends.values()), abs=1e-8
        )


@pytest.mark.parametrize("risk", [RISK, None])
@pytest.mark.parametrize("seed", range(18))
def test_every_method_finds_the_top_of_the_brute_force(seed, risk, monkeypatch):
    check_against_brute_force(seed, risk, monkeypatch)


@pytest.mark.parametrize("seed", range(40))
def test_the_best_subset_is_found_when_every_value_decides_its_rows(seed, monkeypatch):
    """Few rows for each value and no noise: the bounds are tight, and many subsets tie in size."""
    random = np.random.default_rng(seed)
    slots = np.repeat(np.arange(9), random.choice([4, 8, 12, 16], 9))
    hits = (random.random(9) < 0.5)[slots] != (random.random(len(slots)) < 0.1 * (seed % 2))
    axes = [Categories.of(pd.Series(slots, name="x"))]
    rules = [[s for n in range(1, 9) for s in itertools.combinations(range(9), n)]]
    use_bounds_alone(monkeypatch)
    space = TableSpace(axes, random.choice([0.05, 0.55]), None)
    ends, _ = brute_force(space, rules, hits, RISK)
    top = max(0, *ends.values())
    assert ends.get(search(space, hits, RISK, nearly=top)[1], 0) == pytest.approx(top, abs=1e-8)


def test_a_choice_gives_way_only_to_a_better_one_that_costs_the_same():
    taken = np.array([[1, 0, 0], [0, 1, 1], [0, 1, 0], [0, 0, 1]], dtype=bool)
    counts = np.array([[8.0, 9, 7, 1], [2, 1, 3, 9]])
    kept = subsets._SubsetChoices(np.array([0, 0, 0, 1]), taken, counts).undominated()
    assert sorted(kept.counts[0]) == [1, 8, 9]


def test_a_search_that_runs_out_claims_only_what_it_covered(monkeypatch):
    axes, rules, hits, support = random_case(2)
    use_bounds_alone(monkeypatch)
    space = TableSpace(axes, support, None)
    ends, _ = brute_force(space, rules, hits, None)
    claims = set()
    for work in np.geomspace(1e3, 1e7, 20):
        proved, rule_set = search(space, hits, None, work)
        claims.add(proved)
        covered = [end for rules, end in ends.items() if len(rules) <= proved]
        assert ends.get(rule_set, 0) >= max(covered, default=0) - 1e-9
    assert claims == {0, 1, 2, 3}


@pytest.mark.parametrize("limit", ["_LARGEST_CUBE", "_MOST_LISTED_RULES"])
def test_columns_that_are_too_large_to_search_are_not_claimed(limit, monkeypatch):
    axes, _, hits, support = random_case(2)
    use_bounds_alone(monkeypatch)
    monkeypatch.setattr(branch_and_bound, limit, 4)
    assert search(TableSpace(axes, support, None), hits, None)[0] < 2


@pytest.mark.parametrize("seed", range(6))
def test_like_columns_that_are_searched_together_keep_their_own_rules(seed, monkeypatch):
    random = np.random.default_rng(seed)
    slots = random.integers(0, 3, (5, 300))
    hits = random.random(300) < 0.2 + 0.5 * (slots[seed % 2 + 1 :: 2] > 0).all(axis=0)
    axes = [RangeAxis.of(pd.Series(own, name=f"x{at}"), 10) for at, own in enumerate(slots)]
    use_bounds_alone(monkeypatch)
    monkeypatch.setattr(branch_and_bound, "_BATCH", 100)
    space = TableSpace(axes, 0.05, 3)
    ends, _ = brute_force(space, [[(0,), (1,), (2,), (0, 1), (1, 2)]] * 5, hits, RISK)
    top = max(ends.values())
    proved, rule_set = search(space, hits, RISK, nearly=top)
    assert (proved, ends[rule_set]) == (3, pytest.approx(top, abs=1e-8))


def test_rows_that_differ_in_any_of_many_columns_are_in_different_cells():
    slots = np.vstack([np.zeros(150), np.eye(150), np.eye(150)])
    axes = [Categories.of(pd.Series(own, name=f"x{at}")) for at, own in enumerate(slots.T)]
    assert TableSpace(axes, 0, None).cells.tolist() == [0, *range(1, 151), *range(1, 151)]
