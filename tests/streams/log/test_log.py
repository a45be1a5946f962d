"""What every log promises."""

import asyncio
import time
from collections import defaultdict

import pytest
from aiokafka.partitioner import DefaultPartitioner
from hypothesis import given
from hypothesis import strategies as st

from nextread.streams.log.partition import Partition, Records
from tests.support.waiting import wait_until


def test_records_are_read_from_any_offset_in_order_with_their_keys_and_the_time_of_writing(session):
    topic = session.create(partitions=2)
    before_ms = time.time() * 1000 - 1
    session.run(
        session.log.append(topic, [b"a", b"b", b"c", b""], keys=[b"k", b"", b"k", b"l"], partitions=[0, 1, 0, 0])
    )
    assert [session.run(session.log.bounds(topic, number)) for number in (0, 1)] == [(0, 3), (0, 1)]

    reading = session.read(topic, start=lambda source: 1 if f"{topic}/0/" in source else 0)
    reading.until(lambda: reading.caught_up)

    got = sorted((each.partition, each.offset, each.key, each.value) for each in reading.records)
    assert got == [(0, 1, b"k", b"c"), (0, 2, b"l", b""), (1, 0, None, b"b")]
    assert all(before_ms <= each.timestamp <= time.time() * 1000 for each in reading.records)


def test_a_key_goes_to_the_partition_that_kafkas_own_producer_picks(session):
    topic = session.create(partitions=7)
    keys = [b"reader-%d" % number for number in range(200)]
    session.run(session.log.append(topic, keys, keys=keys))
    reading = session.read(topic)
    reading.until(lambda: len(reading.records) == len(keys))
    numbers = list(range(7))
    assert all(each.partition == DefaultPartitioner()(each.key, numbers, numbers) for each in reading.records)


def test_a_reader_whose_records_were_trimmed_rings_and_goes_on_from_the_first_that_is_left(session):
    topic = session.create()
    session.run(session.log.append(topic, [b"0", b"1", b"2"], partitions=[0] * 3))
    session.run(session.log.trim(topic, 2))
    assert session.run(session.log.bounds(topic)) == (2, 3)
    reading = session.read(topic)
    reading.until(lambda: reading.caught_up)
    assert reading.values == [b"2"]
    assert "2 records of" in session.alarms["gap"]


def test_a_partition_that_was_cut_back_rings_once_holds_nothing_back_and_is_read_on_from_its_offset(session):
    topic = session.create()
    session.run(session.log.append(topic, [b"0", b"1"]))
    reading = session.read(topic, start=lambda _: 4)
    reading.until(lambda: "gap" in session.alarms)
    assert "back from offset 4 to 2" in session.alarms["gap"]
    assert reading.caught_up
    session.run(session.log.append(topic, [b"2"]))
    reading.until(lambda: reading.partitions[0].end == 3)
    session.run(session.log.append(topic, [b"3", b"4"]))
    reading.until(lambda: reading.values)
    assert (reading.values, session.activity.incidents["gap"], list(session.alarms)) == ([b"4"], 1, ["gap"])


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


@given(st.lists(st.tuples(st.sampled_from(["receive", "skip", "take"]), st.integers(1, 5))))
def test_the_position_is_never_past_a_record_that_was_not_taken(steps):
    partition, waiting = Partition("topic", 0, "id"), []
    for step, count in steps:
        if step == "receive":
            offsets = list(range(partition.fetched + 1, partition.fetched + 1 + count))
            partition.receive(Records(offsets, [0] * count, [None] * count, [b""] * count))
            waiting += offsets
        elif step == "skip":
            partition.skip_to(partition.fetched + count)
        else:
            assert partition.take(count).offsets == waiting[:count]
            del waiting[:count]
        assert partition.position <= waiting[0] if waiting else partition.position == partition.fetched
