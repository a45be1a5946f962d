"""How long a round gathers, and how much of it each source gets. Both follow the recent traffic."""

import math
from itertools import zip_longest

ROUND_RECORDS = 8_000
MIN_QUOTA = 64
# A round costs about as much as 300 views. Where views are many, a longer wait saves much and is soon repaid.
MIN_ROUND_S, MAX_ROUND_S = 0.036, 0.060
RATE_OF_LONGEST_ROUND = 45_000
MEMORY_S = 0.5
NO_WAIT_S = 0.003


class Pace:
    """The recent rate of records, and each source's share of it."""

    def __init__(self) -> None:
        self._shares: list[float] = []  # by source
        self._rate = 0.0
        self._noted_at = 0.0
        self._round_began = 0.0

    @property
    def round_s(self) -> float:
        return max(MAX_ROUND_S * min(self._rate / RATE_OF_LONGEST_ROUND, 1), MIN_ROUND_S)

    def begin_round(self, now_s: float, waited_s: float) -> float:
        """Return how long after this round the next may begin. `waited_s` is how long the log took to answer.

        Where the log is slower than our rounds, it sets the pace, and a timer would only be one more wake-up.
        """
        is_late = now_s - self._round_began > self.round_s and waited_s > NO_WAIT_S
        self._round_began = now_s
        return 0.0 if is_late else self.round_s

    def quotas(self, sources: int) -> list[int]:
        """How many records each source of a backlog should hold, so that all cover about the same stretch of time."""
        shares = self._shares + [0.0] * (sources - len(self._shares))
        return [MIN_QUOTA + int(share * ROUND_RECORDS) for share in shares]

    def note(self, counts: list[int], now_s: float) -> None:
        """Take in how many records each source has just given."""
        total = sum(counts)
        self._shares = [(share + count / total) / 2 for share, count in zip_longest(self._shares, counts, fillvalue=0)]
        self._rate = self._rate * math.exp((self._noted_at - now_s) / MEMORY_S) + total / MEMORY_S
        self._noted_at = now_s
