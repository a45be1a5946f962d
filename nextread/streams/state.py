"""What a worker is doing."""

from enum import Enum


class WorkerState(Enum):
    """A worker starts by restoring. Each rebalance then puts it in one of the other states, and doubt puts it back."""

    RESTORING = "restoring"
    """It reads a snapshot and the changelog after it, and is in no group."""
    STANDBY = "standby"
    """It follows the changelog and answers HTTP, but holds no partition of `views`."""
    PROCESSING = "processing"
    """It also makes the lists of its partitions, and so trains its own weights."""
    LEADING = "leading"
    """It holds partition 0, so it also ingests and runs the leader's tasks."""

    @property
    def trains(self) -> bool:
        return self in (WorkerState.PROCESSING, WorkerState.LEADING)
