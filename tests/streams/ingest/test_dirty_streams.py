"""None of these may stall the stream, or change what other readers get. They share a worker; each has its own site."""

import itertools
import json
import time
import uuid
from base64 import b64decode

import pytest

from nextread.durations import DAY_MS, HOUR_MS, MINUTE_MS
from nextread.offline.simulation import Newsroom
from tests.support.embedded import Embedded
from tests.support.reference import Reference, by_view
from tests.support.waiting import wait_until
from tests.support.workers import THROUGH_VIEWS

pytestmark = pytest.mark.slow
NOW, PAST = int(time.time() * 1000), 1_500_000_000_000
MAX_SITES = 60
_sites = itertools.count()


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    config = f"limits.sites = {MAX_SITES}\nlimits.articles = 20000"
    with Embedded(tmp_path_factory.mktemp("dirty"), config=config) as shared:
        worker = shared.start(program=THROUGH_VIEWS)
        yield shared
        worker.stop()


@pytest.fixture
def site():
    return f"site-{next(_sites)}"


def traffic(site, start_ms=NOW - HOUR_MS):
    return Newsroom(1, site=site, start_ms=start_ms, views_an_hour=1_000).advance(HOUR_MS // 2).events


def lists_of(deployment, site):
    deployment.settle()
    return [record for record in deployment.read("recommendations") if record["site"] == site]


def view(site, reader, article, ts=NOW, **more):
    return {"site": site, "reader": reader, "article": article, "ts": ts, **more}


def without_counts(lists, *, but):
    return {name: [item for item in items if item != but][:15] for name, (items, _) in lists.items() if name[2] != but}


@pytest.mark.parametrize("start_ms", [NOW - HOUR_MS, PAST], ids=["live", "old log"])
def test_wrong_clocks_and_late_events_change_nobody_elses_lists(deployment, site, start_ms):
    clean, dirty, last_ms = traffic(site, start_ms), [], 0
    wrong = iter([14 * HOUR_MS, "9999-12-31T00:00:00Z", 0, -3 * DAY_MS, -20 * MINUTE_MS, "seconds", "micros", None])
    for number, event in enumerate(clean):
        if number % 20 == 19 and (kind := next(wrong, "")) != "":
            ts = {"seconds": last_ms // 1000, "micros": last_ms * 1000, None: last_ms}.get(kind, kind)
            dirty.append(view(site, f"odd-{number}", "odd", ts + last_ms if isinstance(kind, int) and kind else ts))
        dirty.append(event)
        last_ms = event["ts"]
    assert next(wrong, "") == ""
    deployment.send(dirty, at_ms=(lambda event: NOW) if start_ms == PAST else _stamps(dirty, clean))
    got = by_view(lists_of(deployment, site))
    assert without_counts(got, but="odd") == without_counts(Reference(clean).lists(), but="odd")
    assert len([name for name in got if name[2] == "odd"]) == 7  # 1970 is rejected
    assert deployment.settle().engine.clocks()[site] == last_ms


def _stamps(dirty, clean):
    """On a live site each record is stamped with the time of day, whatever its event says."""
    times, latest = {}, clean[0]["ts"]
    for event in dirty:
        latest = times[id(event)] = latest if event["article"] == "odd" else event["ts"]
    return lambda event: times[id(event)]


def test_after_a_night_lists_are_full_and_the_evenings_metrics_were_sent(deployment, site):
    evening = traffic(site, NOW - 10 * HOUR_MS)
    deployment.send(evening, at_ms=lambda event: event["ts"])
    wait_until(lambda: deployment.total(site=site) == Reference(evening).tally.cases)
    deployment.send([view(site, "early bird", evening[-1]["article"])])
    assert len(max(lists_of(deployment, site), key=lambda record: record["ts"])["items"]) == 20


def test_repeats_count_once(deployment, site):
    list_id = "default-0123456789abcdef"
    first = view(site, "ann", "a", id="e1")
    deployment.send([first, view(site, "ann", "a", NOW + 1), view(site, "ann", "b", NOW + 2), first])
    deployment.send([view(site, "bob", "c"), view(site, None, "d", id="e2"), view(site, None, "d", id="e2")])
    deployment.settle()
    deployment.send([view(site, reader, "c", NOW + 3, list=list_id) for reader in ("bob", "cy")], "clicks")
    deployment.settle()
    deployment.send([view(site, "cy", "c", NOW + 4)])
    got = sorted((record["reader"] or "", record["after"]) for record in lists_of(deployment, site))
    assert got == [("", "d"), ("ann", "a"), ("ann", "b"), ("bob", "c"), ("cy", "c")]


@pytest.mark.parametrize("role", ["impressions", "articles", "commands"])
def test_a_faulty_record_is_rejected_with_its_original_and_the_stream_goes_on(deployment, site, role):
    faulty = [b"", None, b"null", b'{"article": "\xff"}', b"[" * 100_000, b'{"article": {"a": 1}}', b"x" * 900_000]
    faulty.append(json.dumps({"article": "a" * 2_000}).encode())
    start, topic = deployment.ends(role)[0], deployment.prefix + role
    deployment.send(faulty, role)
    deployment.send([view(site, "ann", "a")])

    def rejects():
        own = {each["offset"]: each for each in deployment.read("rejected") if each["topic"] == topic}
        return all(start + at in own for at in range(len(faulty))) and [own[start + at] for at in range(len(faulty))]

    for reject, value in zip(wait_until(rejects), faulty, strict=True):
        if role == "impressions" and value and value not in faulty[5::2]:  # unreadable, so it may hide a refusal
            assert reject["withheld"]
            assert not {"value", "value_base64"} & reject.keys()
        else:
            kept = b64decode(reject["value_base64"]) if "value_base64" in reject else reject["value"]
            assert (kept.encode() if isinstance(kept, str) else kept) == (value and value[:65_536])
        assert (reject["size"], reject["partition"]) == (len(value or b""), 0)
        assert reject["reason"]
        assert reject["detail"]
    assert len(lists_of(deployment, site)) == 1


def test_a_foreign_record_on_our_own_topics_is_passed_over(deployment, site):
    for role in ("views", "changelog"):
        deployment.send([view(site, "ann", "astray"), None], role)
    deployment.send([view(site, "bob", "a")])
    assert [record["after"] for record in lists_of(deployment, site)] == ["a"]


def test_views_with_the_longest_texts_fit_our_records(deployment, site):
    def long(number):
        noise = "".join(uuid.uuid4().hex for _ in range(15))
        return view(site, f"{number}{noise}", f"{number}{noise}", title=noise, url=f"https://example.com/{noise}")

    deployment.send([long(number) for number in range(3_000)])
    assert len(lists_of(deployment, site)) == 3_000
    assert (
        max(len(each.value or b"") for role in ("views", "changelog") for each in deployment.records(role)) <= 512_000
    )


def test_one_reader_with_100_000_views_counts_a_hundred_and_a_flood_of_articles_stays_under_the_cap(deployment, site):
    before = deployment.count("recommendations")
    deployment.send([view(site, "crawler", f"a{number}", NOW - 100_000 + number) for number in range(100_000)])
    engine = deployment.settle().engine
    assert sum(count for _, count in engine.most_read(site, 1_000)) <= 100
    assert deployment.count("recommendations") == before + 100_000
    assert deployment.workers[0].metric("nextread_state_entries", kind="articles") <= 20_000 + 10_000


def test_a_flood_of_site_names_is_refused_by_name_and_the_known_sites_go_on(deployment, site):
    start = deployment.ends("impressions")[0]
    flood = [view(f"flood-{number}", "ann", "a") for number in range(2_000)]
    deployment.send([view(site, "ann", "a"), *flood, view(site, "ann", "b")])
    deployment.settle()
    rejects = [each for each in deployment.read("rejected") if each["reason"] == "too_many_sites"]
    assert len(rejects) >= 2_000 - MAX_SITES
    assert all(json.loads(each["value"]) | {"reader": "ann"} == flood[each["offset"] - start - 1] for each in rejects)
    assert not any("ann" in each["value"] for each in rejects)
    assert "limits.sites" in rejects[0]["detail"]
    assert deployment.total(site=site) == 1
