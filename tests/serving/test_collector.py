import asyncio
import json
import time

import aiohttp
import msgspec
import numpy as np
import pytest

from nextread.cli.options import deployment_settings
from nextread.config.settings import Settings
from nextread.engine.metrics.activity import Activity
from nextread.errors import Unavailable
from nextread.events.decode import Decoder
from nextread.events.kinds import Kind
from nextread.serving.collector import FROM_ANYONE
from nextread.serving.server import serve

TOKEN = "a-token-that-only-reads"
PHONE = (
    "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0.0.0 Mobile Safari/537.36"
)
BOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
OWN = {"Origin": "https://www.daily.example"}
SERVER = {"Authorization": f"Bearer {TOKEN}"}
VIEW = {"site": "daily", "reader": "ann", "article": "storm"}
SITES = {
    "daily": {"hosts": ["daily.example"], "read_pages_from": "https://daily.example"},
    "weekly": {"hosts": ["weekly.example"]},
}


class Collecting:
    """A server whose log is a list."""

    def __init__(self, *, failure=None, format="native", **http):
        http = {"port": 0, "collect": True, "token": TOKEN, **http}
        self.settings = msgspec.convert({"sites": SITES, "format": format, "http": http}, Settings)
        self.values = []
        self._failure = failure

    @property
    def events(self):
        return list(map(json.loads, self.values))

    async def _append(self, role, values, *, keys):
        await asyncio.sleep(0.001)
        if self._failure:
            raise self._failure
        assert role == "clicks"
        self.values += values

    def post_all(self, requests, path="/v1/events", method="POST"):
        """Return the status of each body with its headers. The last answer is kept."""

        async def run():
            server = await serve(self.settings, None, Activity(self.settings), self._append)
            try:
                for body, headers in requests:
                    data = body if isinstance(body, bytes) else json.dumps(body).encode()
                    headers = {"User-Agent": PHONE, "Content-Type": "text/plain", **headers}
                    async with aiohttp.request(method, server.url + path, data=data, headers=headers) as answer:
                        self.text, self.headers = await answer.text(), answer.headers
                        statuses.append(answer.status)
            finally:
                await server.close()

        statuses = []
        asyncio.run(run())
        return statuses

    def post(self, body, headers=OWN, **options):
        return self.post_all([(body, headers)], **options)[0]


@pytest.mark.parametrize("format", ["native", "snowplow"])
def test_each_kind_of_event_is_read_as_that_kind_with_the_servers_time(format):
    collector = Collecting(format=format)
    events = [VIEW | {"ts": 1}, {"type": "shown", "list": "x", "items": ["a", 7]}, VIEW | {"list": "x"}]
    events.append({"type": "goal", "name": "subscribe", "ts": "tomorrow"})
    before_ms = int(time.time() * 1000)
    assert collector.post("\n".join(map(json.dumps, events)).encode()) == 200
    views = Decoder(collector.settings).decode(collector.values, clicks=True, record_ms=np.zeros(4, np.int64)).views
    assert views.rows["kind"].tolist() == [Kind.IMPRESSION, Kind.SHOWN, Kind.CLICK, Kind.GOAL]
    assert set(views.column("site")) == {"daily"}
    assert before_ms <= views.rows["ts"].min() <= views.rows["ts"].max() <= time.time() * 1000


def test_no_title_address_agent_or_private_part_of_a_url_is_stored():
    collector = Collecting()
    claims = {"title": "Forged", "category": "Forged", "image": "https://x.example/", "recommendable": False}
    urls = {"url": "https://daily.example/storm?email=a@b.example", "referrer": "https://search.example/?q=secret"}
    collector.post(VIEW | claims | urls | {"user_agent": PHONE, "ts": 1}, OWN | {"X-Forwarded-For": "192.0.2.1"})
    [event] = collector.events
    context = {"device": "mobile", "os": "android", "referrer": "search.example"}
    assert event == VIEW | context | {"type": "view", "url": "https://daily.example/storm", "ts": event["ts"]}


@pytest.mark.parametrize(
    ("event", "kept"),
    [
        ({"site": "weekly", "url": "https://weekly.example/storm"}, [("weekly.example/storm", None)]),
        ({"site": "daily", "article": "storm", "url": "https://forged.example/storm"}, [("storm", None)]),
        ({"site": "daily", "url": "https://forged.example/storm"}, []),
        ({"site": "daily", "url": "https://daily.example/"}, []),
        ({"site": "daily", "article": "storm", "url": "https://daily.example/storm?preview=true"}, []),
    ],
)
def test_a_link_is_kept_only_where_the_sites_own_page_will_be_read(event, kept):
    collector = Collecting()
    assert collector.post(event, SERVER) == 200
    assert [(event.get("article"), event.get("url")) for event in collector.events] == kept


def test_the_id_of_a_reader_who_refused_is_not_stored():
    collector = Collecting()
    collector.post(VIEW | {"consent": False})
    assert "reader" not in collector.events[0]


@pytest.mark.parametrize(
    ("event", "headers", "status", "stored"),
    [
        (VIEW, {}, 200, 1),
        (VIEW, {"Origin": "https://sport.daily.example"}, 200, 1),
        (VIEW, {"Origin": "https://weekly.example"}, 403, 0),
        (VIEW, {"Origin": "https://daily.example.forged.example"}, 403, 0),
        (VIEW, {"Origin": "null"}, 403, 0),
        (VIEW, {"User-Agent": BOT}, 200, 0),
        (VIEW, SERVER | {"User-Agent": BOT}, 200, 1),
        (VIEW | {"user_agent": BOT}, SERVER, 200, 0),
        (VIEW, {"Authorization": "Bearer wrong"}, 401, 0),
        (VIEW | {"site": "made-up"}, {}, 400, 0),
        (VIEW | {"site": "made-up"}, OWN, 403, 0),
        (VIEW | {"site": "new"}, SERVER, 200, 1),
        (VIEW | {"type": "forget"}, SERVER, 400, 0),
        ({"site": "daily", "type": "shown"}, OWN, 400, 0),
        ([7, VIEW, {"site": "daily"}], OWN, 400, 1),
        (b"\xff", OWN, 400, 0),
        (b"[" * 60_000, OWN, 400, 0),
        (b" " * (FROM_ANYONE.size + 1), OWN, 413, 0),
        ([VIEW] * (FROM_ANYONE.records + 1), OWN, 413, 0),
        ([VIEW] * 2_000, SERVER, 200, 2_000),
    ],
    ids=lambda value: str(value)[:30],
)
def test_who_may_send_what(event, headers, status, stored):
    collector = Collecting()
    assert (collector.post(event, headers), len(collector.values)) == (status, stored), collector.text


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        ({}, {}, 429),
        ({}, SERVER, 200),
        ({"X-Forwarded-For": "192.0.2.1"}, {"X-Forwarded-For": "192.0.2.2"}, 200),
        ({"X-Forwarded-For": "192.0.2.1, 10.0.0.1"}, {"X-Forwarded-For": "192.0.2.2, 10.0.0.1"}, 200),
        ({"X-Forwarded-For": "192.0.2.1"}, {"X-Forwarded-For": "192.0.2.2, 192.0.2.1"}, 429),
        ({"X-Forwarded-For": "192.0.2.1:1"}, {"X-Forwarded-For": "192.0.2.1:2"}, 429),
        ({"X-Forwarded-For": "2001:db8::1"}, {"X-Forwarded-For": "2001:db8::2"}, 429),
        ({"X-Forwarded-For": "2001:db8::1"}, {"X-Forwarded-For": "2001:db8:0:1::1"}, 200),
        ({"X-Client": "192.0.2.1"}, {"X-Client": "192.0.2.2"}, 200),
    ],
)
def test_each_client_has_a_rate_of_its_own(first, second, status):
    collector = Collecting(events_a_second=10, client_header="X-Client")
    assert collector.post_all([([VIEW] * 100, first), (VIEW, second)]) == [200, status]
    assert len(collector.values) == 100 + (status == 200)


def test_events_that_are_not_durable_are_refused_and_only_a_server_is_told_the_folder():
    collector = Collecting(failure=Unavailable("The disk of /srv/data is full."))
    assert collector.post(VIEW) == 503
    assert "disk is full" in collector.text
    assert "/srv" not in collector.text
    assert collector.post(VIEW, SERVER) == 503
    assert "/srv/data" in collector.text


def test_a_sites_own_pages_may_send_json_and_read_lists():
    collector = Collecting()
    assert collector.post(b"", method="OPTIONS") == 204
    assert collector.headers["Access-Control-Allow-Headers"] == "Content-Type"
    for origin, allowed in (OWN["Origin"], OWN["Origin"]), ("https://forged.example", None):
        collector.post(b"", {"Origin": origin}, path="/v1/recommendations", method="GET")
        assert collector.headers.get("Access-Control-Allow-Origin") == allowed


def test_a_worker_that_collects_takes_no_write_without_a_token():
    record = {"article": "storm", "title": "Forged"}
    assert Collecting(token=None).post(record, {"Content-Type": "application/json"}, path="/v1/articles") == 401


def test_it_is_on_only_with_a_folder_and_then_pages_are_read(tmp_path):
    (config := tmp_path / "nextread.toml").write_text('sites.daily.hosts = ["www.daily.example"]')
    assert deployment_settings(config, None, tmp_path).sites["daily"].read_pages_from == "https://www.daily.example"
    assert deployment_settings(config, None, None).sites["daily"].read_pages_from is None
    assert Collecting(collect=None).post(VIEW) == 404
