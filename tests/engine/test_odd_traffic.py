"""Nothing that an engine accepted can stop it, its replica or its restore. The bounds-checked run takes this file."""

import random

import numpy as np
import pytest

from nextread.config.limits import Limits
from nextread.config.sites import Placement, Site
from nextread.durations import DAY_MS, HOUR_MS, SECOND_MS
from nextread.engine.outcomes import Verdict
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.engine.requests import Request
from nextread.engine.state import MAX_BATCH
from nextread.errors import UserError
from nextread.events.articles import ArticleRecord
from nextread.events.kinds import Kind
from nextread.models.registry import model_classes
from tests.support.engines import START_MS, batch, engine_for, items, scores, view

RULES = {
    "sites": {"daily": Site(exclude_categories=("ads",), per_category=2)},
    "placements": {"sport": Placement(tags=("sport",))},
}


def sent(result):
    return ReplicatedBatch.unpack(result.replicated().pack())


class World:
    """Floods, wrong clocks, repeats, notices and long silences, all from one seed."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.now_ms = START_MS

    def name(self, prefix):
        return f"{prefix}{self.random.randrange(self.random.choice((3, 20, 5_000)))}"

    def site(self):
        return self.random.choice(("daily", "daily", "weekly", self.name("site")))

    def views(self):
        choice = self.random.choice
        self.now_ms += choice((0, SECOND_MS, SECOND_MS, HOUR_MS, 8 * DAY_MS, 400 * DAY_MS))
        records = [
            {
                "site": self.site(),
                "reader": choice(("", self.name("r"), self.name("r"))),
                "article": choice((self.name("a"), self.name("a"), self.name('é"\n' * 40))),
                "ts": self.now_ms - choice((0, 0, 0, -50 * SECOND_MS, HOUR_MS, 9 * DAY_MS, 900 * DAY_MS)),
                "kind": choice((*[Kind.IMPRESSION] * 12, *Kind, 200)),
                "event": choice(("", self.name("e"))),
                "list": choice(("", "", self.name("l"))),
                "category": choice(("", "ads", self.name("c"))),
                "partition": choice((0, 0, 1, 1023, 65_535)),
                "flags": self.random.randrange(4),
            }
            for _ in range(choice((0, 1, 40, 400)))
        ]
        return batch(records)

    def records(self):
        choice = self.random.choice
        times = (self.now_ms - 30 * DAY_MS, self.now_ms, self.now_ms + HOUR_MS)
        fields = ({"recommendable": False}, {"recommendable": True}, {"tags": ("sport",)}, {"title": "A title"})
        return [
            ArticleRecord(
                self.site(), self.name("a"), **choice(fields), **{choice(("published", "expires")): choice(times)}
            )
            for _ in range(choice((0, 3, 150)))
        ]

    def engine(self):
        choice = self.random.choice
        limits = Limits(
            sites=choice((1, 4, 50, 1_000)),
            readers=choice((100, 10_000)),
            articles=choice((100, 10_000)),
            cells=choice((10_000, 1_000_000)),
        )
        models = self.random.sample(sorted(model_classes()), 2)
        return engine_for(*models, top=choice((1, 20, 100)), limits=limits, wall_clock=lambda: self.now_ms, **RULES)

    def restart(self, engine):
        """Under other limits and models, unless the new engine refuses them by name."""
        other = self.engine()
        try:
            other.restore(engine.snapshot())
        except UserError as error:
            if "Raise limits." not in str(error):
                raise
            return engine
        for chunk in engine.save_weights():
            other.load_weights(chunk)
        return other


@pytest.mark.parametrize("seed", range(6))
def test_odd_traffic_restores_replication_and_changed_limits_leave_every_engine_working(seed):
    world = World(seed)
    engines = [world.engine(), world.engine()]
    for _ in range(30):
        world.random.shuffle(engines)
        owner, replica = engines
        records = world.records()
        for engine in engines:
            engine.update_articles(records)
        result = owner.process(world.views())
        result.records()
        replica.apply(sent(result))
        for engine in engines:
            placement = world.random.choice((None, "sport"))
            request = Request(site=world.site(), reader="r1", article="a1", placement=placement, explain=True)
            listed = [item.article for item in engine.recommend(request).items]
            assert len(set(listed)) == len(listed)
            assert not {"", "a1"} & set(listed)
        if world.random.random() < 0.4:
            engines[0] = world.restart(owner)
    for engine in engines:
        engine.process(batch([{"site": "daily", "article": "last", "ts": world.now_ms}] * 500))
        assert "last" in items(engine, site="daily", n=100)


def test_a_replica_takes_a_batch_of_any_size():
    one = sent(engine_for("most-read", top=1).process(batch([view(0, "", "a")])))
    replica = engine_for("most-read", top=1)
    replica.apply(one.take(np.zeros(MAX_BATCH + 7, np.intp)))
    assert scores(replica) == {"a": MAX_BATCH + 7}


def test_the_event_ids_of_forgotten_sites_do_not_reach_an_engine_with_fewer_sites():
    now_ms = START_MS
    engine = engine_for(wall_clock=lambda: now_ms)
    engine.process(batch([view(0, "ann", "a", site=f"s{at}", event="1") for at in range(900)]))
    for day in (4, 8):
        now_ms = START_MS + day * DAY_MS
        engine.process(batch([view(day * 24 * 60, "", "a", site="s0")]))
    smaller = engine_for(limits=Limits(sites=2))
    smaller.restore(engine.snapshot())
    smaller.check_limits()
    smaller.process(batch([view(8 * 24 * 60, "", "b", site="s0")] * 300))
    assert smaller._state.dedup.rows["site"][:900].max() <= 1
    assert items(smaller, site="s0") == ["b", "a"]


@pytest.mark.parametrize(("sites", "own"), [({"daily": Site()}, "daily"), ({}, "default")])
def test_a_configured_site_has_room_after_any_flood_of_names(sites, own):
    engine = engine_for(sites=sites, limits=Limits(sites=50))
    flood = [view(0, "", "a", site=f"s{at}") for at in range(1_000)]
    verdicts = engine.process(batch([*flood, view(0, "", "a", site=own)])).outcomes["verdict"].tolist()
    assert verdicts == [Verdict.VIEW] * 50 + [Verdict.TOO_MANY_SITES] * 950 + [Verdict.VIEW]
    restored = engine_for(sites=sites, limits=Limits(sites=50))
    restored.restore(engine.snapshot())
    restored.check_limits()
    assert items(restored, site=own) == ["a"]


def restarted(stored_as, before, after):
    owner = engine_for(limits=before)
    records = [view(at / 100, f"r{at}", f"a{at}") for at in range(3_000)]
    commits = [sent(owner.process(batch(records[at : at + 500]))) for at in range(0, 3_000, 500)]
    engine = engine_for(limits=after)
    if stored_as == "snapshot":
        engine.restore(owner.snapshot())
    else:
        for commit in commits:
            engine.apply(commit)
    engine.check_limits()
    return engine


@pytest.mark.parametrize("stored_as", ["snapshot", "commits"])
@pytest.mark.parametrize("name", ["readers", "articles"])
def test_a_lowered_limit_is_refused_only_if_it_would_cost_stored_state(stored_as, name):
    with pytest.raises(UserError, match=rf"limits\.{name}, 100,"):
        restarted(stored_as, Limits(), Limits(**{name: 100}))
    assert restarted(stored_as, Limits(), Limits(**{name: 3_000})).sizes()[name] == 3_000
    assert restarted(stored_as, Limits(**{name: 100}), Limits(**{name: 100})).sizes()[name] <= 100


def test_a_lowered_limit_of_sites_is_refused_over_commits_too():
    engine = engine_for(limits=Limits(sites=2))
    engine.apply(sent(engine_for().process(batch([view(0, "", "a", site=site) for site in "abc"]))))
    with pytest.raises(UserError, match=r"limits\.sites"):
        engine.check_limits()
