import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models.reference import Reference
from tests.support.engines import START_MS, batch, engine_for, lists_of, scores, traffic, visits

MODELS = ("most-read", "transitions", "intra-inter", "covisit")
steps = st.tuples(
    st.sampled_from("uvwx"),
    st.sampled_from(["a", "b", "c", "d", "e", "f", "ab", "10", "9", "é"]),
    st.sampled_from([0, 1, 1000, 60_000, 600_000, 1_800_000, 1_800_001, 3_540_000]),
    st.sampled_from([0, 0, 0, 5_000, 4_000_000]),  # how far this reader's clock lags the others'
)


def assert_agrees(records, top):
    answers = engine_for(*(f"{model}:window=1h" for model in MODELS), top=top).process(batch(records))
    reference, made = Reference(3_600_000), zip(*(lists_of(answers, model) for model in range(4)), strict=True)
    for record in records:
        if session := reference.view(record["reader"], record["article"], record["ts"]):
            for model, listed in zip(MODELS, next(made), strict=True):
                expected = reference.list(model, session, top)
                assert listed["items"] == [article for article, _ in expected], model
                assert listed["scores"] == pytest.approx([score for _, score in expected], abs=2e-6), model
    assert next(made, None) is None


@settings(max_examples=150)
@given(st.lists(steps, max_size=60), st.integers(1, 6))
def test_the_kernels_give_the_lists_of_the_plain_reference(steps, top):
    records, now_ms, latest = [], START_MS, {}
    for reader, article, pause_ms, lag_ms in steps:
        now_ms += pause_ms
        latest[reader] = max(latest.get(reader, 0), now_ms - lag_ms)
        records.append({"reader": reader, "article": article, "ts": latest[reader]})
    assert_agrees(records, top)


def test_they_still_do_while_rows_grow_and_shrink():
    assert_agrees(traffic(1, 700, readers=120, articles=90, minutes=200), 20)


@pytest.mark.parametrize(
    ("alpha", "article", "expected"),
    [
        (1, "a", {"b": 1 / 2, "c": 1 / 2}),
        (1, "b", {"c": 1 / 2, "d": 1 / 2}),
        (0, "a", {"d": 2 / 3, "b": 1 / 3}),
        (0, "c", {"d": 1, "b": 1 / 2}),
        (0, "b", {"d": 1 / 2}),
        (0.8, "a", {"b": 0.4 + 0.2 / 3, "c": 0.4, "d": 0.4 / 3}),
    ],
)
def test_the_worked_example_of_the_two_matrices(alpha, article, expected):
    engine = engine_for(f"intra-inter:alpha={alpha}")
    engine.process(batch(visits(0, ann="abc", bob="ac", cy="a") + visits(60, ann="d", bob="bd")))
    assert scores(engine, article=article) == pytest.approx(expected)


def test_an_article_passes_on_only_its_k_strongest():
    engine = engine_for("intra-inter:k=2,alpha=1")
    engine.process(batch(visits(0, r1="ad", r2="ad", r3="ac", r4="ab")))
    assert scores(engine, article="a") == pytest.approx({"d": 0.5, "b": 0.25})


@pytest.mark.parametrize(("recent", "expected"), [("session", {}), ("reader", {"b": 1})])
def test_recent_articles_are_the_sessions_or_the_readers(recent, expected):
    engine = engine_for(f"intra-inter:alpha=1,recent={recent}")
    engine.process(batch(visits(0, ann="a", bob="ab") + visits(60, ann="x")))
    assert scores(engine, reader="ann") == expected


@pytest.mark.parametrize(("scope", "expected"), [("session", {"b": 1}), ("reader", {"b": 1, "c": 1})])
def test_covisit_counts_within_a_session_or_a_reader(scope, expected):
    engine = engine_for(f"covisit:scope={scope}")
    engine.process(batch(visits(0, ann="ba") + visits(60, ann="c")))
    assert scores(engine, article="a") == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("k=100", {"c": 2 / 6**0.5, "d": 1 / 2 + 1 / 8**0.5, "e": 1 / 8**0.5, "f": 1 / 8**0.5}),
        ("k=1", {"c": 2 / 6**0.5}),
        ("sessions=1", {"d": 1 / 8**0.5, "e": 1 / 8**0.5, "f": 1 / 8**0.5}),
    ],
)
def test_session_neighbours_add_up_their_cosines(options, expected):
    engine = engine_for(f"session-knn:{options}")
    engine.process(batch(visits(0, r1="abc", r2="ad", r3="bdef", r4="xy")))
    assert scores(engine, seen=["a", "b"]) == pytest.approx(expected)


def test_most_read_stays_exact_over_more_articles_than_it_keeps_in_order():
    records = traffic(2, 6000, readers=6000, articles=2000, minutes=180)
    engine, reference = engine_for("most-read:window=1h", top=100), Reference(3_600_000)
    for start in range(0, len(records), 500):
        engine.process(batch(records[start : start + 500]))
        for record in records[start : start + 500]:
            reference.view(record["reader"], record["article"], record["ts"])
        assert list(scores(engine).items()) == reference.list("most-read", [], 100)
