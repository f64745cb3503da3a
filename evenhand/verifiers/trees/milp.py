"""A small MILP solver: whole numbers x within bounds, with `constants + matrix @ x >= 0`.

A search solves many thousands of these, each in less time than a library call takes to set up.
"Infeasible" does not rest on the simplex method: every branch that is closed has a Farkas
certificate: nonnegative multipliers whose sum of constraints is checked, on the original data, to
fail on the whole box.
"""

import math

import numpy as np

from evenhand.ir.schema import Floats, Integers
from evenhand.support.jit import compiled

INFEASIBLE, SOLVED, UNDECIDED = range(3)

_VIOLATION = 1e-7
_PIVOT = 1e-9
_LONGEST_RELAXATION = 500_000_000
"""Pivots times entries of the tableau: about a second."""


def solve_by_sums(
    matrix: Floats,
    constants: Floats,
    upper: Floats,
    costs: Floats,
    groups: Integers,
    most_branches: int,
) -> tuple[int, Floats, int]:
    """As `solve`, branching first on the sum of each group of whole variables."""
    count = int(groups.max(initial=-1)) + 1
    members = np.append(groups, -1) == np.arange(count)[:, None]
    ties = np.hstack([-np.eye(count), members])
    status, point, work = solve(
        np.vstack([np.hstack([np.zeros((len(matrix), count)), matrix]), ties, -ties]),
        np.append(constants, np.zeros(2 * count)),
        np.append(members @ upper, upper),
        np.append(np.zeros(count), costs),
        count,
        most_branches,
    )
    return status, point[count:], work


@compiled
def solve(
    matrix: Floats,
    constants: Floats,
    upper: Floats,
    costs: Floats,
    leading: int,
    most_branches: int,
) -> tuple[int, Floats, int]:
    """The status, a point of low cost, and the work done. The last variable need not be whole.

    The first `leading` variables are made whole first. An undecided program gives the last point
    of its relaxation.
    """
    size = len(upper)
    boxes = np.zeros((most_branches + 2, 2, size))
    point, last = np.zeros(size + len(constants)), np.zeros(size)
    for variable in range(size):
        boxes[0, 1, variable] = upper[variable]
    top = work = 0
    for _ in range(most_branches):
        status, pivots = _relax(matrix, constants, boxes[top, 0], boxes[top, 1], costs, point)
        work += (pivots + 2) * len(constants) * len(point)
        if status == UNDECIDED:
            break
        if status == INFEASIBLE:
            top -= 1
            if top < 0:
                return INFEASIBLE, last, work
            continue
        chosen, farthest = -1, 1e-6
        for variable in range(size):
            last[variable] = point[variable]
            distance = abs(point[variable] - math.floor(point[variable] + 0.5))
            if distance > farthest and variable < (leading if 0 <= chosen < leading else size - 1):
                chosen, farthest = variable, distance
            for end in range(2):
                boxes[top + 1, end, variable] = boxes[top, end, variable]
        if chosen < 0:
            return SOLVED, last, work
        boxes[top, 1, chosen] = math.floor(point[chosen])
        boxes[top + 1, 0, chosen] = math.floor(point[chosen]) + 1
        top += 1
    return UNDECIDED, last, work


@compiled
def _relax(
    matrix: Floats, constants: Floats, lower: Floats, upper: Floats, costs: Floats, point: Floats
) -> tuple[int, int]:
    """The dual simplex method for bounded variables. `point` gets the variables and the slacks."""
    rows, size = matrix.shape
    width = size + rows
    tableau, basis = np.zeros((rows + 1, width)), np.empty(rows, np.int64)
    # Which way each variable may leave its bound; 0 for one that is basic or fixed.
    heading = np.zeros(width)
    for column in range(size):
        tableau[rows, column] = costs[column]
        point[column] = lower[column] if costs[column] >= 0 else upper[column]
        if lower[column] < upper[column]:
            heading[column] = 1 if costs[column] >= 0 else -1
    for row in range(rows):
        basis[row], tableau[row, size + row], point[size + row] = size + row, 1, constants[row]
        for column in range(size):
            tableau[row, column] = -matrix[row, column]
            point[size + row] += matrix[row, column] * point[column]

    most_pivots = min(10 * width, _LONGEST_RELAXATION // tableau.size)
    for pivots in range(most_pivots):
        leaving, shift = -1, _VIOLATION
        for row in range(rows):
            variable = basis[row]
            value = point[variable]
            if variable < size:
                wanted = min(max(value, lower[variable]), upper[variable])
            else:
                wanted = max(value, 0.0)
            if abs(wanted - value) > abs(shift):
                leaving, shift = row, wanted - value
        if leaving < 0:
            return SOLVED, pivots

        sign = 1.0 if shift > 0 else -1.0
        entering, least = -1, math.inf
        for column in range(width):
            effect = -sign * tableau[leaving, column] * heading[column]
            price = abs(tableau[rows, column]) + 1e-11
            if effect > _PIVOT and price < least * effect:
                entering, least = column, price / effect
        if entering < 0:
            refuted = _is_farkas_certificate(
                tableau[leaving, size:], sign, matrix, constants, lower, upper
            )
            return INFEASIBLE if refuted else UNDECIDED, pivots

        pivot = tableau[leaving, entering]
        point[entering] -= shift / pivot
        for row in range(rows):
            point[basis[row]] += tableau[row, entering] * shift / pivot
        for column in range(width):
            tableau[leaving, column] /= pivot
        for row in range(rows + 1):
            factor = tableau[row, entering]
            if row != leaving and factor != 0:
                for column in range(width):
                    tableau[row, column] -= factor * tableau[leaving, column]
        variable = basis[leaving]
        heading[variable] = sign if variable >= size or lower[variable] < upper[variable] else 0
        basis[leaving], heading[entering] = entering, 0
    return UNDECIDED, most_pivots


@compiled
def _is_farkas_certificate(
    multipliers: Floats,
    sign: float,
    matrix: Floats,
    constants: Floats,
    lower: Floats,
    upper: Floats,
) -> bool:
    most = magnitude = 0.0
    for row in range(len(constants)):
        term = max(sign * multipliers[row], 0.0) * constants[row]
        most, magnitude = most + term, magnitude + abs(term)
    for column in range(len(upper)):
        slope = 0.0
        for row in range(len(constants)):
            term = max(sign * multipliers[row], 0.0) * matrix[row, column]
            slope, magnitude = slope + term, magnitude + abs(term) * upper[column]
        most += slope * (upper[column] if slope > 0 else lower[column])
    return most < -1e-12 * magnitude
