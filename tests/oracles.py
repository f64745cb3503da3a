"""Slow, obvious answers that share no code with the engines."""

from fractions import Fraction

import numpy as np
import pandas as pd

from evenhand.ir.formula import Quantifier


def joint_outcomes(network):
    """Every joint outcome of a network, with its probability."""
    worlds = [({}, Fraction(1))]
    for key, choice in network.items():
        table = {}
        for context, outcome, count in zip(
            choice.contexts, choice.outcomes, choice.counts, strict=True
        ):
            parents = tuple(map(int, np.unravel_index(context, choice.parent_sizes)))
            table.setdefault(parents, {})[int(outcome)] = int(count)
        worlds = [
            (world | {key: outcome}, chance * Fraction(count, sum(row.values())))
            for world, chance in worlds
            for row in [table[tuple(world[parent] for parent in choice.parents)]]
            for outcome, count in row.items()
        ]
    return worlds


def score_holds(score, world, side):
    """A network's output is exact here, and its error counts toward the side."""
    if hasattr(score, "roots"):
        total = 0
        for node in score.roots:
            while score.test[node] >= 0:
                event = score.events[score.test[node]]
                passes = sum(edge <= world[event.key] for edge in event.edges) % 2
                node = score.yes[node] if passes else score.no[node]
            total += int(getattr(score, side)[node])
        return total >= score.bound
    exact = np.vectorize(Fraction, otypes=[object])
    units = exact(np.concatenate([table[world[key]] for key, table in score.inputs.items()]))
    for depth, (weights, bias) in enumerate(zip(score.weights, score.biases, strict=True)):
        units = (np.maximum(units, 0) if depth else units) @ exact(weights) + exact(bias)
    return units[0] > score.error if side == "low" else units[0] >= -score.error


def value_by_definition(formula, side="low"):
    matrix, worlds = formula.matrix, joint_outcomes(formula.network)

    def is_true(truth, world):
        for variable, event in matrix.events.items():
            truth = truth | {variable: sum(edge <= world[event.key] for edge in event.edges) % 2}
        return (
            all(score_holds(each, world, side) for each in matrix.scores)
            and all(
                any(truth[abs(literal)] == (literal > 0) for literal in clause)
                for clause in matrix.clauses
            )
            and all(
                sum(int(weights[world[key]]) for key, weights in getattr(each, side).items())
                >= each.bound
                for each in matrix.constraints
            )
        )

    def value(prefix, truth):
        if not prefix:
            return sum(chance for world, chance in worlds if is_true(truth, world))
        first, *rest = prefix
        yes, no = (value(rest, truth | {first.variable: bit}) for bit in (True, False))
        if first.quantifier is Quantifier.RANDOM:
            return first.chance * yes + (1 - first.chance) * no
        return max(yes, no) if first.quantifier is Quantifier.EXISTS else min(yes, no)

    return Fraction(value(list(formula.prefix), {}))


def rate_by_predicting(model, inputs, favorable, learner, rows):
    """The favorable rate in the population of some rows, by calling `predict` on all of it."""
    worlds = joint_outcomes(learner.learn(rows, complete=True))
    people = pd.DataFrame(
        {name: learner.columns[name].take([world[name] for world, _ in worlds]) for name in inputs}
    )
    favored = model.predict(people) == favorable
    return sum(chance for (_, chance), good in zip(worlds, favored, strict=True) if good)


def contains(bounds, value):
    return bounds.lower <= value <= bounds.upper
