"""What every model promises. A new model is found and tested with no change here."""

import numpy as np
import pytest

from nextread.config.sites import Site
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.engine.requests import Request
from nextread.errors import UserError
from nextread.events.articles import ArticleRecord
from nextread.models.registry import model_classes
from tests.support.engines import batch, engine_for, items, lists, lists_of, traffic, view, visits

TRAFFIC = traffic(0, 2000)


@pytest.fixture(params=sorted(model_classes()))
def model(request):
    return request.param


def without_ids(records):
    return [{**record, "id": None} for record in records]


def test_the_first_view_of_an_empty_site_gets_an_empty_list(model):
    engine = engine_for(model)
    assert items(engine, article="a") == []
    assert lists(engine, [view(0, "ann", "a")])[0]["items"] == []


def test_lists_are_full_ordered_and_hold_nothing_of_the_session(model):
    read = {}
    for number, record in enumerate(lists(engine_for(model, top=10), TRAFFIC)):
        read.setdefault(record["session"], set()).add(record["after"])
        assert len(set(record["items"])) == len(record["items"]) == len(record["scores"])
        assert not read[record["session"]] & set(record["items"])
        assert record["scores"] == sorted(record["scores"], reverse=True)
        assert len(record["items"]) == 10 or number < 200


def test_an_unknown_reader_or_article_gets_a_full_list(model):
    engine = engine_for(model)
    engine.process(batch(TRAFFIC))
    assert len(items(engine, reader="nobody", article="nothing")) == len(items(engine)) == 20


def test_lists_are_full_after_a_long_silence(model):
    engine = engine_for(model)
    engine.process(batch(TRAFFIC))
    assert len(lists(engine, [view(60 * 24 * 400, "ann", "a1")])[0]["items"]) == 20


def test_changing_the_future_changes_no_earlier_list(model):
    futures = TRAFFIC[1200:], [{**record, "article": "a7", "category": "late"} for record in TRAFFIC[1200:]]
    one, other = (lists(engine_for(model), TRAFFIC[:1200] + future) for future in futures)
    earlier = sum(record["ts"] < TRAFFIC[1200]["ts"] for record in one)
    assert one[:earlier] == other[:earlier]
    assert one[earlier:] != other[earlier:]


def test_two_runs_give_the_same_lists_however_they_are_batched_or_asked(model):
    engine, in_pieces = engine_for(model), []
    for start in range(0, len(TRAFFIC), 37):
        in_pieces += lists(engine, TRAFFIC[start : start + 37])
        engine.recommend(Request(reader="r1", article="a2", seen=["a3"], explain=True))
    assert without_ids(in_pieces) == without_ids(lists(engine_for(model), TRAFFIC))


def test_a_site_gets_the_same_lists_whatever_the_other_sites_do(model):
    mixed = traffic(3, 3000, sites=("busy", "busy", "quiet"))
    beside = [record for record in lists(engine_for(model), mixed) if record["site"] == "quiet"]
    alone = lists(engine_for(model), [record for record in mixed if record["site"] == "quiet"])
    assert without_ids(beside) == without_ids(alone)


def test_other_models_beside_it_change_nothing(model):
    beside = engine_for(model, *sorted(model_classes().keys() - {model})).process(batch(TRAFFIC))
    assert lists_of(beside) == lists(engine_for(model), TRAFFIC)


def test_it_learns_what_is_there_to_learn(model):
    ranks = engine_for(model, top=5).process(batch(TRAFFIC)).ranks[1000:, 0]
    assert (ranks > 0).sum() / (ranks >= 0).sum() > 1.2 * 5 / 50


def test_a_restored_engine_answers_and_scores_as_the_first(model):
    engine, restored = engine_for(model), engine_for(model)
    engine.process(batch(TRAFFIC[:1500]))
    assert restored.restore(engine.snapshot()) == []
    for chunk in engine.save_weights():
        restored.load_weights(chunk)
    assert restored.digest() == engine.digest()
    engine.learning = restored.learning = False  # pending examples are not saved
    one, other = (each.process(batch(TRAFFIC[1500:])) for each in (engine, restored))
    assert np.array_equal(one.ranks, other.ranks)
    assert lists_of(one) == lists_of(other)


def test_a_replica_reaches_the_same_state(model):
    engine, replica = engine_for(model), engine_for(model)
    replica.update_articles([ArticleRecord("default", "unread", published=TRAFFIC[-1]["ts"] * 2)])  # shifts its numbers
    for start in range(0, 1500, 100):
        replica.apply(ReplicatedBatch.unpack(engine.process(batch(TRAFFIC[start : start + 100])).replicated().pack()))
    for chunk in engine.save_weights():
        replica.load_weights(chunk)
    assert replica.digest() == engine.digest()
    engine.learning = replica.learning = False
    one, other = (each.process(batch(TRAFFIC[1500:])) for each in (engine, replica))
    assert np.array_equal(one.ranks, other.ranks)
    assert [record["items"] for record in lists_of(one)] == [record["items"] for record in lists_of(other)]


def test_rules_apply_before_the_cut(model):
    engine = engine_for(model, top=8, site=Site(per_category=2))
    engine.process(batch(TRAFFIC))
    best = items(engine, article="a1")
    engine.update_articles([ArticleRecord("default", best[0], recommendable=False)])
    listed = items(engine, article="a1", exclude=[best[1]])
    assert len(listed) == 8
    assert not {best[0], best[1]} & set(listed)
    assert np.bincount([int(article[1:]) % 5 for article in listed]).max() == 2


def test_every_listed_article_has_a_reason(model):
    engine = engine_for(model)
    engine.process(batch(TRAFFIC))
    for request in (Request(explain=True), Request(reader="r1", article="a2", explain=True)):
        assert all(item.reason and not item.reason.startswith("0 ") for item in engine.recommend(request).items)


def test_a_reason_gives_the_count_the_title_and_the_window():
    engine = engine_for("transitions")
    engine.update_articles([ArticleRecord("default", "a", title="Storm hits coast")])
    engine.process(batch(visits(0, old="z") + visits(120, ann="ab", bob="ab", cy="c")))
    assert [item.reason for item in engine.recommend(Request(article="a", explain=True)).items] == [
        "2 readers went on to this from 'Storm hits coast' in the last hour",
        "filled from most-read",
        "filled from recently read",
    ]


@pytest.mark.parametrize(
    ("typed", "named"),
    [
        ("popular", "most-read"),
        ("transitions:windw=1h", "takes window"),
        ("transitions:window=3", "not a duration"),
        ("transitions:window=0s", "between 1s"),
        ("intra-inter:alpha=2", "alpha"),
        ("blend:k=1", "no settings"),
    ],
)
def test_a_wrong_model_is_refused_with_the_way_out(typed, named):
    with pytest.raises(UserError, match=named):
        engine_for(typed)
