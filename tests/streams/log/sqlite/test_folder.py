"""What the embedded log does in a broker's place: retention, erasure, and a disk that is full."""

import asyncio
import random
import sqlite3
import stat
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from nextread.config.kafka import Kafka
from nextread.durations import DAY_MS, HOUR_MS, wall_clock_ms
from nextread.errors import UserError
from nextread.offline.simulation import Newsroom
from nextread.streams.intake import Intake, Unavailable
from nextread.streams.log.partition import source_name
from nextread.streams.log.sqlite import database, log
from nextread.streams.log.sqlite.database import Database, pack
from nextread.streams.log.sqlite.folder import Folder
from tests.support.logs import on_log
from tests.support.reference import Reference
from tests.support.waiting import until, wait_until


@pytest.fixture
def session(folder_session, monkeypatch):
    monkeypatch.setattr(log, "UPKEEP_S", 0.01)
    monkeypatch.setattr(log, "SCRUB_S", 0.01)
    folder_session.create()
    return folder_session


def on_disk(session):
    """Read by another process, since closing a file drops all of this one's locks on it."""
    files = Path(session.log.name).glob("log.sqlite*")
    return subprocess.run(["cat", *files], capture_output=True, check=True).stdout


def release(session, topic, offset):
    topic_id = session.run(session.log.describe([topic]))[topic].id
    session.log.release({source_name(topic, 0, topic_id): offset})


def wait_for_first(session, topic, at_least):
    async def wait():
        while (first := (await session.log.bounds(topic))[0]) < at_least:
            await asyncio.sleep(0.01)
        return first

    return session.run(wait())


def test_the_folder_and_its_files_are_private(session):
    folder = Path(session.log.name)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())}
    assert modes.pop("data") == 0o700
    assert "log.sqlite-wal" in modes
    assert set(modes.values()) == {0o600}


@pytest.mark.parametrize("size", [16, 700, 20_000])
def test_trimmed_records_are_overwritten_in_the_write_ahead_log_too(session, size):
    draw = random.Random(size)
    values = [draw.randbytes(size) for _ in range(90)]
    for start in range(0, len(values), 3):
        session.run(session.log.append("changelog", values[start : start + 3]))
    assert all(value[4:12] in on_disk(session) for value in values[::30])
    for offset in (40, 89, 90):
        session.run(session.log.trim("changelog", offset))
        stored = on_disk(session)
        assert [value[4:12] in stored for value in values] == [index >= offset for index in range(len(values))]


def test_a_scrub_writes_over_the_write_ahead_log_before_it_lets_go_of_it(tmp_path, monkeypatch):
    secret, wal = random.Random(1).randbytes(200_000), tmp_path / "log-wal"
    with closing(Database(tmp_path / "log")) as stored:
        stored.create(["topic"])
        stored.append(pack("topic", [secret], None, 0))
        stored.trim_some("topic", 1)
        pieces = [secret[at : at + 8] for at in range(0, len(secret), 1_000)]
        assert any(piece in wal.read_bytes() for piece in pieces)
        checkpoint = stored.checkpoint
        monkeypatch.setattr(stored, "checkpoint", lambda *_: checkpoint())  # which does not truncate
        assert stored.scrub()
        assert not any(piece in wal.read_bytes() for piece in pieces)


def test_old_records_expire_but_never_an_event_that_is_not_counted(session):
    with closing(Database(Folder(Path(session.log.name)).database)) as stored:
        for topic in ("impressions", "recommendations", "changelog"):
            for age_ms in (9 * DAY_MS, DAY_MS + HOUR_MS, DAY_MS - HOUR_MS):
                stored.append(pack(topic, [b"record"], None, wall_clock_ms() - age_ms))
    assert wait_for_first(session, "recommendations", 1) == 2
    assert session.run(session.log.bounds("impressions")) == (0, 3)
    for counted, first in ((1, 1), (3, 2)):
        release(session, "impressions", counted)
        assert wait_for_first(session, "impressions", first) == first
    assert session.run(session.log.bounds("changelog")) == (0, 3)


def test_the_file_levels_off_under_steady_traffic(open_session, tmp_path, monkeypatch):
    monkeypatch.setattr(log, "UPKEEP_S", 0.01)
    draw, sizes = random.Random(1), []
    with open_session(None, Kafka(data=str(tmp_path), data_topic_bytes=1_000_000)) as session:
        topic = session.create()
        for step in range(1, 21):
            session.run(session.log.append(topic, [draw.randbytes(1_000) for _ in range(1_000)]))
            release(session, topic, step * 1_000)
            wait_for_first(session, topic, step * 1_000 - 1_000)
            sizes.append(sum(path.stat().st_size for path in tmp_path.iterdir()))
    assert max(sizes[10:]) < max(sizes[:10]) + 2_000_000  # while ten more were written


def test_when_full_it_refuses_events_keeps_room_for_a_snapshot_and_recovers(open_session, tmp_path, monkeypatch):
    monkeypatch.setattr(log, "UPKEEP_S", 0.01)
    monkeypatch.setattr(database, "MAX_PAGES", 20_000_000 // database.PAGE_BYTES)
    draw, kafka, acknowledged = random.Random(1), Kafka(data=str(tmp_path)), []
    state = [draw.randbytes(400_000) for _ in range(10)]

    async def fill(intake):
        while True:
            await intake.append(values := [draw.randbytes(10_000) for _ in range(20)], None)
            acknowledged.extend(values)

    with open_session(None, kafka) as session:
        topic = session.create()
        session.run(session.log.append("changelog", state))
        with pytest.raises(Unavailable, match="is full"):
            session.run(fill(intake := Intake(session.log, topic)))
        session.run(until(lambda: "is full" in session.alarms.get("write_refused", "")))
        with pytest.raises(UserError, match="is full"):
            on_log(kafka, lambda other: other.append(topic, [b"from a command"]))
        session.run(Intake(session.log, "articles").append([b"a takedown"], None))
        session.run(session.log.append("changelog", state))
        session.run(session.log.trim("changelog", len(state)))

        reading = session.read(topic)
        reading.until(lambda: reading.caught_up)
        assert reading.values == acknowledged != []
        release(session, topic, len(acknowledged))
        session.run(until(lambda: not session.alarms))
        session.run(intake.append([b"welcome again"], None))


def test_a_worker_works_off_a_backlog_that_has_filled_its_disk(embedded):
    limit = "from nextread.streams.log.sqlite import database; database.MAX_PAGES = 2_500"
    events = Newsroom(1, views_an_hour=10_000).advance(2 * HOUR_MS).events
    draw = random.Random(1)
    embedded.send([event | {"padding": draw.randbytes(130).hex()} for event in events])
    worker = embedded.start(program=("-c", f"{limit}\nfrom nextread.cli.app import main; main()"))
    assert embedded.settle().engine.digest() == Reference(events).digest
    assert "is full" in worker.log
    wait_until(lambda: not worker.metric("nextread_alarm"))


def test_a_file_that_would_be_misread_is_refused(tmp_path):
    kafka, path = Kafka(data=str(tmp_path)), Folder(tmp_path).database
    with closing(sqlite3.connect(path)) as newer:
        newer.execute(f"PRAGMA user_version = {database.VERSION + 1}")
    with pytest.raises(UserError, match="Upgrade nextread"):
        on_log(kafka, lambda opened: opened.open_for_worker())
    path.write_text("something else" * 100)
    with pytest.raises(UserError, match="not a database"):
        on_log(kafka, lambda opened: opened.open_for_worker())
    with pytest.raises(UserError, match="must be a folder"):
        on_log(Kafka(data=str(path)), lambda opened: opened.open_for_worker())
