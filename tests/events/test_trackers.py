"""What real trackers send beside plain page views: apps, bots' flags, consent, and a page's own events."""

import json

import numpy as np
import pytest

from nextread.events.kinds import Kind
from nextread.events.presets import PRESETS
from nextread.events.views import text_key

NOON = 1_714_564_800_000
URL = "https://daily.example/storm"
SNOWPLOW = {"event": "page_view", "domain_userid": "r1", "page_url": URL, "collector_tstamp": NOON}
SEGMENT = {"type": "page", "anonymousId": "r1", "properties": {"url": URL}, "timestamp": NOON}
NATIVE = {"site": "daily", "reader": "r2", "article": "a1", "ts": NOON}
ANDROID = "Mozilla/5.0 (Linux; Android 14; {}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0 Mobile Safari/537.36"
IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_4 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Mobile/15E148"


@pytest.mark.parametrize("format", PRESETS)
def test_native_views_and_clicks_are_read_in_every_format(decode, format):
    events = [NATIVE | {"type": "view"}, NATIVE | {"list": "l1"}, NATIVE]
    views = decode(*events, format=format, clicks=np.array([False, False, True])).views
    assert views.rows["kind"].tolist() == [Kind.IMPRESSION, Kind.CLICK, Kind.CLICK]
    assert views.rows["list"].tolist() == [0, text_key("l1"), 0]
    assert [views.column(name) for name in ("site", "reader", "article")] == [["daily"] * 3, ["r2"] * 3, ["a1"] * 3]


def test_native_events_keep_their_place_among_a_trackers(decode):
    events = [SNOWPLOW, NATIVE | {"list": "l1"}, SNOWPLOW | {"event": "page_ping"}, {"type": "view"}, SNOWPLOW]
    decoded = decode(*events, NATIVE, NATIVE | {"type": "other"}, format="snowplow")
    assert decoded.views.column("reader") == ["r1", "r2", "r1"]
    assert [fault[:2] for fault in decoded.rejected] == [(3, "no_article")]
    assert decoded.ignored == {"not_view": 3}


def test_a_format_keeps_its_own_events_whose_type_is_view(decode):
    config = '[formats.ours]\nviews = [{type = "view", test = ""}]\narticle = "article"\nreader = "uid"\nts = "at"'
    event = {"type": "view", "article": "a1", "uid": "r1", "at": NOON}
    decoded = decode(event, event | {"test": 1}, format="ours", config=config)
    assert (decoded.views.column("reader"), decoded.ignored) == (["r1"], {"not_view": 1})


def test_an_apps_screens_are_views_of_the_site_that_names_the_app(decode):
    screen = SNOWPLOW | {"event": "unstruct", "event_name": "screen_view", "app_id": "daily-ios"}
    config = '[sites.daily]\napp_ids = ["daily-ios"]'
    decoded = decode(screen, screen | {"page_url": None}, format="snowplow", config=config)
    assert (decoded.views.column("site"), decoded.ignored) == (["daily"], {"not_article": 1})
    config += '\n[formats.snowplow]\narticle = "se_label"'
    by_id = decode(screen | {"page_url": None, "se_label": "a1"}, format="snowplow", config=config)
    assert by_id.views.column("article") == ["a1"]


def test_a_relative_canonical_url_is_of_the_configs_site(decode):
    event = SEGMENT | {"properties": {"url": "/storm"}}
    views = decode(event, format="segment", config='[sites.daily]\nhosts = ["daily.example"]').views
    assert (views.column("site"), views.column("url")) == (["daily"], [URL])


def derived(schema, **data):
    return {"derived_contexts": json.dumps({"data": [{"schema": f"iglu:{schema}/jsonschema/1-0-1", "data": data}]})}


@pytest.mark.parametrize(
    "flag",
    [
        derived("com.snowplowanalytics.snowplow/bot_detection", bot=True),
        derived("nl.basjes/yauaa_context", deviceClass="Desktop", agentClass="Robot"),
        {"contexts_com_snowplowanalytics_snowplow_bot_detection_1": [{"bot": True}]},
        {"contexts_nl_basjes_yauaa_context_1_0_4": [{"agent_class": "Robot Mobile"}]},
        {"useragent": "curl/8.1"},
    ],
)
def test_a_flagged_event_is_a_bots_unless_it_is_allowed(decode, flag):
    human = SNOWPLOW | derived("com.snowplowanalytics.snowplow/bot_detection", bot=False)
    config = '[formats.snowplow]\nnot_bots = [{app_id = "kiosk*"}]'
    decoded = decode(SNOWPLOW | flag, human, SNOWPLOW | flag | {"app_id": "kiosk-1"}, format="snowplow", config=config)
    assert (decoded.sources.tolist(), decoded.ignored) == ([1, 2], {"bot": 1})


@pytest.mark.parametrize(
    ("agent", "is_reader"),
    [
        (ANDROID.format("Pixel 8; wv") + " MetaIAB Facebook", True),
        (ANDROID.format("Pixel 8; wv") + " WhatsApp/2.24", True),
        (ANDROID.format("CUBOT X30; wv") + " Viber/21.0", True),
        (ANDROID.format("Sonic Build/AP3A.240617.008"), True),
        (IPHONE + " Bluesky/1.9", True),
        ("okhttp/5.0.0", True),
        ("WhatsApp/2.24 A", False),
        (IPHONE + " (compatible; Googlebot/2.1; +http://www.google.com/bot.html)", False),
        (ANDROID.format("Moto G") + " Chrome-Lighthouse", False),
    ],
)
def test_a_reader_in_an_app_is_no_bot(decode, agent, is_reader):
    assert len(decode(NATIVE | {"user_agent": agent}).views) == is_reader


@pytest.mark.parametrize(
    ("format", "context"),
    [("segment", {"consent": {"categoryPreferences": {}}}), ("rudderstack", {"trulyAnonymousTracking": True})],
)
def test_a_reader_who_allowed_nothing_is_anonymous(decode, format, context):
    assert decode(SEGMENT | {"context": context}, SEGMENT, format=format).views.column("reader") == ["", "r1"]


@pytest.mark.parametrize("key", ["event_type", "eventType"])
def test_a_refusal_is_read_from_a_column_with_a_full_version(decode, key):
    choice = {"unstruct_event_com_snowplowanalytics_snowplow_consent_preferences_1_0_0": {key: "deny_all"}}
    event = SNOWPLOW | {"event": "unstruct", "event_name": "consent_preferences"} | choice
    assert decode(event, format="snowplow").views.rows["kind"].tolist() == [Kind.REFUSE]
