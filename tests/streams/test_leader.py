import asyncio
from types import SimpleNamespace

from nextread.config.kafka import Kafka
from nextread.config.settings import Settings
from nextread.streams.changelog.commit_state import CommitState
from nextread.streams.leader import LeaderTasks
from nextread.streams.records import Origin
from tests.support.waiting import until


def test_changed_weights_take_turns_under_a_limit_and_all_go_without_one():
    weights, written = {site: site.encode() for site in "abcde"}, []

    async def append(entry):
        written.append(entry.chunk)

    def saved(limit):
        written.clear()
        asyncio.run(leader.save_weights(limit))
        return written

    engine = SimpleNamespace(clocks=weights.copy, save_weights=lambda site: [weights[site]])
    leader = LeaderTasks(SimpleNamespace(append=append), SimpleNamespace(engine=engine, committed=None), seal=None)
    assert saved(2) == [b"a", b"b"]
    weights["a"] = b"A"
    assert saved(2) == [b"c", b"d"]
    assert saved(None) == [b"e", b"A"]
    assert saved(None) == []


def test_a_command_is_reported_as_soon_as_it_is_obeyed(monkeypatch):
    monkeypatch.setattr("nextread.streams.leader.REPORT_S", 3_600)
    reports = []

    async def append(entry):
        reports.append(entry.done)

    async def withdraw():
        context = SimpleNamespace(append=append, command_taken=asyncio.Event(), kafka=Kafka(), settings=Settings())
        committed = CommitState(Origin(1, 1, 1, 0, False), 1)
        leader = LeaderTasks(context, SimpleNamespace(committed=committed, until=until), seal=None)
        reporting = asyncio.create_task(leader._report_often())
        await asyncio.sleep(0)
        for end in 1, 2:
            context.command_taken.set()
            committed.catalogue_offsets["articles/0/a"] = end
            await until(lambda end=end: len(reports) == end)
        reporting.cancel()

    asyncio.run(withdraw())
    assert reports == [{"articles/0/a": 1}, {"articles/0/a": 2}]
