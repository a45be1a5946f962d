import pytest

from nextread.engine.outcomes import Verdict
from nextread.events.kinds import Kind
from tests.support.engines import batch, engine_for, view, visits

# For a reader who refused and for one who is known: the verdict, and whether their next view is remembered.
# Then how many readers the event itself leaves stored.
EFFECTS = {
    Kind.IMPRESSION: (Verdict.VIEW, [False, True], 1),
    Kind.CLICK: (Verdict.VIEW, [False, True], 1),
    Kind.FORGET: (Verdict.NOTICE, [False, True], 0),
    Kind.REFUSE: (Verdict.NOTICE, [False, False], 0),
    Kind.ALLOW: (Verdict.NOTICE, [True, True], 1),
    Kind.SHOWN: (Verdict.SHOWN, [False, True], 1),
    Kind.GOAL: (Verdict.GOAL, [False, True], 1),
}


def engine_with_readers():
    engine = engine_for()
    engine.process(batch([view(0, "refused", "", kind=Kind.REFUSE), *visits(0, known="ab")]))
    return engine


def from_both(minute, article, **fields):
    return batch([view(minute, reader, article, **fields) for reader in ("refused", "known")])


@pytest.mark.parametrize("kind", Kind)
def test_every_kind_of_event_is_dispatched(kind):
    verdict, remembered, stored = EFFECTS[kind]
    engine = engine_with_readers()
    assert engine.process(from_both(1, "c", kind=kind)).outcomes["verdict"].tolist() == [verdict, verdict]
    assert engine.sizes()["readers"] == stored
    assert (engine.process(from_both(2, "d")).views.rows["reader_key"] > 0).tolist() == remembered


def test_an_event_of_an_unknown_kind_changes_nothing():
    engine = engine_with_readers()
    before = list(engine.snapshot())
    for kind in set(range(256)) - set(Kind):
        result = engine.process(from_both(1, "c", kind=kind))
        assert set(result.outcomes["verdict"].tolist()) == {Verdict.UNKNOWN_KIND}
        assert result.records()[1] == []
        assert len(result.replicated()) == 0
    assert list(engine.snapshot()) == before
