"""Editors' rules on real workers."""

import json
import urllib.request

import pytest

from nextread.durations import HOUR_MS
from nextread.engine.requests import Request
from nextread.engine.rules.commands import Add, End
from nextread.engine.rules.rule import MAX_LIVE, read_rule
from nextread.streams.ingest.rules import Sent, decide
from nextread.streams.records import MAX_WRITTEN_BYTES, Rules, encode, in_records
from tests.streams.test_editorial import now_ms
from tests.streams.tools.test_backup import back_up, restore
from tests.support.embedded import Embedded
from tests.support.engines import START_MS, engine_for
from tests.support.waiting import wait_until

MODELS = ("most-read",)


def read_abc(deployment):
    reads = [(f"{article}{n}", article) for at, article in enumerate("cba") for n in range(at + 1)]
    deployment.send([{"reader": reader, "article": article, "ts": now_ms()} for reader, article in reads])
    deployment.records("recommendations", at_least=len(reads))


def expect(workers, articles):
    wait_until(lambda: all("".join(worker.items()) == articles for worker in workers), what=f"the list {articles}")


@pytest.mark.slow
def test_a_rule_made_at_one_worker_holds_on_the_other_and_can_be_ended_there(deployment):
    workers = [deployment.start(models=MODELS, wait=False) for _ in range(2)]
    first, second = (worker.joined() for worker in workers)
    read_abc(deployment)
    expect(workers, "abc")
    rule = first.post("/v1/rules", {"action": "pin", "article": "c", "by": "Ann"})
    assert first.items() == ["c", "a", "b"]
    expect(workers, "cab")
    with urllib.request.urlopen(urllib.request.Request(f"{second.url}/v1/rules/{rule['id']}?by=Bo", method="DELETE")):
        assert second.items() == ["a", "b", "c"]
    expect(workers, "abc")
    assert first.get("/v1/rules") == {"rules": []}
    [past] = first.get("/v1/rules", all="true")["rules"]
    assert (past["by"], past["ended_by"], past["live"]) == ("Ann", "Bo", False)
    assert rule["made"] == past["made"] <= past["ended"] <= now_ms()


@pytest.mark.slow
def test_rules_overtake_a_backlog_and_outlast_a_restart_and_a_restore(embedded, nextread, tmp_path):
    worker = embedded.start(models=MODELS)
    read_abc(embedded)
    pin = json.loads(nextread("rules", "pin", "c", "--for", "2h", "--by", "Ann", "--json").stdout)
    assert pin["until"] - pin["made"] == 2 * HOUR_MS
    expect([worker], "cab")
    worker.kill()

    backlog = [{"article": "z", "ts": now_ms() - HOUR_MS + n} for n in range(5_000)]
    embedded.send(backlog)
    faulty = [{"rule": {"action": "hide", "article": "b"}}, {"end_rule": "nothing"}]
    a_record = {"article": "b", "title": "B", "rule": "a field of the publisher's own"}
    embedded.send([*faulty, a_record, {"rule": {"action": "block", "article": "a"}}], "articles")
    worker = embedded.start(models=MODELS)
    records = embedded.read("recommendations", at_least=len(backlog))
    assert {tuple(record["items"]) for record in records if record["after"] == "z"} == {("c", "b")}
    assert [record["reason"] for record in embedded.read("rejected", at_least=2)] == ["bad_rule"] * 2
    assert "ended" in nextread("rules", "end", pin["id"], "--by", "Bo" * 150).stdout
    [line] = nextread("rules").stdout.splitlines()
    assert "block the article 'a'" in line
    worker.stop()

    back_up(embedded, tmp_path / "state.backup")
    (tmp_path / "new").mkdir()
    with Embedded(tmp_path / "new", models=MODELS) as moved:
        restore(moved, tmp_path / "state.backup")
        engine = moved.restored().engine
    assert [item.article for item in engine.recommend(Request(exclude=["z"])).items] == ["b", "c"]
    assert engine.rules.get(pin["id"]).by == "Ann"


def test_rules_past_the_limit_are_refused_and_the_rest_fit_the_changelog():
    engine = engine_for("most-read")
    rules = [read_rule({"action": "bury", "article": f"a{n}"}, engine.settings) for n in range(MAX_LIVE + 2)]
    commands = [*map(Add, rules[:-1]), End(rules[0].id), Add(rules[-1])]
    sent = [Sent(offset, START_MS, b"{}", command) for offset, command in enumerate(commands)]
    decided, faults = decide(engine.rules, "articles/0/id", sent, START_MS)
    assert [(fault.reason, fault.offset) for fault in faults] == [("too_many_rules", MAX_LIVE)]
    records = list(in_records(decided, Rules))
    assert max(len(encode(record)) for record in records) <= MAX_WRITTEN_BYTES
    assert sum(rule.is_live(START_MS) for record in records for rule in record.rules) == MAX_LIVE
