"""How long a round gathers, and how much of it each source gets. Both follow the recent traffic."""

import math

import numpy as np
from numpy.typing import NDArray

ROUND_RECORDS = 8_000
MIN_QUOTA = 64
# A round costs about as much as 300 views. Where views are many, a longer wait saves much and is soon repaid.
MIN_ROUND_S, MAX_ROUND_S = 0.036, 0.060
RATE_OF_LONGEST_ROUND = 45_000
MEMORY_S = 0.5


class Pace:
    """The recent rate of records, and each source's share of it."""

    def __init__(self) -> None:
        self._shares = np.zeros(0)  # by source
        self._rate = 0.0
        self._noted_at = 0.0

    @property
    def round_s(self) -> float:
        return max(MAX_ROUND_S * min(self._rate / RATE_OF_LONGEST_ROUND, 1), MIN_ROUND_S)

    def quotas(self, sources: int) -> list[int]:
        """How many records each source of a backlog should hold, so that all cover about the same stretch of time."""
        return [MIN_QUOTA + int(share * ROUND_RECORDS) for share in self._shares_of(sources).tolist()]

    def note(self, counts: NDArray[np.int64], now_s: float) -> None:
        """Take in how many records each source has just given."""
        total = int(counts.sum())
        self._shares = (self._shares_of(len(counts)) + counts / total) / 2
        self._rate = self._rate * math.exp((self._noted_at - now_s) / MEMORY_S) + total / MEMORY_S
        self._noted_at = now_s

    def _shares_of(self, sources: int) -> NDArray[np.float64]:
        return self._shares if sources == len(self._shares) else np.pad(self._shares, (0, sources - len(self._shares)))
