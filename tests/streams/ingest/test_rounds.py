import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nextread.events.clocks import STAMP
from nextread.events.views import Views
from nextread.streams.ingest.rounds import Partitioner, Reassembler, Round, first_position, route
from nextread.streams.records import MAX_WRITTEN_BYTES, decode

SOURCES, PARTITIONS = ["impressions/0/a", "impressions/1/a"], 3


def partitioner_at(offset):
    partitioner = Partitioner(1)
    partitioner.sources, partitioner.sent = SOURCES, [offset, offset]
    return partitioner


def merged(partitioner, end, title=""):
    """The two sources' records in turn, up to the offset `end` of each."""
    places = [(lane, offset) for offset in range(partitioner.sent[0], end) for lane in (0, 1)]
    views = Views.of(
        [
            {
                "reader": f"r{offset % 7}",
                "article": f"{lane}-{offset}",
                "title": title and f"{title}{lane}{offset}",
                "position": first_position(SOURCES[lane]) + offset,
            }
            for lane, offset in places
        ]
    )
    views.key_readers(0)
    stamps = np.zeros(len(places), STAMP)
    stamps["source"], stamps["offset"] = np.array(places).T
    route(views, PARTITIONS)
    return views, stamps


def deal(partitioner, end, title=""):
    return list(partitioner.split(*merged(partitioner, end, title), [end, end], range(PARTITIONS)))


def hand_over(reassembler, start, end):
    partitioner = partitioner_at(start)
    views, stamps = merged(partitioner, end)
    share = reassembler.take_share(partitioner.spans([end, end]), Round(views, stamps["record_ms"]), PARTITIONS)
    assert len(share.record_ms) == len(share.views)
    return share.views.column("article")


class Topic:
    def __init__(self):
        self.reassembler, self.offset = Reassembler({partition: {} for partition in range(PARTITIONS)}), 0

    def write(self, rounds, partitions=range(PARTITIONS)):
        for parts in rounds:
            for partition in partitions:
                self.reassembler.add(partition, self.offset, decode(parts[partition]))
            self.offset += 1

    def articles(self, **options):
        return [article for whole in self.reassembler.take(**options) for article in whole.views.column("article")]


def expected(start, end):
    return [f"{lane}-{offset}" for offset in range(start, end) for lane in (0, 1)]


def test_a_round_waits_for_all_its_parts_and_comes_out_in_ingests_order():
    topic, partitioner = Topic(), partitioner_at(0)
    rounds = deal(partitioner, 20) + deal(partitioner, 40)
    topic.write(rounds, [2, 0])
    assert topic.articles() == []
    topic.write(rounds, [1])
    assert topic.articles() == expected(0, 40)
    assert topic.reassembler.locate(first_position(SOURCES[1]) + 7) == (SOURCES[1], 7)


@given(st.lists(st.tuples(st.integers(1, 9), st.sets(st.integers(0, PARTITIONS - 1)), st.integers(0, 20)), max_size=8))
def test_each_view_comes_out_once_however_ingest_crashes_and_repeats_itself(crashes):
    topic, durable, taken = Topic(), 0, []
    for size, reached, back in crashes:
        partitioner = partitioner_at(max(durable - back, 0))
        topic.write(deal(partitioner, partitioner.sent[0] + size))
        durable = max(durable, partitioner.sent[0])
        topic.write(deal(partitioner, partitioner.sent[0] + size), reached)  # it dies with some parts written
        taken += topic.articles(incomplete=size % 2 == 0)
    topic.write(deal(partitioner_at(durable), 200))
    assert sorted(taken + topic.articles(incomplete=True)) == sorted(expected(0, 200))


@given(st.lists(st.tuples(st.integers(1, 9), st.sets(st.integers(0, PARTITIONS - 1)), st.integers(0, 20)), max_size=8))
def test_each_view_comes_out_once_when_rounds_that_are_handed_over_repeat_those_of_the_topic(crashes):
    topic, durable, taken = Topic(), 0, []
    for size, reached, back in crashes:
        topic.write(deal(partitioner_at(durable), durable + size), reached)
        taken += topic.articles(incomplete=True)
        start = max(durable - back, 0)
        taken += hand_over(topic.reassembler, start, start + size // 2 + 1)
        durable = max(durable, start + size // 2 + 1)
    assert sorted(taken + hand_over(topic.reassembler, durable, 200)) == sorted(expected(0, 200))


def test_a_round_that_is_handed_over_gives_each_worker_the_views_that_its_parts_would():
    for own in ([0], [1, 2]):
        topic = Topic()
        topic.reassembler = Reassembler({partition: {} for partition in own})
        topic.write(deal(partitioner_at(0), 30), own)
        assert [] != hand_over(Reassembler({partition: {} for partition in own}), 0, 30) == topic.articles()


def test_a_round_may_be_handed_over_only_once_all_that_was_sent_before_it_has_been_taken():
    topic, sent = Topic(), dict.fromkeys(SOURCES, 10)
    rounds = deal(partitioner_at(0), 10)
    topic.write(rounds, [0, 1])
    topic.articles(incomplete=True)
    assert not topic.reassembler.has_taken(sent)
    topic.write(rounds, [2])
    topic.articles()
    assert topic.reassembler.has_taken(sent)


def test_source_offsets_never_jump_over_a_round_that_was_lost():
    topic, partitioner = Topic(), partitioner_at(0)
    first, _, third = deal(partitioner, 10), deal(partitioner, 20), deal(partitioner, 30)
    topic.write(first + third)
    assert topic.articles() == expected(0, 10)
    assert topic.reassembler.progress()[1][0] == dict.fromkeys(SOURCES, 10)
    topic.write(deal(partitioner_at(10), 30))
    assert topic.articles() == expected(10, 30)


def test_a_round_too_large_for_a_record_is_split_and_each_half_moves_the_source_offsets_only_past_itself():
    topic, rounds = Topic(), deal(partitioner_at(0), 2_000, title="x" * 1_000)
    assert max(len(part) for parts in rounds for part in parts.values()) <= MAX_WRITTEN_BYTES
    topic.write(rounds[:1])
    taken = topic.articles()
    assert 0 < len(taken) == sum(topic.reassembler.progress()[1][0].values()) < 4_000
    topic.write(rounds[1:])
    assert taken + topic.articles() == expected(0, 2_000)


def test_an_anonymous_click_and_its_landing_meet_in_one_partition_and_other_anonymous_views_spread():
    pairs = Views.of([{"list": f"l{at // 2}", "event": f"e{at}", "position": at} for at in range(40)])
    loose = Views.of([{"position": at} for at in range(40)])
    route(pairs, 4)
    route(loose, 4)
    assert pairs.rows["partition"][::2].tolist() == pairs.rows["partition"][1::2].tolist()
    assert np.bincount(loose.rows["partition"]).tolist() == [10] * 4
