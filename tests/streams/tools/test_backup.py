"""Backups, between folders and Kafka. The commands' work runs in this process, since the engine is slow to load."""

import asyncio
import stat
import uuid

import pytest
from msgspec.structs import replace

from nextread.durations import HOUR_MS
from nextread.engine.requests import Request
from nextread.errors import UserError
from nextread.offline.simulation import Newsroom
from nextread.streams.records import FORMAT, Chunk, Restore, encode
from nextread.streams.tools.backup import file
from nextread.streams.tools.backup.load import load
from nextread.streams.tools.backup.save import save
from nextread.streams.tools.commands import forget
from tests.streams.test_recovery import OFTEN, trimmed_past
from tests.support.embedded import Embedded
from tests.support.reference import Reference, by_view
from tests.support.workers import Deployment

pytestmark = pytest.mark.slow
NEWSROOM = Newsroom(1, views_an_hour=2_000)
COUNTED, WAITING, LATER, LAST = (NEWSROOM.advance(HOUR_MS // 2).events for _ in range(4))
LIBEL = {"site": "daily", "article": "libel"}


def back_up(deployment, path):
    header, losses = asyncio.run(save(replace(deployment.settings, models=("most-read",)), path))
    assert not losses
    return header


def restore(deployment, path):
    asyncio.run(load(deployment.settings, path))


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    """Of a stopped deployment with a trimmed changelog and uncounted events, by a command with other models."""
    with Embedded(tmp_path_factory.mktemp("source")) as source:
        worker = source.start(config=OFTEN)
        source.send(COUNTED)
        source.settle()
        trimmed_past(source, 1)
        worker.stop()
        source.send(WAITING)
        source.send([LIBEL | {"recommendable": False}], "articles")
        before = source.count("changelog"), source.count("recommendations")
        back_up(source, path := source.folder / "state.backup")
        assert (source.count("changelog"), source.count("recommendations")) == before
    return path


def test_a_restored_deployment_goes_on_as_if_it_had_never_moved(backup, embedded, nextread):
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    embedded.send([encode(Restore(0)), encode(Chunk(1, 0, b"a restore that was cut short"))], "changelog")
    assert "Restored" in nextread("restore", backup).stdout
    worker = embedded.start()
    embedded.send(LATER)
    state, reference = embedded.settle(), Reference(COUNTED + WAITING + LATER)
    assert state.engine.digest() == reference.digest
    assert by_view(embedded.read("recommendations")).items() <= reference.lists().items()
    assert embedded.count("recommendations") > 0.9 * len(LATER)
    assert state.engine.catalogue.withdrawals == 1
    assert "Alarm" not in worker.log
    assert "already" in nextread("restore", backup, code=2).stderr  # a worker runs
    worker.stop()
    with pytest.raises(UserError, match="has a state already"):
        restore(embedded, backup)


def test_a_trial_moves_to_kafka_whose_topics_hold_its_events_too_and_then_on_and_back(backup, deployment, tmp_path):
    deployment.create("impressions", 3)
    deployment.send(COUNTED + WAITING + LATER, partitions=3)
    restore(deployment, backup)
    worker = deployment.start()
    assert deployment.settle().engine.digest() == Reference(COUNTED + WAITING + LATER).digest
    assert worker.metric("nextread_ignored_total", reason="restored") == len(COUNTED + WAITING)
    deployment.send(LAST)
    back_up(deployment, path := tmp_path / "running.backup")
    worker.stop()
    everything = Reference(COUNTED + WAITING + LATER + LAST).digest

    # On the very same input topic, offsets tell what is new: even an event that is older than the backup's last.
    late = [{"site": "daily", "article": "late", "ts": LAST[-1]["ts"] - 1_000}]
    deployment.send(late)
    prefix = deployment.prefix + uuid.uuid4().hex[:4]
    with Deployment(deployment.broker, prefix, tmp_path) as beside:
        topics = replace(beside.settings.kafka.topics, impressions=deployment.prefix + "impressions")
        settings = replace(beside.settings, kafka=replace(beside.settings.kafka, topics=topics, partitions=2))
        asyncio.run(load(settings, path))
        header, _ = asyncio.run(save(settings, again := tmp_path / "again.backup"))
        assert header.committed.origin.partitions == 2

    for source, digest in ((path, everything), (again, Reference(COUNTED + WAITING + LATER + LAST + late).digest)):
        with Embedded(tmp_path / source.stem) as folder:
            restore(folder, source)
            engine = folder.restored().engine
            assert engine.digest() == digest
            assert not engine._state.readers.rows["partition"][engine._state.readers.index.used()].any()


def test_weights_are_carried_and_a_reader_who_was_erased_before_is_not(embedded, tmp_path):
    embedded.models = ("blend",)
    worker = embedded.start()
    embedded.send(COUNTED)
    embedded.settle()
    worker.stop()
    before, reader = embedded.settle().engine, COUNTED[-1]["reader"]
    assert not forget(embedded.settings, [reader], timeout_s=0)
    header = back_up(embedded, path := tmp_path / "state.backup")
    assert header.readers == before.sizes()["readers"] - 1
    with Embedded(tmp_path / "target", models=("blend",)) as target:
        restore(target, path)
        after = target.restored().engine
    assert after.save_weights() == before.save_weights() != []
    request = Request(site="daily", reader=COUNTED[0]["reader"])
    assert after.recommend(request).items == before.recommend(request).items != []


def test_a_file_that_is_not_whole_is_refused_before_anything_is_made(backup, tmp_path):
    whole, start = backup.read_bytes(), len(file.MAGIC)
    flipped = whole[:500] + bytes([whole[500] ^ 1]) + whole[501:]
    cases = dict.fromkeys([whole[:size] for size in (start, start + 9, 1_000, -16, -1)], "cut short or damaged")
    cases |= {flipped: "damaged", whole + b"\n": "damaged", b"": "no backup", b'{"article": "a"}\n' * 9: "no backup"}
    cases[file.MAGIC + bytes([FORMAT + 1]) + whole[start + 1 :]] = "Upgrade nextread"
    settings = Embedded(tmp_path).settings
    settings = replace(settings, kafka=replace(settings.kafka, data=str(tmp_path / "new")))
    for content, message in cases.items():
        (tmp_path / "faulty").write_bytes(content)
        with pytest.raises(UserError, match=message):
            asyncio.run(load(settings, tmp_path / "faulty"))
    assert not (tmp_path / "new").exists()


def test_a_backup_that_fails_leaves_what_was_there(backup, embedded, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    contents = {"old.backup": backup.read_bytes(), "views.jsonl": b'{"article": "a"}'}
    for name, message in (("old.backup", "nothing to back up"), ("views.jsonl", "is no backup")):
        (folder / name).write_bytes(contents[name])
        with pytest.raises(UserError, match=message):
            back_up(embedded, folder / name)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == contents
