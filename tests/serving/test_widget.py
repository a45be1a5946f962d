"""The widget in Chromium, on the pages of a site that a real worker reads."""

import gzip
import json
import re
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import parse_qsl, urlsplit
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect

from tests.support.embedded import Embedded
from tests.support.news_site import article_page
from tests.support.waiting import wait_until
from tests.support.workers import Deployment

AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0.0.0 Safari/537.36"
MARKUP = '<img src=x onerror="document.title=1"><b>Storm</b> & "flood"'
STORIES = {"/storm": MARKUP, **{f"/story-{number}": f"Headline {number}" for number in range(1, 9)}}
OWN_BLOCK = '<div data-nextread data-n="2"><a href="/story-8">Our own pick</a></div>'
MANUAL = (Path(__file__).parents[2] / "docs/widget.md").read_text()
CONFIG = """
[sites.daily]
hosts = ["ORIGIN"]
experiment = { name = "trial", variants = { present = { control = true }, ours = {} } }

[sites.strict]
hosts = ["http://strict.localhost:PORT"]
read_pages_from = "ORIGIN"
require_consent = true
"""
_readers = count()


class Site(ThreadingHTTPServer):
    """Each story, and the front page, holds `body`."""

    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            path = urlsplit(self.path).path
            self.send_response(200 if path in STORIES or path == "/" else 404)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            page = article_page(STORIES[path]) if path in STORIES else "<!doctype html><title>Daily</title><p>Text</p>"
            self.wfile.write(page.replace("/picture.jpg", "").replace("</p>", f"</p>{self.server.body}").encode())

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Pages)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.config = CONFIG.replace("ORIGIN", self.origin).replace("PORT", str(self.server_port))
        self.body = ""


class Visit:
    """A browser of its own, and what it has sent to the worker."""

    def __init__(self, context, site, worker):
        self.page = context.new_page()
        self.site = site
        self.worker = worker
        self.events = []
        self.queries = []
        self.errors = []
        self.warnings = []
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on("console", lambda message: "nextread:" in message.text and self.warnings.append(message.text))
        self.page.on("request", self._note)

    def _note(self, request):
        url = urlsplit(request.url)
        if url.path == "/v1/events":
            self.events += request.post_data_json
        elif url.path == "/v1/recommendations":
            self.queries.append(dict(parse_qsl(url.query)))

    def open(self, path, body=OWN_BLOCK, *, origin=None, **attributes):
        attributes = " ".join(f'data-{name}="{value}"' for name, value in {"site": "daily", **attributes}.items())
        self.site.body = f'{body}<script async src="{self.worker.url}/widget.js" {attributes}></script>'
        self.page.goto((origin or self.site.origin) + path)

    def until(self, condition):
        """Playwright hears from the browser only while it is called."""
        return wait_until(lambda: self.page.evaluate("0") or condition(), timeout=30)

    def sent(self, kind, at_least=0):
        self.until(lambda: sum(event.get("type") == kind for event in self.events) >= at_least)
        return [event for event in self.events if event.get("type") == kind]

    def titles(self, length):
        expect(self.page.locator(".nextread-title")).to_have_count(length, timeout=30_000)
        return self.page.locator(".nextread-title").all_text_contents()

    def stored(self):
        return self.page.evaluate(
            "[JSON.parse(localStorage.getItem('nextread')), localStorage.length, document.cookie]"
        )


def post(worker, path, value, **headers):
    """As anyone can, with no token."""
    headers = {"User-Agent": AGENT, "Content-Type": "application/json", **headers}
    with urlopen(Request(worker.url + path, json.dumps(value).encode(), headers)) as answer:
        return json.load(answer)


def listed(worker, **query):
    return worker.get("/v1/recommendations", site="daily", **query)


def reader_in(variant, worker):
    readers = (f"reader-{number}" for number in _readers)
    return next(reader for reader in readers if listed(worker, reader=reader)["variant"] == variant)


def counts(worker, variant):
    [trial] = worker.get("/v1/status", site="daily")["experiments"] or [{"variants": []}]
    found = next((each for each in trial["variants"] if each["name"] == variant), {})
    return [found.get(name, 0) for name in ("shown", "clicks", "clicks_on_shown", "goals")]


def has_gained(worker, variant, before, gain):
    return [now - then for now, then in zip(counts(worker, variant), before, strict=True)] == gain


def start(deployment, site, paths):
    """Return a worker that has had views of `paths`, and has read those pages."""
    deployment.config = site.config
    deployment.environment["NEXTREAD_HTTP_COLLECT"] = "true"
    worker = deployment.start()
    post(worker, "/v1/events", [{"site": "daily", "url": site.origin + path} for path in paths])
    wait_until(lambda: len(listed(worker)["items"]) == len(paths))
    return worker


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        threading.Thread(target=site.serve_forever, args=[0.05]).start()
        yield site
        site.shutdown()


@pytest.fixture(scope="module")
def worker(site, tmp_path_factory):
    with Embedded(tmp_path_factory.mktemp("widget"), models=["blend"]) as deployment:
        yield start(deployment, site, STORIES)


@contextmanager
def visiting(browser, site, worker):
    with closing(browser.new_context(user_agent=AGENT)) as context:
        yield (visit := Visit(context, site, worker))
        assert visit.errors == []


@pytest.fixture
def visit(browser, site, worker):
    with visiting(browser, site, worker) as visit:
        yield visit


def follow_a_link(visit):
    worker = visit.worker
    before = counts(worker, "ours")
    visit.open("/story-1", reader=reader_in("ours", worker))
    first, _ = visit.titles(2)
    wait_until(lambda: has_gained(worker, "ours", before, [1, 0, 0, 0]))
    visit.page.locator(".nextread-link").first.click()
    expect(visit.page).to_have_title(f"{first} | The Daily")
    visit.page.evaluate("(window.nextread ||= []).push(['goal', 'subscribe'])")
    wait_until(lambda: counts(worker, "ours")[1:] == [number + 1 for number in before[1:]])
    assert visit.warnings == []


def test_a_click_reaches_the_experiment_on_the_embedded_log(visit):
    follow_a_link(visit)


def test_a_click_reaches_the_experiment_on_kafka(browser, site, broker, prefix, tmp_path):
    with Deployment(broker, prefix, tmp_path) as deployment:
        worker = start(deployment, site, list(STORIES)[:4])
        with visiting(browser, site, worker) as visit:
            follow_a_link(visit)


def test_a_controls_own_block_stays_and_is_counted(visit, worker):
    before = counts(worker, "present")
    visit.open("/story-1", reader=reader_in("present", worker))
    wait_until(lambda: has_gained(worker, "present", before, [1, 0, 0, 0]))
    assert visit.titles(0) == []
    visit.page.get_by_text("Our own pick").click()
    wait_until(lambda: counts(worker, "present")[1:3] == [before[1] + 1, before[2] + 1])


def test_a_block_counts_for_a_rule_under_its_page(visit, worker, site):
    last = listed(worker, article=f"{site.origin}/story-7")["items"][-1]["article"]
    under = {"article": f"{site.origin}/story-7"}
    rule = worker.post("/v1/rules", {"site": "daily", "action": "pin", "article": last, "under": under})
    visit.open("/story-7", reader=reader_in("ours", worker))
    visit.until(
        lambda: [(each["id"], each["blocks"]) for each in worker.get("/v1/rules")["rules"]] == [(rule["id"], 1)]
    )


def test_blocks_repeat_nothing_and_titles_stay_text(visit, worker):
    visit.open("/story-1", '<div data-nextread data-n="4"></div>' * 2, reader=reader_in("ours", worker))
    assert sorted(visit.titles(8)) == sorted(set(STORIES.values()) - {"Headline 1"})
    assert visit.page.locator(".nextread-title *").count() == 0
    assert visit.page.title() == "Headline 1 | The Daily"


def test_a_block_is_shown_only_once_it_is_in_view(visit, worker):
    visit.open("/story-1", f'{OWN_BLOCK}<p style="height: 300vh"></p>{OWN_BLOCK}', reader=reader_in("ours", worker))
    visit.titles(4)
    visit.sent("shown", 1)
    visit.page.wait_for_timeout(700)
    [upper] = visit.sent("shown")
    visit.page.locator("[data-nextread]").last.scroll_into_view_if_needed()
    _, lower = visit.sent("shown", 2)
    assert upper["list"] != lower["list"]
    assert len({*upper["items"], *lower["items"]}) == 4


def test_single_page_navigation_is_a_new_view_with_new_lists(visit, worker):
    visit.open("/story-1", '<div data-nextread data-n="7"></div>', reader=reader_in("ours", worker))
    visit.titles(7)
    visit.page.evaluate("history.replaceState(null, '', '?utm_source=mail#comments')")  # the same page
    visit.page.wait_for_timeout(150)
    link = visit.page.locator(".nextread-link").first
    title, url = link.inner_text(), link.get_attribute("href")
    visit.page.evaluate("url => history.pushState(null, '', url)", url)
    expect(visit.page.locator(".nextread-title", has_text=title)).to_have_count(0)
    assert visit.queries[-1]["seen"] == f"{visit.site.origin}/story-1"
    visit.page.go_back()
    assert [urlsplit(view["url"]).path for view in visit.sent("view", 3)] == [
        "/story-1",
        urlsplit(url).path,
        "/story-1",
    ]


@pytest.mark.parametrize("asked_by", ["config", "tag"])
def test_nothing_is_stored_or_named_without_consent(visit, site, asked_by):
    strict = {"site": "strict", "origin": site.origin.replace("127.0.0.1", "strict.localhost")}
    options = strict if asked_by == "config" else {"consent": "required"}
    visit.open("/story-1", **options)
    visit.until(lambda: visit.events and visit.queries)
    assert visit.stored() == [None, 0, ""]
    assert not any("reader" in sent for sent in visit.events + visit.queries)

    visit.page.evaluate("nextread.push(['consent', true])")
    visit.open("/story-2", **options)
    view = visit.sent("view", 2)[-1]
    assert (view["reader"], view["consent"]) == (visit.stored()[0]["reader"], True)

    visit.page.evaluate("nextread.push(['consent', false])")
    assert visit.stored() == [None, 0, ""]
    visit.open("/story-3", **options)
    assert "reader" not in visit.sent("view", 3)[-1]
    assert visit.warnings == []


def test_a_refusal_holds_where_no_consent_is_required(visit):
    visit.open("/story-1", f"<script>nextread = [['consent', false]]</script>{OWN_BLOCK}")
    visit.titles(2)
    visit.open("/story-2")
    assert [view.get("reader") for view in visit.sent("view", 2)] == [None, None]
    assert visit.stored() == [{"allowed": False}, 1, ""]


FAILURES = {
    "no answer": lambda route: route.abort(),
    "a refusal": lambda route: route.fulfill(status=503, json={"error": "Busy."}),
    "not JSON": lambda route: route.fulfill(body="<h1>Bad gateway</h1>"),
    "other JSON": lambda route: route.fulfill(json={"items": [None]}),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_an_error_leaves_the_page_as_it_was(visit, failure):
    visit.page.route("**/v1/*", FAILURES[failure])
    visit.open("/story-1", OWN_BLOCK * 2)
    visit.until(lambda: len(visit.queries) == 2 and len(visit.warnings) >= 2)
    blocks = visit.page.locator("[data-nextread]").evaluate_all("blocks => blocks.map(block => block.outerHTML)")
    assert blocks == [OWN_BLOCK.replace("data-nextread", 'data-nextread=""')] * 2


def test_blocks_are_filled_in_a_browser_that_refuses_storage(visit):
    visit.page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw new Error('No.') }})")
    visit.open("/story-1")
    visit.titles(2)
    assert "reader" not in visit.sent("view", 1)[0]


def test_the_manuals_tracker_gets_the_events_in_place_of_the_worker(visit, worker):
    beacons = []
    visit.page.route("**/clicks", lambda route: (beacons.append(route.request.post_data_json), route.fulfill()))
    script = re.search(r"<script>\s+function toTracker.*?</script>", MANUAL, re.S)[0]
    reader = reader_in("ours", worker)
    visit.open("/story-1", script + OWN_BLOCK, tracker="toTracker", reader=reader)
    visit.titles(2)
    visit.page.evaluate("addEventListener('click', event => event.preventDefault())")
    visit.page.locator(".nextread-link").first.click()
    visit.until(lambda: len(beacons) == 2)
    assert visit.events == []

    before = counts(worker, "ours")
    post(worker, "/v1/events", beacons)
    wait_until(lambda: has_gained(worker, "ours", before, [1, 1, 1, 0]))


def test_the_home_page_is_personal_and_an_id_gives_away_no_history(visit, browser, site, worker):
    reader = reader_in("ours", worker)
    block = '<div data-nextread data-n="9"></div>'
    for number in 1, 2:
        visit.open(f"/story-{number}", "", reader=reader)
        visit.sent("view", number)
    visit.open("/", block, reader=reader)
    assert set(STORIES.values()) - set(visit.titles(7)) == {"Headline 1", "Headline 2"}

    wait_until(lambda: len(listed(worker, reader=reader)["items"]) == 7)  # the worker has that history too
    with visiting(browser, site, worker) as stranger:
        stranger.open("/", block, reader=reader)
        assert set(stranger.titles(9)) == set(STORIES.values())


def test_views_vouch_for_nothing_and_a_write_needs_the_token(worker, site):
    refused = worker.metric("nextread_crawl_reads_total", kind="page")
    forged = {"site": "daily", "title": "Forged", "category": "forged"}
    pages = [{"url": f"{site.origin}/made-up"}, {"url": f"{site.origin}/story-1"}, {"article": "bare-id"}]
    views = worker.metric("nextread_views_total")
    for page in pages:
        post(worker, "/v1/events", [{**forged, **page, "reader": f"crowd-{number}"} for number in range(30)])
    wait_until(lambda: worker.metric("nextread_views_total") >= views + 90)
    wait_until(lambda: worker.metric("nextread_crawl_reads_total", kind="page") > refused)
    with pytest.raises(HTTPError, match="401"):
        post(worker, "/v1/articles", {**forged, "article": "forged", "url": f"{site.origin}/made-up"})
    found = {(item["url"], item["title"], item.get("category")) for item in listed(worker)["items"]}
    assert found == {(site.origin + path, title, None) for path, title in STORIES.items()}


def test_the_script_is_as_small_as_the_manual_says(worker):
    with urlopen(Request(f"{worker.url}/widget.js", headers={"Accept-Encoding": "gzip"})) as answer:
        packed = answer.read()
    assert gzip.decompress(packed).decode() == worker.get("/widget.js")
    assert f"about {len(packed) / 1000:.0f} kB" in MANUAL
