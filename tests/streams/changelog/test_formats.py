"""A deployment that an earlier nextread left behind must still be read.

`python -m tests.streams.changelog.test_formats` writes the fixture of today's format. Once a format has been
released, its fixture is never made again: raise `records.FORMAT`, read the old format too, and add a fixture.
"""

import tempfile
from pathlib import Path

import cramjam
import msgspec
import pytest

from nextread.durations import MINUTE_MS
from nextread.offline.simulation import Newsroom
from nextread.streams.records import FORMAT
from tests.streams.test_recovery import OFTEN, trimmed_past
from tests.support.broker import Broker
from tests.support.reference import Reference
from tests.support.workers import Deployment

FOLDER = Path(__file__).with_name("formats")
MODELS = ("intra-inter", "blend")


class Fixture(msgspec.Struct):
    topics: dict[str, dict[int, tuple[int, list[bytes]]]]  # role -> partition -> its first offset, and its records
    digest: dict[str, int]
    cases: int  # of the views that wait in `views`
    withdrawn: list[str]  # one in the snapshot and one after it


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_worker_carries_on_from_the_topics_of_every_format(deployment, version):
    packed = cramjam.zstd.decompress((FOLDER / f"{version}.msgpack.zst").read_bytes())
    fixture = msgspec.msgpack.decode(packed, type=Fixture)
    for role, partitions in fixture.topics.items():
        deployment.broker.create(deployment.prefix + role, len(partitions), {"retention.ms": "-1"})
        for partition, (first, values) in partitions.items():
            deployment.send([b""] * first + values, role, place=lambda _, partition=partition: partition)
    deployment.expire("changelog", keep=len(fixture.topics["changelog"][0][1]))
    deployment.models = MODELS
    worker = deployment.start()
    deployment.records("metrics", at_least=1)
    assert deployment.settle().engine.digest().items() >= fixture.digest.items()
    assert deployment.total() == fixture.cases
    listed = worker.items(site="daily", n=20)
    assert len(listed) == 20
    assert not set(listed) & set(fixture.withdrawn)


def make(deployment):
    newsroom = Newsroom(1, views_an_hour=1_500)
    in_snapshot, in_segments, waiting = (newsroom.advance(10 * MINUTE_MS).events for _ in range(3))
    withdrawn = []
    for events, config in ((in_snapshot, OFTEN), (in_segments, "")):
        worker = deployment.start(config=config)
        deployment.send(events)
        deployment.settle()
        withdrawn.append(worker.items(site="daily")[0])
        deployment.send([{"site": "daily", "article": withdrawn[-1], "recommendable": False}], "articles")
        deployment.settle()
        if config:
            trimmed_past(deployment, deployment.count("changelog"))
        worker.stop()
    worker = deployment.start()
    with deployment.refusing("changelog"):
        deployment.send(waiting)
        worker.wait_for_log("Alarm write_refused")
        worker.kill()
    topics = {"changelog": {}, "views": {}}
    for role, partitions in topics.items():
        for record in deployment.records(role):
            partitions.setdefault(record.partition, (record.offset, []))[1].append(record.value)
    before, after = (
        Reference(in_snapshot + in_segments, MODELS[:1]),
        Reference(in_snapshot + in_segments + waiting, MODELS[:1]),
    )
    return Fixture(topics, after.digest, after.tally.cases - before.tally.cases, withdrawn)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as scratch,
        Broker(scratch) as broker,
        Deployment(broker, "", scratch, models=MODELS) as new,
    ):
        FOLDER.mkdir(exist_ok=True)
        (FOLDER / f"{FORMAT}.msgpack.zst").write_bytes(
            cramjam.zstd.compress(msgspec.msgpack.encode(make(new)), level=19)
        )
