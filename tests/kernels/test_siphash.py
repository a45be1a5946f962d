"""The MAC against its authors' test vectors, in which the key and the message count up from 0, byte by byte."""

import numpy as np
import pytest

from nextread.kernels.jit import kernel
from nextread.kernels.siphash import siphash

COUNTING = np.frombuffer(bytearray(range(64)), "<i8")


@kernel
def mac_of(key, words, count):
    return siphash(key, words, count)


@pytest.mark.parametrize(("words", "mac"), [(0, 0x726FDB47DD0E0E31), (1, 0x93F5F5799A932462), (2, 0x3F2ACC7F57C29BDB)])
def test_the_published_vectors(words, mac):
    assert mac_of(COUNTING, COUNTING, words) % 2**64 == mac
