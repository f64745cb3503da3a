import numpy as np
import pytest

from tests.verifiers.neighbors import oracle


@pytest.mark.parametrize(
    ("draw", "seeds", "least_share"),
    [
        (oracle.flip_case, range(40), 0.99),
        (oracle.row_case, range(60), 0.95),
        (oracle.search_case, range(20), 0.99),
        # The oracle tries few added rows, so it calls too many predictions robust here.
        (oracle.scaled_case, range(2, 12), 0.4),
    ],
)
def test_verdicts_are_true_and_nearly_complete(draw, seeds, least_share):
    cases = [draw(np.random.default_rng(seed)) for seed in seeds]
    robust, certified, unknown = sum(oracle.check(case, most_replays=2) for case in cases)
    assert robust >= 10
    assert certified >= least_share * robust
    assert unknown <= 0.25 * sum(len(case.queries) for case in cases)


@pytest.mark.parametrize("draw", [oracle.flip_case, oracle.row_case, oracle.search_case])
def test_certificates_do_not_depend_on_the_search_for_witnesses(draw):
    for seed in range(100, 104):
        case = draw(np.random.default_rng(seed))
        sought, unsought = (case.certify(refute=refute).rows for refute in (True, False))
        assert [row.verdict == "certified" for row in sought] == [
            row.verdict == "certified" for row in unsought
        ]
        assert not any(row.witness for row in unsought)
