"""Changes to the catalogue and erasures, on their way through the worker."""

import json
import time

import pytest

from nextread.durations import HOUR_MS
from nextread.engine.requests import Request
from nextread.errors import UserError
from nextread.streams.ingest.backpressure import MAX_UNCOUNTED
from nextread.streams.records import Commit, unpack_batch, unpack_body
from nextread.streams.tools.commands import forget, withdraw
from tests.streams.test_recovery import OFTEN, trimmed_past
from tests.support.waiting import wait_until
from tests.support.workers import THROUGH_VIEWS

NOW = int(time.time() * 1000)


def views(reader, *articles, ts=NOW - HOUR_MS // 4):
    return [{"reader": reader, "article": article, "ts": ts + at} for at, article in enumerate(articles)]


def test_a_takedown_passes_any_backlog_and_outlives_its_topic(deployment):
    worker = deployment.start(config=OFTEN, program=THROUGH_VIEWS)
    deployment.send(views("ann", "storm", "libel", "smear", "derby"))
    wait_until(lambda: sorted(worker.items(article="storm")) == ["derby", "libel", "smear"])
    with deployment.refusing("views"):
        deployment.send([event for number in range(1_000) for event in views(f"r{number}", "storm", "libel")])
        worker.wait_for_log("Alarm write_refused")
        assert withdraw(deployment.settings, "default", "libel", timeout_s=90)
        deployment.broker.produce(deployment.prefix + "articles", [None], key="default/smear")
        wait_until(lambda: worker.items(article="storm") == ["derby"])
    deployment.settle()
    assert {
        item for each in deployment.read("recommendations") if each["reader"] != "ann" for item in each["items"]
    } == {"derby"}
    trimmed_past(deployment, deployment.count("changelog"))
    worker.stop()
    deployment.expire("articles")
    worker = deployment.start()
    assert worker.items(article="storm") == ["derby"]
    deployment.send([{"article": "libel", "recommendable": True}], "articles")
    wait_until(lambda: worker.items(article="storm") == ["libel", "derby"])


def test_a_takedown_passes_a_reject_that_cannot_be_written_which_still_outlives_a_crash(deployment):
    deployment.config = "kafka.session_timeout = '2s'"
    worker = deployment.start()
    deployment.send(views("ann", "storm", "libel", "derby"))
    wait_until(lambda: len(worker.items(article="storm")) == 2)
    with deployment.refusing("rejected"):
        deployment.send([b"no JSON"], "articles")
        worker.wait_for_log("Alarm write_refused")
        assert withdraw(deployment.settings, "default", "libel")
        assert worker.items(article="storm") == ["derby"]
        worker.kill()
    deployment.start()
    assert [reject["value"] for reject in deployment.read("rejected", at_least=1)] == ["no JSON"]


def test_takedowns_past_their_limit_are_refused_by_name_and_none_is_dropped(embedded):
    worker = embedded.start(config="limits.withdrawals = 2")
    embedded.send(views("ann", "storm", "a", "b", "c"))
    embedded.send([{"article": article, "recommendable": False} for article in "abc"], "articles")
    [reject] = embedded.read("rejected", at_least=1)
    assert (reject["reason"], json.loads(reject["value"])["article"]) == ("too_many_withdrawals", "c")
    assert worker.metric("nextread_alarm", name="takedown_refused") == 1
    with pytest.raises(UserError, match=r"raise `limits\.withdrawals`"):
        withdraw(embedded.settings, "default", "c")
    assert withdraw(embedded.settings, "default", "a")  # a repeat takes no room
    wait_until(lambda: worker.items(article="storm") == ["c"])
    embedded.send([{"article": "a", "recommendable": True}], "articles")
    wait_until(lambda: len(worker.items(article="storm")) == 2)
    assert withdraw(embedded.settings, "default", "c")
    assert worker.items(article="storm") == ["a"]


def test_a_plista_update_passes_the_backlog_in_its_own_topic(deployment):
    def impression(reader, item):
        body = {"type": "impression", "context": {"simple": {"27": 900, "57": reader, "25": item}}, "timestamp": NOW}
        return json.dumps(body).encode()

    worker = deployment.start("--format", "plista")
    deployment.send([impression(1, 101), impression(1, 102), impression(1, 103)])
    wait_until(lambda: sorted(worker.items(site="900", article="101")) == ["102", "103"])
    with deployment.refusing("recommendations"):
        backlog = [impression(reader, 101) for reader in range(2, 2 * MAX_UNCOUNTED)]
        deployment.send([*backlog, {"id": "102", "domainid": "900", "flag": 8}])
        wait_until(lambda: worker.items(site="900", article="101") == ["103"])
        wait_until(lambda: worker.metric("nextread_lag_records", stage="views") >= MAX_UNCOUNTED)
        assert worker.metric("nextread_lag_records", stage="input") > 0  # ingest has paused
    wait_until(lambda: worker.metric("nextread_views_total") == 3 + len(backlog))


def test_a_forgotten_reader_is_gone_from_every_worker_and_the_changelog_never_held_their_id(deployment):
    ann, workers = "ann@example.com", [deployment.start(wait=False), deployment.start(wait=False)]
    wait_until(lambda: [worker.joined().metric("nextread_partitions") for worker in workers] == [2, 2])
    deployment.send(views("bob", "storm", "derby", "vote") + views(ann, "storm", "derby"))
    wait_until(lambda: all(worker.items(reader=ann) == ["vote"] for worker in workers))

    assert forget(deployment.settings, [ann], timeout_s=90)
    wait_until(lambda: all(len(worker.items(reader=ann)) == 3 for worker in workers))
    deployment.send(views(ann, "vote", ts=NOW - 1_000))  # an older view, read only now
    engine = deployment.settle().engine
    assert [record["reader"] for record in deployment.read("recommendations") if record["ts"] == NOW - 1_000] == [None]
    assert len(engine.recommend(Request(reader=ann)).items) == 3
    assert engine.sizes()["readers"] == 1

    bodies = [entry.piece for entry in deployment.changelog() if isinstance(entry, Commit) and entry.piece]
    lessons = b"".join(unpack_batch(unpack_body(body).batch) for body in bodies)
    assert b"storm" in lessons
    assert ann.encode() not in lessons + b"".join(engine.snapshot())
