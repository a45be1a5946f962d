"""How partitions are shared out: evenly, and with few moves. Workers are named in the order of their age."""

from collections.abc import Collection, Mapping, Sequence

Shares = dict[str, list[int]]
"""The partitions of each worker."""


def plan(
    held: Mapping[str, Collection[int]], owned: Mapping[str, Collection[int]], partitions: int, copies: int
) -> Shares:
    """Give each partition so many holders among the workers in `owned`. No two shares differ by more than one."""
    shares = {worker: {*held.get(worker, ()), *owned[worker]} for worker in sorted(owned)}
    copies = min(copies, len(shares))

    def load(worker: str) -> tuple[int, str]:
        return len(shares[worker]), worker

    for partition in range(partitions):
        spare = [worker for worker in shares if partition in shares[worker] and partition not in owned[worker]]
        surplus = sum(partition in share for share in shares.values()) - copies
        for worker in sorted(spare, key=load, reverse=True)[: max(surplus, 0)]:
            shares[worker].remove(partition)
    for partition in range(partitions):
        lacking = [worker for worker in shares if partition not in shares[worker]]
        for worker in sorted(lacking, key=load)[: copies - len(shares) + len(lacking)]:
            shares[worker].add(partition)
    while shares:
        most = max(shares, key=load)
        least = min(shares, key=load)
        if len(shares[most]) - len(shares[least]) <= 1:
            break
        moved = max(shares[most] - shares[least], key=lambda partition: (partition not in owned[most], partition))
        shares[most].remove(moved)
        shares[least].add(moved)
    return {worker: sorted(share) for worker, share in shares.items()}


def assign(workers: Sequence[str], candidates: Sequence[Sequence[str]]) -> Shares:
    """Give each partition to one of its `candidates`, as evenly as they allow.

    Partition 0 goes to the oldest, so that ingest seldom moves. If any worker can take any, they go round in turn.
    """
    shares: Shares = {worker: [] for worker in workers}
    for partition in range(len(candidates) if workers else 0):
        # A breadth-first search: a worker can take a partition, and pass one of its own on.
        steps: dict[str, tuple[int, str | None]] = dict.fromkeys(candidates[partition], (partition, None))
        reached = list(steps)
        for giver in reached:
            for own in filter(None, shares[giver]):
                for taker in candidates[own]:
                    if taker not in steps:
                        steps[taker] = own, giver
                        reached.append(taker)
        worker: str | None = min(reached, key=lambda each: len(shares[each]))
        while worker:
            taken, source = steps[worker]
            shares[worker].append(taken)
            if source:
                shares[source].remove(taken)
            worker = source
    return {worker: sorted(share) for worker, share in shares.items()}
