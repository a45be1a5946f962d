"""Readers' choices, and their clicks, on a real broker. The tests share two workers; the last ones restart them."""

import time
import uuid

import cramjam
import pytest

from nextread.streams.records import Chunk, Commit, unpack_batch, unpack_body
from tests.support.waiting import wait_until
from tests.support.workers import Deployment

CONFIG = """
format = "ours"
kafka.session_timeout = "6s"
formats.ours = {extends = "native", consent_events = [{type = "consent"}]}
sites.strict.require_consent = true
sites.trial.experiment = {name = "trial", variants = {widget = {control = true}, ours = {}}}
"""
ARTICLES = {"storm", "derby", "budget"}


@pytest.fixture(scope="module")
def deployment(broker, tmp_path_factory):
    prefix = f"t{uuid.uuid4().hex[:8]}-"
    with Deployment(broker, prefix, tmp_path_factory.mktemp("privacy"), config=CONFIG) as started:
        start_two(started)
        for site in ("daily", "weekly", "strict"):
            view(started, *({"site": site, "article": article} for article in ARTICLES))
        yield started
    broker.delete(*broker.topics(prefix))


def start_two(deployment, **options):
    workers = [deployment.start(wait=False, **options) for _ in range(2)]
    for worker in workers:
        worker.joined()
    wait_until(lambda: [worker.metric("nextread_partitions") for worker in workers] == [2, 2])


def running(deployment):
    return [worker for worker in deployment.workers if worker.process.poll() is None]


def now_ms():
    return time.time_ns() // 1_000_000


def view(deployment, *views):
    """Send views, and return the records of their lists."""
    before = {record["id"] for record in deployment.read("recommendations")}
    deployment.send([{"site": "daily", "ts": now_ms(), **each} for each in views])

    def answered():
        records = {record["id"]: record for record in deployment.read("recommendations") if record["id"] not in before}
        return len(records) >= len(views) and list(records.values())

    return wait_until(answered)


def choose(deployment, reader, consent, site="daily"):
    deployment.send([{"type": "consent", "site": site, "reader": reader, "consent": consent, "ts": now_ms()}])


def is_named(deployment, reader, **fields):
    """Whether the reader's next view keeps their id and has a session."""
    [record] = view(deployment, {"reader": reader, **fields})
    assert (record["reader"] is None) == (record["session"] is None)
    return record["reader"] == reader


def expect_history(deployment, reader, articles, site="daily"):
    """A list leaves out what its reader has read, and so shows what each worker keeps of them."""
    for worker in running(deployment):
        wait_until(lambda worker=worker: ARTICLES - set(worker.items(site=site, reader=reader)) == set(articles))


def test_a_view_without_consent_or_with_a_placeholder_counts_but_has_no_reader(deployment):
    ids = ["0", "null", "undefined", "(not set)", "00000000-0000-0000-0000-000000000000", ""]
    readers = [{"reader": "shy", "consent": False}, *({"reader": name} for name in ids)]
    views = [{"site": "anonymous", "article": article, **reader} for reader in readers for article in ("one", "two")]
    records = view(deployment, *views)
    assert {(record["reader"], record["session"]) for record in records} == {(None, None)}
    for worker in running(deployment):
        wait_until(lambda worker=worker: len(worker.items(site="anonymous", reader="shy")) == 2)
    engine = deployment.settle().engine
    assert engine.most_read("anonymous", 5) == [("one", 7), ("two", 7)]
    assert engine.successors("anonymous", "one", 5) == []


def test_a_refusal_erases_the_reader_and_holds_until_they_allow(deployment):
    assert is_named(deployment, "wary", article="storm")
    expect_history(deployment, "wary", ["storm"])
    choose(deployment, "wary", False)
    expect_history(deployment, "wary", [])
    assert not is_named(deployment, "wary", article="derby")
    choose(deployment, "wary", True)
    assert is_named(deployment, "wary", article="budget")
    expect_history(deployment, "wary", ["budget"])


def test_a_site_can_require_a_positive_signal(deployment):
    assert not is_named(deployment, "silent", site="strict", article="storm")
    assert is_named(deployment, "silent", site="daily", article="storm")
    assert is_named(deployment, "flagged", site="strict", article="storm", consent=True)
    choose(deployment, "silent", True, site="strict")
    assert is_named(deployment, "silent", site="strict", article="derby")
    expect_history(deployment, "silent", ["derby"], site="strict")


def test_forget_erases_on_every_worker_and_older_views_stay_anonymous(deployment, nextread):
    old = {"article": "storm", "ts": now_ms()}
    view(deployment, *({"site": s, "reader": r, **old} for s in ("daily", "weekly") for r in ("gone", "half", "kept")))
    expect_history(deployment, "gone", ["storm"], site="weekly")
    nextread("forget", "gone", env=deployment.environment)
    nextread("forget", "half", "--site", "weekly", env=deployment.environment)
    assert not is_named(deployment, "gone", **old)
    for reader, daily, weekly in [("gone", [], []), ("half", ["storm"], []), ("kept", ["storm"], ["storm"])]:
        expect_history(deployment, reader, daily)
        expect_history(deployment, reader, weekly, site="weekly")
    assert is_named(deployment, "gone", article="derby")


def test_clicks_and_choices_hold_across_workers_and_a_restart(deployment, nextread):
    view(deployment, {"site": "trial", "article": "derby"})
    # Only a listed article's click is credited, and the other worker hears of the article with the next commit.
    for worker in running(deployment):
        wait_until(lambda worker=worker: "derby" in worker.items(site="trial"))
    pages = view(deployment, *({"site": "trial", "reader": f"r{n}", "article": "storm"} for n in range(40)))
    assert all("derby" in page["items"] for page in pages if page["variant"] == "ours")
    landings = [{"site": "trial", "reader": page["reader"], "article": "derby", "ts": now_ms()} for page in pages]
    clicks = [{**landing, "list": page["id"]} for landing, page in zip(landings, pages, strict=True)]
    by_url = [
        {**click, "list": None, "url": f"https://daily.example/derby?nr_list={click['list']}"} for click in clicks
    ]
    view(deployment, *landings[:20], *by_url[30:])
    deployment.send(clicks[:10] + clicks[20:30], "clicks")
    old = {"article": "storm", "ts": now_ms()}
    choose(deployment, "firm", False)
    nextread("forget", "erased", env=deployment.environment)
    deployment.settle()
    for worker in running(deployment):
        worker.stop()

    deployment.send(landings[20:30])
    deployment.send(clicks, "clicks")  # the second ten are new, and the rest repeat
    start_two(deployment)
    assert not is_named(deployment, "firm", article="storm")
    assert not is_named(deployment, "erased", **old)
    deployment.settle()

    def counts(worker):
        [report] = worker.get("/v1/status", site="trial")["experiments"]
        return {each["name"]: (each["readers"], each["views"], each["clicks"]) for each in report["variants"]}

    readers = {name: sum(page["variant"] == name for page in pages) for name in ("widget", "ours")}
    expected = {name: (count, 2 * count, count) for name, count in readers.items()}
    assert all(readers.values())
    assert all(page["items"] == [] for page in pages if page["variant"] == "widget")
    for worker in running(deployment):
        try:
            wait_until(lambda worker=worker: counts(worker) == expected, timeout=30)
        finally:
            assert counts(worker) == expected


def test_with_recommendations_off_no_lasting_topic_holds_a_readers_id(deployment):
    reader, article = "reader-in-plain-text", "article-in-plain-text"
    for worker in running(deployment):
        worker.stop()
    lists, found = deployment.count("recommendations"), set()
    worker = deployment.start(config=f"kafka.recommendations = false\nkafka.snapshot_every = '2s'\n{CONFIG}")

    def both_kinds_hold_the_article():
        for entry in deployment.changelog():
            if isinstance(entry, Commit) and entry.piece:
                text = bytes(unpack_batch(unpack_body(entry.piece).batch))
            else:
                text = bytes(cramjam.zstd.decompress(entry.data)) if isinstance(entry, Chunk) else repr(entry).encode()
            assert reader.encode() not in text
            found.update([type(entry)] if article.encode() in text else [])
        if Commit not in found:  # a snapshot may delete it before it is read
            deployment.send([{"site": "daily", "reader": reader, "article": name} for name in ("storm", article)])
        return found == {Commit, Chunk}

    wait_until(both_kinds_hold_the_article)
    assert article in worker.items(site="daily")
    assert deployment.count("recommendations") == lists
    assert reader not in str([deployment.read("metrics"), worker.get("/metrics"), worker.get("/v1/status"), worker.log])
