"""The account of the events that were read, from files or from Python."""

from collections import Counter

from nextread.events.decode import Decoded


class Intake:
    """Numbers events from 1 in the order read, and counts those that never reach the engine."""

    def __init__(self) -> None:
        self.read = 0
        self.ignored: Counter[str] = Counter()
        self.rejected: Counter[str] = Counter()
        self.examples: dict[str, str] = {}  # for each reason in `rejected`, its first record and what is wrong with it

    def admit(self, decoded: Decoded, size: int, origin: str, origin_start: int) -> int:
        """Count `size` records, make their views ready for the engine, and return the first record's position.

        `origin` names the file or argument that they come from. `origin_start` is what `read` was before it.
        """
        first = self.read + 1
        for index, reason, detail in decoded.rejected:
            self.reject(reason, f"{origin}, record {first - origin_start + index:,}: {detail}")
        if decoded.ignored:
            self.ignored.update(decoded.ignored)
        decoded.views.rows["position"] = decoded.sources + first
        decoded.views.key_readers(0)
        self.read += size
        return first

    def reject(self, reason: str, example: str, count: int = 1) -> None:
        self.rejected[reason] += count
        self.examples.setdefault(reason, example)
