"""What ingest uses of the rule on wrong clocks, which is in `events/clocks.py`."""

from nextread.events.clocks import HOLD_MS, KEPT, REASONS, STAMP

__all__ = ["HOLD_MS", "KEPT", "REASONS", "STAMP"]
