"""What every log promises."""

import asyncio
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextread.streams.intake import Intake
from nextread.streams.log.partition import Partition, Records, longs, skip_gap
from nextread.streams.tools.tail import tail


class Contract:
    def test_records_are_read_from_any_offset_in_order_with_their_keys_and_the_time_of_writing(self, session):
        topic = session.create()
        before_ms = time.time() * 1000 - 1
        session.run(
            session.log.append(topic, [b"a", b"b", b"c", b""], keys=[b"k", b"", b"k", b"l"], partitions=[0] * 4)
        )
        session.run(session.log.append(topic, []))
        assert session.run(session.log.bounds(topic)) == (0, 4)

        reading = session.read(topic, start=lambda _: 1)
        reading.until(lambda: reading.caught_up)

        got = [(each.offset, each.key, each.value) for each in reading.records]
        assert got == [(1, None, b"b"), (2, b"k", b"c"), (3, b"l", b"")]
        assert all(before_ms <= each.timestamp <= time.time() * 1000 for each in reading.records)

    def test_a_topic_has_an_id_that_names_its_sources_and_a_missing_one_has_no_partitions(self, session):
        topic = session.create()
        described = session.run(session.log.describe([topic, f"{topic}-missing"]))
        assert [each.partitions for each in described.values()] == [1, 0]
        reading = session.read(topic)
        reading.until(lambda: reading.caught_up)
        assert [partition.source for partition in reading.partitions] == [f"{topic}/0/{described[topic].id}"]

    def test_a_reader_whose_records_were_trimmed_rings_and_goes_on_from_the_first_that_is_left(self, session):
        topic = session.create()
        session.run(session.log.append(topic, [b"0", b"1", b"2"], partitions=[0] * 3))
        session.run(session.log.trim(topic, 2))
        assert session.run(session.log.bounds(topic)) == (2, 3)
        assert session.run(session.log.ends(topic, [0])) == [3]
        reading = session.read(topic)
        reading.until(lambda: reading.caught_up)
        assert reading.values == [b"2"]
        assert "2 records of" in session.alarms["gap"]

    @pytest.mark.parametrize(("last", "values"), [(None, [b"0", b"1"]), (1, [b"1"])])
    def test_tail_ends_on_a_partition_that_is_cut_back_meanwhile(self, session, monkeypatch, last, values):
        topic = session.create()
        session.run(session.log.append(topic, [b"0", b"1"]))

        async def bounds_before(*_, **__):
            return 0, 4

        async def read():
            batches = tail(session.log, topic, last=last, follow=False)
            return [record.value async for records in batches for record in records]

        monkeypatch.setattr(session.log, "bounds", bounds_before)
        assert session.run(read()) == values

    def test_a_partition_that_was_cut_back_rings_once_holds_nothing_back_and_is_read_on_from_its_offset(self, session):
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

    def test_a_backlog_comes_whole_and_in_order(self, session):
        topic = session.create()
        values = [b"%06d" % number * 100 for number in range(10_000)]
        session.run(session.log.append(topic, values, partitions=[0] * len(values)))
        reading = session.read(topic)
        reading.until(lambda: reading.caught_up)
        assert reading.values == values

    def test_a_reader_that_waits_gets_what_many_callers_append_at_once(self, session):
        topic = session.create()
        values = [b"%d" % number for number in range(500)]

        async def read(reader):
            taken = []
            while len(taken) < len(values):
                await reader.poll()
                taken += reader.partitions[0].take(1_000).values
            reader.close()
            return taken

        async def append_and_read():
            reading = asyncio.create_task(read(session.log.read([topic], lambda _: 0, skip_gap)))
            intake = Intake(session.log, topic)
            await asyncio.gather(*(intake.append([value], None) for value in values))
            assert await session.log.bounds(topic) == (0, len(values))
            return await reading

        assert session.run(append_and_read()) == values


class TestKafka(Contract):
    pass


class TestSqlite(Contract):
    @pytest.fixture
    def session(self, folder_session):
        return folder_session

    def test_a_backlog_does_not_fill_memory_while_nobody_takes_it(self, session):
        topic = session.create()
        session.run(session.log.append(topic, [b"%06d" % number * 100 for number in range(40_000)]))
        reading = session.read(topic)
        for _ in range(100):
            session.run(reading.reader.poll())
        assert 0 < reading.partitions[0].held < 10_000


@given(st.lists(st.tuples(st.sampled_from(["receive", "skip", "take"]), st.integers(1, 5))))
def test_the_position_is_never_past_a_record_that_was_not_taken(steps):
    partition, waiting = Partition("topic", 0, "id"), []
    for step, count in steps:
        if step == "receive":
            offsets = list(range(partition.fetched + 1, partition.fetched + 1 + count))
            partition.receive(Records(longs(offsets), longs([0] * count), [None] * count, [b""] * count))
            waiting += offsets
        elif step == "skip":
            partition.skip_to(partition.fetched + count)
        else:
            assert list(partition.take(count).offsets) == waiting[:count]
            del waiting[:count]
        assert partition.position <= waiting[0] if waiting else partition.position == partition.fetched
