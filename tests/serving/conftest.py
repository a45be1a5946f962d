import asyncio
import http.client
import json
import shutil
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec
import pytest
from playwright.sync_api import sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from nextread.config.settings import Settings
from nextread.durations import decode_duration
from nextread.engine.engine import Engine
from nextread.engine.metrics.activity import Activity
from nextread.errors import Unavailable
from nextread.events.articles import ArticleRecord
from nextread.events.views import Views
from nextread.serving.server import serve


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.text)


async def _no_log(*_, **__):
    raise Unavailable("This server has no topics to write to.")


class Served:
    """The real engine behind the real server, on a thread of their own."""

    def __init__(self, config, group=None):
        config = {"models": ["transitions", "most-read"], **config, "http": {"port": 0, **config.get("http", {})}}
        self.settings = msgspec.convert(config, Settings, dec_hook=decode_duration)
        self.engine, self.activity = Engine(self.settings), Activity(self.settings)
        self.activity.ready = True
        self.now_ms, self._position = int(time.time() * 1000) - 60_000, 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.server = self.wait(serve(self.settings, lambda: self.engine, self.activity, _no_log, group))

    def wait(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def call(self, function, *arguments):
        async def on_loop():
            return function(*arguments)

        return self.wait(on_loop())

    def close(self):
        self.wait(self.server.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def process(self, views):
        views.rows["position"] = range(self._position, self._position + len(views))
        self._position += len(views)
        views.key_readers(0)
        answers = self.call(self.engine.process, views)
        self.call(self.activity.observe, answers)
        self.call(self.activity.observe_counted, answers)
        return answers

    def read(self, sessions, **fields):
        """`sessions` gives each reader's articles, in order."""
        visits = [(reader, article) for reader, articles in sessions.items() for article in articles]
        times, self.now_ms = range(self.now_ms, self.now_ms + len(visits)), self.now_ms + len(visits)
        rows = [{"reader": r, "article": a, "ts": ts, **fields} for (r, a), ts in zip(visits, times, strict=True)]
        return self.process(Views.of(rows))

    def publish(self, article, site="default", **fields):
        self.call(self.engine.update_articles, [ArticleRecord(site, article, **fields)])

    def get(self, path, headers=None, method="GET", body=None, **query):
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=300)) as connection:
            connection.request(method, f"{path}?{urlencode(query)}" if query else path, body, headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def listed(self, headers=None, **query):
        answer = self.get("/v1/recommendations", headers, **query)
        assert answer.status == 200, answer.text
        return [item["article"] for item in answer.json["items"]]

    def samples(self, headers=None):
        """Each sample's value, under its name and its labels' values in the order of their names."""
        families = text_string_to_metric_families(self.get("/metrics", headers).text)
        samples = (sample for family in families for sample in family.samples)
        return {(s.name, *(s.labels[name] for name in sorted(s.labels))): s.value for s in samples}


@contextmanager
def _servers():
    with ExitStack() as stack:
        yield lambda group=None, **config: stack.enter_context(closing(Served(config, group)))


@pytest.fixture
def served():
    with _servers() as start:
        yield start


@pytest.fixture(scope="module")
def served_for_module():
    with _servers() as start:
        yield start


@pytest.fixture(scope="module")  # Playwright holds an event loop on this thread, which other modules must not find
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "These tests need Chromium on the PATH: apt-get install chromium"
    with (
        sync_playwright() as playwright,
        closing(
            playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        ) as browser,
    ):
        yield browser


@contextmanager
def _checked_page(browser):
    """A page that fails its test on a script's error, and on a request to another machine."""
    with closing(browser.new_context()) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield page
        assert faults == []


@pytest.fixture
def page(browser):
    with _checked_page(browser) as page:
        yield page


@pytest.fixture(scope="module")
def page_for_module(browser):
    with _checked_page(browser) as page:
        yield page
