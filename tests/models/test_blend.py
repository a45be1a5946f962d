import numpy as np
import pytest

from benchmarks import ablation
from nextread.durations import HOUR_MS
from nextread.engine.metrics.accuracy import Tally
from nextread.engine.requests import Request
from nextread.engine.rules.rule import Rule
from nextread.events.articles import ArticleRecord
from tests.support.engines import START_MS, batch, engine_for, items, scores, traffic, view, visits


def hit_rates(engine, records, n, start=0):
    answers, tallies = engine.process(batch(records)), [Tally() for _ in engine.model_names]
    for model, tally in enumerate(tallies):
        tally.add(answers.ranks[start:, model], answers.shown[start:, model])
    return [tally.hit_rate(n) for tally in tallies]


def choices(count, choose):
    """Readers who all start at the same article, and then pick one of eight by `choose(group)`."""
    random, records = np.random.default_rng(0), []
    for reader in range(count):
        records += choose(reader / 5, f"r{reader}", int(random.integers(8)))
    return sorted(records, key=lambda record: record["ts"])


@pytest.mark.parametrize("field", ["device", "os", "region", "referrer"])
def test_it_gains_from_each_field_of_the_context(field):
    def choose(minute, reader, group):
        return [
            view(minute + at / 10, reader, each, **{field: f"v{group}"})
            for at, each in enumerate(("home", f"a{group}"))
        ]

    blend, transitions = hit_rates(engine_for("blend", "transitions"), choices(1500, choose), 1, start=1500)
    assert blend > 0.9 > 0.3 > transitions


def test_it_gains_from_what_the_reader_read_on_an_earlier_visit():
    def choose(minute, reader, group):
        return [view(minute, reader, f"old{group}"), *visits(minute + 45, **{reader: ["home", f"a{group}"]})]

    blend, transitions = hit_rates(engine_for("blend", "transitions"), choices(1500, choose), 1, start=2500)
    assert blend > 0.9 > 0.3 > transitions


def test_categories_lead_it_to_articles_that_nobody_has_read():
    engine, records = engine_for("blend"), []
    for reader in range(2500):
        minute, category = 5 * reader, f"c{reader * 7919 % 11 % 6}"
        fields = {"category": category, "published": view(minute - 10, "", "")["ts"]}
        engine.update_articles([ArticleRecord("default", f"{name}{reader}", **fields) for name in "ab"])
        records += visits(minute, **{f"r{reader}": [f"a{reader}", f"b{reader}"]})
    assert hit_rates(engine, records, 2, start=3000)[0] > 0.8


@pytest.mark.parametrize(
    ("hours", "reason"),
    [
        (-1, None),
        (3, "new: published 3 hours ago"),
        (47, "new: published 47 hours ago"),
        (49, "filled from the catalogue"),
    ],
)
def test_an_unread_article_is_a_candidate_for_48_hours(hours, reason):
    engine = engine_for("blend")
    engine.update_articles([ArticleRecord("default", "new", published=START_MS - hours * HOUR_MS)])
    engine.process(batch([view(0, "ann", "a")]))
    reasons = {item.article: item.reason for item in engine.recommend(Request(explain=True)).items}
    assert reasons.get("new") == reason


def test_it_suits_a_slow_catalogue_over_months():
    random, records = np.random.default_rng(0), []
    for reader, day in enumerate(np.sort(random.uniform(0, 200, 2500))):
        shelf = 8 * random.integers(250)
        records += visits(day * 24 * 60, **{f"r{reader}": [f"p{shelf + at}" for at in random.permutation(8)[:3]]})
    plain = [f"{model}:window=365d" for model in ("most-read", "transitions", "covisit", "session-knn")]
    blend, *others = hit_rates(engine_for("blend", *plain), records, 5)
    assert blend > max(others) - 0.01 > 0.3


def test_a_readers_embedding_brings_an_article_through_the_pre_ranker():
    """Each reader goes on to their device's own article, one of 90 that the counts cannot tell apart."""
    random, records = np.random.default_rng(0), []
    for reader, group in enumerate(random.integers(90, size=12_000)):
        context = {"device": f"d{group % 10}", "os": f"s{group // 10}"}
        records += [
            view(reader / 50 + at / 100, f"r{reader}", each, **context) for at, each in enumerate(("home", f"a{group}"))
        ]
    assert hit_rates(engine_for("blend"), records, 20, start=20_000)[0] > 0.9 > 60 / 90


@pytest.mark.parametrize(("n", "excluded"), [(100, 0), (20, 70)])
def test_the_net_scores_a_whole_list_however_long_or_restricted(n, excluded):
    engine = engine_for("blend")
    engine.process(batch([view(0, "", f"a{at % 200}") for at in range(1_000)]))
    barred = items(engine, n=100)[:excluded]
    listed = scores(engine, n=n, exclude=barred)
    assert len(listed) == n
    assert not set(listed) & set(barred)


def at_random(seed, few, readers=50_000):
    """From the page "clear", readers go on to any of a `few` articles; from "open", to any of 90."""
    random, records = np.random.default_rng(seed), []
    for reader in range(readers):
        page, among = ("clear", few) if reader % 2 else ("open", 90)
        records += [view(reader / 50, f"r{reader}", each) for each in (page, f"a{random.integers(among)}")]
    return records


@pytest.mark.parametrize("seed", [0, 13])
def test_embeddings_that_have_only_noise_to_learn_do_not_run_away(seed):
    engine = engine_for("blend")
    after_clear = engine.process(batch(at_random(seed, 20))).ranks[3::4, 0]
    assert (after_clear[-2_000:] > 0).mean() > 0.95
    assert np.abs(engine._state.models[0].embeddings.targets[:100]).max() < 2


def test_a_settled_pre_ranker_passes_on_fewer_articles_but_enough_for_any_list():
    engine, records = engine_for("blend"), at_random(1, 25, readers=110_000)
    candidates = engine._state.models[0].candidates
    engine.process(batch(records[:5_000]))
    items(engine, article="clear")
    assert candidates.pre_ranked == 64
    engine.process(batch(records[5_000:]))
    best = items(engine, article="clear")
    assert set(best) < {f"a{at}" for at in range(25)}
    assert candidates.pre_ranked < 40
    assert items(engine, article="clear", n=5) == best[:5]
    assert len(scores(engine, article="clear", exclude=best)) == 20
    assert len(scores(engine, article="clear", n=60)) == 60
    engine.update_rules(Rule(site="default", action="bury", article=each, id=each, made=1) for each in best[:12])
    assert not set(items(engine, article="clear")) & set(best[:12])
    assert candidates.pre_ranked == 64


@pytest.mark.parametrize("article", ["", "elsewhere"])
def test_the_readers_latest_article_retrieves_with_or_without_a_current_one(article):
    engine = engine_for("blend")
    engine.process(batch(visits(0, **{f"r{at}": "xy" for at in range(30)}) + visits(100, ann="x")))
    engine.process(batch([view(101, "", f"a{at % 200}") for at in range(8_000)] + [view(101, "", "elsewhere")]))
    assert "y" in items(engine, reader="ann", article=article)


def test_reasons_name_what_put_each_article_there():
    engine = engine_for("blend")
    engine.update_articles([ArticleRecord("default", "a", title="Storm hits coast")])
    engine.process(batch(visits(0, **{f"r{at}": "ab" for at in range(41)}) + [view(1, "", "hit")] * 300))
    assert [item.reason for item in engine.recommend(Request(article="a", explain=True)).items] == [
        "41 readers went on to this from 'Storm hits coast' in the last 30 minutes",
        "most read now",
    ]


def test_its_weights_fit_a_record_and_make_a_difference():
    engine, restored = engine_for("blend"), engine_for("blend")
    engine.process(batch(traffic(0, 12_000, readers=900, articles=3000)))
    restored.restore(engine.snapshot())
    assert items(restored, reader="r1") != items(engine, reader="r1")
    [chunk] = engine.save_weights()
    restored.load_weights(chunk)
    assert len(chunk) < 480_000
    assert items(restored, reader="r1")[:5] == items(engine, reader="r1")[:5]


def test_on_little_real_data_it_is_as_good_as_the_best_plain_model(data):
    for name, batches in ablation.small_logs(sorted((data / "g1").glob("clicks-day-[1-3]*"))):
        cases, ours, plain = ablation.against_plain(batches, [])
        assert cases > 1000
        assert np.greater_equal(ours, plain).all(), name
