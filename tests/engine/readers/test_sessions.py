"""Timelines: each row is a view and what the engine must make of it."""

import json

import pytest

from nextread.config.sites import Experiment, Site, Variant
from nextread.engine.metrics.accuracy import Tally
from nextread.engine.outcomes import Verdict
from nextread.engine.requests import Request
from nextread.events.articles import ArticleRecord
from nextread.events.kinds import Kind
from nextread.events.views import BY_URL, CONSENTED
from tests.support.engines import START_MS, batch, engine_for, items, lists, scores, view, visits

CASE, NO_CASE = True, False
TIMELINES = {
    "a gap of exactly 30 minutes keeps the session, and a longer one ends it": (
        [
            (view(0, "ann", "a"), Verdict.VIEW, NO_CASE),
            (view(30, "ann", "b"), Verdict.VIEW, CASE),
            (view(60.001, "ann", "c"), Verdict.VIEW, NO_CASE),
        ],
        {"a": 1, "b": 1, "c": 1},
    ),
    "a reload keeps the session open and is otherwise nothing": (
        [
            (view(0, "ann", "a"), Verdict.VIEW, NO_CASE),
            (view(25, "ann", "a"), Verdict.RELOAD, NO_CASE),
            (view(50, "ann", "b"), Verdict.VIEW, CASE),
        ],
        {"a": 1, "b": 1},
    ),
    "the same article after the gap opens a session": (
        [(view(0, "ann", "a"), Verdict.VIEW, NO_CASE), (view(31, "ann", "a"), Verdict.VIEW, NO_CASE)],
        {"a": 2},
    ),
    "a return is a case and adds to no count": (
        [
            (view(0, "ann", "a"), Verdict.VIEW, NO_CASE),
            (view(1, "ann", "b"), Verdict.VIEW, CASE),
            (view(2, "ann", "a"), Verdict.VIEW, CASE),
        ],
        {"a": 1, "b": 1},
    ),
    "tied times keep their order": (
        [(view(0, "ann", "a"), Verdict.VIEW, NO_CASE), (view(0, "ann", "b"), Verdict.VIEW, CASE)],
        {"a": 1, "b": 1},
    ),
    "a late view counts towards popularity and is no case": (
        [
            (view(5, "ann", "a"), Verdict.VIEW, NO_CASE),
            (view(1, "ann", "b"), Verdict.LATE, NO_CASE),
            (view(6, "ann", "c"), Verdict.VIEW, CASE),
        ],
        {"a": 1, "b": 1, "c": 1},
    ),
    "a view older than the window adds nothing to it": (
        [(view(0, "ann", "a"), Verdict.VIEW, NO_CASE), (view(-800, "bob", "b"), Verdict.VIEW, NO_CASE)],
        {"a": 1},
    ),
    "repeats are judged before lateness": (
        [(view(5, "ann", "a"), Verdict.VIEW, NO_CASE), (view(4, "ann", "a"), Verdict.RELOAD, NO_CASE)],
        {"a": 1},
    ),
    "an event id counts once for as long as its session is open": (
        [
            (view(0, "ann", "a", event="1"), Verdict.VIEW, NO_CASE),
            *((view(25 * step, "ann", f"x{step}"), Verdict.VIEW, CASE) for step in range(1, 5)),
            (view(0, "ann", "a", event="1"), Verdict.DUPLICATE, NO_CASE),
        ],
        {"a": 1, "x1": 1, "x2": 1, "x3": 1, "x4": 1},
    ),
    "views with no reader count, and are never one session": (
        [
            (view(0, "", "a"), Verdict.VIEW, NO_CASE),
            (view(1, "", "a", event="1"), Verdict.VIEW, NO_CASE),
            (view(1, "", "a", event="1"), Verdict.DUPLICATE, NO_CASE),
        ],
        {"a": 2},
    ),
    "clicks that open tabs are one view each with their impressions": (
        [
            (view(0, "ann", "a"), Verdict.VIEW, NO_CASE),
            (view(1, "ann", "b", kind=Kind.CLICK, list="L"), Verdict.VIEW, CASE),
            (view(1, "ann", "c", kind=Kind.CLICK, list="L"), Verdict.VIEW, CASE),
            (view(2, "ann", "b"), Verdict.DUPLICATE, NO_CASE),
            (view(2, "ann", "c"), Verdict.DUPLICATE, NO_CASE),
        ],
        {"a": 1, "b": 1, "c": 1},
    ),
    "a click after its impression is no second view": (
        [
            (view(2, "ann", "b"), Verdict.VIEW, NO_CASE),
            (view(3, "ann", "c"), Verdict.VIEW, CASE),
            (view(1, "ann", "b", kind=Kind.CLICK, list="L"), Verdict.DUPLICATE, NO_CASE),
        ],
        {"b": 1, "c": 1},
    ),
    "a list's id ties an anonymous click to its landing": (
        [
            (view(0, "", "b", kind=Kind.CLICK, list="L"), Verdict.VIEW, NO_CASE),
            (view(1, "", "b", list="L"), Verdict.DUPLICATE, NO_CASE),
        ],
        {"b": 1},
    ),
    "a lagging partition loses no case": (
        [
            (view(0, "ann", "a", partition=1), Verdict.VIEW, NO_CASE),
            (view(200, "bob", "b", partition=2), Verdict.VIEW, NO_CASE),
            (view(1, "ann", "c", partition=1), Verdict.VIEW, CASE),
        ],
        {"a": 1, "b": 1, "c": 1},
    ),
}


@pytest.mark.parametrize("rule", TIMELINES)
def test_timeline(rule):
    rows, counts = TIMELINES[rule]
    engine = engine_for("most-read")
    result = engine.process(batch([record for record, _, _ in rows]))
    found = list(zip(result.outcomes["verdict"].tolist(), (result.ranks[:, 0] >= 0).tolist(), strict=True))
    assert found == [(verdict, case) for _, verdict, case in rows]
    assert len(result.records()[1]) == sum(verdict in (Verdict.VIEW, Verdict.LATE) for _, verdict, _ in rows)
    assert scores(engine) == counts


def test_a_late_view_makes_no_transition_and_its_list_is_not_the_last():
    engine = engine_for("transitions", top=1)
    engine.process(batch(visits(0, r1="ac", r2="bd")))
    result = engine.process(batch([view(5, "ann", "a"), view(4, "ann", "b"), view(6, "ann", "c")]))
    assert result.ranks[:, 0].tolist() == [-1, -1, 1]
    assert scores(engine, article="a") == {"c": 1}


@pytest.mark.parametrize("late", [False, True])
def test_one_reader_cannot_push_articles_up(late):
    engine = engine_for("most-read", top=100)
    flood = [view((-1 if late else 1) * at / 1000, "bot", f"a{at % 1500}") for at in range(5000)]
    assert len(lists(engine, flood)) > 4990
    assert engine.digest()["views over 12h: total"] == 100 + late


@pytest.mark.parametrize("order", ["click first", "impression first"])
@pytest.mark.parametrize("landing", [{}, {"list": "L"}])
def test_a_click_is_credited_once(order, landing):
    pair = [view(1, "ann", "b", kind=Kind.CLICK, list="L"), view(1, "ann", "b", **landing)]
    records = [view(0, "ann", "a"), *(pair if order == "click first" else pair[::-1]), *pair]
    outcomes = engine_for().process(batch(records)).outcomes
    assert (outcomes["credited"].sum(), (outcomes["verdict"] == Verdict.VIEW).sum()) == (1, 2)


def test_the_figures_follow_from_the_ranks():
    result = engine_for("most-read").process(batch(visits(0, r1="ab", r2="ac", r3="ac", r4="ac")))
    tally = Tally()
    tally.add(result.ranks[:, 0], result.shown[:, 0])  # ranks: miss, miss, 2, 1; lengths: 0, 1, 2, 2
    expected = {"cases": 4, "precision@5": 2 / 5, "hr@5": 0.5, "hr@20": 0.5, "mrr@20": 1.5 / 4, "ndcg@20": 1.63093 / 4}
    assert tally.figures() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("text", ['"', "\\", 'a","b', "\n\r\x00", "é☃\u2028😀", "x" * 2000, '\\"'])
def test_any_text_comes_out_as_it_went_in(text):
    records = [view(0, text, text + "1", site=text), view(1, "", text + "2", site=text)]
    first, second = lists(engine_for("most-read"), records)
    assert (first["site"], first["reader"], first["after"], first["ts"]) == (text, text, text + "1", records[0]["ts"])
    assert (second["reader"], second["session"], second["items"], second["scores"]) == (None, None, [text + "1"], [1])


def test_variants_keep_their_shares_and_a_control_gets_no_items():
    arms = {"widget": Variant(share=1, control=True), "ours": Variant(share=3, model="most-read")}
    engine = engine_for(site=Site(experiment=Experiment("trial", arms)))
    engine.process(batch(visits(0, first="xy")))
    made = lists(engine, [view(1, f"r{reader}", "a") for reader in range(2000)])
    controls = [record for record in made if record["variant"] == "widget"]
    assert 440 < len(controls) < 560
    assert {(record["model"], record["id"].partition("-")[0], json.dumps(record["items"])) for record in made} == {
        (None, "widget", "[]"),
        ("most-read", "ours", '["x", "y"]'),
    }
    assert items(engine, reader=controls[0]["reader"]) == []


def test_a_site_can_have_its_own_models():
    engine = engine_for("transitions", sites={"shop": Site(models=("most-read",))})
    result = engine.process(batch([view(at, "ann", f"a{at}", site=site) for at in (0, 1) for site in ("news", "shop")]))
    assert result.outcomes["model"].tolist() == [0, 1, 0, 1]
    assert result.ranks[2:].tolist() == [[0, -1], [-1, 0]]


def test_a_page_known_by_url_waits_for_ten_distinct_readers_also_across_a_restart():
    def page(minute, reader):
        return view(minute, reader, "example.com/draft", url="https://example.com/draft", flags=BY_URL)

    engine, restored = engine_for("most-read"), engine_for("most-read")
    engine.process(batch([page(40 * visit, reader) for visit in range(5) for reader in ("", *"123456789")]))
    restored.restore(engine.snapshot())
    restored.process(batch([page(200, "9")]))
    assert items(restored) == []
    restored.process(batch([page(201, "10")]))
    assert items(restored) == ["example.com/draft"]


def remembered(engine, records):
    return [record["reader"] is not None for record in lists(engine, records)]


def test_a_refusal_erases_the_reader_until_they_allow():
    engine = engine_for()
    assert remembered(engine, [view(0, "ann", "a"), view(1, "ann", "", kind=Kind.REFUSE), view(2, "ann", "b")]) == [
        True,
        False,
    ]
    assert engine.sizes()["readers"] == 0
    assert remembered(engine, [view(3, "ann", "", kind=Kind.ALLOW), view(0, "ann", "a"), view(4, "ann", "c")]) == [
        False,
        True,
    ]


def test_forgetting_reaches_every_site_and_older_views():
    engine = engine_for()
    engine.process(batch([view(0, "ann", "a", site="one"), view(0, "ann", "a", site="two"), view(0, "bob", "a")]))
    assert engine.process(batch([view(5, "ann", "", kind=Kind.FORGET, site="")])).outcomes["verdict"] == Verdict.NOTICE
    assert engine.sizes()["readers"] == 1
    assert remembered(engine, [view(1, "ann", "b", site="two"), view(6, "ann", "c", site="two")]) == [False, True]


def test_a_site_can_require_consent():
    records = [
        view(0, "ann", "a"),
        view(1, "bob", "a", flags=CONSENTED),
        view(2, "cy", "", kind=Kind.ALLOW),
        view(3, "cy", "a"),
    ]
    assert remembered(engine_for(site=Site(require_consent=True)), records) == [False, True, True]


def test_what_goes_to_other_workers_names_no_reader():
    engine = engine_for()
    replicated = engine.process(batch(visits(0, someone_in_particular="ab"))).replicated().pack()
    assert b"someone_in_particular" not in replicated + b"".join(engine.snapshot())


@pytest.mark.parametrize(("reader", "minute"), [("ann", -5), ("bob", -10 * 24 * 60)])
def test_a_view_that_no_session_remembers_still_counts_once(reader, minute):
    engine = engine_for("most-read:window=30d")
    engine.process(batch([view(0, "ann", "a"), *[view(minute, reader, "pushed")] * 150]))
    assert scores(engine) == {"a": 1, "pushed": 1}


@pytest.mark.parametrize("barred", [{"recommendable": False}, {"published": 2 * START_MS}, {"expires": START_MS}])
def test_a_reason_never_names_a_page_that_may_not_be_listed(barred):
    engine = engine_for()
    engine.update_articles([ArticleRecord("default", "a", title="Secret", **barred)])
    engine.process(batch(visits(0, one="ab", two="ab")))
    [item] = engine.recommend(Request(article="a", explain=True)).items
    assert item.reason == "2 readers went on to this from 'a page that cannot be listed' in the last hour"
