import json
import time
from collections import defaultdict
from random import Random

import numpy as np
import pytest

from nextread.streams.tools.feed import LONGEST_PAUSE_S, Pace

NOON = 1_500_000_000_000


def write(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def test_a_catalogue_is_sent_with_no_log_and_may_be_sent_again(nextread, embedded, tmp_path):
    catalogue = write(tmp_path / "articles.jsonl", [{"article": "storm", "title": "Storm"}])
    for _ in range(2):
        assert "Sent 1 articles" in nextread("feed", "--articles", catalogue).stdout
    assert [record["title"] for record in embedded.read("articles")] == ["Storm", "Storm"]
    assert "--articles" in nextread("feed", code=2).stderr


def test_an_unsorted_log_arrives_whole_with_each_reader_in_order(nextread, broker, kafka, tmp_path):
    views = [{"reader": f"r{n % 50}", "article": f"a{n % 7}", "ts": NOON + n} for n in range(3_000)]
    click = {"reader": "r1", "article": "a2", "ts": NOON + 5_000, "list": "default-0123456789abcdef"}
    faulty = {"reader": "r1", "article": "a2", "ts": "at noon"}
    log = write(tmp_path / "views.jsonl", [click, *Random(0).sample(views, len(views)), faulty])
    catalogue = write(tmp_path / "articles.jsonl", [{"article": "a1", "title": "Storm hits coast"}])
    started_ms = time.time() * 1000

    done = nextread("feed", log, "--articles", catalogue)

    assert "Sent 3,002 of 3,002 events and 1 articles" in done.stdout
    assert "bad_time: 1" in done.stdout
    records = broker.read(kafka.topic("impressions"))
    assert min(record.timestamp for record in records) >= started_ms  # or retention would delete them
    sent = [json.loads(record.value) for record in records]
    assert sorted(map(json.dumps, sent)) == sorted(map(json.dumps, [*views, faulty]))
    places = defaultdict(list)
    for record, event in zip(records, sent, strict=True):
        if event != faulty:
            places[event["reader"]].append((record.partition, event["ts"]))
    assert all(own == sorted(own) and own[0][0] == own[-1][0] for own in places.values())
    assert {record.partition for record in records} == {0, 1, 2, 3}
    assert [json.loads(record.value) for record in broker.read(kafka.topic("clicks"))] == [click]
    [article] = broker.read(kafka.topic("articles"))
    assert (article.key, json.loads(article.value)["title"]) == (b"default/a1", "Storm hits coast")


def test_a_topic_that_holds_records_takes_force(nextread, broker, kafka, tmp_path):
    broker.create(kafka.topic("impressions"), 2)
    broker.produce(kafka.topic("impressions"), [{"article": "live"}], partition=1)
    log = write(tmp_path / "views.jsonl", [{"article": "a1", "ts": NOON}])

    assert "add --force" in nextread("feed", log, code=2).stderr
    assert len(broker.read(kafka.topic("impressions"))) == 1
    nextread("feed", log, "--force")
    assert len(broker.read(kafka.topic("impressions"))) == 2


def test_an_event_too_large_for_the_broker_stops_nothing(nextread, broker, kafka, tmp_path):
    events = [{"article": "a1", "ts": NOON + n, "title": "x" * size} for n, size in enumerate((1, 2_000_000, 1))]

    assert "too_large: 1" in nextread("feed", write(tmp_path / "views.jsonl", events)).stdout
    assert sum(len(record.value) < 100 for record in broker.read(kafka.topic("impressions"))) == 2


def test_a_write_that_the_broker_refuses_is_reported(nextread, broker, kafka, tmp_path):
    broker.create(kafka.topic("impressions"), 1, {"max.message.bytes": "100"})
    log = write(tmp_path / "views.jsonl", [{"article": "a1", "ts": NOON, "title": "x" * 200}])

    assert "refuses to write" in nextread("feed", log, code=2).stderr


def test_a_faulty_file_sends_nothing(nextread, embedded, tmp_path):
    log = write(tmp_path / "a.jsonl", [{"article": "a1", "ts": NOON}])
    (tmp_path / "b.parquet").write_bytes(b"PAR1 cut short")

    assert "b.parquet" in nextread("feed", log, tmp_path / "b.parquet", "--articles", log, code=2).stderr
    assert embedded.records("impressions") == embedded.records("articles") == []


def test_a_paced_feed_sends_nothing_early(nextread, embedded, tmp_path):
    log = write(tmp_path / "views.jsonl", [{"article": "a1", "ts": NOON + 60_000 * n} for n in range(5)])

    done = nextread("feed", log, "--speed", 120)

    assert float(done.stdout.split()[-2]) >= 2
    assert len(embedded.records("impressions")) == 5


@pytest.mark.parametrize(
    ("pace", "expected"),
    [
        ({}, [0, 0, 0, 0, 0]),
        ({"rate": 4}, [0.25, 0.5, 0.75, 1, 1.25]),
        ({"speed": 2}, [0, 0.5, 2, 2, 2 + LONGEST_PAUSE_S]),
    ],
)
def test_the_schedule_runs_on_across_batches(pace, expected):
    pace, batches = Pace(**pace), [[0, 1_000], [4_000, 4_000, 10**12]]

    assert [due for batch in batches for due in pace.schedule(NOON + np.array(batch))] == expected


@pytest.mark.parametrize("flags", [["--speed", "0"], ["--rate", "nan"], ["--speed", "1", "--rate", "1"]])
def test_a_senseless_pace_is_refused(nextread, flags):
    assert flags[0] in nextread("feed", "views.jsonl", *flags, code=2).stderr
