"""Another worker's examples teach the embeddings what they taught there."""

import numpy as np

from nextread.engine import examples
from nextread.models.blend import sharing
from nextread.models.blend.embeddings import CONTEXT_VALUES
from tests.support.engines import batch, engine_for, traffic, view

SITES = ("daily", "weekly")


def embeddings_by_name(engine):
    embeddings, index, sites = engine._state.models[0].embeddings, engine._index, engine._state.sites
    rows = {(sites.names[embeddings.articles.rows["site"][row]], index.names[row]): row for row in index.used()}
    for site in SITES:
        first = len(embeddings.articles.rows) + sites.numbers[site] * CONTEXT_VALUES
        rows |= {(site, code): first + code for code in range(CONTEXT_VALUES)}
    tables = (embeddings.sources, embeddings.targets, embeddings.averages, embeddings.evidence)
    return {name: np.concatenate([table[row] for table in tables]) for name, row in rows.items()}


def test_a_worker_with_other_numbers_for_its_sites_and_articles_learns_the_same_embeddings():
    owner, other = engine_for("blend"), engine_for("blend", "most-read")
    other.learn(batch([view(0, "x", "unrelated", site=site) for site in ("third", *reversed(SITES))]))
    records = traffic(0, 2_000, sites=SITES)
    for start in range(0, len(records), 250):
        other.apply(owner.process(batch(records[start : start + 250])).replicated())
        [chunk] = owner.new_examples()
        other.learn_examples(chunk)
    ours, theirs = embeddings_by_name(owner), embeddings_by_name(other)
    assert np.count_nonzero([row.any() for row in ours.values()]) > 50
    np.testing.assert_allclose([theirs[name] for name in ours], list(ours.values()), atol=0.01, rtol=0.01)
    assert owner.new_examples() == other.new_examples() == []  # none is sent twice, or passed on


def test_examples_that_come_before_their_articles_teach_only_of_those_that_are_known():
    owner, other, empty = engine_for("blend"), engine_for("blend"), engine_for("blend")
    records = traffic(0, 400)
    owner.process(batch(records))
    other.learn(batch(records[:20]))
    before = other.sizes()
    [chunk] = owner.new_examples()
    for engine in (other, empty, engine_for("most-read")):
        engine.learn_examples(chunk)
    assert other.sizes() == before
    assert empty.sizes()["sites"] == engine_for("blend").sizes()["sites"]
    embeddings = other._state.models[0].embeddings
    assert embeddings.targets[other._index.used()].any()
    assert not embeddings.evidence[0].any()
    assert not empty._state.models[0].embeddings.evidence[:100].any()


def test_many_sites_and_a_long_backlog_make_one_chunk_of_a_bounded_size():
    engine = engine_for("blend")
    engine.process(batch(traffic(0, 12_000, readers=200, sites=[f"site-{number}" for number in range(30)])))
    assert engine._state.models[0].pending.labelled_count > 3 * examples.MOST_EXAMPLES
    [chunk] = engine.new_examples()
    assert len(chunk) < 500 * examples.MOST_EXAMPLES


def test_a_chunk_too_large_for_a_record_is_left_out(monkeypatch):
    engine = engine_for("blend")
    engine.process(batch(traffic(0, 400)))
    monkeypatch.setattr(examples, "MAX_CHUNK_BYTES", 100)
    assert engine.new_examples() == []


def test_warming_up_reaches_the_kernel_that_learns_from_others(monkeypatch):
    taught = []
    monkeypatch.setattr(sharing, "_learn_all", lambda _, examples, __: taught.append(len(examples)))
    engine_for("blend").warm_up()
    assert taught == [1]
