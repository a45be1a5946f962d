"""A block that a reader was shown, or a click on one, as a model that learns from those sees it."""

import numpy as np

from nextread.kernels.jit import inline
from nextread.kernels.structs import Ints, Struct

PLACES = 12  # of a block; later ones teach nothing

INTEREST_BITS = 6
_CODES = 1 << INTEREST_BITS
_STEPS = 4  # to each doubling of the interest
_FLOAT_SHIFT = 21  # leaves a float32's exponent, and the two bits after it
_CODE_OF_ONE = 127 * _STEPS

# An entry of `Visit.passed` is an article, and below it the times that the reader has passed it over.
PASS_BITS = 3
MOST_PASSES = (1 << PASS_BITS) - 1


class Block(Struct):
    """The engine fills this in before it calls a model's `feedback` hook."""

    key: int  # the same for a block and the clicks on it
    placement: int  # a code; 0 for none
    articles: Ints  # in the order shown; 0 for one that the engine does not know
    interests: Ints  # the `interest_code` of each when the list was made; 0 where its model gave none
    situations: Ints  # [PLACES] as store/situations.py says; 0 for a link that is to teach nothing
    size: int
    clicked: int  # in a click, the article; only `key` is then set

    def __init__(self, *, top: int) -> None:
        self.articles, self.interests = np.zeros((2, top), np.int32)
        self.situations = np.zeros(PLACES, np.int32)


@inline
def interest_code(probability: float) -> int:
    """A probability in `INTEREST_BITS`, on a logarithmic scale. It is never 0."""
    code = int(np.float32(probability).view(np.int32) >> _FLOAT_SHIFT) - _CODE_OF_ONE + _CODES
    return min(max(code, 1), _CODES - 1)


def interest_of(code: float) -> float:
    """The probability in the middle of those that have this code."""
    return float(2 ** ((code + 0.5 - _CODES) / _STEPS))
