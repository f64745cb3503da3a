"""Verdicts on samples: how often they decide, from how many rows, and how often they are wrong.

The baseline gives each group an interval at a shared risk, and divides their far ends.
"""

from bisect import bisect_left
from fractions import Fraction
from itertools import product

import numpy as np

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


if __name__ == "__main__":
    decisiveness()
    minorities()
    errors()
