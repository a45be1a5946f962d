"""What only a log with several partitions, and with topics that others can delete, has to promise."""

import asyncio
from collections import defaultdict

import pytest
from aiokafka.partitioner import DefaultPartitioner

from tests.support.waiting import wait_until


def test_records_go_to_the_partitions_that_are_named(session):
    topic = session.create(partitions=2)
    session.run(session.log.append(topic, [b"a", b"b", b"c"], partitions=[0, 1, 0]))
    assert [session.run(session.log.bounds(topic, number)) for number in (0, 1)] == [(0, 2), (0, 1)]
    assert session.run(session.log.ends(topic, [1, 0])) == [1, 2]
    reading = session.read(topic, start=lambda source: 1 if f"{topic}/0/" in source else 0)
    reading.until(lambda: reading.caught_up)
    assert sorted((each.partition, each.offset, each.value) for each in reading.records) == [(0, 1, b"c"), (1, 0, b"b")]


def test_a_key_goes_to_the_partition_that_kafkas_own_producer_picks(session):
    topic = session.create(partitions=7)
    keys = [b"reader-%d" % number for number in range(200)]
    session.run(session.log.append(topic, keys, keys=keys))
    reading = session.read(topic)
    reading.until(lambda: len(reading.records) == len(keys))
    numbers = list(range(7))
    assert all(each.partition == DefaultPartitioner()(each.key, numbers, numbers) for each in reading.records)


@pytest.mark.parametrize("polling", [False, True], ids=["between two polls", "while it is polled"])
def test_records_of_a_topic_that_was_made_again_are_never_taken_for_the_old_ones(session, broker, polling):
    topic = session.create()
    broker.produce(topic, [b"old"] * 3)
    reading = session.read(topic)
    reading.until(lambda: reading.caught_up)

    def make_again():
        broker.delete(topic)
        wait_until(lambda: topic not in broker.topics())
        broker.create(topic)
        broker.produce(topic, [b"new"] * 5)

    if polling:
        making = session.runner.get_loop().run_in_executor(None, make_again)
        reading.until(making.done)
    else:
        make_again()
        session.run(asyncio.sleep(2))  # for the client to read on by itself
    reading.until(lambda: len(reading.partitions) == 2 and reading.caught_up)

    old, new = (partition.source for partition in reading.partitions)
    assert reading.by_source == {old: [b"old"] * 3, new: [b"new"] * 5}


def test_a_partition_that_is_not_taken_from_neither_fills_memory_nor_holds_up_the_others(session):
    topic = session.create(partitions=40)
    values = [b"%06d" % number * 100 for number in range(40_000)]
    for partition in (0, 1):
        session.run(session.log.append(topic, values, partitions=[partition] * len(values)))
    reading = session.read(topic)
    taken = defaultdict(list)

    async def take(number):
        while len(taken[number]) < len(values):
            await reading.reader.poll(0.1)
            taken[number] += reading.partitions[number].take(5_000).values if reading.partitions else []

    session.run(take(1))
    assert reading.partitions[0].behind
    assert reading.partitions[0].held < len(values) / 2
    session.run(take(0))
    assert taken == {0: values, 1: values}
