import io
import json
import math
from collections import defaultdict
from itertools import pairwise
from random import Random

import pytest

from nextread.config.limits import Limits
from nextread.config.settings import Settings
from nextread.durations import MINUTE_MS
from nextread.engine.engine import Engine
from nextread.events.kinds import Kind
from nextread.offline.replay import Replay, Scoring
from nextread.offline.simulation import START_MS
from tests.support.simulated import views_of

MODELS = ("transitions", "most-read")
MIDWAY_MS = START_MS + 120 * MINUTE_MS


def wandering(seed=0):
    """Two sites that share ids, with anonymous views, reloads, returns and gaps around both time limits."""
    random, events, at_ms = Random(seed), [], START_MS
    for _ in range(1_500):
        at_ms += random.choice([1_000, 5_000, 24_000])
        reader = f"r{int(30 * random.random() ** 3)}" if random.random() < 0.95 else ""
        article = f"a{int(40 * random.random() ** 2)}"
        events.append({"site": random.choice(["daily", "weekly"]), "reader": reader, "article": article, "ts": at_ms})
    return events


def replayed(events, scoring, batch=1_000, **settings):
    lists, views = io.BytesIO(), views_of(events)
    replay = Replay(Engine(Settings(**{"models": MODELS} | settings)), scoring, lists=lists)
    for start in range(0, len(views), batch):
        replay.add(views.take(slice(start, start + batch)))
    return replay.result({}, {}), [json.loads(line) for line in lists.getvalue().splitlines()]


def plainly_scored(lists, scoring):
    """The figures from every list of a run, by the definitions."""
    sessions, ranks, shown, soon = defaultdict(list), [], 0, 0
    for record in lists:
        if record["session"]:
            sessions[record["session"]].append(record)
    for session in sessions.values():
        cases = list(pairwise(session))[scoring.min_views - 1 :]
        for view, following in cases[-1:] if scoring.last_only else cases:
            if view["ts"] >= scoring.from_ms:
                ranks.append(view["items"].index(following["after"]) + 1 if following["after"] in view["items"] else 0)
                shown += len(view["items"][:5])
        for place, view in enumerate(session):
            read = {later["after"] for later in session[place + 1 :] if later["ts"] <= view["ts"] + 5 * MINUTE_MS}
            soon += len(read & set(view["items"][:6])) * (view["ts"] >= scoring.from_ms)
    lists, hits = [record for record in lists if record["ts"] >= scoring.from_ms], list(filter(None, ranks))
    return {
        "cases": len(ranks),
        "precision@5": sum(rank <= 5 for rank in hits) / shown,
        "hr@5": sum(rank <= 5 for rank in hits) / len(ranks),
        "hr@8": len(hits) / len(ranks),
        "mrr@8": sum(1 / rank for rank in hits) / len(ranks),
        "ndcg@8": sum(1 / math.log2(rank + 1) for rank in hits) / len(ranks),
        "coverage": len({(record["site"], item) for record in lists for item in record["items"]})
        / len({(record["site"], record["after"]) for record in lists}),
        "newsreel": soon / (6 * len(lists)),
    }


@pytest.mark.parametrize("batch", [7, 1_000])
@pytest.mark.parametrize(
    "scoring",
    [Scoring(), Scoring(from_ms=MIDWAY_MS, min_views=3), Scoring(from_ms=MIDWAY_MS, last_only=True)],
    ids=["all", "from", "last only"],
)
def test_each_figure_follows_its_definition(scoring, batch):
    result, written = replayed(wandering(), scoring, batch, top=8)
    for model in MODELS:
        _, lists = replayed(wandering(), Scoring(), models=(model,), top=8)
        assert result.models[model] == pytest.approx(plainly_scored(lists, scoring))
        assert all(result.models[model].values())
        if model == MODELS[0]:
            assert written == [record for record in lists if record["ts"] >= scoring.from_ms]


@pytest.mark.parametrize(("freeze", "first"), [(True, "storm"), (False, "derby")])
def test_a_freeze_stops_learning_at_the_first_scored_millisecond(freeze, first):
    story = [("storm", -1), ("derby", 0), ("derby", 0), ("other", 1)]
    events = [{"reader": f"r{n}", "article": name, "ts": MIDWAY_MS + ms} for n, (name, ms) in enumerate(story)]
    _, lists = replayed(events, Scoring(from_ms=MIDWAY_MS, freeze=freeze), models=("most-read",))
    assert (len(lists), lists[-1]["items"][0]) == (3, first)


def test_every_event_is_accounted_for():
    view = {"reader": "ann", "article": "storm", "ts": START_MS}
    events = [view, view, view | {"article": "derby", "event": "e"}, view | {"article": "derby", "event": "e"}]
    events += [view | {"article": "late", "ts": START_MS - 1}, view | {"site": "weekly"}, view]
    views = views_of(events)
    views.rows["kind"][-1] = Kind.FORGET
    replay = Replay(Engine(Settings(models=MODELS, limits=Limits(sites=1))), Scoring())
    replay.add(views)
    counted = replay.result({"bot": 2, "reload": 1}, {"bad_time": 1}).events
    assert (counted.read, counted.views) == (11, 3)
    assert counted.ignored == {"bot": 2, "reload": 2, "duplicate": 1, "not_view": 1}
    assert counted.rejected == {"bad_time": 1, "too_many_sites": 1}


@pytest.mark.parametrize(("top", "cutoffs"), [(3, {3}), (5, {5}), (10, {5, 10}), (30, {5, 20})])
def test_a_figure_is_named_for_a_cutoff_that_the_lists_reach(top, cutoffs):
    events = wandering()
    figures = replayed(events, Scoring(), models=("most-read",), top=top)[0].models["most-read"]
    assert {int(name.partition("@")[2]) for name in figures if "@" in name} == cutoffs
    ranks = Engine(Settings(models=("most-read",), top=30)).process(views_of(events)).ranks[:, 0]
    for cutoff in cutoffs:
        assert figures[f"hr@{cutoff}"] == ((ranks > 0) & (ranks <= cutoff)).sum() / (ranks >= 0).sum()
