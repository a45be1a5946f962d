"""One variant's counts, in a fixed size however many readers come, and with nothing that names a reader.

Readers are hashed into buckets. All of a reader's views fall in one bucket and buckets are independent, so the spread
between buckets measures the spread between readers. Sums and maxima do not depend on order, so all workers agree.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The rows of `Arm.sums`, which are stored under these names.
SUMS = ("views", "clicks", "sessions", "shown", "clicks_on_shown", "goals")
VIEWS, CLICKS, SESSIONS, SHOWN, CLICKS_ON_SHOWN, GOALS = range(len(SUMS))
BUCKETS = 1024
REGISTERS = 2**18
READERS_ERROR = 1.04 / math.sqrt(REGISTERS)  # HyperLogLog's relative standard error
_WEIGHTS = np.append(0.0, 0.5 ** np.arange(1, 64))  # by a register's value; the empty ones are weighed apart


class Ratio(NamedTuple):
    """A ratio of two sums, with the variance of that estimate."""

    value: float
    variance: float
    units: int  # the buckets that it rests on
    adding: int  # those of them that add to its numerator


@dataclass(slots=True)
class Arm:
    """One variant's `SUMS` by bucket of readers, and a HyperLogLog sketch of its readers."""

    sums: NDArray[np.int64] = field(default_factory=lambda: np.zeros((len(SUMS), BUCKETS), np.int64))
    registers: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(REGISTERS, np.uint8))
    from_ms: int = 2**62
    to_ms: int = 0

    def add(self, reader_keys: NDArray[np.uint64], times_ms: NDArray[np.int64], counts: NDArray[np.bool_]) -> None:
        """`counts` is [sums, rows]: whether each row adds to each of `SUMS`."""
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
        return round(float(_distinct(self.registers[:, None])[0]))

    def ratio(self, above: int, below: int) -> Ratio:
        return _ratio(self.sums[above], self.sums[below])

    def per_reader(self, what: int) -> Ratio:
        """Each bucket has registers of its own, so the error of counting readers is part of the spread."""
        ratio = _ratio(self.sums[what], _distinct(self.registers.reshape(-1, BUCKETS)))
        return ratio._replace(value=self.total(what) / max(self.readers(), 1))


def _distinct(registers: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Ertl's estimator for HyperLogLog (2017), which needs no correction for small counts. Each column is a sketch."""
    size = len(registers)
    empty = (registers == 0).mean(axis=0)
    sigma = empty + sum(empty ** (2.0**k) * 2 ** (k - 1) for k in range(1, 40))
    weight = size * sigma + _WEIGHTS.take(registers).sum(axis=0)
    return np.where(empty < 1, size**2 / (2 * math.log(2) * weight), 0.0)


def _ratio(y: NDArray[np.int64], x: NDArray[np.int64] | NDArray[np.float64]) -> Ratio:
    """R = sum(y) / sum(x) over n buckets. By the delta method, var(R) = n / (n - 1) sum((y - Rx)²) / sum(x)²."""
    units = int(np.count_nonzero(x))
    total = float(x.sum())
    value = int(y.sum()) / total if total else 0.0
    variance = units / (units - 1) * float(((y - value * x) ** 2).sum()) / total**2 if units > 1 else math.inf
    return Ratio(value, variance, units, int(np.count_nonzero(y)))
