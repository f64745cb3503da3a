import numpy as np
import pytest

from evenhand.ir.bias import Bias, Kind, Term


@pytest.mark.parametrize("counts", [(3,), (1, 1), (7, 2, 4), (0, 5), (0, 0)])
def test_scaling_meets_the_total_and_never_shrinks_a_term(counts):
    bias = Bias(tuple(Term(Kind.FLIP, count) for count in counts))
    scaled = np.array([[term.count for term in bias.scaled_to(n).terms] for n in range(60)])
    assert scaled.sum(axis=1).tolist() == list(range(60))
    assert (np.diff(scaled, axis=0) >= 0).all()
    assert bias.scaled_to(bias.count()) == bias
