"""A deployment that an earlier nextread left behind must still be read.

There are two kinds of fixture, and neither is ever made again. `releases/` has whole deployments, with their own
workers' answers; release_fixture.py says how to add one. `formats/` has the topics of a worker that was killed with
views waiting: at a release with a new format, `python -m tests.streams.changelog.test_formats` adds that format's.
Formats between releases get no fixture.
"""

import tempfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import cramjam
import msgspec
import pytest

from nextread.durations import MINUTE_MS
from nextread.offline.simulation import Newsroom
from nextread.streams.records import FORMAT
from tests.streams.changelog import release_fixture
from tests.streams.test_recovery import OFTEN, trimmed_past
from tests.support.broker import Broker
from tests.support.reference import Reference
from tests.support.waiting import wait_until
from tests.support.workers import Deployment

FOLDER = Path(__file__).with_name("formats")
MODELS = ("intra-inter", "blend")


class Fixture(msgspec.Struct):
    topics: dict[str, dict[int, tuple[int, list[bytes]]]]  # role -> partition -> its first offset, and its records
    digest: dict[str, int]
    cases: int  # of the views that wait in `views`
    withdrawn: list[str]  # one in the snapshot and one after it


@pytest.mark.parametrize("version", sorted(int(path.name.partition(".")[0]) for path in FOLDER.iterdir()))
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


@pytest.fixture(scope="module", params=sorted(release_fixture.FOLDER.iterdir()), ids=lambda path: path.name)
def released(request, tmp_path_factory):
    """Today's worker on a release's broker: the release's answers as `then`, and today's under the same names."""
    then = release_fixture.read(request.param)
    folder = tmp_path_factory.mktemp("released")
    with (
        release_fixture.restored_broker(then.files, folder) as broker,
        Deployment(broker, "", folder, config=then.config, models=then.models) as deployment,
    ):
        worker = deployment.start()
        at_start = [release_fixture.ask(worker, question) for question in then.at_start]
        lists = release_fixture.carry_on(deployment, then.articles, then.events)
        with suppress(TimeoutError):  # a test shows the difference
            wait_until(lambda: release_fixture.cases_by_site(deployment) == then.cases, timeout=30)
        at_end = [release_fixture.ask(worker, question) for question in then.at_end]
        worker.stop()
        cases = release_fixture.cases_by_site(deployment)
    return SimpleNamespace(then=then, at_start=at_start, lists=lists, cases=cases, at_end=at_end, log=worker.log)


def answers(released, subject, moment):
    """Each question on the subject, with the release's answer in it, and today's answer."""
    pairs = zip(getattr(released.then, moment), getattr(released, moment), strict=True)
    found = [(question, answer) for question, answer in pairs if question.subject == subject]
    assert found
    return found


@pytest.mark.parametrize("moment", ["at_start", "at_end"])
@pytest.mark.parametrize(
    "subject", ["counts", "pairs", "histories", "catalogue", "aliases", "titles", "takedowns", "experiments"]
)
def test_a_released_deployment_answers_as_it_did(released, subject, moment):
    for question, answer in answers(released, subject, moment):
        assert answer == question.answer, question.query


def test_blend_keeps_a_releases_weights(released):
    """Scores are probabilities, so they are compared as shares: a later release may consider more candidates."""
    for question, scores in answers(released, "weights", "at_start"):
        both = scores.keys() & question.answer.keys()
        now, then = (sum(map(each.get, both)) for each in (scores, question.answer))
        assert len(both) >= 18, question.query
        assert sum(abs(scores[each] / now - question.answer[each] / then) for each in both) < 0.02, question.query


def test_sessions_erasures_refusals_and_variants_carry_on_and_no_view_is_listed_again(released):
    assert released.lists == released.then.lists


def test_open_sessions_are_scored_and_no_case_counts_twice(released):
    assert released.cases == released.then.cases


def test_a_released_deployment_rings_no_alarm(released):
    assert "Alarm" not in released.log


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
