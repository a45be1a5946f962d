"""Workers on Kafka that each hold a share of the readers."""

import asyncio
import re

import pytest
from msgspec.structs import replace

from nextread.durations import HOUR_MS
from nextread.offline.simulation import Newsroom
from nextread.streams.tools.backup.load import load
from nextread.streams.tools.backup.save import save
from tests.support.reference import Reference
from tests.support.waiting import wait_until
from tests.support.workers import Deployment

pytestmark = pytest.mark.slow
CONFIG = "kafka.session_timeout = '3s'\nkafka.reader_copies = 1\n"
MODELS = ("intra-inter",)
NEWSROOM = Newsroom(1, views_an_hour=2_000)
FIRST, SECOND, THIRD, FOURTH = (NEWSROOM.advance(HOUR_MS // 2).events for _ in range(4))


def readers(worker):
    return worker.metric("nextread_state_entries", kind="readers")


def test_workers_share_out_the_readers_lose_none_with_their_only_holder_and_move_to_more_partitions(
    broker, prefix, tmp_path
):
    with Deployment(broker, prefix, tmp_path, config=CONFIG, models=MODELS) as deployment:
        first = deployment.start()
        deployment.send(FIRST)
        first.wait_for_log("Wrote a snapshot")
        everyone = readers(first)
        second = deployment.start().wait_until_ready()
        assert "Restored 0 readers" in second.log
        wait_until(lambda: readers(first) + readers(second) == everyone and first.metric("nextread_partitions") == 2)
        assert max(readers(first), readers(second)) < 0.6 * everyone

        deployment.send(SECOND)
        deployment.settle()
        first.kill()
        deployment.send(THIRD)
        reference = Reference(FIRST + SECOND + THIRD, MODELS)
        assert deployment.settle().engine.digest() == reference.digest
        assert deployment.total() == reference.tally.cases
        header, _ = asyncio.run(save(deployment.settings, path := tmp_path / "backup"))
        assert header.readers == readers(second)
        second.stop()

    with Deployment(broker, prefix + "more-", tmp_path, config=CONFIG, models=MODELS) as deployment:
        settings = deployment.settings
        asyncio.run(load(replace(settings, kafka=replace(settings.kafka, partitions=6, reader_copies=1)), path))
        worker = deployment.start(config=CONFIG + "kafka.partitions = 6\n")
        assert re.search("(?s)Restored 0 readers.*Holding partitions 0, 1, 2, 3, 4, 5", worker.log)
        deployment.send(FOURTH)
        assert deployment.settle().engine.digest() == Reference(FIRST + SECOND + THIRD + FOURTH, MODELS).digest
        assert "Alarm" not in worker.log
