"""Two real workers that each hold half of the readers."""

import re
import signal

import pytest

from nextread.durations import HOUR_MS
from nextread.offline.simulation import Newsroom
from nextread.streams.records import Examples
from tests.support.waiting import wait_until
from tests.support.workers import Deployment

pytestmark = pytest.mark.slow
CONFIG = "kafka.session_timeout = '30s'\nkafka.reader_copies = 1\n"
FORWARDED = "nextread_forwarded_lists_total"


def test_each_answers_for_the_others_readers_and_shares_its_examples(broker, prefix, tmp_path):
    events = Newsroom(1, views_an_hour=2_000).advance(HOUR_MS).events
    latest = list({event["reader"]: event for event in events if event.get("reader")}.values())[-20:]
    requests = [{"site": event["site"], "reader": event["reader"], "n": 100} for event in latest]
    with Deployment(broker, prefix, tmp_path, config=CONFIG, models=("blend",)) as deployment:
        first, second = workers = [deployment.start(wait=False) for _ in range(2)]
        for worker in workers:
            worker.joined()
        wait_until(lambda: [worker.metric("nextread_partitions") for worker in workers] == [2, 2])
        deployment.send(events)
        deployment.settle()
        wait_until(lambda: all(re.search(r"Has the readers of partitions \[\d, \d\]", each.log) for each in workers))
        wait_until(lambda: len({each.sender for each in deployment.changelog() if isinstance(each, Examples)}) == 2)

        def repeats(worker):
            """How many lists hold the article that their reader has just read."""
            made = worker.post("/v1/recommendations", requests)["lists"]
            assert all(each["items"] for each in made)
            pairs = zip(latest, made, strict=True)
            return sum(event["article"] in [item["article"] for item in each["items"]] for event, each in pairs)

        wait_until(lambda: repeats(first) == repeats(second) == 0)
        assert all(worker.metric(FORWARDED, result="answered") for worker in workers)

        unanswered = first.metric(FORWARDED, result="unanswered")
        second.signal(signal.SIGSTOP)
        assert any(event["article"] in first.items(**request) for event, request in zip(latest, requests, strict=True))
        assert first.metric(FORWARDED, result="unanswered") > unanswered
        second.signal(signal.SIGCONT)
        wait_until(lambda: repeats(first) == 0)
        first.stop()
        assert "Alarm" not in first.log
