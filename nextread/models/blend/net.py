"""The ranker: a linear term plus one ReLU layer, a softmax over the candidates, and Adam."""

import numpy as np

from nextread.models.blend.evidence import CURRENT, FEATURES, ROW, SESSION, SETTING, VIEWS, MOST_CANDIDATES
from nextread.models.jit import inline, inner, reserve
from nextread.models.simd import WIDTH, fma, load, splat, sqrt, store, total, where_positive
from nextread.models.structs import Floats, Ints, Struct

HIDDEN = 2 * WIDTH
TAGS = 5
FIRST, BIAS = 0, ROW * HIDDEN
OUT = BIAS + SETTING * HIDDEN
LINEAR = OUT + HIDDEN
EMBED = LINEAR + ROW
SIZE = EMBED + 256 * HIDDEN


def first_weights() -> Floats:
    weights, random = np.zeros(SIZE, np.float32), np.random.default_rng(0)
    weights[:OUT] = random.normal(0, 0.1, OUT)
    weights[OUT:LINEAR] = np.resize([0.1, -0.1], HIDDEN)
    weights[LINEAR + VIEWS : LINEAR + VIEWS + 12] = 0.12
    weights[LINEAR + CURRENT : LINEAR + CURRENT + 8] = 0.3
    weights[LINEAR + SESSION : LINEAR + SESSION + 4] = 0.2
    return weights


class Work(Struct):
    hidden: Floats
    scores: Floats
    gradient: Floats

    def __init__(self) -> None:
        self.hidden, self.scores = reserve((MOST_CANDIDATES + 4) * HIDDEN, np.float32), reserve(MOST_CANDIDATES + 4, np.float32)
        self.gradient = reserve(SIZE, np.float32)


@inline
def _finish(work: Work, weights: Floats, features: Floats, at: int, low, high) -> None:
    low, high = where_positive(low, low), where_positive(high, high)
    store(work.hidden, at * HIDDEN, low)
    store(work.hidden, at * HIDDEN + WIDTH, high)
    score = fma(low, load(weights, OUT), high * load(weights, OUT + WIDTH))
    for column in range(0, ROW, WIDTH):
        score = fma(load(features, at * ROW + column), load(weights, LINEAR + column), score)
    work.scores[at] = total(score)


@inner
def forward(work: Work, weights: Floats, features: Floats, setting: Floats, tags: Ints, count: int) -> None:
    """Leave each candidate's probability in `work.scores`."""
    low = high = splat(0)
    for column in range(SETTING):
        low = fma(setting[column], load(weights, BIAS + column * HIDDEN), low)
        high = fma(setting[column], load(weights, BIAS + column * HIDDEN + WIDTH), high)
    for tag in tags:
        low += load(weights, EMBED + tag * HIDDEN)
        high += load(weights, EMBED + tag * HIDDEN + WIDTH)
    for at in range(0, count, 4):
        a0 = b0 = c0 = d0 = low
        a1 = b1 = c1 = d1 = high
        row = np.uint64(at * ROW)
        for column in range(np.uint64(FEATURES)):
            w0, w1 = load(weights, column * np.uint64(HIDDEN)), load(weights, column * np.uint64(HIDDEN) + np.uint64(WIDTH))
            x = row + column
            a, b, c, d = features[x], features[x + np.uint64(ROW)], features[x + np.uint64(2 * ROW)], features[x + np.uint64(3 * ROW)]
            a0, b0, c0, d0 = fma(a, w0, a0), fma(b, w0, b0), fma(c, w0, c0), fma(d, w0, d0)
            a1, b1, c1, d1 = fma(a, w1, a1), fma(b, w1, b1), fma(c, w1, c1), fma(d, w1, d1)
        _finish(work, weights, features, at, a0, a1)
        _finish(work, weights, features, at + 1, b0, b1)
        _finish(work, weights, features, at + 2, c0, c1)
        _finish(work, weights, features, at + 3, d0, d1)
    scores, highest, mass = work.scores, np.float32(-1e30), np.float32(0)
    for at in range(count):
        highest = max(highest, scores[at])
    for at in range(count):
        scores[at] = np.exp(max(scores[at] - highest, np.float32(-30)))
        mass += scores[at]
    for at in range(count):
        scores[at] /= mass


@inline
def _accumulate(gradient: Floats, at: int, factor, vector) -> None:
    store(gradient, at, fma(factor, vector, load(gradient, at)))


@inner
def backward(work: Work, weights: Floats, features: Floats, setting: Floats, tags: Ints, count: int, chosen: int, gradient: Floats) -> None:
    low = high = splat(0)
    for at in range(count):
        error = work.scores[at] - np.float32(at == chosen)
        h0, h1 = load(work.hidden, at * HIDDEN), load(work.hidden, at * HIDDEN + WIDTH)
        _accumulate(gradient, OUT, error, h0)
        _accumulate(gradient, OUT + WIDTH, error, h1)
        for column in range(0, ROW, WIDTH):
            _accumulate(gradient, LINEAR + column, error, load(features, at * ROW + column))
        h0, h1 = where_positive(h0, load(weights, OUT) * error), where_positive(h1, load(weights, OUT + WIDTH) * error)
        store(work.hidden, at * HIDDEN, h0)
        store(work.hidden, at * HIDDEN + WIDTH, h1)
        low, high = low + h0, high + h1
    for column in range(0, FEATURES, 4):
        a0 = b0 = c0 = d0 = a1 = b1 = c1 = d1 = splat(0)
        for at in range(count):
            w0, w1, x = load(work.hidden, at * HIDDEN), load(work.hidden, at * HIDDEN + WIDTH), np.uint64(at * ROW + column)
            a, b, c, d = features[x], features[x + np.uint64(1)], features[x + np.uint64(2)], features[x + np.uint64(3)]
            a0, b0, c0, d0 = fma(a, w0, a0), fma(b, w0, b0), fma(c, w0, c0), fma(d, w0, d0)
            a1, b1, c1, d1 = fma(a, w1, a1), fma(b, w1, b1), fma(c, w1, c1), fma(d, w1, d1)
        for part, vector in enumerate((a0, a1, b0, b1, c0, c1, d0, d1)):
            _accumulate(gradient, column * HIDDEN + part * WIDTH, 1.0, vector)
    for column in range(SETTING):
        _accumulate(gradient, BIAS + column * HIDDEN, setting[column], low)
        _accumulate(gradient, BIAS + column * HIDDEN + WIDTH, setting[column], high)
    for tag in tags:
        _accumulate(gradient, EMBED + tag * HIDDEN, 1.0, low)
        _accumulate(gradient, EMBED + tag * HIDDEN + WIDTH, 1.0, high)


@inner
def descend(weights: Floats, averaged: Floats, squares: Floats, gradient: Floats, rate: float, memory: float, blend: float) -> None:
    for at in range(0, SIZE, WIDTH):
        slope = load(gradient, at)
        square = fma(slope * slope + 1e-6, memory, load(squares, at) * (1 - memory))
        weight = load(weights, at) - slope * rate / sqrt(square + 1e-3)
        store(squares, at, square)
        store(weights, at, weight)
        store(averaged, at, fma(weight - load(averaged, at), blend, load(averaged, at)))
        store(gradient, at, splat(0))
