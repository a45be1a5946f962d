import json

import pytest

from nextread.config.settings import Settings
from nextread.offline.check import as_text, check_files

NOON = 1_714_564_800_000
VIEWS = [{"reader": f"r{i // 3}", "article": f"a{i % 7}", "ts": NOON + 1000 * i} for i in range(120)]


def write(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def test_a_file_is_counted_as_replay_counts_it(tmp_path, nextread):
    path = write(tmp_path / "log", [*VIEWS, VIEWS[-1], VIEWS[0] | {"ts": "soon"}, VIEWS[0] | {"user_agent": "curl/8"}])
    report = json.loads(nextread("check", path, "--json").stdout)
    assert report["events"] == {
        "read": 123,
        "views": 120,
        "ignored": {"bot": 1, "reload": 1},
        "rejected": {"bad_time": 1},
    }
    assert (report["readers"], report["articles"], report["sessions"], report["session_lengths"]["3-5"]) == (
        40,
        7,
        40,
        40,
    )
    assert (report["first"], report["last"], report["hints"]) == ("2024-05-01T12:00:00Z", "2024-05-01T12:01:59Z", [])
    assert [sample["understood_as"] for sample in report["samples"]][2:] == [
        "view",
        "rejected: bad_time",
        "ignored: bot",
    ]
    assert "record 122: the time 'soon'" in report["faults"]["bad_time"]


@pytest.mark.parametrize(
    ("change", "hint"),
    [
        (lambda i: {"reader": f"u{i}"}, "every reader has one view: is the reader id set?"),
        (lambda i: {"reader": None}, "no view has a reader"),
        (lambda i: {"reader": "guest"} if i % 2 else {}, "add it to `placeholders`"),
        (lambda i: {"id": "same"}, "is id unique"),
        (lambda i: {"article": f"a?{i}"}, "nearly every view is of another article"),
        (lambda i: {"ts": NOON}, "within one second"),
        (lambda i: {"ts": NOON + i * 3_600_000}, "every session has one view"),
        (lambda i: {"ts": "soon"} if i % 3 else {}, "67% of the events are rejected as bad_time"),
        (lambda i: {"user_agent": "python-requests/2"}, "not a server's"),
        (lambda i: {"article": None, "url": f"https://a.example/read?artikel={i}", "title": f"T{i}"}, "id_parameters"),
    ],
)
def test_the_likely_mistake_is_named(tmp_path, change, hint):
    path = write(tmp_path / "log", [view | change(index) for index, view in enumerate(VIEWS)])
    assert hint in as_text(check_files([path], Settings()))


def test_events_cannot_steer_the_terminal(tmp_path):
    path = write(tmp_path / "log", [VIEWS[0] | {"article": "\x1b[2Jstorm"}])
    assert "\x1b" not in as_text(check_files([path], Settings()))


def test_a_topic_in_another_format_is_recognised_and_nothing_is_written(broker, kafka, nextread):
    assert "does not exist" in nextread("check", code=2).stderr
    event = {"event": "page_view", "page_url": "https://daily.example/storm", "collector_tstamp": NOON}
    broker.create(kafka.topic("impressions"), 2)
    broker.produce(kafka.topic("impressions"), [json.dumps(event).encode()] * 5)
    printed = nextread("check").stdout
    assert "5  rejected: no_article" in printed
    assert "these look like Snowplow events: try --format snowplow" in printed
    assert broker.topics(kafka.prefix) == [kafka.topic("impressions")]
