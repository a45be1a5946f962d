import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextread.config.settings import Settings
from nextread.events.context import context_value
from nextread.events.decode import Decoder
from nextread.events.fates import IGNORED_REASONS, REJECTED_REASONS
from nextread.events.kinds import Kind
from nextread.events.presets import PRESETS
from nextread.events.views import BY_URL, CONSENTED, TEXT_FIELDS, context_code, text_key

NOON = 1_714_564_800_000
GOOD = {"reader": "ann", "article": "storm", "ts": NOON}
PAGE = {"reader": "ann", "url": "https://daily.example/storm", "ts": NOON}


def rows_of(decoded):
    """Each view in a form that does not depend on its batch."""
    views = decoded.views
    numbers = (views.rows[name].tolist() for name in ("ts", "event", "list", "context", "kind", "flags"))
    return list(zip(*map(views.column, TEXT_FIELDS), *numbers, strict=True))


def test_every_field_arrives(decode):
    more = {"site": "daily", "id": 9, "category": "weather", "title": "Storm\n hits", "device": "Phone", "region": 7}
    decoded = decode(GOOD | more | {"url": "https://daily.example/s?utm_medium=x", "referrer": "https://www.t.co/a"})
    context = [context_code(value) for value in ("mobile", "", "7", "t.co")]
    texts = ("daily", "ann", "storm", "weather", "https://daily.example/s", "Storm hits", "", "", "")
    assert rows_of(decoded) == [(*texts, NOON, text_key("9"), 0, context, Kind.IMPRESSION, 0)]


def test_ids_are_text_and_the_site_has_a_default(decode):
    views = decode(*(GOOD | {"article": article} for article in (7, "7", 7.0, " 7 ")), GOOD | {"site": ""}).views
    assert views.column("article") == ["7", "7", "7", "7", "storm"]
    assert set(views.column("site")) == {"default"}


@pytest.mark.parametrize(
    "ts",
    [
        *(NOON, str(NOON), NOON + 0.5, NOON // 1000, NOON / 1000, NOON * 1000, NOON * 10**6, f"{NOON}.0"),
        *("2024-05-01T12:00:00Z", "2024-05-01 12:00:00", "2024-05-01T17:30:00.00+05:30", "2024-05-01t12:00z"),
        *("2024-05-01 12:00:00.000000123 UTC", "2024-05-01 14:00:00.000 +0200", "2024/05/01 12:00:00"),
    ],
)
def test_a_time_in_any_unambiguous_form(decode, ts):
    assert decode(GOOD | {"ts": ts}).views.rows["ts"].tolist() == [NOON]
    assert decode(GOOD | {"ts": ts}, GOOD).views.rows["ts"].tolist() == [NOON, NOON]


def test_on_kafka_a_missing_time_is_the_records_and_a_far_one_is_left_to_correct(decode):
    events = (b"?", {"article": "storm"}, GOOD | {"ts": "9999-01-01T00:00:00Z"})
    decoded = decode(*events, record_ms=np.array([1, NOON + 5, 3]))
    assert decoded.views.rows["ts"].tolist() == [NOON + 5, 253_370_764_800_000]
    assert [fault.reason for fault in decode(*events).rejected] == ["bad_json", "bad_time", "bad_time"]


@pytest.mark.parametrize(
    ("record", "reason", "detail"),
    [
        (None, "empty", "no value"),
        (b" ", "empty", "no value"),
        (b"null", "bad_json", "no JSON object"),
        (b"[1]", "bad_json", "no JSON object"),
        (json.dumps(GOOD).encode() * 2, "bad_json", "trailing"),
        (b'{"article": "\xff"}', "bad_encoding", "UTF-8"),
        (b'{"article": "\\ud800"}', "bad_json", "JSON"),
        pytest.param(b'{"article": ' + b"[" * 100_000, "bad_json", "nested", id="deep"),
        (GOOD | {"extra": "x" * 900_000}, "too_large", "262,144"),
        (b"\0\0\0\0\1\x06ann", "bad_frame", "schema_registry"),
        (GOOD | {"reader": "r" * 1025}, "too_long", "reader has 1,025"),
        (GOOD | {"site": "s" * 256}, "too_long", "255"),
        (PAGE | {"url": "https://daily.example/" + "x" * 2000}, "too_long", "URL"),
        (GOOD | {"article": ["storm"]}, "bad_field", "a list"),
        (GOOD | {"article": True}, "bad_field", "True"),
        (GOOD | {"reader": 1.5}, "bad_field", "1.5"),
        (GOOD | {"id": {}}, "bad_field", "an object"),
        (GOOD | {"article": None}, "no_article", "article or url"),
        (PAGE | {"url": "javascript:alert(1)"}, "bad_url", "http(s)"),
        (PAGE | {"url": "/storm"}, "bad_url", "hosts"),
        *((GOOD | {"ts": ts}, "bad_time", "ISO 8601") for ts in (0, -5, 10**30, 1e300, True, [], "1970-01-01")),
        *((GOOD | {"ts": ts}, "bad_time", ts) for ts in ("01/02/2024", "1.71456E+12", "soon")),
    ],
)
def test_a_faulty_record_is_named_and_costs_no_other(decode, record, reason, detail):
    decoded = decode(GOOD | {"article": 1}, record, GOOD)
    [fault] = decoded.rejected
    assert (fault.index, fault.reason) == (1, reason)
    assert detail in fault.detail
    assert len(fault.detail) < 200
    assert decoded.views.column("article") == ["1", "storm"]


def test_a_faulty_title_or_category_does_not_lose_the_view(decode):
    views = decode(GOOD | {"title": {}, "category": "c" * 5000, "device": []}, GOOD | {"title": "t" * 5000}).views
    assert (views.column("title"), views.column("category")) == (["", "t" * 500], ["", ""])


@pytest.mark.parametrize(
    "reader", [0, "0", None, "", "null", "NULL", "undefined", "(not set)", "00000000-0000-0000-0000-000000000000"]
)
def test_a_placeholder_is_no_reader(decode, reader):
    assert decode(GOOD | {"reader": reader}, GOOD).views.column("reader") == ["", "ann"]


def test_g1_has_no_placeholders_and_hides_its_sessions(decode):
    click = {"user_id": 0, "click_article_id": 5, "click_timestamp": NOON, "session_id": 1, "session_size": 2}
    assert decode(click, format="g1").views.column("reader") == ["0"]
    assert not [name for name in Decoder(Settings(format="g1")).format.names if "session" in name]


def test_consent_on_a_view(decode):
    views = decode(GOOD | {"consent": False}, GOOD | {"consent": True}, GOOD).views
    assert views.column("reader") == ["", "ann", "ann"]
    assert views.rows["flags"].tolist() == [0, CONSENTED, 0]


def test_clicks_come_by_topic_or_name_a_list_and_a_landing_is_an_impression(decode):
    landing = PAGE | {"url": "https://daily.example/storm?nr_list=b-1"}
    events = (b"", GOOD, GOOD, GOOD | {"list": "a-1"}, landing)
    rows = decode(*events, clicks=np.array([False, False, True, False, False])).views.rows
    assert rows["kind"].tolist() == [Kind.IMPRESSION, Kind.CLICK, Kind.CLICK, Kind.IMPRESSION]
    assert rows["list"].tolist() == [0, 0, text_key("a-1"), text_key("b-1")]


def test_a_url_names_the_article_only_where_there_is_no_id(decode):
    front, login = ({"url": f"https://daily.example/{path}"} for path in ("", "login"))
    decoded = decode(PAGE, PAGE | GOOD, PAGE | front, PAGE | login, GOOD | front, GOOD | login)
    assert decoded.views.column("article") == ["daily.example/storm", "storm", "storm"]
    assert decoded.views.column("url") == [PAGE["url"], PAGE["url"], front["url"]]  # the catalogue judges by it
    assert decoded.views.rows["flags"].tolist() == [BY_URL, 0, 0]
    assert decoded.ignored == {"front_page": 1, "not_article": 2}


def test_each_site_reads_urls_by_its_own_pattern(decode):
    events = [PAGE | {"site": site, "url": "https://daily.example/a/7"} for site in ("daily", "other", "daily")]
    decoded = decode(*events, config="sites.daily.article_pattern = '/a/(\\d+)'")
    assert decoded.views.column("article") == ["7", "daily.example/a/7", "7"]


def test_an_anonymous_view_referred_by_its_own_article_is_a_reload(decode):
    again = PAGE | {"referrer": "http://www.daily.example/storm/?utm_source=x"}
    elsewhere = PAGE | {"reader": None, "referrer": "https://daily.example/derby"}
    decoded = decode(again | {"reader": None}, again | {"consent": False}, again, elsewhere, GOOD | {"reader": None})
    assert (decoded.ignored, decoded.sources.tolist()) == ({"reload": 2}, [2, 3, 4])


def test_the_user_agent_tells_bots_devices_and_systems(decode):
    phone = "Mozilla/5.0 (Linux; Android 10; CUBOT X30) AppleWebKit/537.36 Chrome/120.0 Mobile Safari/537.36"
    agents = ("Mozilla/5.0 (compatible; Googlebot/2.1)", "curl/8.5", phone)
    decoded = decode(*(GOOD | {"user_agent": agent} for agent in agents))
    assert decoded.ignored == {"bot": 2}
    assert decoded.views.rows["context"].tolist() == [[context_code("mobile"), context_code("android"), 0, 0]]


@pytest.mark.parametrize("referrer", ["https://www.google.com/search?q=storm", "Google.com", "www.google.com/"])
def test_a_referrer_is_its_host(referrer):
    assert context_value("referrer", referrer) == "google.com"


def test_a_large_batch_keeps_the_places_of_its_records(decode):
    events = [GOOD | {"article": index} if index % 1000 else b"?" for index in range(9000)]
    decoded = decode(*events, clicks=np.arange(9000) % 2 == 0)
    assert [fault.index for fault in decoded.rejected] == list(range(0, 9000, 1000))
    assert decoded.views.column("article") == list(map(str, decoded.sources))
    assert ((decoded.views.rows["kind"] == Kind.CLICK) == (decoded.sources % 2 == 0)).all()
    assert not len(decode().views)


LEAVES = st.sampled_from(
    [
        *(None, True, False, 0, 1, 1.5, 10**25, NOON, "", "0", "x", "{", "[1]", "2024-05-01 12:00:00", "Robot"),
        *("https://daily.example/a", "https://daily.example/", "/a", "page_location", "deny_all", "Analytics"),
    ]
)
KEYS = st.sampled_from(["page", "url", "simple", "25", "57", "key", "value", "data", "ints", "3", "consent"])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3))
URL = PAGE["url"]
SOUND = {
    "native": PAGE,
    "g1": {"user_id": 1, "click_article_id": 2, "click_timestamp": NOON},
    "snowplow": {"event": "page_view", "page_url": URL, "collector_tstamp": NOON},
    "segment": {"type": "page", "properties": {"url": URL}, "timestamp": NOON},
    "rudderstack": {"type": "page", "context": {"page": {"url": URL}}, "receivedAt": NOON},
    "ga4": {
        "event_name": "page_view",
        "event_timestamp": NOON * 1000,
        "event_params": [{"key": "page_location", "value": {"string_value": URL}}],
    },
    "parsely": {"action": "pageview", "url": URL, "ts_action": NOON},
    "plista": {"type": "impression", "context": {"simple": {"25": 1}}, "timestamp": NOON},
}


@pytest.mark.parametrize("format", PRESETS)
@settings(max_examples=60)
@given(data=st.data())
def test_no_record_breaks_the_decoder_or_changes_its_neighbours(format, data):
    decoder = Decoder(Settings(format=format))
    damage = st.dictionaries(st.sampled_from(decoder.format.names), VALUES, max_size=3)
    record = damage.map(lambda fields: json.dumps(SOUND[format] | fields).encode()) | st.binary(max_size=8)
    values = [json.dumps(SOUND[format]).encode(), *data.draw(st.lists(record, max_size=4))]
    together, alone = decoder.decode(values), [decoder.decode([value]) for value in values]
    assert len(alone[0].views) == 1
    assert rows_of(together) == [row for each in alone for row in rows_of(each)]
    assert [fault.reason for fault in together.rejected] == [fault.reason for each in alone for fault in each.rejected]
    assert len(together.views) + together.ignored.total() + len(together.rejected) == len(values)
    assert {*together.ignored, *(fault.reason for fault in together.rejected)} <= {*IGNORED_REASONS, *REJECTED_REASONS}
