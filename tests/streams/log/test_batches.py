import pytest
from aiokafka.partitioner import DefaultPartitioner
from aiokafka.record.memory_records import MemoryRecords
from hypothesis import given
from hypothesis import strategies as st

from nextread.streams.log import batches
from nextread.streams.records import MAX_RECORD_BYTES


def opened(data):
    batch = MemoryRecords(data).next_batch()
    assert batch.validate_crc()
    records = list(batch)
    assert [record.offset for record in records] == list(range(batch.next_offset))
    return [(record.key, record.value) for record in records]


@given(
    st.lists(st.tuples(st.binary(min_size=1, max_size=70), st.binary(max_size=200)), min_size=1, max_size=80),
    st.integers(1, 9),
    st.sampled_from(["none", "gzip", "snappy", "lz4", "zstd"]),
)
def test_records_read_back_in_order_from_the_partition_that_kafkas_own_producer_picks(records, count, compression):
    [by_partition], numbers = batches.keyed(*zip(*records, strict=True), count, compression), list(range(count))
    for partition in numbers:
        own = [record for record in records if DefaultPartitioner()(record[0], numbers, numbers) == partition]
        assert (opened(by_partition[partition]) if partition in by_partition else []) == own


def test_many_records_are_cut_into_batches_that_a_broker_takes():
    values = [b"%06d" % number * 70 for number in range(5_000)]
    cut = [by_partition[0] for by_partition in batches.keyed([b""] * 5_000, values, 1, "none")]
    assert max(map(len, cut)) < MAX_RECORD_BYTES + 100
    assert [record for batch in cut for record in opened(batch)] == [(None, value) for value in values]


@pytest.mark.parametrize("size", [0, 57, 58, 64, 8_192, 600_000])
def test_a_single_record_of_any_size_reads_back(size):
    assert opened(batches.single(b"x" * size)) == [(None, b"x" * size)]
