import asyncio
from types import SimpleNamespace

from nextread.streams.leader import LeaderTasks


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
