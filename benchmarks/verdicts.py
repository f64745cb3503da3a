"""Verdicts on samples: how often they decide, from how many rows, and how often they are wrong.

The baseline gives each group an interval at a shared risk, and divides their far ends.
"""

import argparse
from bisect import bisect_left
from collections import Counter
from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import binom

import evenhand as eh
from evenhand.stats.comparisons import Comparison, compare_groups
from evenhand.stats.intervals import intervals
from evenhand.stats.shares import Shares
from evenhand.stats.weights import Weights, weighted_intervals
from evenhand.verifiers.groups import metrics

CONFIDENCE = 0.95
MIN_RATIO = Fraction(4, 5)
SAMPLES = 400


def counted(random, rates, rows):
    """One sample's shares, and the baseline's intervals."""
    hits = random.binomial(rows, rates)
    return Shares.counted(hits, rows), lambda: intervals(hits, rows, CONFIDENCE, len(rates))


def weighted(units):
    """A sampler like `counted`, whose rows have the first of these weights."""
    weights = Weights("w", np.ceil(units * 100).astype(np.int64), Fraction(1))

    def sample(random, rates, rows):
        own = [
            weights.weigh(np.arange(size), random.random(size) < rate)
            for rate, size in zip(rates, np.broadcast_to(rows, len(rates)), strict=True)
        ]
        return Shares.weighted(own), lambda: weighted_intervals(own, CONFIDENCE, len(rates))

    return sample


def pairwise(shares, _, is_ratio=True, limit=MIN_RATIO):
    """The verdict on the whole, then each group's."""
    comparison = Comparison(shares, shares, is_ratio, limit)
    (found,) = compare_groups([comparison], CONFIDENCE)
    return [comparison.verdict(own) for own in (found.whole, *found.groups)]


def baseline(_, separate):
    ratio = metrics.least(metrics.ratios_to_best(separate()))
    return [ratio and ratio.at_least(MIN_RATIO)]


def power(method, sample, rates, rows, verdict, samples=SAMPLES):
    random = np.random.default_rng(0)
    return np.mean([method(*sample(random, rates, rows))[0] == verdict for _ in range(samples)])


def decisiveness():
    lognormal = weighted(np.random.default_rng(0).lognormal(0, 0.6, 10_000))
    for name, sample, rates, rows, verdict, samples in (
        ("Two even groups", counted, [0.5] * 2, 500, "certified", 5 * SAMPLES),
        ("Eight even groups", counted, [0.5] * 8, 1000, "certified", SAMPLES),
        ("A ratio of 0.6", counted, [0.3, 0.5], 500, "refuted", 5 * SAMPLES),
        ("Two even groups, weighted", lognormal, [0.5] * 2, 1300, "certified", SAMPLES // 2),
    ):
        reached = power(pairwise, sample, rates, rows, verdict, samples)

        def old(tenths, case=(sample, rates, rows, verdict, samples)):
            return power(baseline, *case[:2], case[2] * tenths // 10, *case[3:])

        tenths = bisect_left(range(40), reached, lo=10, key=old)
        print(
            f"{name}, {rows:,} rows each: {verdict} in {reached:.1%}. The baseline: "
            f"{old(10):.1%}, and as often with {tenths / 10} times the rows.",
            flush=True,
        )


def minorities():
    for rates, rows in (
        ([0.15] + [0.5] * 7, [30] + [5000] * 7),
        ([0.25] + [0.5] * 7, [100] + [1000] * 7),
        ([0.15] + [0.5] * 7, [30] * 4 + [5000] * 4),
        ([0.27] + [0.5] * 49, [500] * 50),
    ):
        new, old = (power(each, counted, rates, rows, "refuted") for each in (pairwise, baseline))
        print(
            f"A rate of {rates[0]} on {rows[0]} rows, among {len(rows)} groups of {sum(rows):,} "
            f"rows in all: refuted in {new:.1%}. The baseline: {old:.1%}.",
            flush=True,
        )


def wrong_share(sample, rates, rows, is_ratio, samples):
    """The share of samples with any wrong verdict, for a limit on either side of the truth."""
    truths = [rate / max(rates) if is_ratio else max(rates) - rate for rate in rates]
    truths.insert(0, min(truths) if is_ratio else max(truths))
    random, wrong = np.random.default_rng(0), np.zeros(2)
    for _, (side, step) in product(range(samples), enumerate((-1e-9, 1e-9))):
        limit = Fraction(truths[0] + step)
        false = ["refuted" if (t >= limit) == is_ratio else "certified" for t in truths]
        found = pairwise(*sample(random, rates, rows), is_ratio, limit)
        wrong[side] += any(own == other for own, other in zip(found, false, strict=True))
    return wrong.max() / samples


def errors(samples=SAMPLES):
    pareto = weighted(1 + np.random.default_rng(0).pareto(1.1, 2000))
    sizes = [(5, 5), (50, 50), (1000, 1000), (100_000, 100_000), (20, 100_000), (100_000, 20)]
    for name, sample, cases in (
        ("Two groups", counted, product([(0.008, 0.01), (0.4, 0.5), (0.799, 0.999)], sizes)),
        ("Six groups", counted, [([0.4] * low + [0.5] * (6 - low), 2000) for low in (1, 3, 5)]),
        ("Fifty groups", counted, [([0.4] * 25 + [0.5] * 25, 2000)]),
        ("Heavy weights", pareto, [((0.4, 0.5), (2000, 50)), ((0.799, 0.999), 2000)]),
    ):
        shares = [
            wrong_share(sample, rates, rows, is_ratio, samples)
            for (rates, rows), is_ratio in product(cases, (True, False))
        ]
        print(f"{name}: wrong in at most {max(shares):.1%} of samples.", flush=True)


def exact_errors():
    """Every outcome of two small groups, weighted by its chance, on a grid of true rates."""
    rates = np.linspace(0.01, 0.99, 50)
    worst = 0
    for sizes in ((5, 5), (5, 20), (12, 12)):
        outcomes = np.array(list(product(*(range(size + 1) for size in sizes))))
        shares = (Shares.counted(hits, sizes) for hits in outcomes)
        found = [compare_groups([Comparison(s, s, True)], CONFIDENCE)[0].whole for s in shares]
        lows, highs = np.array([own.to_list() if own else [0, 1] for own in found]).T
        for truth in product(rates, rates):
            ratio, chances = min(truth) / max(truth), binom.pmf(outcomes, sizes, truth).prod(axis=1)
            worst = max(worst, chances[lows > ratio].sum(), chances[highs < ratio].sum())
    print(f"Two small groups, exactly: wrong in at most {worst:.2%} of samples.", flush=True)


def in_strata(rates, rows):
    """A sampler of tables of counts. `rates` and `rows` have shape (strata, groups)."""
    rates, rows = np.broadcast_arrays(rates, rows)

    def sample(random):
        hits, (jobs, groups) = random.binomial(rows, rates), np.indices(rates.shape)
        cells = pd.DataFrame({"job": jobs.ravel(), "group": groups.ravel()})
        own = [cells.assign(y=y, n=n.ravel()) for y, n in ((1, hits), (0, rows - hits))]
        return pd.concat(own)

    return sample


def in_clusters(count, *, are_shared):
    """A group's rows in a cluster have one outcome. Shared clusters treat groups oppositely."""

    def sample(random):
        draws = random.random((2, count))
        draws[1] = 1 - draws[0] if are_shared else draws[1]
        groups, numbers = np.indices(draws.shape).reshape(2, -1)
        sizes = np.ceil(random.pareto(2, 2 * count).clip(max=20) * 5)
        hits = (draws < [[0.4], [0.5]]).ravel().astype(int)
        clusters = numbers + count * groups * (not are_shared)
        return pd.DataFrame({"group": groups, "c": clusters, "y": hits, "n": sizes})

    return sample


def scores(rows, first, second):
    """Two groups whose scores come from these samplers."""

    def sample(random):
        groups = random.integers(2, size=rows)
        values = np.where(groups, second(random, rows), first(random, rows))
        return pd.DataFrame({"group": groups, "y": values, "n": 1})

    return sample


def uniform(random, rows):
    return random.random(rows)


def far_from_the_cut(rate):
    """No score is near the cut, so the other group absorbs every error in this one's share."""
    return lambda random, rows: np.where(random.random(rows) < rate, 2, -1) + random.random(rows)


def rarely_huge(random, rows):
    return 1000.0 * (random.random(rows) < 0.002)


def design_errors(samples):
    """Through `verify`. The truth is at the limit, so a tiny step makes either verdict wrong."""
    within, high = {"within": ["job"]}, {"favorable": "high"}
    pooled, amounts = within | {"pooled": True}, high | {"threshold": "all"}
    opposite = [[0.7, 0.2], [0.1, 0.8]] * 15
    means = amounts | {"max_mean_difference": 1.5, "amount_range": (0, 1000)}
    for name, sample, options in (
        ("Five strata at the edge", in_strata([[0.4, 0.5]] * 5, 500), within),
        ("One stratum at the edge", in_strata([[0.4, 0.5]] + [[0.5, 0.5]] * 4, 3000), within),
        (
            "Strata with rates near 0 and 1",
            in_strata([[0.008, 0.01], [0.799, 0.999]], 3000),
            within,
        ),
        ("Thin strata with opposite gaps, pooled", in_strata(opposite, 5), pooled),
        (
            "Thin strata, one group 1 in 10, pooled",
            in_strata(opposite, [[1, 9], [9, 1]] * 15),
            pooled,
        ),
        (
            "Large unequal strata, pooled",
            in_strata(opposite[:2], [[300, 3000], [3000, 300]]),
            pooled,
        ),
        ("Clusters of one outcome", in_clusters(400, are_shared=False), {"cluster": "c"}),
        ("Clusters across groups", in_clusters(400, are_shared=True), {"cluster": "c"}),
        ("The top 45%", scores(3000, far_from_the_cut(0.4), uniform), high | {"top": "45%"}),
        (
            "The median",
            scores(3000, far_from_the_cut(4 / 9), uniform),
            high | {"threshold": "median"},
        ),
        (
            "Every cut-off",
            scores(3000, lambda *a: uniform(*a) + 0.1, uniform),
            amounts | {"max_difference": 0.1},
        ),
        ("Means with a rare huge amount", scores(1000, rarely_huge, uniform), means),
    ):
        random, usual = np.random.default_rng(0), {"protected": ["group"], "favorable": 1}
        found = Counter(
            eh.verify("y", sample(random), counts="n", **usual | options).verdict
            for _ in range(samples)
        )
        shares = (f"{each} in {found[each] / samples:.1%}" for each in ("certified", "refuted"))
        print(f"{name}: {', '.join(shares)} of {samples} samples.", flush=True)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (decisiveness, minorities, errors, exact_errors)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*parts, "design_errors"])
    parser.add_argument("--samples", type=int, default=100, help="for each of the designs")
    arguments = parser.parse_args()
    parts["design_errors"] = lambda: design_errors(arguments.samples)
    for name in arguments.only or parts:
        parts[name]()
