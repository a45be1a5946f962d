"""What a site's clicks say of links in general. It is a Poisson model with three factors:

    clicks on a link of ordinary appeal = look[placement, place] * wear[times passed over] * curve(interest)

The curve is a sum of powers of the interest with positive weights, so it always rises. Some of its terms hold only in
some circumstances. Showings and clicks are counted in a table with a cell for each combination, and the factors are
fitted to that table in turn, each with a weak Gamma prior.
"""

from typing import Annotated, NamedTuple

import numpy as np

from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.structs import Doubles, Layout, Record, Records, Struct
from nextread.store.block import INTEREST_BITS, PLACES, interest_of
from nextread.store.situations import (
    CIRCUMSTANCES,
    CURRENT,
    FAMILIAR,
    LATER_PAGE,
    READ,
    WEARS,
    circumstances_in,
    wear_in,
)

_PLACEMENTS = 8  # further ones share the last one's looks
_SPOTS = _PLACEMENTS * PLACES
_CODES_A_BIN = 4
_BINS = 1 + (1 << INTEREST_BITS) // _CODES_A_BIN  # of interest; 0 is for a list that another model made

_POINTS = CIRCUMSTANCES * _BINS  # of the curve
_CELLS_A_SPOT = WEARS * _POINTS
_POWERS = (0, 0.25, 0.5, 1)


class _Term(NamedTuple):
    power: float
    first_weight: float
    needs: int = 0  # circumstances
    unless: int = 0


# Interest is the chance of being read next if anything is, and how many readers go on depends on the page. Without a
# curve for each, that would be taken for wear, since links are passed over more on later pages.
_BASE = ((0, 0.002), (0.25, 0.002), (0.5, 0.01), (1, 0.05))
_CURVE = (
    *(_Term(power, weight, unless=LATER_PAGE) for power, weight in _BASE),
    *(_Term(power, weight, needs=LATER_PAGE) for power, weight in _BASE),
    _Term(0, 0.0005, needs=FAMILIAR),
    _Term(0.5, 0.001, needs=FAMILIAR),
    _Term(0, 0.0005, needs=CURRENT),
    _Term(0, 0.0005, needs=FAMILIAR | CURRENT),
)
_FIRST_WEIGHTS = np.array([*(term.first_weight for term in _CURVE), 0.01])  # the last is all of bin 0's curve
_FIRST_LOOKS = np.tile(np.arange(1, PLACES + 1) ** -0.5, _PLACEMENTS)
_FIRST_WEAR = 0.8  # for each pass
_FIRST_READ_WEAR = 0.2
_TERMS = len(_FIRST_WEIGHTS)

# How many clicks each prior is worth.
_WEIGHT_PRIOR = 0.5
_LOOK_PRIOR = 5.0
_WEAR_PRIOR = 10.0

_ROUNDS = 4  # of each fit, which starts from the last one's result
_CLICKS_REMEMBERED = 20_000
_LINKS_REMEMBERED = 4_000_000  # a float32 counts no further than 16 million

FACTORS = np.dtype(
    [
        ("placements", "i4", _PLACEMENTS),  # each one's code plus 1, in the order first seen
        ("links", "f8"),  # shown, as far as the table remembers
        ("clicks", "f8"),
        ("is_used", "u1", _SPOTS),
        ("looks", "f8", _SPOTS),
        ("wear", "f8", WEARS),
        ("weights", "f8", _TERMS),
        # The curve that follows from the weights: at each point, and as each power's weight in each circumstance.
        ("curve", "f8", _POINTS),
        ("by_power", "f8", CIRCUMSTANCES * len(_POWERS)),
    ]
)
CELL = np.dtype([("showings", "f4"), ("clicks", "f4")])  # a showing counts as much as its article's appeal


def _term_powers() -> Doubles:
    """[circumstances, power, term] 1 where the term holds and has that power."""
    holds = np.zeros((CIRCUMSTANCES, len(_POWERS), _TERMS))
    for bits in range(CIRCUMSTANCES):
        for index, term in enumerate(_CURVE):
            holds[bits, _POWERS.index(term.power), index] = bits & (term.needs | term.unless) == term.needs
    return holds


def _term_values() -> Doubles:
    """[point, term]"""
    middles = [interest_of(_CODES_A_BIN * each - (_CODES_A_BIN + 1) / 2) for each in range(1, _BINS)]
    values = np.zeros((CIRCUMSTANCES, _BINS, _TERMS))
    values[:, 1:] = np.power.outer(middles, _POWERS) @ _TERM_POWERS
    values[:, 0, -1] = 1
    return values.reshape(_POINTS, _TERMS)


_TERM_POWERS = _term_powers()
_TERM_VALUES = _term_values()


class Rates(Struct):
    """Each site's table and factors."""

    factors: Annotated[Records, Layout(FACTORS)]  # [site]
    cells: Annotated[Records, Layout(CELL, 2)]  # [site, cell]
    margin: Annotated[Records, Layout(CELL)]  # [cell of a spot] scratch: the table, summed over spots by their looks
    points: Annotated[Records, Layout(CELL)]  # [point] scratch: and over wears

    def __init__(self, sites: int) -> None:
        self.factors = reserve(sites + 1, FACTORS)
        self.cells = reserve((sites + 1, _SPOTS * _CELLS_A_SPOT), CELL)
        self.margin = np.zeros(_CELLS_A_SPOT, CELL)
        self.points = np.zeros(_POINTS, CELL)


@inner
def begin_site(rates: Rates, site: int) -> None:
    factors = rates.factors[site]
    for spot in range(_SPOTS):
        factors.looks[spot] = _FIRST_LOOKS[spot]
    for term in range(_TERMS):
        factors.weights[term] = _FIRST_WEIGHTS[term]
    _draw_curve(factors)
    fit(rates, site)


@inline
def first_spot(factors: Record, placement: int) -> int:
    """Where a placement's places begin among `looks`."""
    index = 0
    while index < _PLACEMENTS - 1 and factors.placements[index] not in (0, placement + 1):
        index += 1
    factors.placements[index] = placement + 1
    return index * PLACES


@inline
def count_showing(
    rates: Rates, site: int, spot: int, situation: int, interest: int, appeal: float
) -> tuple[int, float]:
    """Return the link's cell, and the clicks to expect of it at ordinary appeal. `interest` is a code."""
    factors = rates.factors[site]
    wear = wear_in(situation)
    point = circumstances_in(situation) * _BINS + (1 + interest // _CODES_A_BIN if interest else 0)
    cell = spot * _CELLS_A_SPOT + wear * _POINTS + point
    rates.cells[site, cell].showings += appeal
    factors.is_used[spot] = True
    factors.links += 1
    return cell, factors.looks[spot] * factors.wear[wear] * factors.curve[point]


@inline
def count_click(rates: Rates, site: int, cell: int) -> None:
    rates.cells[site, cell].clicks += 1
    rates.factors[site].clicks += 1


@inline
def link_rate(factors: Record) -> float:
    """The clicks on the site's average link."""
    return float((factors.clicks + 1) / (factors.links + 1 / _FIRST_WEIGHTS[-1]))


@inline
def click_rate(factors: Record, situation: int, interest: float) -> float:
    """The clicks to expect of a link of ordinary appeal, in a place with a look of 1."""
    weights = factors.by_power
    first = circumstances_in(situation) * len(_POWERS)
    root = np.sqrt(interest)
    rate = (
        weights[first] + weights[first + 1] * np.sqrt(root) + weights[first + 2] * root + weights[first + 3] * interest
    )
    return float(rate * factors.wear[wear_in(situation)])


@inline
def _posterior(clicks: float, expected: float, prior_clicks: float, prior_mean: float) -> float:
    return (clicks + prior_clicks) / (expected + prior_clicks / prior_mean)


@inner
def _draw_curve(factors: Record) -> None:
    for point in range(_POINTS):
        factors.curve[point] = 0
        for term in range(_TERMS):
            factors.curve[point] += factors.weights[term] * _TERM_VALUES[point, term]
    for at in range(len(factors.by_power)):
        circumstances, power = divmod(at, len(_POWERS))
        factors.by_power[at] = 0
        for term in range(_TERMS):
            factors.by_power[at] += factors.weights[term] * _TERM_POWERS[circumstances, power, term]


@inner
def _fit_looks(rates: Rates, site: int) -> None:
    """Also fill `rates.margin`."""
    factors = rates.factors[site]
    margin = rates.margin
    for sums in margin:
        sums.showings = 0
        sums.clicks = 0
    for spot in range(_SPOTS):
        if not factors.is_used[spot]:
            continue
        cells = rates.cells[site, spot * _CELLS_A_SPOT : (spot + 1) * _CELLS_A_SPOT]
        clicks = 0.0
        expected = 0.0
        for wear in range(WEARS):
            for point in range(_POINTS):
                cell = cells[wear * _POINTS + point]
                clicks += cell.clicks
                expected += cell.showings * factors.wear[wear] * factors.curve[point]
        factors.looks[spot] = _posterior(clicks, expected, _LOOK_PRIOR, _FIRST_LOOKS[spot])
        for at in range(_CELLS_A_SPOT):
            margin[at].showings += cells[at].showings * factors.looks[spot]
            margin[at].clicks += cells[at].clicks


@inner
def _fit_wear(rates: Rates, factors: Record) -> None:
    """Each further pass is expected to cost what the earlier ones did on average, and never to help."""
    factors.wear[0] = 1
    for wear in range(1, WEARS):
        clicks = 0.0
        expected = 0.0
        for point in range(_POINTS):
            clicks += rates.margin[wear * _POINTS + point].clicks
            expected += rates.margin[wear * _POINTS + point].showings * factors.curve[point]
        if wear == READ:
            factors.wear[wear] = min(_posterior(clicks, expected, _LOOK_PRIOR, _FIRST_READ_WEAR), 1)
        else:
            before = factors.wear[wear - 1]
            guess = before ** (wear / (wear - 1)) if wear > 1 else _FIRST_WEAR
            factors.wear[wear] = min(_posterior(clicks, expected, _WEAR_PRIOR, max(guess, 1e-6)), before)


@inner
def _fit_curve(rates: Rates, factors: Record) -> None:
    """One step of expectation-maximisation: each term takes the share of the clicks that it predicted."""
    for point, sums in enumerate(rates.points):
        sums.showings = 0
        sums.clicks = 0
        for wear in range(WEARS):
            sums.showings += rates.margin[wear * _POINTS + point].showings * factors.wear[wear]
            sums.clicks += rates.margin[wear * _POINTS + point].clicks
    for term in range(_TERMS):
        clicks = 0.0
        expected = 0.0
        for point, sums in enumerate(rates.points):
            clicks += sums.clicks * factors.weights[term] * _TERM_VALUES[point, term] / factors.curve[point]
            expected += sums.showings * _TERM_VALUES[point, term]
        factors.weights[term] = _posterior(clicks, expected, _WEIGHT_PRIOR, _FIRST_WEIGHTS[term])
    _draw_curve(factors)


@inner
def fit(rates: Rates, site: int) -> bool:
    """Bring a site's factors up to date. Once the table is full enough, halve it, and return True."""
    factors = rates.factors[site]
    _fit_looks(rates, site)
    for _ in range(_ROUNDS):
        _fit_curve(rates, factors)
        _fit_wear(rates, factors)
    if factors.clicks < _CLICKS_REMEMBERED and factors.links < _LINKS_REMEMBERED:
        return False
    factors.clicks /= 2
    factors.links /= 2
    for cell in rates.cells[site]:
        if cell.showings:
            cell.showings /= 2
            cell.clicks /= 2
    return True
