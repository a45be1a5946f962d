import numpy as np
import pytest

from nextread.config.limits import Limits
from nextread.config.sites import Site
from nextread.durations import DAY_MS
from nextread.engine.outcomes import Verdict
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.errors import UserError
from nextread.events.articles import ArticleRecord
from nextread.models.registry import model_classes
from nextread.store.counts import BUSY_VIEWS
from tests.support.engines import START_MS, batch, engine_for, items, lists, lists_of, scores, traffic, view, visits

DAY = 24 * 60


def test_sites_past_the_limit_are_refused_until_one_falls_silent():
    now_ms = [START_MS]
    engine = engine_for("most-read", limits=Limits(sites=2), wall_clock=lambda: now_ms[0])
    result = engine.process(batch([view(0, "ann", site, site=site) for site in "abca"[:3]]))
    assert result.outcomes["verdict"].tolist() == [Verdict.VIEW, Verdict.VIEW, Verdict.TOO_MANY_SITES]
    for day, site in ((4, "b"), (8, "b"), (8, "c")):
        now_ms[0] = START_MS + day * DAY_MS
        engine.process(batch([view(day * DAY, "bob", site, site=site)]))
    assert list(engine.clocks()) == ["b", "c"]
    assert scores(engine, site="c") == {"c": 1}


@pytest.mark.parametrize(("days", "returning"), [(6.9, True), (7.1, False)])
def test_an_idle_reader_is_forgotten_after_seven_days(days, returning):
    result = engine_for().process(batch([view(0, "ann", "a"), view(days * DAY, "ann", "b")]))
    assert result.outcomes["returning"][1] == returning


def test_past_the_cap_the_longest_idle_readers_go():
    engine = engine_for(limits=Limits(readers=100))
    engine.process(batch([view(at / 100, f"r{at}", "a") for at in range(300)]))
    result = engine.process(batch([view(4, "r0", "b"), view(4, "r299", "b")]))
    assert result.outcomes["known"].tolist() == [False, True]
    assert engine.sizes()["evicted_readers"] == 210


@pytest.mark.parametrize("model", sorted(model_classes()))
def test_a_flood_of_ids_stays_under_the_cap_and_spares_what_is_read(model):
    engine = engine_for(model, top=2, limits=Limits(articles=200))
    engine.update_articles([ArticleRecord("default", "gone", recommendable=False)])
    engine.process(batch(visits(0, **{f"r{at}": ["a", "b", "gone"] for at in range(20)})))
    for wave in range(12):
        result = engine.process(batch([view(1 + wave, f"bot{at // 3}", f"junk{wave}-{at}") for at in range(150)]))
        before = lists_of(result)
        engine.tidy()
        assert engine.sizes()["articles"] <= 200
        assert lists_of(result) == before
    assert items(engine, article="a")[0] == "b"
    assert "gone" not in items(engine, article="b")
    assert engine.sizes()["evicted_articles"] > 1500


def test_a_full_table_sheds_its_oldest_counts():
    engine = engine_for("most-read", limits=Limits(cells=10_000))
    engine.process(batch([view(0, "", "old")] * 5 + [view(at / 50, "", f"a{at}") for at in range(15_000)]))
    engine.process(batch([view(300, "", "new")] * 2))
    assert engine.sizes()["cells"] <= 10_000 < engine.sizes()["cells"] + engine.sizes()["evicted_cells"]
    assert items(engine)[0] == "new"


def test_the_state_stops_growing_once_its_windows_are_full():
    engine, sizes = engine_for("intra-inter"), []
    for day in range(60):
        today = traffic(day % 3, 300, minutes=DAY)
        fresh = [
            {**each, "ts": each["ts"] + day * DAY_MS, **{name: f"{day}{each[name]}" for name in ("reader", "article")}}
            for each in today
        ]
        engine.process(batch([{**each, "event": f"{day}-{at}"} for at, each in enumerate(fresh)]))
        sizes.append([engine.sizes()[name] for name in ("bytes", "readers", "articles")])
    assert (np.max(sizes[40:], axis=0) < 1.1 * np.max(sizes[15:30], axis=0)).all()


def test_a_busy_slice_grows_with_its_pairs_and_not_with_its_views():
    engine, views = engine_for("most-read"), batch([view(0, "", f"a{at % 10}") for at in range(10_000)])
    for _ in range(50):
        engine.learn(views)
    assert engine.sizes()["bytes"] < 200_000
    assert set(scores(engine).values()) == {50_000}
    engine.process(batch([view(DAY, "", "next day")]))
    assert engine.sizes()["cells"] == 1


def test_other_models_keep_what_applies_and_say_what_starts_empty():
    before, after = engine_for("transitions", "most-read"), engine_for("most-read", "covisit:window=1h", top=5)
    records = traffic(0, 600)
    before.process(batch(records[:500]))
    assert after.restore(before.snapshot()) == [
        "These counts were not kept before, so they start empty: covisit over 1h."
    ]
    assert scores(after) == scores(before, model="most-read", n=5)
    kept, carried = before.process(batch(records[500:])).ranks[:, 1], after.process(batch(records[500:])).ranks[:, 0]
    assert np.array_equal(carried, np.where(kept > 5, 0, kept))


def test_a_state_past_the_limits_is_refused_by_name():
    engine = engine_for()
    engine.process(batch([view(0, "ann", "a", site=site) for site in "abcd"]))
    with pytest.raises(UserError, match=r"limits\.sites"):
        engine_for(limits=Limits(sites=2)).restore(engine.snapshot())


def test_workers_that_share_the_readers_reach_the_counts_of_one():
    records, alone = traffic(4, 3000, sites=("a", "b")), engine_for("intra-inter")
    workers = [engine_for("intra-inter"), engine_for("most-read", "intra-inter", top=7)]
    for start in range(0, len(records), 300):
        batches = []
        for share, worker in enumerate(workers):
            own = [
                {**each, "partition": share}
                for each in records[start : start + 300]
                if int(each["reader"][1:]) % 2 == share
            ]
            halves = [
                ReplicatedBatch.unpack(worker.process(batch(half)).replicated().pack()) for half in (own[:50], own[50:])
            ]
            batches.append(ReplicatedBatch.unpack(ReplicatedBatch.join(halves).pack()))
        for worker, replicated in zip(workers, batches[::-1], strict=True):
            worker.apply(replicated)
    lists(alone, records)
    assert all(alone.digest().items() <= worker.digest().items() for worker in workers)


@pytest.mark.parametrize("model", sorted(model_classes()))
def test_a_forgotten_article_in_an_open_session_counts_for_nothing(model):
    engine = engine_for(model, "covisit:scope=reader", limits=Limits(articles=100))
    engine.process(batch([view(0, "ann", "idle"), *(view(1, "", f"junk{at}") for at in range(150))]))
    engine.process(batch([view(2, "ann", "next"), view(2, "bob", "own", site="other")]))
    assert not engine.knows("default", "idle")
    assert engine.digest()["coread over 3h: total"] == 0
    assert items(engine, site="other") == ["own"]


def test_a_replica_that_let_an_article_go_hears_of_its_category_again():
    rules = {"site": Site(exclude_categories=("ads",))}
    owner, replica = engine_for("most-read", **rules), engine_for("most-read", limits=Limits(articles=100), **rules)
    advert = {"reader": "", "article": "advert", "category": "ads"}
    for records in ([view(0, **advert)], [view(1, "", f"junk{at}") for at in range(150)], [view(2, **advert)] * 5):
        replica.apply(owner.process(batch(records)).replicated())
    assert "advert" not in items(replica)


def test_a_replica_counts_the_article_that_the_owner_did_whatever_aliases_it_knows():
    record = ArticleRecord("default", "story", url="https://example.com/story")
    for knows in range(2):
        engines = engine_for(), engine_for()
        engines[knows].update_articles([record])
        engines[1].apply(engines[0].process(batch(visits(0, ann=["example.com/story", "b"]))).replicated())
        assert engines[0].digest() == engines[1].digest()


def test_evicting_a_record_does_not_lift_its_embargo():
    engine = engine_for("most-read", limits=Limits(articles=100), wall_clock=lambda: START_MS)
    engine.update_articles([ArticleRecord("default", "secret", published=START_MS + DAY_MS)])
    engine.update_articles([ArticleRecord("default", f"a{at}", title="Filler") for at in range(300)])
    engine.process(batch([view(0, "editor", "secret")]))
    assert "secret" not in items(engine, n=100)


def test_a_busy_site_keeps_no_year_of_counts_and_a_quiet_one_beside_it_does():
    engine, views = engine_for("blend"), batch([view(0, "", f"a{at % 10}") for at in range(10_000)])
    for _ in range(BUSY_VIEWS // len(views)):
        engine.learn(views)
    engine.learn(batch([view(1, "", "a1"), view(1, "", "a1", site="quiet")]))
    assert engine.digest()["views over 365d: total"] == 1
    engine.learn(batch([view(3 * DAY, "", "a1"), view(3 * DAY + 1, "", "a1")]))
    assert engine.digest()["views over 365d: total"] == 1 + 2
