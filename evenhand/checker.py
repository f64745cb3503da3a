"""Check a proof that Evenhand wrote: python checker.py PROOF [--replay CSV --decisions COLUMN]

This file needs only Python 3.11's standard library, and may be copied anywhere. The exit status is
0 (certified), 1 (refuted) or 3 (unknown) if the proof holds, and 2 if it does not.

A proof's steps split the inputs into boxes, and say what holds in each. Nothing that they say is
believed: every bound and probability is worked out here, in whole numbers and fractions. What
remains to be trusted is in TRUSTED, and the format is in Evenhand's docs/proofs.md.
"""

import argparse
import csv
import json
import math
import operator
import struct
import sys
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from itertools import pairwise, permutations, product
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
MOST_BYTES = 50_000_000
MOST_WORK = 100_000_000  # In units of about one pass through an inner loop.
STATUS = {"certified": 0, "refuted": 1, "unknown": 3}
TRUSTED = """Taken on trust:
  That the proof's models and conditions are the real ones. --replay tests the models on rows.
  That each real score lies between the proof's low and high ones, and that it rounds alike
  wherever it adds up the same leaves and the weights of the same values. If the proof gives
  a score's `adds` or `directions`, that rounding and the inside of a cell keep to their order.
  That the population, the columns' values and the question above are the ones that you care about.
  Nothing is checked about statistics, or about how well a population fits real people."""
COMPARED = {
    "min_ratio": ["selection_rate"],
    "max_difference": ["selection_rate"],
    "max_odds_difference": ["true_positive_rate", "false_positive_rate"],
    "max_opportunity_difference": ["true_positive_rate"],
    "min_opportunity_ratio": ["true_positive_rate"],
    "max_predictive_difference": ["positive_predictive_value"],
}

WAYS = {"up": 1, "down": -1}

Box = dict[str, int]  # For each column, a set of positions among its values, as a bit mask.
Pair = tuple[Box, Box]  # A box for each of two inputs.
Range = tuple[Fraction, Fraction]
Rates = dict[str, Range | None]  # None for a rate that may be undefined.
Masses = list[Fraction]
Message = dict[tuple[int, ...], int]


class Rejected(Exception):
    """The proof does not hold. The message says why."""


class TooMuchWork(Rejected):
    """It may hold, but it is too long to check."""


def require(condition: object, why: str) -> None:
    if not condition:
        raise Rejected(why)


class Budget:
    """Counts work before it is done, so that no file keeps the checker busy for long."""

    left = MOST_WORK

    def spend(self, work: int) -> None:
        self.left -= work
        if self.left < 0:
            raise TooMuchWork("it takes more work than the checker allows")


def fields(record: Any, *names: str) -> list[Any]:
    require(type(record) is dict and record.keys() == set(names), f"expected the keys {names}")
    return [record[name] for name in names]


def whole(number: Any, least: int = -(2**64), below: int = 2**64) -> int:
    require(type(number) is int and least <= number < below, "a whole number is out of range")
    return int(number)


def decimal(number: Any) -> Fraction:
    """The number as it is written: 0.8 is 4/5, and so is "4/5"."""
    if type(number) is str:
        numerator, denominator = map(int, number.split("/"))
        return Fraction(whole(numerator, 0, 2**4096), whole(denominator, 1, 2**4096))
    require(type(number) in (int, float) and 0 <= number < 1e300, "a number is out of range")
    return Fraction(repr(number))


def mask_of(runs: Any, size: int, budget: Budget) -> int:
    """The positions in runs such as [[0, 2], [5, 6]], which holds 0, 1 and 5."""
    budget.spend((1 + len(runs)) * (1 + size // 128))
    mask = 0
    for start, stop in runs:
        mask |= (1 << whole(stop, 0, size + 1)) - (1 << whole(start, 0, stop + 1))
    return mask


def positions(mask: int) -> list[int]:
    return [at for at, bit in enumerate(reversed(f"{mask:b}")) if bit == "1"]


def is_at_most(numbers: Sequence[float], others: Sequence[float]) -> bool:
    return all(number <= other for number, other in zip(numbers, others, strict=True))


def stored(number: float, bits: int) -> Any:
    """The nearest float with so many bits."""
    code = {16: "e", 32: "f", 64: "d"}[bits]
    return struct.unpack(code, struct.pack(code, number))[0]


class ProofColumn:
    """Its values, with null for a gap. If it has a `range`, cells [first, last] tile that range."""

    def __init__(self, record: Any) -> None:
        values, self.range = fields(record, "values", "range")
        require(type(values) is list and values, "a column has no values")
        self.size, self.gaps = len(values), values.count(None)
        require(self.gaps <= 8, "a column has too many kinds of gap")
        self.present = values[: self.size - self.gaps]
        require(None not in self.present, "a column's gaps must come last")
        self.cells = self.present if self.range else [[each, each] for each in self.present]
        ends = [end for first, last in self.cells for end in (first, last)]
        self.holds_numbers = all(type(end) in (int, float) for end in ends)
        self.is_sorted = self.holds_numbers and ends == sorted(ends)
        self.index = {} if self.range else {value: at for at, value in enumerate(self.present)}
        require(self.range or len(self.index) == len(self.present), "a value is listed twice")
        if self.range:
            is_whole, bits = fields(self.range, "whole", "bits")
            require(self.is_sorted and self.cells, "a range's cells are out of order")
            for (_, last), (first, _) in pairwise(self.cells):
                touch = stored(last / 2 + first / 2, bits) in (last, first)
                require(
                    last < first and (touch or (is_whole and first == last + 1)),
                    "a range has a hole",
                )

    def locate(self, value: Any) -> int:
        """The mask of the value's position, which is 0 if it has none."""
        if value is None:
            return (1 << self.size) - (1 << len(self.present))
        if not self.range:
            return 1 << self.index[value] if value in self.index else 0
        if type(value) not in (int, float) or (self.range["whole"] and value % 1):
            return 0
        at = bisect_right(self.cells, value, key=operator.itemgetter(0)) - 1
        return 1 << at if at >= 0 and value <= self.cells[at][1] else 0

    def __str__(self) -> str:
        extent = f"{len(self.present)} listed values, {self.present!a}"[:200]
        if self.range:
            kind = f"{'whole ' * bool(self.range['whole'])}{self.range['bits']!a}-bit floats"
            extent = f"the {kind} from {self.cells[0][0]} to {self.cells[-1][1]}"
        return extent + ", or a gap" * bool(self.gaps)

    def may_move(self, move: Any, start: int, end: int) -> bool:
        """False only if the move takes no value in the mask `start` to one in `end`."""
        gaps = self.locate(None)
        if move == "any" or start & end:
            return True
        if not ((start := start & ~gaps) and (end := end & ~gaps)):  # A gap stays a gap.
            return False
        (a, b), (c, d) = (((m & -m).bit_length() - 1, m.bit_length() - 1) for m in (start, end))
        if move in ("up", "down"):
            return a < d if move == "up" else c < b
        # The one rounded operation: a distance is the difference of two doubles, by definition.
        cells = self.cells
        return bool(cells[c][0] - cells[b][1] <= move and cells[a][0] - cells[d][1] <= move)


class Score:
    """A sum of trees and of weights, which holds if it is `at_least` a bound.

    Each term is known to lie from `low` to `high`, which allows for the real model's rounding.
    A leaf may also say what it `adds` to the real sums. `directions` has, for some weighted
    columns, the way "up" or "down" in which their term never falls.
    """

    def __init__(self, record: Any, columns: dict[str, ProofColumn], budget: Budget) -> None:
        names = "at_least", "trees", "weights", "directions"
        bound, trees, weights, self.directions = fields(record, *names)
        self.bound, self.columns, self.budget = whole(bound), columns, budget
        self.trees = [[self._node(*each, len(tree)) for each in enumerate(tree)] for tree in trees]
        self.weights = {name: [self._ends(*e) for e in own] for name, own in weights.items()}
        for name, own in self.weights.items():
            require(len(own) == columns[name].size, "a column needs a weight for each value")
        for name, direction in self.directions.items():
            own = self.weights[name][: len(columns[name].present)][:: WAYS[direction]]
            require(all(is_at_most(*each) for each in pairwise(own)), "weights go another way")
        self.adds = [[node.get("adds") for node in tree] for tree in trees]
        self.used = {n[0] for tree in self.trees for n in tree if len(n) > 2} | set(self.weights)
        self.node_cost = 1 + max((columns[name].size for name in self.used), default=0) // 16384

    def _ends(self, low: Any, high: Any) -> tuple[int, int]:
        return whole(low), whole(high, low)

    def _node(self, at: int, node: Any, count: int) -> tuple[Any, ...]:
        """A leaf is (low, high). A test is (column, mask, its complement, yes, no)."""
        if "column" not in node:
            return self._ends(*fields({"adds": None} | node, "low", "high", "adds")[:2])
        name, runs, yes, no = fields(node, "column", "in", "yes", "no")
        mask = mask_of(runs, self.columns[name].size, self.budget)
        return name, mask, ~mask, whole(yes, at + 1, count), whole(no, at + 1, count)

    def _weight_range(self, name: str, mask: int) -> tuple[int, int]:
        own, is_single = self.weights[name], mask.bit_count() == 1
        self.budget.spend(self.node_cost if is_single else 4 + len(own) // 2)
        ends = [own[at] for at in ([mask.bit_length() - 1] if is_single else positions(mask))]
        return min(ends)[0], max(high for _, high in ends)

    def holds(self, box: Box) -> bool | None:
        """True or False if that is so in all of the box, by each term's least and greatest."""
        terms = [self._weight_range(name, box[name]) for name in self.weights]
        for tree in self.trees:
            reached, leaves = [0], []
            for at in reached:  # It grows. A node with two parents could make it explode.
                if len(node := tree[at]) == 2:
                    leaves.append(node)
                    continue
                if box[node[0]] & node[1]:
                    reached.append(node[3])
                if box[node[0]] & node[2]:
                    reached.append(node[4])
                if len(reached) > len(tree):
                    raise Rejected("a tree reaches a node twice")
            self.budget.spend(2 + len(reached) * self.node_cost)
            terms.append((min(leaves)[0], max(high for _, high in leaves)))
        if sum(low for low, _ in terms) >= self.bound:
            return True
        return False if sum(high for _, high in terms) < self.bound else None

    def cannot_fall(self, pair: Pair, moves: dict[str, Any], start: int) -> bool:
        """Whether it holds for the other input wherever it does for the input `start`.

        It does if every term is kept: the same, or known to be no lower. Otherwise the one's high
        score must be above the other's low score. So each term gets its greatest fall: where it
        is kept, and where it is not.
        """
        terms: list[tuple[int, list[int]]] = []
        for name, weights in self.weights.items():
            own, other = pair[start][name], pair[1 - start][name]
            self.budget.spend(len(weights))
            width = max(weights[at][1] - weights[at][0] for at in positions(own))
            fall = self._weight_range(name, own)[1] - self._weight_range(name, other)[0]
            cells = self.columns[name].cells[own.bit_length() - 1 : own.bit_length()]
            is_one_value = own == other and own.bit_count() == 1 and all(a == b for a, b in cells)
            way = WAYS.get(moves.get(name, ""), 0) * (1 - 2 * start)
            if name not in moves or is_one_value:
                terms.append((width, []))
            elif way == WAYS.get(self.directions.get(name)):
                terms.append((fall, []))
            else:
                terms.append((width, [fall]))
        for tree, adds in zip(self.trees, self.adds, strict=True):
            falls: dict[bool, list[int]] = {True: [0], False: []}
            for ends in set(self._leaf_pairs(tree, pair, moves)):
                a, b = ends[start], ends[1 - start]
                self.budget.spend(len(adds[a] or ()))
                rises = adds[a] and is_at_most([*tree[a], *adds[a]], [*tree[b], *adds[b]])
                falls[a == b or bool(rises)].append(tree[a][1] - tree[b][0])
            terms.append((max(falls[True]), falls[False]))
        total = sum(max([kept, *rest]) for kept, rest in terms)
        return all(total - max(kept, *rest) + max(rest) <= 0 for kept, rest in terms if rest)

    def _leaf_pairs(self, tree: Any, pair: Pair, moves: Any) -> Iterator[tuple[int, int]]:
        """The leaves that the two inputs can reach together."""
        pending = [(0, 0, pair)]
        while pending:
            a, b, pair = pending.pop()
            self.budget.spend(6 * self.node_cost + len(pair[0]) // 16)
            side = int(len(tree[a]) == 2 or (b < a and len(tree[b]) > 2))
            if len(node := tree[(a, b)[side]]) == 2:
                yield a, b
                continue
            name, column = node[0], self.columns[node[0]]
            for mask, child in ((node[1], node[3]), (node[2], node[4])):
                if not (part := narrowed(pair, moves, name, side, mask)):
                    continue
                if name not in moves or column.may_move(moves[name], part[0][name], part[1][name]):
                    pending.append((a, child, part) if side else (child, b, part))


class ProofModel:
    """True of an input if all of its scores hold or, if it is inverted, unless they do."""

    def __init__(self, record: Any, columns: dict[str, ProofColumn], budget: Budget) -> None:
        names = "name", "decides", "inverted", "scores"
        self.name, self.decides, self.inverted, scores = fields(record, *names)
        require(type(self.inverted) is bool, "inverted must be true or false")
        self.scores = [Score(each, columns, budget) for each in scores]
        self.used = {name for score in self.scores for name in score.used}
        self.formula, self.budget = json.dumps([self.inverted, scores]), budget

    def holds(self, box: Box) -> bool | None:
        self.budget.spend(4 + 4 * len(self.scores))
        found = {score.holds(box) for score in self.scores}
        return None if None in found and False not in found else (False in found) == self.inverted

    def __str__(self) -> str:
        return f"{self.name!a}" + (f" decides {self.decides!a}" if self.decides else "")


def narrowed(pair: Pair, moves: Any, name: str, side: int, mask: int) -> Pair | None:
    """The part in which one input's value is in the mask. Unless it moves, both have that value."""
    if not (kept := pair[side][name] & mask):
        return None
    first, second = (
        {**box, name: kept} if at == side or name not in moves else box
        for at, box in enumerate(pair)
    )
    return first, second


def leaves_of(steps: Any, box: Box, moves: Any, budget: Budget) -> Iterator[tuple[Any, Pair]]:
    """Each step that is no split, with its boxes. These cover `box`, and do not overlap.

    A split is followed by the steps for the values `in` it, and then by those for the rest.
    """
    splits = [type(step) is dict and "column" in step for step in steps]
    require(len(steps) == 2 * sum(splits) + 1, "a branch is missing, or there is one too many")
    budget.spend(len(steps) * (10 + len(box)))
    pending, size = [(box, box)], {name: mask.bit_length() for name, mask in box.items()}
    for step, is_split in zip(steps, splits, strict=True):
        pair = pending.pop()
        if not is_split:
            yield step, pair
            continue
        name, side, runs = fields(step, "column", "input", "in")
        mask = mask_of(runs, size[name], budget)
        for half in (~mask, mask):
            if not (part := narrowed(pair, moves, name, whole(side, 0, 2), half)):
                raise Rejected("a split leaves one side empty")
            pending.append(part)


class Network:
    """A Bayesian network. Every probability that it gives is a lower bound.

    A table's chances are whole numbers over one scale. They are exact if their common denominator
    fits in 64 bits, and rounded down otherwise. `lost` bounds all that the rounding leaves out.
    """

    def __init__(self, variables: Any, columns: dict[str, ProofColumn], budget: Budget) -> None:
        self.budget, self.names, self.sizes = budget, dict[str, int](), list[int]()
        self.parents, self.scales, self.tables = list[list[int]](), list[int](), list[Any]()
        require(len(variables) <= 4096, "a network has too many variables")
        for variable in variables:
            name, size, parents, table = fields(variable, "name", "size", "parents", "table")
            require(name not in self.names, "a variable is listed twice")
            require(name not in columns or size == columns[name].size, "a column has another size")
            self.parents.append([self.names[parent] for parent in parents])
            require(len(set(parents)) == len(parents), "a parent is listed twice")
            self.names[name] = len(self.sizes)
            self.sizes.append(whole(size, 1, 2**22))
            budget.spend(size // 8)
            totals, scale = [sum(whole(count, 1) for _, count in row) for _, row in table], 1
            for total in totals:
                scale = min(math.lcm(scale, total), 2**64)
            self.scales.append(scale)
            self.tables.append({})
            for (context, row), total in zip(table, totals, strict=True):
                sizes = (self.sizes[parent] for parent in self.parents[-1])
                key = tuple(whole(at, 0, most) for at, most in zip(context, sizes, strict=True))
                require(key not in self.tables[-1], "a table has a row twice")
                self.tables[-1][key] = [(whole(at, 0, size), n * scale // total) for at, n in row]
        self.scale = math.prod(self.scales)
        self.row_cost = 2 + (self.scale.bit_length() // 2048) ** 2
        self.everything = {name: (1 << self.sizes[at]) - 1 for name, at in self.names.items()}
        self.messages: dict[Any, tuple[int, Message]] = {}
        self.kept = 0

    def outcomes(self) -> list[tuple[tuple[int, ...], int]]:
        """Every joint outcome that can occur, with its probability times `scale`."""
        found: list[tuple[tuple[int, ...], int]] = [((), 1)]
        most = max([2**14, *map(len, self.tables)])
        for parents, table in zip(self.parents, self.tables, strict=True):
            rows = [table.get(tuple(own[at] for at in parents), ()) for own, _ in found]
            require((count := sum(map(len, rows))) <= most, "there are too many outcomes to list")
            self.budget.spend(count * (self.row_cost + len(self.sizes) // 16))
            joined = zip(found, rows, strict=True)
            found = [((*own, at), p * q) for (own, p), row in joined for at, q in row]
        return found

    @cached_property
    def buckets(self) -> list[tuple[int, list[int], list[Any]]]:
        """Variable elimination, last variable first: each, the senders of its messages, and rows.

        A row has an outcome, its chance, the key in the message sent, and that in each received.
        """
        plan, scopes, senders = [], dict[int, list[int]](), dict[int, list[int]]()
        for at in reversed(range(len(self.sizes))):
            own, parents, table = senders.get(at, []), self.parents[at], self.tables[at]
            others = sorted({each for sender in own for each in scopes[sender]} - {at, *parents})
            scopes[at] = parents + others
            senders.setdefault(max(scopes[at], default=-1), []).append(at)
            count = sum(map(len, table.values())) * math.prod(self.sizes[each] for each in others)
            self.budget.spend(count * (40 + (len(own) + 1) * len(scopes[at])))
            places = [[[*scopes[at], at].index(each) for each in scopes[sender]] for sender in own]
            rows = []
            for context, row in table.items():
                for (outcome, chance), *rest in product(
                    row, *(range(self.sizes[o]) for o in others)
                ):
                    values = (*context, *rest, outcome)
                    keys = [tuple(values[place] for place in each) for each in places]
                    rows.append((outcome, chance, values[:-1], keys))
            plan.append((at, own, rows))
        return [*plan, (-1, senders.get(-1, []), [(0, 1, (), [()] * len(senders.get(-1, [])))])]

    def mass(self, box: Box) -> Fraction:
        """The probability of the box. Messages are kept, since neighboring boxes share most."""
        if self.kept > 500_000:
            self.messages, self.kept = {}, 0
        masks, sent = [*(box[name] for name in self.names), 1], dict[int, tuple[int, Message]]()
        for at, senders, rows in self.buckets:
            self.budget.spend(4 * self.row_cost)
            if (key := (at, masks[at], *(sent[s][0] for s in senders))) not in self.messages:
                self.budget.spend(len(rows) * self.row_cost + masks[at].bit_length() // 4)
                inside = set(positions(masks[at]))
                terms = (row for row in rows if row[0] in inside)
                message = summed(terms, [sent[s][1] for s in senders], operator.mul)
                self.messages[key] = len(self.messages), message
                self.kept += 1 + len(message)
            sent[at] = self.messages[key]
        return Fraction(sent[-1][1].get((), 0), self.scale)

    @cached_property
    def lost(self) -> Fraction:
        return 1 - self.mass(self.everything)

    def reaching(self, box: Box, weights: dict[str, list[int]], bound: int, steps: int) -> Fraction:
        """The probability of the box, with the columns' weights adding up to the bound or more.

        Weights are measured from each column's least, or from its greatest if that way is shorter,
        and rounded against the claim to units of which `steps` span that way.
        """
        self.budget.spend(sum(self.sizes))
        inside = {name: positions(box[name]) for name in self.names}
        spans = {name: [own[at] for at in inside[name]] for name, own in weights.items()}
        up = bound - sum(map(min, spans.values()))
        down = sum(map(max, spans.values())) - bound + 1
        if min(up, down) <= 0:
            return self.mass(box) if up <= 0 else Fraction(0)
        unit = -(-min(up, down) // steps)
        top = -(-min(up, down) // unit)
        powers = [dict.fromkeys(inside[name], 0) for name in self.names]
        for name, own in spans.items():
            least, most = min(own), max(own)
            units = ((w - least) // unit if up <= down else -((w - most) // unit) for w in own)
            powers[self.names[name]] = dict(zip(inside[name], units, strict=True))
        below, reached = self._sum_table(powers, top)
        return reached if up <= down else below

    def _sum_table(self, powers: list[dict[int, int]], top: int) -> Range:
        """The probabilities that the outcomes' powers add up to less than `top`, and to more.

        It is elimination on polynomials: the coefficient of x**k is the probability of the sum k.
        One integer holds a polynomial, 80 bits for each coefficient, of which 38 are after the
        point. Products are rounded down, and powers above `top` count as `top`.
        """
        slot, point = 80, 38
        ones = (1 << slot) - 1  # Modulo this, a polynomial is the sum of its coefficients.
        rounded = ((1 << slot * (2 * top + 1)) - 1) // ones * ((2 << point) - 1)
        lower = (1 << slot * top) - 1

        def times(a: int, b: int) -> int:
            both = (a * b >> point) & rounded
            return (both & lower) + ((both >> slot * top) % ones << slot * top)

        products = sum(len(rows) * len(senders) for _, senders, rows in self.buckets)
        entries = sum(len(rows) for _, _, rows in self.buckets)
        self.budget.spend(products * (4 + top * math.isqrt(top) // 24) + entries * (4 + top // 8))
        sent: dict[int, Message] = {}
        for at, senders, rows in self.buckets:
            own, scale = (powers[at], self.scales[at]) if at >= 0 else ({0: 0}, 1)
            terms = (
                (outcome, (chance << point) // scale << slot * min(own[outcome], top), *keys)
                for outcome, chance, *keys in rows
                if outcome in own
            )
            sent[at] = summed(terms, [sent.pop(sender) for sender in senders], times)
        table = sent[-1].get((), 0)
        below, reached = (table & lower) % ones, table >> slot * top
        return Fraction(below, 1 << point), Fraction(reached, 1 << point)


def summed(rows: Any, received: list[Message], times: Callable[[int, int], int]) -> Message:
    """One variable summed out: its chances times the messages that it receives."""
    message: Message = {}
    for _, value, key, sources in rows:
        for each, source in zip(received, sources, strict=True):
            value = times(value, each.get(source, 0))
        if value:
            message[key] = message.get(key, 0) + value
    return message


class Proof:
    def __init__(self, record: Any) -> None:
        require(type(record) is dict and "steps" in record, "it is not a proof file")
        version = record.get("format_version")
        require(version == FORMAT_VERSION, f"this checker reads format version {FORMAT_VERSION}")
        names = "format_version", "claim", "model", "population", "steps"
        _, self.claim, model, self.population, self.steps = fields(record, *names)
        self.budget = Budget()
        columns, models = fields(model, "columns", "models")
        self.columns = {name: ProofColumn(each) for name, each in columns.items()}
        self.models = [ProofModel(each, self.columns, self.budget) for each in models]

    def check(self) -> tuple[str, list[str]]:
        """The verdict, and the claim in words. Raises Rejected unless the claim is proved."""
        return self._check_rates() if self.population is not None else self._check_inputs()

    def _check_rates(self) -> tuple[str, list[str]]:
        """The steps must prove the claimed rates, and those rates must give the claimed verdict."""
        names = "population_verdict", "limits", "groups", "reference"
        verdict, limits, groups, reference = fields(self.claim, *names)
        lines = [f"In the proof's population, how often {self.models[0]}:"]

        def confirmed(label: str, ends: Any, proved: Range | None) -> Range | None:
            lines.append(f"  {label}: {ends!a}")
            if ends is None:
                return None
            least, most = map(decimal, ends)
            is_proved = proved and least <= proved[0] and proved[1] <= most
            require(is_proved, f"the steps do not prove the claim for {lines[-1].strip()}")
            return least, most

        (proved, base), claimed = self.proved_rates(), []
        for group, own in zip(groups, proved, strict=True):
            by_label = [kind for kind in own if kind != "selection_rate"]
            name, role, rate, *others = fields(group, "group", "role", "verified", *by_label)
            ends = [rate, *(fields(each, "verified")[0] for each in others)]
            kinds = zip(["selection_rate", *by_label], ends, strict=True)
            claimed.append({k: confirmed(f"{name!a} ({role}), {k}", e, own[k]) for k, e in kinds})
        if reference is not None:
            reference = confirmed("the reference groups together", reference, base)
        found = verdict_of(limits, [group["role"] for group in groups], claimed, reference)
        require(verdict == found, f"its rates and limits give the population_verdict {found}")
        return found, [*lines, f"Limits: {limits!a}", f"population_verdict: {found}"]

    def proved_rates(self) -> tuple[list[Rates], Range | None]:
        """Each group's rates by the steps, and the selection rate of all reference groups."""
        networks, groups = fields(self.population, "networks", "groups")
        networks = [Network(each, self.columns, self.budget) for each in networks]
        rates, reference = [], [Fraction(0)] * 3
        for claimed, group, steps in zip(self.claim["groups"], groups, self.steps, strict=True):
            name, people = fields(group, "group", "people")
            require(name == claimed["group"], "the claim's groups are not the population's")
            require(claimed["role"] in ("compared", "reference", "left out"), "an unknown role")
            kinds = ["selection_rate", *COMPARED["max_odds_difference"]][: len(people)]
            parts = zip(kinds, fields(people, *kinds), fields(steps, *kinds), strict=True)
            masses = {kind: self._masses(networks, *own) for kind, *own in parts}
            rates.append({kind: rate_of(*each) for kind, each in masses.items()})
            if len(kinds) == 3:  # Of the favored, the share with a favorable label.
                (a, b, c), (d, e, f) = masses["true_positive_rate"], masses["false_positive_rate"]
                shares = (a / (a + f - e), (c - b) / (c - b + d)) if a + d else None
                rates[-1]["positive_predictive_value"] = shares
            if claimed["role"] == "reference":
                reference = self._added(reference, Fraction(1), masses["selection_rate"])
        return rates, rate_of(*reference)

    def _added(self, totals: Masses, weight: Fraction, masses: Masses) -> Masses:
        totals = [total + weight * mass for total, mass in zip(totals, masses, strict=True)]
        self.budget.spend(20 + (max(t.denominator for t in totals).bit_length() // 512) ** 2)
        return totals

    def _masses(self, networks: list[Network], people: Any, steps: Any) -> Masses:
        """Of a mix of networks: the least mass favored, the least not, and the most in all."""
        totals = [Fraction(0)] * 3
        for part, own in zip(people, steps, strict=True):
            number, weight, given = fields(part, "network", "weight", "given")
            network = networks[whole(number, 0)]
            require(self.models[0].used <= network.names.keys(), "a network lacks a model's column")
            self.budget.spend(len(box := dict(network.everything)))
            for name, runs in given.items():
                box[name] = mask_of(runs, box[name].bit_length(), self.budget)
                require(box[name], "a condition holds for no value")
            masses = self._listed(network, box) if own == "list" else self._split(network, box, own)
            totals = self._added(totals, decimal(weight), masses)
        return totals

    def _listed(self, network: Network, box: Box) -> Masses:
        masses, outside = Counter[bool | None](), 0
        for outcomes, chance in network.outcomes():
            point = {name: 1 << at for name, at in zip(network.names, outcomes, strict=True)}
            self.budget.spend(len(point) + sum(outcomes) // 4096)
            if all(point[name] & box[name] for name in box):
                masses[self.models[0].holds(point)] += chance
            else:
                outside += chance
        counts = masses[True], masses[False], network.scale - outside
        return [Fraction(count, network.scale) for count in counts]

    def _split(self, network: Network, box: Box, steps: Any) -> Masses:
        model, masses = self.models[0], {True: Fraction(0), False: Fraction(0)}
        for step, (own, _) in leaves_of(steps, box, {}, self.budget):
            if step in ("favored", "unfavored"):
                is_favored = step == "favored"
                require(model.holds(own) is is_favored, f"a box is not all {step}, as a step says")
                masses[is_favored] += network.mass(own)
            elif step != "open":
                count = whole(fields(step, "sum_table")[0], 1, 2**12 + 1)
                # All scores hold unless one may fail, and they do not if any one fails.
                most = network.mass(own) + network.lost
                holding, failing = most, Fraction(0)
                for score in model.scores:
                    require(not score.trees, "a sum table is for weights alone")
                    lows = {n: [low for low, _ in w] for n, w in score.weights.items()}
                    highs = {n: [-high for _, high in w] for n, w in score.weights.items()}
                    holding -= most - network.reaching(own, lows, score.bound, count)
                    failing = max(failing, network.reaching(own, highs, 1 - score.bound, count))
                require(model.scores, "a sum table needs a score")
                masses[not model.inverted] += max(holding, Fraction(0))
                masses[model.inverted] += failing
        return [masses[True], masses[False], network.mass(box) + network.lost]

    def _check_inputs(self) -> tuple[str, list[str]]:
        """Certified: the steps rule out each forbidden case. Refuted: the witness is in one."""
        verdict, cases, witness = fields(self.claim, "verdict", "forbidden", "witness")
        require(cases, "the claim forbids nothing")
        lines, read = [], []
        for case in cases:
            conditions, moves = fields(case, "conditions", "moves")
            for name, move in moves.items():
                column = self.columns[name]
                if move not in ("any", "up", "down"):
                    is_amount = type(move) in (int, float) and move > 0
                    require(is_amount and column.holds_numbers, "a tolerance needs numbers")
                is_in_order = column.is_sorted or not column.holds_numbers
                require(move == "any" or is_in_order, "a column's numbers are out of order")
            asked = [fields(each, "model", "input", "is") for each in conditions]
            wanted = [(self.models[whole(m, 0)], whole(at, 0, 2), bool(it)) for m, at, it in asked]
            read.append((wanted, moves))
            lines.append("Forbidden: inputs such that")
            lines += [f"  of input {at + 1} it is {it} that {model}" for model, at, it in wanted]
            if any(at for _, at, _ in wanted):
                lines.append(f"  input 2 is input 1 but for these moves: {moves!a}")
        if verdict == "certified" and witness is None:
            require(len(self.steps) == len(cases), "each forbidden case needs its steps")
            for (wanted, moves), steps in zip(read, self.steps, strict=True):
                self._rule_out(wanted, moves, steps)
        else:
            require(verdict == "refuted" and witness, "just a refuted claim has a witness")
            require(any(self._meets(witness, *each) for each in read), "the witness is not one")
            lines += [f"Witness, input {at + 1}: {row!a}" for at, row in enumerate(witness)]
        lines += [f"{name!a} takes {column}." for name, column in self.columns.items()]
        return verdict, [*lines, f"verdict: {verdict}"]

    def _rule_out(self, wanted: list[Any], moves: dict[str, Any], steps: Any) -> None:
        self.budget.spend(sum(len(wanted) * (1 + len(m.formula) // 1024) for m, _, _ in wanted))
        # Where all scores must hold for one input, and those very scores must not for another.
        opposed = [
            (model.scores, at, to)
            for (model, at, it), (same, to, other) in permutations(wanted, 2)
            if model.formula == same.formula and it != model.inverted and other == model.inverted
        ]
        everything = {name: (1 << column.size) - 1 for name, column in self.columns.items()}
        for step, pair in leaves_of(steps, everything, moves, self.budget):
            self.budget.spend(len(opposed) + 8 * len(moves))
            if step == "apart":
                ends = ((self.columns[n], moves[n], pair[0][n], pair[1][n]) for n in moves)
                is_empty = not all(column.may_move(*rest) for column, *rest in ends)
            elif step == "unmet":
                is_empty = any(model.holds(pair[at]) is (not it) for model, at, it in wanted)
            else:
                require(step == "paired", "a step is of an unknown kind")
                is_empty = any(
                    at == to
                    or all(s.holds(pair[to]) or s.cannot_fall(pair, moves, at) for s in scores)
                    for scores, at, to in opposed
                )
            require(is_empty, f"a box that is said to be {step} may hold forbidden inputs")

    def _meets(self, rows: Any, wanted: list[Any], moves: dict[str, Any]) -> bool:
        require(len(rows) in (1, 2), "a witness has one row or two")
        self.budget.spend(8 * len(self.columns))
        pair = rows[0], rows[-1]
        boxes = [
            {name: own.locate(row[name]) for name, own in self.columns.items()} for row in pair
        ]
        require(all(all(box.values()) for box in boxes), "the witness has a value of no column")
        for name, column in self.columns.items():
            start, end, move = pair[0][name], pair[1][name], moves.get(name)
            if start == end or move == "any":
                continue
            if move is None or None in (start, end):
                return False
            if not column.holds_numbers:  # Its values are in order as they are listed.
                start, end = boxes[0][name], boxes[1][name]
            if move in ("up", "down"):
                if (start < end) != (move == "up"):
                    return False
            elif abs(end - start) > move:
                return False
        return all(model.holds(boxes[at]) is it for model, at, it in wanted)

    def replay(self, path: str | Path, decisions: Sequence[str]) -> list[str]:
        """Run a CSV file's rows through each classifier. `decisions` names the real ones."""
        models = [model for model in self.models if model.decides]
        recorded = dict(zip(dict.fromkeys(model.name for model in models), decisions, strict=False))
        require(len(recorded) == len(decisions), "there are more --decisions than classifiers")
        counts = {model: Counter[str]() for model in models}
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            rows = csv.DictReader(file, restval="")
            needed = {*decisions, *(name for model in models for name in model.used)}
            absent = sorted(needed - set(rows.fieldnames or ()))
            require(not absent, f"the first line of the rows must name {absent!a}, between commas")
            for row, model, count in ((r, m, counts[m]) for r in rows for m in models):
                self.budget.left, box = MOST_WORK, {}
                for name in model.used:
                    masks = map(self.columns[name].locate, readings(row[name]))
                    box[name] = next(filter(None, masks), 0)
                if not all(box.values()):
                    count["with a value that the proof lacks"] += 1
                    continue
                found = model.holds(box)
                count[{True: "yes", False: "no", None: "within rounding"}[found]] += 1
                if model.name in recorded and found is not None:
                    decision = row[recorded[model.name]]
                    real = any(each in model.decides for each in readings(decision))
                    why = f"for line {rows.line_num} it is {found} that {model}, unlike the record"
                    require(found == real, why)
        require(all(own["yes"] + own["no"] for own in counts.values()), "no row could be replayed")
        return [
            f"Rows on which {model}: {dict(count)}."
            + f" They agree with {recorded.get(model.name)!a}." * (model.name in recorded)
            for model, count in counts.items()
        ]


def readings(text: str) -> Iterator[Any]:
    """The values that a CSV cell may stand for, the most literal first."""
    yield from (text, text := text.strip())
    if text.lower() in ("true", "false"):
        yield text.lower() == "true"
    if text in ("", "?", "NA", "N/A", "NaN", "nan"):
        yield None
    with suppress(ValueError):
        yield int(text)
    with suppress(ValueError, OverflowError):
        yield float(text)
        yield stored(float(text), 32)


def rate_of(favored: Fraction, unfavored: Fraction, most: Fraction) -> Range | None:
    if not favored + unfavored:  # There may be nobody.
        return None
    return favored / most, 1 - unfavored / most


def verdict_of(limits: Any, roles: list[str], rates: list[Rates], reference: Range | None) -> str:
    """Certified if the rates prove that every limit is kept, and refuted if one is broken."""
    verdicts = set()
    for option, written in limits.items():
        require((limit := decimal(written)) <= 1, "a limit is above 1")
        bases = [reference] if option == "min_ratio" and "reference" in roles else None
        counted = ("compared",) if bases else ("compared", "reference")
        for kind in COMPARED[option]:
            own = [each[kind] for role, each in zip(roles, rates, strict=True) if role in counted]
            verdicts.add(judged(option, limit, own, bases))
    if verdicts == {"certified"}:
        return "certified"
    return "refuted" if "refuted" in verdicts else "unknown"


def judged(option: str, limit: Fraction, rates: list[Any], bases: list[Any] | None) -> str:
    """The verdict on a limit for each rate against each other one, or against the `bases`."""
    own = list(enumerate(filter(None, rates)))
    others = own if bases is None else [(-1, base) for base in bases if base]

    def meets(end: int) -> list[bool]:
        """For the worst pairs, with the lower rate at this end, and the higher at its other."""
        lows = sorted((rate[end], at) for at, rate in own)[:2]
        highs = sorted((rate[1 - end], at) for at, rate in others)[-2:]
        pairs = [(low, high) for (low, a), (high, b) in product(lows, highs) if a != b]
        return [a >= limit * b if option.startswith("min_") else b - a <= limit for a, b in pairs]

    if not all(meets(1)):
        return "refuted"
    is_defined = None not in rates and (option.startswith("max_") or any(r[0] for _, r in others))
    return "certified" if is_defined and meets(0) and all(meets(0)) else "unknown"


def read(path: str | Path) -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        require(len(record := dict(pairs)) == len(pairs), "a key is given twice")
        return record

    def finite(text: str) -> float:
        require(math.isfinite(number := float(text)), "a number is not finite")
        return number

    with Path(path).open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    require(len(content) <= MOST_BYTES, f"it is over {MOST_BYTES:,} bytes")
    return json.loads(
        content, object_pairs_hook=once_each, parse_float=finite, parse_constant=finite
    )


def run(path: str | Path, replay: str | Path | None = None, decisions: Sequence[str] = ()) -> int:
    """Print the claim, or why it is not proved, and return the exit status."""
    try:
        require(replay or not decisions, "--decisions needs --replay")
        proof = Proof(read(path))
        verdict, lines = proof.check()
        lines += proof.replay(replay, decisions) if replay else []
    except Rejected as error:
        why = str(error)
    except OSError as error:
        why = f"cannot read {error.filename!a}: {error.strerror}"
    except Exception as error:  # Whatever else stops the check, nothing has been proved.
        why = f"the file is damaged ({type(error).__name__}: {str(error)!a})"
    else:
        print("The proof holds.", *lines, TRUSTED, sep="\n")
        return STATUS[verdict]
    print(f"The proof is rejected: {why[:500]}.", file=sys.stderr)
    return 2


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Check a proof that Evenhand wrote.")
    parser.add_argument("path", metavar="PROOF")
    parser.add_argument("--replay", metavar="CSV", help="rows to run through the proof's model")
    parser.add_argument("--decisions", action="append", default=[], help="their real decisions")
    sys.exit(run(**vars(parser.parse_args())))
