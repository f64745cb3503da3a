"""The compiled loops of `relaxation`: one training row's share of the Lagrangian.

For a row whose score moves by u, and whose residual then changes by D(u), the share is

    max over u of  effect * (D(u) + slope * u) + price * u * (D(u) + offset)

That is convex and positively homogeneous in (effect, price). So it is tabulated on the line
`|effect| + PRICE_UNIT * price = 1`, and linear interpolation gives an upper bound.
"""

import math

import numpy as np

from evenhand.ir.schema import Floats

NODES = 33
PRICE_UNIT = 4.0
EFFECTS = np.linspace(-1, 1, NODES)
PRICES = (1 - np.abs(EFFECTS)) / PRICE_UNIT
_TILE = 64


def tabulate_logistic(rows: Floats, table: Floats) -> None:
    """Fill `table` (n, NODES) with upper bounds on the shares.

    `rows` (n, 6) holds the score, the least and greatest u, the slope, the offset, and the constant
    in `D(u) = constant - sigmoid(score + u)`. From u = 0 outward, each cell is bounded by Taylor's
    theorem from both of its ends, with the greatest second derivative in the cell.
    """
    for row in range(len(rows)):
        score, slope, offset, constant = rows[row, 0], rows[row, 3], rows[row, 4], rows[row, 5]
        table[row] = -np.inf
        for side in (-1.0, 1.0):
            reach = -rows[row, 1] if side < 0 else rows[row, 2]
            near, p_near = 0.0, 1 / (1 + math.exp(min(-score, 700.0)))
            while True:
                width = max(min(0.5, reach / 2), abs(score + near) / 3 - 1)
                far = side * min(abs(near) + width, reach)
                p_far = 1 / (1 + math.exp(min(-score - far, 700.0)))
                d_near, d_far = p_near * (1 - p_near), p_far * (1 - p_far)
                flattest = min(d_near, d_far)
                steepest = 0.25 if (score + near) * (score + far) < 0 else max(d_near, d_far)
                half = abs(far - near) / 2
                for node in range(NODES):
                    effect, price = EFFECTS[node], PRICES[node]
                    linear = effect * slope + price * offset
                    w_near, w_far = effect + price * near, effect + price * far
                    t_near, t_far = 2 * p_near - 1, 2 * p_far - 1
                    bend = max(w_near * t_near, w_near * t_far, w_far * t_near, w_far * t_far)
                    bend -= 2 * price
                    bend *= steepest if bend > 0 else flattest
                    for u, p, d, w, inward in (
                        (near, p_near, d_near, w_near, side),
                        (far, p_far, d_far, w_far, -side),
                    ):
                        rise = inward * (price * (constant - p) - w * d + linear)
                        step = min(max(rise / -bend, 0.0), half) if bend < 0 else half
                        gain = max(step * (rise + bend * step / 2), 0.0)
                        value = w * (constant - p) + linear * u + gain
                        table[row, node] = max(table[row, node], value)
                if not abs(far) < reach:
                    break
                near, p_near = far, p_far


def interpolate(
    effects: Floats, prices: Floats, shift: Floats, table: Floats, kept: Floats, gains: Floats
) -> None:
    """Read the shares for `effects` (m, n), less `prices` (m,) times `shift` (n,).

    `table` (n, NODES, 1 + k) holds the share of an unchanged row, and then what each of k kinds of
    change adds. The former are summed into `kept` (m,), and the latter go to `gains` (k, m, n).
    """
    count, rows = effects.shape
    for first in range(0, rows, _TILE):  # A tile of the table stays in the cache.
        for at in range(count):
            price, total = prices[at], 0.0
            for row in range(first, min(first + _TILE, rows)):
                effect = effects[at, row] - price * shift[row]
                size = abs(effect) + PRICE_UNIT * price
                place = (effect / size + 1) * ((NODES - 1) / 2)
                node = max(min(int(place), NODES - 2), 0)
                above = (place - node) * size
                below = size - above
                total += below * table[row, node, 0] + above * table[row, node + 1, 0]
                for kind in range(len(gains)):
                    gains[kind, at, row] = (
                        below * table[row, node, kind + 1] + above * table[row, node + 1, kind + 1]
                    )
            kept[at] += total
