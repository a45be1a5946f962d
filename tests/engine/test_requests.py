import pytest

from nextread.config.sites import Experiment, Site, Variant
from nextread.engine.requests import Request
from nextread.events.kinds import Kind
from nextread.events.views import CONSENTED
from tests.support.engines import batch, engine_for, lists, view, visits

TRIAL = Experiment("trial", {"one": Variant(), "two": Variant()})


@pytest.mark.parametrize("history", [True, False])
@pytest.mark.parametrize(
    ("require_consent", "notices", "flags", "in_experiment"),
    [
        (False, [], 0, True),
        (False, [Kind.FORGET], 0, True),
        (False, [Kind.REFUSE], 0, False),
        (False, [Kind.REFUSE, Kind.ALLOW], 0, True),
        (True, [], 0, False),
        (True, [], CONSENTED, True),
        (True, [Kind.ALLOW], 0, True),
        (True, [Kind.REFUSE], CONSENTED, False),
    ],
)
def test_a_request_gets_the_variant_of_its_readers_views(require_consent, notices, flags, in_experiment, history):
    engine = engine_for(site=Site(experiment=TRIAL, require_consent=require_consent))
    events = [view(minute, "ann", "", kind=kind) for minute, kind in enumerate(notices)]
    [record] = lists(engine, [*events, view(5, "ann", "a", flags=flags)])
    assert (record["variant"] != "default") == in_experiment
    assert engine.recommend(Request(reader="ann", history=history)).variant == record["variant"]


def test_an_erasure_that_is_newer_than_every_view_leaves_a_request_in_the_experiment():
    engine = engine_for(site=Site(experiment=TRIAL))
    [record] = lists(engine, [view(0, "ann", "a"), view(5, "ann", "", kind=Kind.FORGET)])
    assert engine.recommend(Request(reader="ann")).variant == record["variant"]


def trail_in_hand(engine):
    visit = engine._state.visit
    return visit.trail[: visit.size].tolist(), visit.previous, visit.start, visit.last_visit_ms


@pytest.mark.parametrize("minute", [20, 50, 200])
@pytest.mark.parametrize("read", [3, 40, 1100])
@pytest.mark.parametrize("article", ["a1", "other"])
def test_a_request_and_a_view_give_the_models_the_same_trail(minute, read, article):
    engine = engine_for()
    earlier = visits(-100, ann=[f"old{at}" for at in range(30)])
    latest = [view(at / 1000, "ann", f"a{at}") for at in range(read)]
    engine.process(batch([*earlier, *latest, view(minute, "bob", "other")]))
    engine.recommend(Request(reader="ann", article=article))
    requested = trail_in_hand(engine)
    engine.process(batch([view(minute, "ann", article)]))
    assert requested == trail_in_hand(engine)
