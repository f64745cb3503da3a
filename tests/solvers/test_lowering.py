import numpy as np

from evenhand.ir.events import AtLeast
from evenhand.ir.formula import Formula, Matrix
from evenhand.ir.network import Choice
from evenhand.solvers.ssat.lowering import coarsened
from tests.oracles import value_by_definition


def test_shorter_weights_bound_the_value_from_both_sides():
    for seed in range(40):
        random = np.random.default_rng(seed)
        weights = {key: random.integers(-(2**40), 2**40, 4) for key in "abc"}
        network = dict.fromkeys(weights, Choice.tally({}, 4, 0, np.arange(4)))
        on_a_sum = sum(int(own[0]) for own in weights.values()) + seed % 2
        formula = Formula(Matrix(constraints=[AtLeast(weights, weights, on_a_sum)]), (), network)
        coarse, _ = coarsened(formula)
        lower, upper = (value_by_definition(coarse, side) for side in ("low", "high"))
        assert lower <= value_by_definition(formula) <= upper <= lower + 0.05
        assert np.abs(coarse.matrix.constraints[0].low["a"]).max() < 2**18
