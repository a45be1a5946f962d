"""`shown` events and goals, natively and as trackers send them."""

import json

import pytest

from nextread.events.kinds import Kind
from nextread.events.presets import PRESETS

NOON = 1_714_564_800_000
FRONT_PAGE = "https://daily.example/"
SHOWN = {"type": "shown", "site": "daily", "reader": "r1", "list": "l1", "items": ["a7", "a3"], "ts": NOON}
GOAL = {"type": "goal", "site": "daily", "reader": "r1", "name": "subscribe", "ts": NOON}


def segment(name, **properties):
    page = {"page": {"url": FRONT_PAGE}}
    return {
        "type": "track",
        "event": name,
        "anonymousId": "r1",
        "timestamp": NOON,
        "context": page,
        "properties": properties,
    }


def ga4(name, **parameters):
    texts = [{"key": key, "value": {"string_value": value}} for key, value in parameters.items()]
    return {"event_name": name, "user_pseudo_id": "r1", "event_timestamp": NOON * 1000, "event_params": texts}


def snowplow(action, **fields):
    return {"event": "struct", "se_action": action, "domain_userid": "r1", "collector_tstamp": NOON, **fields}


TRACKED = {
    "segment": (segment("nr_shown", nr_list="l1", nr_items=["a7", "a3"]), segment("nr_goal", nr_goal="subscribe")),
    "ga4": (ga4("nr_shown", nr_list="l1", nr_items="a7,a3"), ga4("nr_goal", nr_goal="subscribe")),
    "snowplow": (snowplow("nr_shown", se_label="l1", se_property="a7,a3"), snowplow("nr_goal", se_label="subscribe")),
}


@pytest.mark.parametrize("clicks", [False, True])
@pytest.mark.parametrize(("format", "events"), [*((name, (SHOWN, GOAL)) for name in PRESETS), *TRACKED.items()])
def test_every_format_reads_them(decode, format, events, clicks):
    views = decode(*events, format=format, clicks=clicks).views
    assert views.rows["kind"].tolist() == [Kind.SHOWN, Kind.GOAL]
    assert views.shown_items(0) == ["a7", "a3"]
    assert [views.column(name) for name in ("reader", "list_id", "goal")] == [["r1"] * 2, ["l1", ""], ["", "subscribe"]]


def test_a_trackers_own_event_can_be_a_goal(decode):
    config = '[formats.segment]\ngoals = [{event = "Order Completed"}]'
    views = decode(segment("Order Completed"), segment("Other"), format="segment", config=config).views
    assert views.column("goal") == ["Order Completed"]


def test_two_blocks_of_one_moment_are_not_one_ga4_event(decode):
    views = decode(ga4("nr_shown", nr_list="l1"), ga4("nr_shown", nr_list="l2"), format="ga4").views
    assert len(set(views.rows["event"])) == 2


@pytest.mark.parametrize(
    ("given", "items"),
    [([7, " a "], ["7", "a"]), ("7, a\\,b", ["7", "a,b"]), (json.dumps(["a", 7]), ["a", "7"]), (7, ["7"]), (None, [])],
)
def test_items_may_be_written_in_several_ways(decode, given, items):
    assert decode(SHOWN | {"items": given}).views.shown_items(0) == items


@pytest.mark.parametrize(
    "faulty",
    [
        *(SHOWN | {"items": items} for items in ([{}], [None], ["a"] * 101, ["a" * 2_000], ["a\x1fb"], "[a", {"a": 1})),
        *(GOAL | {"name": name} for name in (None, ["a"], "a" * 101)),
        SHOWN | {"list": None},
    ],
)
def test_a_faulty_one_is_rejected_alone(decode, faulty):
    decoded = decode(SHOWN, faulty, {"article": "a", "ts": NOON, "items": {}, "name": []})
    assert [fault.index for fault in decoded.rejected] == [1]
    assert decoded.views.rows["kind"].tolist() == [Kind.SHOWN, Kind.IMPRESSION]


def test_a_reader_who_refused_is_left_out(decode):
    assert decode(SHOWN | {"consent": False}, GOAL | {"consent": False}).views.column("reader") == ["", ""]
