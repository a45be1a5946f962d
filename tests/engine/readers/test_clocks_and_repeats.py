"""Readers whose clocks are wrong, event ids that come twice, and articles that were read before."""

import pytest
from aiohttp.test_utils import make_mocked_request

from nextread.config.settings import Settings
from nextread.config.sites import Site
from nextread.engine.metrics.activity import Activity
from nextread.engine.outcomes import Verdict
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.models.registry import model_classes
from nextread.serving.metrics import Metrics
from tests.support.engines import batch, engine_for, items, lists, lists_of, scores, view, visits


@pytest.mark.parametrize("minutes_behind", [11, 61, 9 * 60, 30 * 24 * 60])
def test_a_session_holds_however_far_its_readers_clock_is_behind(minutes_behind):
    engine = engine_for("most-read")
    records = []
    for minute, article in enumerate("abc"):
        records += [view(minute, "ann", article), view(minute, "", "d"), view(minute - minutes_behind, "slow", article)]
    result = engine.process(batch(records))
    assert (result.ranks[2::3, 0] >= 0).tolist() == [False, True, True]
    assert result.shown[8, 0] == 1
    assert lists_of(result)[-1]["items"] == ["d"]
    restored = engine_for("most-read")
    restored.restore(engine.snapshot())
    assert items(restored, reader="slow") == ["d"]

    activity = Activity(Settings())
    activity.observe(result)
    text = Metrics(Settings(), lambda: engine, activity).get(make_mocked_request("GET", "/metrics"), True).body
    assert b'nextread_skewed_views_total{site="default"} 3.0' in text


def test_readers_whose_event_ids_collide_each_count_once():
    engine = engine_for("most-read")
    records = [view(0, reader, "a", event="same") for reader in ("ann", "bob", "cy")]
    result = engine.process(batch(records * 2))
    assert result.outcomes["resent"].tolist() == [False] * 3 + [True] * 3
    assert scores(engine) == {"a": 3}


def test_workers_agree_on_what_a_resent_event_says():
    owner, replica = (engine_for("most-read", site=Site(exclude_categories=("ads",))) for _ in range(2))
    for category in ("", "ads"):
        result = owner.process(batch([view(0, "", "a", event="1", category=category), view(0, "", "b")]))
        replica.apply(ReplicatedBatch.unpack(result.replicated().pack()))
    assert result.outcomes["verdict"][0] == Verdict.DUPLICATE
    assert items(owner) == items(replica)
    assert owner.digest() == replica.digest()


@pytest.mark.parametrize("model", sorted(model_classes()))
def test_what_was_read_on_an_earlier_visit_comes_last(model):
    engine = engine_for(model)
    engine.process(batch([*visits(0, **{f"r{at}": "abcd" for at in range(12)}), view(1, "back", "b")]))
    [record] = lists(engine, [view(41, "back", "a")])
    assert sorted(record["items"][:2]) == ["c", "d"]
    assert record["items"][2:] == items(engine, reader="back")[2:] == ["b"]
    assert "b" not in items(engine, reader="back", n=2)
    assert "b" not in items(engine, reader="back", exclude=["b"])


def test_it_takes_its_own_place_once_the_sites_readers_return_to_what_they_read():
    engine = engine_for("transitions")
    readers = [f"r{at}" for at in range(12)]
    engine.process(batch([*visits(0, **dict.fromkeys(readers, "abcd")), view(1, "back", "b")]))
    engine.process(batch(visits(40, **dict.fromkeys(readers, "ab"))))
    restored = engine_for("transitions")
    restored.restore(engine.snapshot())
    assert items(restored, reader="back", article="a")[0] == "b"
