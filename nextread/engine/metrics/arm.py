"""One variant's counts, in a fixed size however many readers come, and with nothing that names a reader.

Readers are hashed into buckets. All of a reader's views fall in one bucket and buckets are independent, so the spread
between buckets measures the spread between readers. Sums and maxima do not depend on order, so all workers agree.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SUMS = ("views", "clicks", "sessions")  # the rows of `Arm.sums`, which are stored under these names
VIEWS, CLICKS, SESSIONS = map(SUMS.index, ("views", "clicks", "sessions"))
BUCKETS = 1024
REGISTERS = 2**18
READERS_ERROR = 1.04 / math.sqrt(REGISTERS)  # HyperLogLog's relative standard error


class Ratio(NamedTuple):
    """A ratio of two sums, with the variance of that estimate."""

    value: float
    variance: float
    units: int  # the buckets that it rests on
    adding: int  # those of them that add to its numerator


@dataclass(slots=True)
class Arm:
    """One variant's views, clicks and sessions by bucket of readers, and a HyperLogLog sketch of its readers."""

    sums: NDArray[np.int64] = field(default_factory=lambda: np.zeros((len(SUMS), BUCKETS), np.int64))
    registers: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(REGISTERS, np.uint8))
    from_ms: int = 2**62
    to_ms: int = 0

    def add(self, reader_keys: NDArray[np.uint64], times_ms: NDArray[np.int64], counts: NDArray[np.bool_]) -> None:
        """`counts` is [3, rows]: whether each row is a view, a click, and the start of a session."""
        register = (reader_keys % REGISTERS).astype(np.intp)
        for sums, counted in zip(self.sums, counts, strict=True):
            sums += np.bincount(register[counted] % BUCKETS, minlength=BUCKETS)
        leading_zeros = 46 - np.frexp((reader_keys // REGISTERS).astype(np.float64))[1]
        np.maximum.at(self.registers, register, (leading_zeros + 1).astype(np.uint8))
        self.from_ms = min(self.from_ms, int(times_ms.min()))
        self.to_ms = max(self.to_ms, int(times_ms.max()))

    def total(self, what: int) -> int:
        return int(self.sums[what].sum())

    def readers(self) -> int:
        """Ertl's estimator for HyperLogLog (2017), which needs no correction for small counts."""
        histogram = np.bincount(self.registers, minlength=1)
        if histogram[0] == REGISTERS:
            return 0
        empty = histogram[0] / REGISTERS
        sigma = empty + sum(empty ** (2**k) * 2 ** (k - 1) for k in range(1, 40))
        weight = REGISTERS * sigma + histogram[1:] @ 0.5 ** np.arange(1, len(histogram))
        return round(float(REGISTERS**2 / (2 * math.log(2) * weight)))

    def ratio(self, above: int, below: int) -> Ratio:
        """R = sum(y) / sum(x) over n buckets. By the delta method, var(R) = n / (n - 1) sum((y - Rx)²) / sum(x)²."""
        y = self.sums[above]
        x = self.sums[below]
        units = int(np.count_nonzero(x))
        total = self.total(below)
        value = self.total(above) / total if total else 0.0
        variance = units / (units - 1) * float(((y - value * x) ** 2).sum()) / total**2 if units > 1 else math.inf
        return Ratio(value, variance, units, int(np.count_nonzero(y)))
