from nextread.streams.kafka import batches
from nextread.streams.kafka.reader import Partition


def at(offset, batch):
    return offset.to_bytes(8) + batch[8:]


def test_records_are_taken_from_the_position_on_and_a_batch_cut_short_waits_for_the_next_fetch():
    [three] = batches.keyed([b""] * 3, [b"a", b"b", b"c"], 1, "lz4")
    partition = Partition("impressions", 0, "source", 11, report=None)
    partition.receive(at(10, three[0]) + at(20, three[0]) + at(23, three[0])[:-1], [])
    assert [(record.offset, record.value) for record in partition.take(3)] == [(11, b"b"), (12, b"c"), (20, b"a")]
    assert (partition.position, partition.fetched) == (21, 23)
    assert len(partition.take(3)) == 2
    assert partition.position == 23


def test_a_batch_that_cannot_be_unpacked_is_reported_and_loses_no_other():
    fields = b"\0\0\0\x01\x02x\x02\x02\xff\x00"  # no key, the value x, and a header whose name is no UTF-8
    faulty, reports = batches._seal(memoryview(bytes([2 * len(fields)]) + fields), 1, "none"), []
    partition = Partition("impressions", 0, "source", 0, reports.append)
    partition.receive(at(0, batches.single(b"a")) + at(1, faulty) + at(2, batches.single(b"b")), [])
    assert [record.value for record in partition.take(9)] == [b"a", b"b"]
    assert ["impressions/0 below offset 2" in report for report in reports] == [True]
