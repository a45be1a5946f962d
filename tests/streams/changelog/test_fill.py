"""A partition is filled from a changelog that holds all that must not count."""

import asyncio
from contextlib import closing

import pytest

from nextread.config.kafka import Kafka
from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.engine.metrics.activity import Activity
from nextread.errors import UserError
from nextread.streams.changelog.commit_state import CommitState
from nextread.streams.changelog.fill import drop, fill
from nextread.streams.changelog.replica import Replica
from nextread.streams.changelog.snapshots import write_chunks
from nextread.streams.context import Context
from nextread.streams.records import Commit, Holder, Lease, Origin, Progress, pack_body
from tests.support.engines import batch, visits
from tests.support.readers import readers_in


def replica_in(context):
    return Replica(context, CommitState(Origin(1, 0, 1, 0), 0), Engine(context.settings), {})


def body_of(engine, minute, **sessions):
    return bytes(pack_body([], engine.process(batch(visits(minute, **sessions))).replicated().pack(), []))


def commit(lease, sequence, body, *, is_last=True):
    return Commit(lease, sequence, body, Progress({}, {}) if is_last else None)


async def fill_beside_the_owner(context):
    await context.log.open_for_worker()
    owner, standby, zombie = (replica_in(context) for _ in range(3))
    await context.append(Holder("owner", "", [0]), Lease(1, [0]))
    for each in (owner, zombie):
        await each.follow(2)
        each.engine.partitions.carry_trails()
    owner.ahead = {1: 1}
    in_snapshot = body_of(owner.engine, 0, ann="ab", bob="cd")
    manifest = await write_chunks(context, owner, partition=0)  # its engine is ahead of the changelog
    later = commit(1, 1, body_of(owner.engine, 1, ann="ef"))
    await context.append(commit(1, 0, in_snapshot), manifest, later, later)
    lease = await context.changelog_end()
    in_pieces = body_of(owner.engine, 2, bob="ag", cy="a")
    await context.append(
        Lease(2, [0]),
        commit(1, 2, body_of(zombie.engine, 2, ann="z")),
        commit(lease, 0, in_pieces[:50], is_last=False),
        Lease(2, [0]),
        commit(lease, 1, in_pieces[50:]),
    )
    await standby.follow(await context.changelog_end())
    await drop(standby, 0)
    assert standby.engine.sizes()["readers"] == 0

    await context.append(commit(lease, 2, body_of(owner.engine, 3, cy="bc")))  # which the fill reads first
    await fill(context, standby, [0], standby.follow)
    await standby.follow(await context.changelog_end())
    assert readers_in(standby.engine, 0) == readers_in(owner.engine, 0)
    assert standby.engine.sizes()["readers"] == 3
    assert standby.engine.digest() == owner.engine.digest()

    await context.log.trim(context.changelog, lease)
    await drop(standby, 0)
    with pytest.raises(UserError, match="has lost the snapshot of partition 0"):
        await fill(context, standby, [0], standby.follow)


def test_a_fill_takes_each_counted_commit_once_and_meets_the_replica(tmp_path):
    settings = Settings(models=("transitions",), kafka=Kafka(data=str(tmp_path / "data")))

    async def run():
        with closing((context := Context(settings, Activity(settings))).log):
            await fill_beside_the_owner(context)

    asyncio.run(run())
