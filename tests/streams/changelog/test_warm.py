import msgspec
import psutil
import pytest

from nextread.durations import DAY_MS, HOUR_MS
from nextread.offline.simulation import Newsroom
from nextread.streams.changelog import warm
from tests.support.engines import START_MS, batch, engine_for, scores, view
from tests.support.reference import Reference, by_view


def write(path, events):
    path.write_bytes(b"\n".join(map(msgspec.json.encode, events)))
    return path


def test_files_and_topics_that_overlap_count_no_view_twice(deployment, tmp_path):
    events = Newsroom(1, start_ms=1_700_000_000_000).advance(2 * HOUR_MS).events
    third = len(events) // 3
    events[2 * third]["ts"] = events[2 * third - 1]["ts"]  # the files end between two views of one instant
    stray = {"site": "daily", "reader": "odd", "article": "odd", "ts": events[-1]["ts"] + 500 * HOUR_MS}
    files = (
        write(tmp_path / "1.jsonl", [stray, *events[:third]]),
        write(tmp_path / "2.jsonl", events[third : 2 * third]),
    )
    other = deployment.start()  # it must take up what the next one learns
    reserved = psutil.Process(other.process.pid).memory_info().vms  # nearly all of it is the engine's
    worker = deployment.start("--warm", *files)
    other.wait_for_log("Another worker has learned from files")
    assert deployment.count("impressions") == deployment.count("recommendations") == 0
    assert len(other.wait_for_log("Restored", times=2).items(site="daily")) == 20
    assert psutil.Process(other.process.pid).memory_info().vms < 1.5 * reserved  # the engine that it replaced is gone

    deployment.send(events[third:])
    reference, warmed = Reference(events), Reference(events[: 2 * third])
    assert deployment.settle().engine.digest() == reference.digest
    assert by_view(deployment.read("recommendations")).keys() == reference.lists().keys() - warmed.lists().keys()
    assert deployment.total() == reference.tally.cases - warmed.tally.cases
    worker.stop()
    assert "are left out" in deployment.start("--warm", *files).log
    assert deployment.settle().engine.digest() == reference.digest


def test_files_are_refused_once_live_views_are_counted(embedded, tmp_path):
    events = Newsroom(1).advance(HOUR_MS // 10).events
    first = embedded.start()
    embedded.send(events)
    embedded.settle()
    first.stop()
    worker = embedded.start("--warm", write(tmp_path / "views.jsonl", events), wait=False)
    assert worker.process.wait(400) == 2
    assert "Leave out --warm" in worker.log


@pytest.mark.parametrize(("ahead_ms", "counted"), [(2 * HOUR_MS, {"old": 1, "live": 1}), (400 * DAY_MS, {"live": 1})])
def test_a_deployment_whose_files_ended_in_the_future_is_freed(ahead_ms, counted):
    engine = engine_for("most-read")
    edges = {}
    files = batch([view(ahead_ms / 60_000, "ann", "old"), view(-1, "ann", "old", site="sound")])
    engine.process(files)
    warm.extend(edges, files)
    live = batch([view(1, "bob", "live"), view(-2, "bob", "old", site="sound")])
    assert warm.learned(edges, live).tolist() == [True, True]

    [note] = warm.free_sites(edges, engine, START_MS)
    assert "'default'" in note
    assert warm.learned(edges, live).tolist() == [False, True]
    engine.process(live.take(slice(1)))
    assert scores(engine) == counted
    assert scores(engine, site="sound") == {"old": 1}
