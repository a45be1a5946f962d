"""Which workers hold the readers of each partition, and where those readers are stored: a part of the commit state."""

import msgspec

from nextread.streams.changelog.placement import Shares, assign
from nextread.streams.records import Holder, Manifest, Plan


class Holders(msgspec.Struct):
    """Its tables are replaced and never changed, since the consumer group's thread reads them too."""

    is_partitioned: bool = False  # from the first announcement on. Each lease that is taken since then carries trails
    announced: dict[str, Holder] = {}  # by worker
    plan: Shares = {}
    snapshots: dict[int, Manifest] = {}  # the latest of each partition. Every worker holds one that has none

    def take(self, entry: Holder | Plan | Manifest) -> None:
        match entry:
            case Holder():
                self.is_partitioned = True
                self.announced = self.announced | {entry.worker: entry}
            case Plan():
                self.plan = entry.shares
                self.announced = {name: holder for name, holder in self.announced.items() if name in entry.shares}
            case Manifest(partition=int(partition)):
                if entry.position >= self.snapshots.get(partition, entry).position:
                    self.snapshots = self.snapshots | {partition: entry}

    def held_by(self, worker: str) -> list[int]:
        holder = self.announced.get(worker)
        return holder.partitions if holder else []

    def are_in_place(self, partition: int) -> bool:
        """Whether every worker that is to hold a partition does."""
        planned = [worker for worker, share in self.plan.items() if partition in share]
        return bool(planned) and all(partition in self.held_by(worker) for worker in planned)

    def assign(self, workers: list[str], partitions: int) -> Shares:
        """Give each partition of `views` to one of `workers`: if possible, to one that has its readers and is to."""
        plan = self.plan
        candidates = []
        for partition in range(partitions):
            holding = [each for each in workers if partition not in self.snapshots or partition in self.held_by(each)]
            able = holding or workers
            candidates.append([each for each in able if partition in plan.get(each, ())] or able)
        return assign(workers, candidates)
