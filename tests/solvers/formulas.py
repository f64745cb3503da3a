"""Random plain formulas, and their value by the definition."""

import math
from fractions import Fraction
from functools import cache
from itertools import takewhile
from random import Random

from evenhand.ir.formula import Formula, Matrix, Quantified, Quantifier
from evenhand.solvers.ssat import solver
from tests.oracles import contains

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
