"""SipHash-2-4 (Aumasson and Bernstein, 2012), a MAC for short messages. Kernels cannot call a library's."""

import numpy as np

from nextread.kernels.jit import inline, inner
from nextread.kernels.structs import Longs

_State = tuple[np.uint64, np.uint64, np.uint64, np.uint64]


@inline
def _rotate(bits: np.uint64, by: int) -> np.uint64:
    unsigned = np.uint64(bits)  # an integer arrives signed
    return unsigned << np.uint64(by) | unsigned >> np.uint64(64 - by)


@inline
def _round(state: _State) -> _State:
    v0, v1, v2, v3 = state
    v0 += v1
    v2 += v3
    v1 = _rotate(v1, 13) ^ v0
    v3 = _rotate(v3, 16) ^ v2
    v0 = _rotate(v0, 32) + v3
    v2 += v1
    return v0, _rotate(v1, 17) ^ v2, _rotate(v2, 32), _rotate(v3, 21) ^ v0


@inline
def _absorb(state: _State, message: int) -> _State:
    word = np.uint64(message)
    v0, v1, v2, v3 = state
    v0, v1, v2, v3 = _round(_round((v0, v1, v2, v3 ^ word)))
    return v0 ^ word, v1, v2, v3


@inner
def siphash(key: Longs, words: Longs, count: int) -> int:
    """The MAC of the first `count` words, under the first two of `key`. Words are little-endian."""
    state = (
        np.uint64(key[0] ^ 0x736F6D6570736575),
        np.uint64(key[1] ^ 0x646F72616E646F6D),
        np.uint64(key[0] ^ 0x6C7967656E657261),
        np.uint64(key[1] ^ 0x7465646279746573),
    )
    for at in range(count):
        state = _absorb(state, words[at])
    v0, v1, v2, v3 = _absorb(state, (8 * count & 0xFF) << 56)
    v0, v1, v2, v3 = _round(_round(_round(_round((v0, v1, v2 ^ np.uint64(0xFF), v3)))))
    return int(np.int64(v0 ^ v1 ^ v2 ^ v3))
