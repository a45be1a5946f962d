"""Engines that each hold a share of the readers, against one that holds them all."""

import random
from dataclasses import dataclass, field

import numpy as np
import pytest

from nextread.config.settings import Settings
from nextread.config.sites import Site
from nextread.durations import MINUTE_MS
from nextread.engine.engine import Engine
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.engine.requests import Request
from nextread.engine.snapshots.partitions import repartition
from nextread.errors import UserError
from nextread.events.kinds import Kind
from nextread.events.views import CONSENTED, Views
from nextread.offline.simulation import Newsroom
from nextread.streams.ingest.rounds import route
from tests.support.engines import lists_of, view, visits
from tests.support.live import KEY
from tests.support.readers import readers_in
from tests.support.simulated import as_row

PARTITIONS = 4
# `blend` is there for its counts, which have most relations. Its weights are each engine's own.
SETTINGS = Settings(models=("intra-inter", "covisit", "blend"), sites={"strict": Site(require_consent=True)})


def new_engine(partitions=PARTITIONS):
    engine = Engine(SETTINGS, key=KEY)
    engine.partitions.divide(partitions)
    engine.partitions.carry_trails()
    return engine


def routed(events, partitions=PARTITIONS, first=1):
    views = Views.of(events)
    views.key_readers(KEY)
    views.rows["position"] = first + np.arange(len(views))
    route(views, partitions)
    return views


def finish(steps):
    for _ in steps:
        pass


class Audience:
    """Simulated readers who click, and among them every kind of odd event."""

    def __init__(self, seed, ids=10**12):
        self._ids = ids
        self._random = random.Random(seed)
        self._newsrooms = [Newsroom(seed + at, site=site, views_an_hour=500) for at, site in enumerate(["a", "strict"])]
        self._sent = []

    def advance(self, minutes):
        events = [as_row(event) for each in self._newsrooms for event in each.advance(minutes * MINUTE_MS).events]
        chance = self._random.random
        for event in events:
            event["flags"] = CONSENTED * (chance() < 0.8)
            event["event"] = f"e{self._random.randrange(self._ids)}"
        odd = []
        for event in self._random.choices([*self._sent[-200:], *events], k=len(events) // 3):
            notice = {"kind": self._random.choice([Kind.FORGET, Kind.REFUSE, *[Kind.ALLOW] * 4]), "event": ""}
            changes = [
                {},
                {"event": ""},
                {"event": "", "reader": ""},
                {"event": "", "ts": event["ts"] - 5 * MINUTE_MS},
                notice | {"site": self._random.choice(["", event["site"]])} if chance() < 0.3 else {},
            ]
            odd.append(event | self._random.choice(changes))
        self._sent += events
        return [*events, *odd]

    def show(self, records):
        for newsroom in self._newsrooms:
            for record in records:
                if record["site"] == newsroom.site and record["items"]:
                    newsroom.show(record["reader"], record["id"], record["items"])


@dataclass
class Cluster:
    """`whole` processes everything, as the one worker of a default deployment does."""

    whole: Engine = field(default_factory=lambda: Engine(SETTINGS, key=KEY))
    workers: list = field(default_factory=lambda: [new_engine() for _ in range(3)])
    commits: list = field(default_factory=list)
    rows: int = 1
    verdicts: set = field(default_factory=set)

    def holders(self, partition):
        return [each for each in self.workers if each.partitions.holds(partition)]

    def send(self, events, pick):
        """Return the lists. Each partition goes to the holder that `pick` chooses."""
        views = routed(events, first=self.rows)
        self.rows += len(views)
        records = []
        for partition in range(PARTITIONS):
            own = views.rows["partition"] == partition
            owner = pick(self.holders(partition))
            result = owner.process(views.take(own))
            wanted = self.whole.process(views.take(own))
            for column in ["verdict", *set(result.outcomes.dtype.names) - {"article", "site", "described"}]:
                assert (result.outcomes[column] == wanted.outcomes[column]).all(), column
            assert (result.ranks[:, :2] == wanted.ranks[:, :2]).all()
            assert lists_of(result) == lists_of(wanted)
            records += lists_of(result)
            self.verdicts |= set(result.outcomes["verdict"].tolist())
            self.commits.append(result.replicated().pack())
            for other in self.workers:
                if other is not owner:
                    other.apply(ReplicatedBatch.unpack(self.commits[-1]))
        return records

    def snapshot(self, partition):
        return len(self.commits), list(self.holders(partition)[0].partitions.save(partition))

    def fill(self, engine, partition, snapshot):
        """Yields between its steps, when the others go on."""
        position, chunks = snapshot
        yield from engine.partitions.drop(partition)
        yield from engine.partitions.load(partition, chunks)
        while commits := self.commits[position : position + 4 * PARTITIONS]:
            engine.follow(ReplicatedBatch.join(list(map(ReplicatedBatch.unpack, commits))), partition)
            position += len(commits)
            if position < len(self.commits):
                yield
        engine.partitions.admit(partition)


@pytest.mark.parametrize(("seed", "ids"), [(1, 10**12), (2, 2_000)], ids=["unique ids", "colliding ids"])
def test_workers_that_drop_fill_and_restart_give_the_lists_and_counts_of_one_that_holds_all(seed, ids):
    chance, audience, cluster = random.Random(seed), Audience(seed, ids), Cluster()
    if ids < 10**12:  # undivided, it takes an anonymous view for a repeat of any partition's event with its id
        cluster.whole.partitions.divide(PARTITIONS)
    snapshots = {partition: cluster.snapshot(partition) for partition in range(PARTITIONS)}
    fills = {}
    filled = 0
    for _ in range(120):
        audience.show(cluster.send(audience.advance(2), chance.choice))
        at, partition = chance.randrange(len(cluster.workers)), chance.randrange(PARTITIONS)
        engine, action = cluster.workers[at], chance.random()
        if action < 0.2:
            snapshots[partition] = cluster.snapshot(partition)
        elif action < 0.24:  # it starts again from another's shared snapshot, with no reader
            shared = list(cluster.workers[at - 1].snapshot(range(PARTITIONS)))
            cluster.workers[at] = new_engine()
            cluster.workers[at].restore(shared)
            assert cluster.workers[at].sizes()["readers"] == 0
            fills = {key: steps for key, steps in fills.items() if key[0] != at}
        elif engine.partitions.holds(partition):
            finish(engine.partitions.drop(partition))
        elif (at, partition) not in fills:
            fills[at, partition] = cluster.fill(engine, partition, snapshots[partition])
        for key in list(fills):
            if next(fills[key], "done"):
                del fills[key]
                filled += 1
        for lost in (each for each in range(PARTITIONS) if not cluster.holders(each)):
            fills.pop((at, lost), None)
            finish(cluster.fill(cluster.workers[at], lost, snapshots[lost]))
    assert filled > 10
    assert cluster.verdicts == {0, 1, 2, 3, 5, 7, 8, 9}
    for partition in range(PARTITIONS):
        wanted = readers_in(cluster.whole, partition)
        assert len(wanted) > 50
        assert all(readers_in(each, partition) == wanted for each in cluster.holders(partition))
    for engine in cluster.workers:
        assert engine.digest() == cluster.whole.digest()
        for column in ("later_views", "returns"):
            assert engine._state.sites.rows[column].sum() == cluster.whole._state.sites.rows[column].sum()
        assert len(engine._state.consent.index.slots) == len(cluster.whole._state.consent.index.slots)


def test_a_reader_who_is_not_held_gets_a_list_without_history_and_stays_erased_after_a_fill():
    cluster = Cluster()
    owner, standby, other = cluster.workers
    partition = owner.partitions.of("ann")
    cluster.send(visits(0, ann="ab", bob="abc"), lambda _: owner)
    snapshot = cluster.snapshot(partition)

    def listed(engine):
        return {item.article for item in engine.recommend(Request(reader="ann")).items}

    finish(other.partitions.drop(partition))
    finish(other.partitions.load(partition, snapshot[1]))  # a fill that is under way
    assert (listed(standby), listed(other)) == ({"c"}, {"a", "b", "c"})
    cluster.send([view(1, "ann", "", kind=Kind.REFUSE, site="")], lambda _: owner)
    assert other.has_refused("ann")
    finish(cluster.fill(other, partition, snapshot))
    assert listed(standby) == listed(other) == {"a", "b", "c"}
    assert other.sizes()["readers"] == standby.sizes()["readers"] == 1


@pytest.mark.parametrize(("partitions", "apart"), [(2, False), (4, True), (7, False), (7, True)])
def test_a_snapshot_moves_to_any_number_of_partitions(partitions, apart):
    audience, before = Audience(3), Engine(SETTINGS, key=KEY)
    for _ in range(40):
        audience.show(lists_of(before.process(routed(audience.advance(2)))))
    placed = list(repartition(before.snapshot(), PARTITIONS, partitions, apart=apart))
    after = new_engine(partitions)
    after.restore(chunk for partition, chunk in placed if partition is None)
    assert after.partitions.absent == set(range(partitions * apart))
    for absent in sorted(after.partitions.absent):
        finish(after.partitions.load(absent, (chunk for partition, chunk in placed if partition == absent)))
        after.partitions.admit(absent)
    for partition in range(partitions):
        assert {row["reader_key"] % partitions for row in readers_in(after, partition).values()} == {partition}
    events = audience.advance(20)
    result, wanted = after.process(routed(events, partitions)), before.process(routed(events))
    assert result.outcomes["verdict"].tolist() == wanted.outcomes["verdict"].tolist()
    assert lists_of(result) == lists_of(wanted)
    assert after.digest() == before.digest()


@pytest.mark.parametrize(("partitions", "kept"), [(2, 3), (4, 3), (8, 0)])
def test_a_reader_of_format_1_is_never_put_into_a_wrong_partition(partitions, kept):
    before = Engine(SETTINGS, key=KEY)
    before.process(routed(visits(0, ann="ab", bob="ab", cy="ab")))
    before._state.readers.rows["reader_key"][:4] = 0
    chunks = repartition(before.snapshot(), PARTITIONS, partitions, apart=False)
    after = new_engine(partitions)
    after.restore(chunk for _, chunk in chunks)
    assert after.sizes()["readers"] == kept


def test_a_model_that_keeps_sessions_is_refused():
    with pytest.raises(UserError, match=r"session-knn .* `kafka.reader_copies`"):
        Engine(Settings(models=("session-knn",))).partitions.divide(PARTITIONS)
