"""The smoothing distribution written out in full, in rationals."""

from collections import defaultdict
from fractions import Fraction
from itertools import product
from math import prod


def noisy(row, keep, sizes):
    """Each thing that noise can make of a row, with its probability. Size 0 is undeclared."""
    choices = []
    for value, size in zip(row, sizes, strict=True):
        others = [other for other in range(size) if other != value] if size else [int(value == 0)]
        choices.append([(value, keep), *((other, (1 - keep) / len(others)) for other in others)])
    return {
        tuple(value for value, _ in outcome): prod(chance for _, chance in outcome)
        for outcome in product(*choices)
    }


def samples(table, test_row, bag_size, keep, sizes):
    """Every bag, with the rows' positions, and every noisy test row, if one is given."""
    draw = {
        (position, outcome): chance / len(table)
        for position, row in enumerate(table)
        for outcome, chance in noisy(row, keep, sizes).items()
    }
    parts = [draw] * bag_size + ([noisy(test_row, keep, sizes)] if test_row else [])
    return {
        tuple(outcome for outcome, _ in sample): prod(chance for _, chance in sample)
        for sample in product(*(part.items() for part in parts))
    }


def by_ratio(clean, poisoned):
    """Pairs of clean and poisoned mass, starting where the clean share is largest."""
    regions = defaultdict(lambda: [0, 0])
    for outcome in clean.keys() | poisoned.keys():
        masses = clean.get(outcome, 0), poisoned.get(outcome, 0)
        if sum(masses):
            region = regions[masses[1] / sum(masses)]
            region[0], region[1] = region[0] + masses[0], region[1] + masses[1]
    return [regions[share] for share in sorted(regions)]


def survives(regions, top, runner_up):
    """Whether the worst classifier with these clean probabilities keeps its answer."""

    def fill(regions, wanted):
        total = 0
        for clean, poisoned in regions:
            part = min(wanted / clean, 1) if clean else None
            if part is None:
                continue
            total, wanted = total + part * poisoned, wanted - part * clean
        return total

    free = sum(poisoned for clean, poisoned in regions if not clean)
    return fill(regions, Fraction(top)) > free + fill(regions[::-1], Fraction(runner_up))
