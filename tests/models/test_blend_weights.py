"""Saved weights follow their features' names, and the gradients are those of the losses."""

import io
import zlib
from pathlib import Path

import msgspec
import numpy as np
import pytest

from nextread.kernels.jit import kernel
from nextread.models.blend import net, saving
from nextread.models.blend.embeddings import embed_reader
from nextread.models.blend.feature_table import CANDIDATE_FEATURES, FEATURES, MATCH, ROW, VISIT_ROW
from nextread.models.blend.pre_ranker import distil, pre_rank
from nextread.models.blend.weights import AVERAGE, GRADIENT, HIDDEN, LATEST, LAYOUT, UNNAMED, WeightLayout, carry_over
from tests.support.engines import batch, engine_for, items, scores, traffic

# Written by version 0.1.0: its weights after `VIEWS`, and the scores that it gave once it had loaded them.
RELEASED = msgspec.msgpack.decode(
    zlib.decompress(Path(__file__).with_name("unnamed_weights.msgpack.zlib").read_bytes())
)
VIEWS = traffic(0, 2000)


def sets_in(chunk):
    return np.load(io.BytesIO(msgspec.msgpack.decode(chunk)[2]))["sets"]


def loaded(chunk):
    engine = engine_for("blend")
    engine.learn(batch(VIEWS))
    engine.load_weights(chunk)
    return engine


def assert_scores_as_released(engine):
    for request, expected in RELEASED["lists"]:
        assert scores(engine, **request) == pytest.approx(expected, rel=1e-4)


def test_no_two_features_share_a_name():
    assert len({feature.name for feature in FEATURES}) == len(FEATURES)


def test_unnamed_weights_load_whole_and_give_the_scores_that_they_gave():
    engine = loaded(RELEASED["weights"])
    assert_scores_as_released(engine)
    [chunk] = engine.save_weights()
    old, back = sets_in(RELEASED["weights"]), carry_over(sets_in(chunk), LAYOUT, UNNAMED)
    lost = [name for name, place in UNNAMED.places().items() if not np.array_equal(back[:, place], old[:, place])]
    replaced = ("votes: in region", "site: follows over 6h", "new since visit", "older than visit")
    assert set(lost) <= {("pre-ranker", name) for name in replaced}  # which is distilled anew from the net


def test_a_pre_ranker_of_another_version_is_learned_again_before_it_is_trusted():
    engine = loaded(RELEASED["weights"])
    model = engine._state.models[0]
    assert model.relearns_until[1] > model.cases[1]
    engine.load_weights(*engine.save_weights())
    assert model.relearns_until[1] == 0


def test_the_unnamed_layout_names_every_weight_that_was_learned():
    old, starts = sets_in(RELEASED["weights"])[LATEST], UNNAMED.starts()
    first = np.zeros(starts.end, np.float32)
    first[: starts.context] = np.random.default_rng(0).normal(0, 0.1, starts.context)
    unnamed = np.ones(starts.end, bool)
    for place in UNNAMED.places().values():
        unnamed[place] = False
    assert np.array_equal(old[unnamed], first[unnamed])


def test_weights_survive_a_version_whose_features_are_more_and_in_another_order(monkeypatch):
    other = WeightLayout(*(("clicks", *reversed(names), *[""] * 15) for names in LAYOUT))
    engine = loaded(RELEASED["weights"])
    model = engine._state.models[0]
    with monkeypatch.context() as patch:
        patch.setattr(saving, "LAYOUT", other)
        sets = np.ones((GRADIENT + 1, other.starts().end), np.float32)
        released = msgspec.msgpack.decode(RELEASED["weights"])[2]
        cases = saving.unpack(released, sets, model.embeddings, model.popular, 1)
        packed = saving.pack(sets, cases, model.embeddings, model.popular, 1)
    new = [place for (_, name), place in other.places().items() if name == "clicks"]
    assert [sets[:, place].any() for place in new] == [False] * 4
    assert_scores_as_released(loaded(msgspec.msgpack.encode(("blend", "default", packed))))


@kernel
def train_once(scratch, sets, rows, visit_row, context, count, chosen):
    net.train(scratch, sets, rows, visit_row, context, count, chosen, 1)  # the first case only adds to the gradient


def slopes(loss, weights):
    def nudged(at, step):
        moved = weights.astype(np.float64)
        moved[at] += step
        return loss(moved)

    return np.array([(nudged(at, 1e-6) - nudged(at, -1e-6)) / 2e-6 for at in range(len(weights))])


def test_the_nets_gradient_is_that_of_the_cross_entropy():
    random, starts = np.random.default_rng(0), LAYOUT.starts()
    count, chosen, context = 7, 2, np.array([3, 40, 40, 126], np.int32)
    rows = random.normal(size=(count + 4, ROW)).astype(np.float32)
    rows[:, len(CANDIDATE_FEATURES) :] = 0
    visit_row = random.normal(size=VISIT_ROW).astype(np.float32)
    sets = np.zeros((GRADIENT + 1, starts.end), np.float32)
    sets[LATEST] = random.normal(0, 0.15, starts.end)

    def cross_entropy(weights):
        by_row, by_visit, by_context, out, linear, _ = np.split(weights, starts[1:-1])
        shift = visit_row @ by_visit.reshape(-1, HIDDEN) + by_context.reshape(-1, HIDDEN)[context].sum(axis=0)
        hidden = np.maximum(rows @ by_row.reshape(-1, HIDDEN) + shift, 0)
        logits = (hidden @ out + rows @ linear + rows[:, MATCH])[:count]
        return np.log(np.exp(logits).sum()) - logits[chosen]

    train_once(net.Net(), sets, rows.reshape(-1), visit_row, context, count, chosen)
    expected = slopes(cross_entropy, sets[LATEST])
    for part in map(slice, starts[:5], starts[1:6]):  # the kernel's exponential is good to 0.3%
        assert sets[GRADIENT, part] == pytest.approx(expected[part], abs=0.01 * np.abs(expected[part]).max())
        assert expected[part].any()


@kernel
def pre_rank_again(model, visit, weights, found):
    example = model.pending.ring[model.example]
    reader = embed_reader(model.embeddings, example.sources[: example.source_count], example.weights)
    pre_rank(model.retrieved, model.evidence, model.embeddings, reader, weights, visit, found)


@kernel
def distil_once(model, logits, weights, gradient):
    distil(model.retrieved, model.popular, model.candidates, logits, weights, gradient)


def test_the_pre_rankers_gradient_is_that_of_half_the_variance_of_its_error():
    engine = loaded(RELEASED["weights"])
    items(engine, reader="r1", article="a1")
    model, visit = engine._state.models[0], engine._state.visit
    places = model.candidates.places[: model.candidates.pre_ranked]
    logits = np.random.default_rng(0).normal(size=len(places)).astype(np.float32)
    weights = model.weights[visit.site, AVERAGE, LAYOUT.starts().pre_ranker :].copy()

    def inputs(unit):  # the score is linear, so a unit weight gives one input of each article
        found = np.zeros_like(model.candidates.scores)
        pre_rank_again(model, visit, unit, found)
        return found[places]

    named = np.array([bool(name) for name in LAYOUT.pre_ranker])
    matrix = np.array([inputs(unit) for unit in np.diag(named).astype(np.float32)])
    gradient = np.zeros_like(weights)
    distil_once(model, logits, weights, gradient)
    expected = slopes(lambda moved: np.var(moved @ matrix - logits) / 2, weights)
    assert np.count_nonzero(expected) > 15
    assert gradient == pytest.approx(expected, abs=1e-4)
