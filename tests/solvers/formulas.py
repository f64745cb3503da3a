"""Random formulas and their parts, and their value by the definition."""

import math
from fractions import Fraction
from functools import cache
from itertools import pairwise, takewhile
from random import Random

import numpy as np

from evenhand import solvers
from evenhand.ir.bounds import Bounds
from evenhand.ir.events import LEAF, Event, PBConstraint
from evenhand.ir.formula import Formula, Matrix, Quantified, Quantifier
from evenhand.ir.network import CPT
from evenhand.ir.scores import ReluNetwork, TreeSum
from evenhand.solvers.ssat import solver
from tests.oracles import contains, value_by_definition

SHAPES = ["r", "e", "re", "re", "er", "ere", "ere", "are", "ae", "ra", "aer", "rere", "erare"]
# Large denominators, so that floats cannot be rounded to the one fraction that fits.
CHANCES = [Fraction(n, 1_000_003) for n in range(99_991, 1_000_000, 99_991)]
CHANCES += [Fraction(1, 2), Fraction(1, 2), Fraction(0), Fraction(1), *CHANCES]


def random_formula(seed, shapes=SHAPES, most_variables=13):
    """Half of them are circuits, whose innermost variables are gates."""
    random = Random(seed)
    count, shape = random.randint(3, most_variables), random.choice(shapes)
    variables = random.sample(range(1, count + 3), count)
    blocks = sorted(random.randrange(len(shape)) for _ in variables)
    prefix = [
        Quantified(Quantifier(shape[b]), v, random.choice(CHANCES) if shape[b] == "r" else None)
        for b, v in zip(blocks, variables, strict=True)
    ]

    def signed(chosen):
        return [variable * random.choice([-1, 1]) for variable in chosen]

    clauses, is_circuit = [], random.random() < 0.5
    for place in range(2, count):
        if is_circuit and shape[-1] == "e" and blocks[place] == len(shape) - 1:
            g, a, b = signed([variables[place], *random.sample(variables[:place], 2)])
            both, differ = [[-g, a], [-g, b], [g, -a, -b]], [[-g, a, b], [-g, -a, -b], [g, -a, b]]
            clauses += random.choice([both, both, both[:2], differ, [*differ, [g, a, -b]]])
    for _ in range(random.randint(1, count // 2 + 1 if is_circuit else 4 * count)):
        size = random.choices([1, 2, 3, 4, 5], [0.2, 2, 8, 4, 2])[0]
        clauses.append(signed(random.choices(variables, k=size)))
    return Formula(Matrix(clauses), prefix)


def value_of(formula, fixed=()):
    """The definition, remembering what is left of the clauses at each place in the prefix."""

    def given(clauses, literal):
        return frozenset(clause - {-literal} for clause in clauses if literal not in clause)

    @cache
    def value(place, clauses):
        if not clauses or frozenset() in clauses:
            return Fraction(not clauses)
        each = formula.prefix[place]
        yes, no = (value(place + 1, given(clauses, sign * each.variable)) for sign in (1, -1))
        if each.quantifier is Quantifier.RANDOM:
            return each.chance * yes + (1 - each.chance) * no
        return max(yes, no) if each.quantifier is Quantifier.EXISTS else min(yes, no)

    clauses = frozenset(map(frozenset, formula.matrix.clauses))
    for literal in fixed:
        clauses = given(clauses, literal)
    return value(0, clauses)


def assert_true_of(formula, bounds, assignment):
    assert contains(bounds, value_of(formula)), formula
    first = formula.prefix[0].quantifier
    if first is Quantifier.RANDOM:
        assert assignment is None
        return
    outer = takewhile(lambda each: each.quantifier is first, formula.prefix)
    assert [abs(literal) for literal in assignment] == sorted(each.variable for each in outer)
    assert contains(bounds, value_of(formula, assignment)), formula


def use_interpreter(monkeypatch, interpret):
    """Pin the search to one way of running, whichever tests came before."""
    monkeypatch.setattr(solver, "_SECONDS_BEFORE_COMPILING", math.inf if interpret else 0)
    if interpret:
        solver.load_compiled.cache_clear()


def random_network(random, hidden, leaves, most_outcomes=3):
    """Any shape: parents in any order, shared parents, and entries left out."""
    network = {}
    for position in range(hidden + leaves):
        earlier = random.permutation(min(position, hidden))[: random.integers(0, 4)]
        parents = {int(key): network[key].size for key in earlier}
        size = int(random.integers(1, most_outcomes + 1))
        contexts = np.repeat(np.arange(np.prod([*parents.values()], dtype=int)), 2 * size)
        outcomes = random.integers(size, size=len(contexts))
        network[position] = CPT.tally(parents, size, contexts, outcomes)
    return network, range(hidden, hidden + leaves)


def random_clauses(random, variables, count):
    sizes = random.choice([1, 2, 3], count, p=[0.05, 0.3, 0.65])
    return [(random.choice(variables, n) * random.choice([-1, 1], n)).tolist() for n in sizes]


def random_events(random, network, keys, first=1):
    chosen = random.choice(keys, 5).tolist()
    return {
        variable: Event(key, tuple(np.flatnonzero(random.random(network[key].size) < 0.6).tolist()))
        for variable, key in enumerate(chosen, start=first)
    }


def random_constraint(random, network, keys, scale, slack=0):
    low = {key: random.integers(-scale, scale + 1, network[key].size) for key in keys}
    high = {key: each + random.integers(0, slack + 1, len(each)) for key, each in low.items()}
    return PBConstraint(low, high, int(random.integers(-scale, scale + 1)))


def random_prefix(random, count):
    kinds = random.choice(list(Quantifier), count, p=[0.35, 0.1, 0.55])
    return [
        Quantified(kind, int(variable), Fraction(int(random.integers(0, 11)), 10))
        if kind is Quantifier.RANDOM
        else Quantified(kind, int(variable))
        for kind, variable in zip(
            map(Quantifier, kinds), random.permutation(count) + 1, strict=True
        )
    ]


def random_sum(random, network, keys, *, trees=5, depth=3, scale=9, slack=0):
    """Mostly thresholds, some of which send the last outcome their own way, and some subsets."""
    events, nodes = [], []

    def grow(levels):
        nodes.append(node := [LEAF, 0, 0, 0, 0])
        position = len(nodes) - 1
        if levels and random.random() < 0.85:
            key = keys[random.integers(len(keys))]
            flags = np.arange(network[key].size) < random.integers(network[key].size + 1)
            flags[-1] ^= random.random() < 0.2
            flags = random.permutation(flags) if random.random() < 0.04 else flags
            events.append(Event.where(key, flags ^ (random.random() < 0.5)))
            node[:3] = len(events) - 1, grow(levels - 1), grow(levels - 1)
        else:
            node[3] = random.integers(-scale, scale + 1)
            node[4] = node[3] + random.integers(slack + 1)
        return position

    roots = np.array([grow(depth) for _ in range(trees)])
    test, yes, no, low, high = np.array(nodes, dtype=np.int64).T
    return TreeSum(events, test, yes, no, roots, low, high, int(random.integers(-3, 4)))


def random_relu(random, network, keys, error=1e-12):
    inputs = {key: random.normal(size=(network[key].size, random.integers(1, 3))) for key in keys}
    widths = [sum(each.shape[1] for each in inputs.values())]
    widths += [*random.integers(1, 6, random.integers(0, 4)), 1]
    weights = [random.normal(size=pair) for pair in pairwise(widths)]
    return ReluNetwork(inputs, weights, [random.normal(size=n) / 2 for n in widths[1:]], error)


def truth(formula):
    return Bounds(*(value_by_definition(formula, side) for side in ("low", "high")))


def without_engines(monkeypatch, *names):
    """Take the engines whose function starts with one of the names out of `probability`."""
    engines = solvers.ENGINES["probability"]
    assert all(any(each.function.startswith(name) for each in engines) for name in names)
    kept = [each for each in engines if not each.function.startswith(names)]
    monkeypatch.setitem(solvers.ENGINES, "probability", kept)
