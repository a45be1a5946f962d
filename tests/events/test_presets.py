import json

import pytest

from nextread.errors import UserError
from nextread.events.kinds import Kind
from nextread.events.presets import SNOWPLOW
from nextread.events.views import CONSENTED, context_code, text_key

NOON = 1_714_564_800_000
STORM, DERBY = "https://www.daily.example/storm", "https://www.daily.example/derby"
PAGE = {"type": "page", "anonymousId": "ann", "properties": {"url": STORM}, "timestamp": NOON}


def snowplow(**fields):
    view = {"event": "page_view", "domain_userid": "ann", "page_url": STORM, "collector_tstamp": "2024-05-01 12:00:00"}
    return "\t".join((view | fields).get(name, "") for name in SNOWPLOW.columns).encode()


def entities(schema, **data):
    return json.dumps(
        {"data": [{"schema": "iglu:other", "data": {}}, {"schema": f"iglu:{schema}/1-0-0", "data": data}]}
    )


def unstruct(name, **data):
    return snowplow(event="unstruct", event_name=name, unstruct_event=json.dumps({"data": {"data": data}}))


def test_snowplow_never_reads_the_server_cookie_or_the_device_clock(decode):
    views = decode(
        snowplow(domain_userid="", network_userid="net", dvce_created_tstamp="2020-01-01 00:00:00"),
        snowplow(derived_tstamp="2024-05-01 12:00:01.250123456", app_id="web"),
        format="snowplow",
    ).views
    assert (views.column("reader"), views.column("site")) == (["", "ann"], ["daily.example", "web"])
    assert views.rows["ts"].tolist() == [NOON, NOON + 1250]


def test_snowplow_flags_bots_in_either_form(decode):
    flat = {"event": "page_view", "page_url": STORM, "collector_tstamp": NOON}
    decoded = decode(
        snowplow(derived_contexts=entities("com.iab.snowplow/spiders_and_robots", spiderOrRobot=True)),
        snowplow(derived_contexts=entities("nl.basjes/yauaa_context", deviceClass="Robot Mobile")),
        flat | {"contexts_com_iab_snowplow_spiders_and_robots_1": [{"spiderOrRobot": True}]},
        snowplow(derived_contexts=entities("nl.basjes/yauaa_context", deviceClass="Phone")),
        snowplow(derived_contexts=entities("com.iab.snowplow/spiders_and_robots", spiderOrRobot=False)),
        format="snowplow",
    )
    assert decoded.ignored == {"bot": 3}
    assert decoded.views.rows["context"][:, 0].tolist() == [context_code("mobile"), 0]


@pytest.mark.parametrize(
    ("choice", "scopes", "kinds"),
    [
        ("deny_all", [], [Kind.REFUSE]),
        ("withdrawn", ["analytics"], [Kind.REFUSE]),
        ("allow_selected", ["necessary"], [Kind.REFUSE]),
        ("allow_selected", ["necessary", "Statistics"], [Kind.ALLOW]),
        ("allow_all", [], [Kind.ALLOW]),
        ("pending", [], []),
    ],
)
def test_a_snowplow_consent_event_is_a_row_of_its_own(decode, choice, scopes, kinds):
    views = decode(unstruct("consent_preferences", eventType=choice, consentScopes=scopes), format="snowplow").views
    assert views.rows["kind"].tolist() == kinds
    assert [views.column(name) for name in ("reader", "article")] == [["ann"] * len(kinds), [""] * len(kinds)]


def test_a_configured_click_is_of_its_target_and_not_of_the_page_left(decode):
    config = "formats.snowplow.clicks = [{ event_name = 'link_click' }]"
    events = unstruct("link_click", targetUrl=f"{DERBY}?nr_list=a-1"), unstruct("link_click"), snowplow(page_title="S")
    assert len(decode(*events, format="snowplow").views) == 1
    views = decode(*events, format="snowplow", config=config).views
    assert views.column("article") == ["daily.example/derby", "daily.example/storm"]
    assert views.column("title") == ["", "S"]
    assert views.rows[["kind", "list"]].tolist() == [(Kind.CLICK, text_key("a-1")), (Kind.IMPRESSION, 0)]


def test_a_site_that_lists_a_host_gets_its_views(decode):
    events = (
        snowplow(app_id="web"),
        snowplow(page_url="https://sport.daily.example/derby"),
        snowplow(page_url="http://b.c/d"),
    )
    views = decode(*events, format="snowplow", config="sites.daily.hosts = ['daily.example']").views
    assert views.column("site") == ["daily", "daily", "b.c"]


@pytest.mark.parametrize(
    ("format", "context", "reader", "consented"),
    [
        ("segment", {"consent": {"categoryPreferences": {"Analytics": True, "Advertising": False}}}, "ann", True),
        ("segment", {"consent": {"categoryPreferences": {"analytics": False, "Functional": True}}}, "", False),
        ("segment", {"consent": {"categoryPreferences": {"Eigene": False, "Werbung": False}}}, "", False),
        ("segment", {"consent": {"categoryPreferences": {"Eigene": True, "Werbung": False}}}, "ann", False),
        ("segment", {}, "ann", False),
        ("rudderstack", {"consentManagement": {"allowedConsentIds": ["C0002"], "deniedConsentIds": []}}, "ann", True),
        ("rudderstack", {"consentManagement": {"deniedConsentIds": ["ads", "Analytics"]}}, "", False),
        ("rudderstack", {"consentManagement": {"allowedConsentIds": [], "deniedConsentIds": ["x"]}}, "", False),
    ],
)
def test_consent_categories(decode, format, context, reader, consented):
    views = decode(PAGE | {"userId": "member", "context": context}, format=format).views
    assert (views.column("reader"), bool(views.rows["flags"][0] & CONSENTED)) == ([reader], consented)


def test_segment_falls_back_and_distrusts_a_future_time(decode):
    landing = {"page": {"url": f"{STORM}?nr_list=a-1"}}
    event = PAGE | {"anonymousId": "undefined", "userId": 7, "context": landing, "receivedAt": NOON - 3_600_000}
    views = decode(event, format="segment").views
    assert views.column("reader") == ["7"]
    assert views.rows[["ts", "list"]].tolist() == [(NOON - 3_600_000, text_key("a-1"))]


def test_ga4_makes_an_event_id_and_honours_a_refusal(decode):
    def view(url, **more):
        params = [{"key": "ga_session_id", "value": {}}, {"key": "page_location", "value": {"string_value": url}}]
        event = {"event_name": "page_view", "user_pseudo_id": "12.0340", "event_timestamp": str(NOON * 1000)}
        return event | {"event_params": params, **more}

    views = decode(view(STORM), view(STORM), view(DERBY, privacy_info={"analytics_storage": "No"}), format="ga4").views
    first, again, other = views.rows["event"].tolist()
    assert first == again != other
    assert views.column("reader") == ["12.0340", "12.0340", ""]


def test_plista_item_updates_feed_the_catalogue(decode):
    item = {"id": "7", "domainid": "9", "title": "Bus &amp; rail", "flag": 0, "created_at": "2024-05-01 14:00:00"}
    line = f"item_update\t{json.dumps(item)},2024-05-01 14:00:01,000".encode()
    decoded = decode(line, item | {"flag": 8}, item | {"id": "0"}, format="plista")
    first = decoded.articles[0]
    assert (first.site, first.article, first.title, first.published) == ("9", "7", "Bus & rail", NOON)
    assert [record.recommendable for record in decoded.articles] == [True, False, False]
    assert (decoded.ignored, decoded.article_sources[0]) == ({"not_view": 3}, (0, NOON + 1000))


def test_a_plista_click_is_of_the_item_clicked(decode):
    click = {"type": "click", "context": {"simple": {"27": 9, "57": 3, "25": 101}}, "recs": {"ints": {"3": [102]}}}
    views = decode(f"event_notification\t{json.dumps(click)},2024-05-01 14:00:00,000".encode(), format="plista").views
    assert (views.column("article"), views.rows[["kind", "ts"]].tolist()) == (["102"], [(Kind.CLICK, NOON)])


def test_a_format_of_your_own_in_json(decode):
    config = """
    format = "mine"
    [formats.mine]
    views = [{ "meta.kind" = ["read", "open*"], test = ["", false] }]
    clicks = [{ "meta.kind" = "tap" }]
    reader = ["who.cookie", "who.login"]
    article = '"story.id"'
    clicked = "targets[1]"
    title = "params[name=title].text"
    ts = "at"
    time_unit = "s"
    """
    event = {"meta": {"kind": "Opened"}, "who": {"login": 7}, "story.id": "storm", "at": NOON / 1000}
    titled = event | {"params": json.dumps([{"name": "x"}, {"name": "title", "text": "Storm"}])}
    tap = event | {"meta": {"kind": "tap"}, "targets": ["storm", "derby"]}
    decoded = decode(titled, tap, event | {"test": True}, event | {"meta": 3}, event | {"at": NOON}, config=config)
    found = [decoded.views.column(name) for name in ("reader", "article", "title")]
    assert found == [["7", "7"], ["storm", "derby"], ["Storm", ""]]
    assert (decoded.ignored, [fault.reason for fault in decoded.rejected]) == ({"not_view": 2}, ["bad_time"])


def test_a_delimited_format_of_your_own(decode):
    config = """
    format = "mine"
    [formats.mine]
    extends = "native"
    columns = ["ts", "title", "article"]
    delimiter = ";"
    time_zone = "Europe/Berlin"
    """
    decoded = decode(b'2024-05-01 14:00:00;"Storm; floods";7\r\n', b"1;2", config=config)
    assert (decoded.views.column("title"), decoded.views.rows["ts"].tolist()) == (["Storm; floods"], [NOON])
    assert "2 columns" in decoded.rejected[0].detail


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("reader = 'who'", "set article or url"),
        ("extends = 'snowplough'", "choose one of native"),
        ("article = 'a..b'", "not a path"),
        ("article = 'a'\ntime_zone = 'Mars/Olympus'", "time_zone"),
        ("article = 'a'\ndelimiter = '||'", "one character"),
    ],
)
def test_a_faulty_mapping_is_named(decode, table, message):
    with pytest.raises(UserError, match=message):
        decode(format="mine", config=f"[formats.mine]\n{table}")
