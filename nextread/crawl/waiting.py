"""Viewed addresses that wait to be read, in an order in which made-up ones cannot hold up a real story."""

import heapq
from collections import Counter
from dataclasses import dataclass

MAX_WAITING = 2_000
READERS_COUNTED = 32


@dataclass(slots=True)
class _Wanted:
    """An address, and who viewed it."""

    url: str
    first_reader: int
    readers: set[int]
    arrival: int


class Waiting:
    """First comes the address with the most readers, then one whose reader brought few others, then the latest."""

    def __init__(self) -> None:
        self._wanted: dict[str, _Wanted] = {}
        self._brought: Counter[int] = Counter()  # reader -> how many of the waiting addresses they viewed first
        self._arrivals = 0

    def __len__(self) -> int:
        return len(self._wanted)

    def add(self, key: str, url: str, reader: int) -> None:
        if wanted := self._wanted.get(key):
            if len(wanted.readers) < READERS_COUNTED:
                wanted.readers.add(reader)
            return
        if len(self._wanted) >= MAX_WAITING:
            for worst in heapq.nsmallest(MAX_WAITING // 2, self._wanted, key=self._rank):
                self._remove(worst)
        self._arrivals += 1
        self._wanted[key] = _Wanted(url, reader, {reader}, self._arrivals)
        self._brought[reader] += 1

    def take(self, min_readers: int = 1) -> str | None:
        """The first address, if it has so many readers."""
        key = max(self._wanted, key=self._rank, default=None)
        return self._remove(key) if key and len(self._wanted[key].readers) >= min_readers else None

    def _rank(self, key: str) -> tuple[int, int, int]:
        wanted = self._wanted[key]
        return len(wanted.readers), -self._brought[wanted.first_reader], wanted.arrival

    def _remove(self, key: str) -> str:
        wanted = self._wanted.pop(key)
        self._brought[wanted.first_reader] -= 1
        if not self._brought[wanted.first_reader]:
            del self._brought[wanted.first_reader]
        return wanted.url
