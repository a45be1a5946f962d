"""The ranker: a linear term plus one ReLU layer, a softmax over the candidates, and RMSProp.

Lists are made with a running average of the weights, which is steadier than the weights themselves.
"""

import numpy as np

from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.simd import (
    WIDTH,
    Vector,
    add_to,
    exp2,
    fma,
    load,
    maximum,
    splat,
    sqrt,
    store,
    total,
    where_positive,
)
from nextread.kernels.structs import Floats, Floats2, Ints, Struct
from nextread.models.blend.candidates import MOST_CANDIDATES
from nextread.models.blend.feature_table import CANDIDATE_FEATURES, MATCH, ROW, VISIT_ROW
from nextread.models.blend.weights import AVERAGE, GRADIENT, HIDDEN, LATEST, LAYOUT, SQUARES

_FEATURES, _VISIT, _CONTEXT, _OUT, _LINEAR, _, _SIZE = LAYOUT.starts()
_CASES_A_STEP = 8
_DAMPING = 0.3  # a weight with small gradients takes small steps, or it would learn noise from little data


class Net(Struct):
    """Scratch for one pass through the net. The weights are a site's, and are passed in."""

    hidden: Floats  # [candidate, HIDDEN]
    scores: Floats
    columns: int  # of a candidate's row; any beyond are zero

    def __init__(self) -> None:
        self.hidden = reserve((MOST_CANDIDATES + 4) * HIDDEN, np.float32)
        self.scores = reserve(MOST_CANDIDATES + WIDTH, np.float32)
        self.columns = len(CANDIDATE_FEATURES)


@inline
def _four(array: Floats, at: int, stride: int) -> tuple[float, float, float, float]:
    first = np.uint64(at)
    step = np.uint64(stride)
    return array[first], array[first + step], array[first + step + step], array[first + step + step + step]


@inline
def _products(
    left: Floats, at: int, step: int, stride: int, right: Floats, terms: int, low: Vector, high: Vector
) -> Vector:
    """Four rows of a matrix product at once, which keeps eight sums in registers. `right` is [terms, HIDDEN]."""
    a0, b0, c0, d0 = low, low, low, low
    a1, b1, c1, d1 = high, high, high, high
    for term in range(terms):
        a, b, c, d = _four(left, at + term * step, stride)
        low, high = load(right, term * HIDDEN), load(right, term * HIDDEN + WIDTH)
        a0, b0, c0, d0 = fma(a, low, a0), fma(b, low, b0), fma(c, low, c0), fma(d, low, d0)
        a1, b1, c1, d1 = fma(a, high, a1), fma(b, high, b1), fma(c, high, c1), fma(d, high, d1)
    return a0, a1, b0, b1, c0, c1, d0, d1


@inline
def _finish(net: Net, weights: Floats, rows: Floats, at: int, low: Vector, high: Vector) -> None:
    low, high = maximum(low, 0), maximum(high, 0)
    store(net.hidden, at * HIDDEN, low)
    store(net.hidden, at * HIDDEN + WIDTH, high)
    score = fma(low, load(weights, _OUT), high * load(weights, _OUT + WIDTH))
    for column in range(0, ROW, WIDTH):
        score = fma(load(rows, at * ROW + column), load(weights, _LINEAR + column), score)
    net.scores[at] = total(score) + rows[at * ROW + MATCH]


@inner
def forward(net: Net, weights: Floats, rows: Floats, visit_row: Floats, context: Ints, count: int) -> None:
    """Leave each candidate's logit in `net.scores`. It takes four at a time, so `rows` must have three to spare."""
    low, high = splat(0), splat(0)
    for column in range(VISIT_ROW):
        low = fma(visit_row[column], load(weights, _VISIT + column * HIDDEN), low)
        high = fma(visit_row[column], load(weights, _VISIT + column * HIDDEN + WIDTH), high)
    for slot in context:
        low, high = (
            low + load(weights, _CONTEXT + slot * HIDDEN),
            high + load(weights, _CONTEXT + slot * HIDDEN + WIDTH),
        )
    for at in range(0, count, 4):
        a0, a1, b0, b1, c0, c1, d0, d1 = _products(rows, at * ROW, 1, ROW, weights, net.columns, low, high)
        _finish(net, weights, rows, at, a0, a1)
        _finish(net, weights, rows, at + 1, b0, b1)
        _finish(net, weights, rows, at + 2, c0, c1)
        _finish(net, weights, rows, at + 3, d0, d1)


@inner
def softmax(scores: Floats, count: int) -> None:
    """Turn logits into probabilities. `scores` has a vector's room beyond `count`."""
    highest = np.float32(-1e30)
    mass = splat(0)
    for at in range(count):
        highest = max(highest, scores[at])
    store(scores, count, splat(-1e30))
    for at in range(0, count, WIDTH):
        odds = exp2(maximum((load(scores, at) - highest) * np.log2(np.e), -60))
        store(scores, at, odds)
        mass += odds
    for at in range(0, count, WIDTH):
        store(scores, at, load(scores, at) / total(mass))


@inner
def _backward(
    net: Net, weights: Floats, rows: Floats, visit_row: Floats, context: Ints, count: int, gradient: Floats
) -> None:
    """Add the gradient of the cross-entropy, from the errors in `net.scores`."""
    zero = splat(0)
    low, high = zero, zero
    for at in range(count):
        error = net.scores[at]
        for column in range(0, ROW, WIDTH):
            add_to(gradient, _LINEAR + column, error, load(rows, at * ROW + column))
        for half in range(0, HIDDEN, WIDTH):
            hidden = load(net.hidden, at * HIDDEN + half)
            add_to(gradient, _OUT + half, error, hidden)
            store(net.hidden, at * HIDDEN + half, where_positive(hidden, load(weights, _OUT + half) * error))
        low, high = low + load(net.hidden, at * HIDDEN), high + load(net.hidden, at * HIDDEN + WIDTH)
    for column in range(0, ROW, 4):
        for part, slopes in enumerate(_products(rows, column, ROW, 1, net.hidden, count, zero, zero)):
            add_to(gradient, _FEATURES + column * HIDDEN + part * WIDTH, 1.0, slopes)
    for column in range(VISIT_ROW):
        add_to(gradient, _VISIT + column * HIDDEN, visit_row[column], low)
        add_to(gradient, _VISIT + column * HIDDEN + WIDTH, visit_row[column], high)
    for slot in context:
        add_to(gradient, _CONTEXT + slot * HIDDEN, 1.0, low)
        add_to(gradient, _CONTEXT + slot * HIDDEN + WIDTH, 1.0, high)


@inner
def _descend(sets: Floats2, steps: int) -> None:
    rate = max(0.005 / np.sqrt(1 + steps / 2000), 0.001)
    rate *= 1 + 3 / (1 + steps / 50)  # a new site has the most to learn
    memory = max(1 / steps, 0.002)
    haste = max(6 / (steps + 6), 0.002)
    for at in range(0, _SIZE, WIDTH):
        slope = load(sets[GRADIENT], at)
        average = load(sets[AVERAGE], at)
        square = fma(slope * slope + 1e-6, memory, load(sets[SQUARES], at) * (1 - memory))
        weight = load(sets[LATEST], at) - slope * rate / sqrt(square + _DAMPING)
        store(sets[SQUARES], at, square)
        store(sets[LATEST], at, weight)
        store(sets[AVERAGE], at, fma(weight - average, haste, average))
        store(sets[GRADIENT], at, splat(0))


@inner
def train(
    net: Net, sets: Floats2, rows: Floats, visit_row: Floats, context: Ints, count: int, chosen: int, cases: int
) -> None:
    """Learn from a list whose reader went on to the candidate `chosen`. It is the site's case number `cases`."""
    forward(net, sets[LATEST], rows, visit_row, context, count)
    softmax(net.scores, count)
    net.scores[chosen] -= 1
    _backward(net, sets[LATEST], rows, visit_row, context, count, sets[GRADIENT])
    if cases % _CASES_A_STEP == 0:
        _descend(sets, cases // _CASES_A_STEP)
