import html
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_rel

import nextread
from nextread.config.settings import Settings
from nextread.durations import DAY_MS, HOUR_MS, MINUTE_MS
from nextread.engine.engine import Engine
from nextread.events.views import Views
from nextread.offline.report.accuracy import accuracy, describe_periods
from nextread.offline.report.periods import Periods, Scores, paired_p
from nextread.offline.report.plots import row_labels
from nextread.offline.report.traits import Traits
from nextread.offline.report.variety import Variety
from nextread.offline.report.words import age_text, verdict
from nextread.offline.simulation import START_MS, Newsroom


def scores(*ranks, shown=20, times=1):
    return Scores(np.repeat(np.array(ranks, np.int8), times), np.full(len(ranks) * times, shown, np.uint8))


def processed(*visits):
    """Each visit is (reader, article, category, minute)."""
    names = "reader", "article", "category"
    views = Views.of([dict(zip(names, row, strict=False), ts=START_MS + row[3] * MINUTE_MS) for row in visits])
    views.key_readers(0)
    engine = Engine(Settings(models=("most-read",)))
    return engine, engine.process(views)


@pytest.mark.parametrize("periods", [2, 3, 40])
def test_the_t_test_is_paired_and_two_tailed(periods):
    first, second = np.random.default_rng(periods).random((2, periods))
    assert paired_p(first, second) == pytest.approx(ttest_rel(first, second).pvalue)


def test_the_t_test_survives_one_period_and_no_variance():
    assert [paired_p([1], [0]), paired_p([1, 2], [1, 2]), paired_p([1, 2], [0, 1])] == [None, 1, 0.5]


@given(st.lists(st.integers(0, 10**12), min_size=1), st.integers(2, 500), st.booleans())
def test_every_time_has_a_period_and_later_ones_come_later(times_ms, count, exactly):
    times_ms = np.sort(times_ms)
    periods = Periods.over(times_ms, count, exactly=exactly)
    places = periods.of(times_ms)
    assert places[0] == 0
    assert places[-1] < periods.count
    assert (np.diff(places) >= 0).all()
    assert periods.count == count or not exactly


def test_eight_days_are_cut_into_hours():
    periods = Periods.over(START_MS + np.arange(0, 8 * DAY_MS, MINUTE_MS), 200, exactly=False)
    assert (periods.length_ms, periods.start_ms % HOUR_MS) == (HOUR_MS, 0)


def test_the_mean_weighs_periods_alike_and_skips_empty_ones():
    periods, listed_ms = Periods(0, 10, 4), np.repeat([0, 1, 2, 3, 35], 100)
    table = accuracy(
        {"short": scores(0, 0, 0, 0, 1, shown=2, times=100), "full": scores(1, 6, 0, 5, 0, times=100)},
        periods,
        listed_ms,
    )
    assert describe_periods(periods, listed_ms) == {"period_starts": [0, 30], "merged_periods": 0}
    assert (table["short"]["by_period"], table["short"]["mean"], table["short"]["precision@5"]) == ([0, 0.5], 0.25, 0.1)
    assert table["full"]["by_length"] == [1 / 5, 1 / 10, 1 / 15, 1 / 20, 2 / 25]


@pytest.mark.parametrize(
    ("p", "mean", "words"),
    [
        (0.2, 0.3, "could be chance"),
        (0.01, 0.3, "is significant"),
        (0.01, 0.1, "did better"),
        (None, 0.3, "two periods or more"),
    ],
)
def test_the_verdict_claims_only_what_the_test_shows(p, mean, words):
    models = {"one": {"cases": 200, "mean": mean, "hr@5": 0.5, "p": {"other": p}}, "other": {"mean": 0.2}}
    assert words in verdict({"models": models, "winner": "one", "top": 20})


def test_ages_read_as_people_say_them():
    ages_ms = [5 * MINUTE_MS, 90 * MINUTE_MS, 30 * HOUR_MS, 365 * DAY_MS]
    assert list(map(age_text, ages_ms)) == ["5 min", "1.5 h", "30 h", "365 days"]


def test_cases_fall_into_their_groups_and_lives_are_by_category():
    engine, answers = processed(
        ("ann", "storm", "weather", 0),
        ("ann", "derby", "sport", 1),
        ("ann", "vote", "", 2),
        ("ann", "vote", "", 3),  # a reload
        ("ann", "derby", "sport", 121),
        ("ann", "storm", "weather", 122),
    )
    traits = Traits()
    cases = traits.observe(answers, engine.catalogue)[answers.ranks[:, 0] >= 0]
    found = {
        title: [(group["group"], group["cases"], group["hr@5"]["m"]) for group in groups]
        for title, groups in traits.breakdowns(cases, {"m": scores(1, 6, 0)}).items()
    }
    assert sorted(found.pop("category")) == [("(no category)", 1, 0), ("sport", 1, 1), ("weather", 1, 0)]
    assert found == {
        "position": [("2nd view", 2, 0.5), ("3rd", 1, 0)],
        "reader": [("new", 2, 0.5), ("returning", 1, 0)],
        "age": [("under 1 h", 2, 0.5), ("1 to 3 h", 1, 0)],
    }
    lives = {life["category"]: (life["views"], life["half_ms"], life["most_ms"]) for life in traits.lives()}
    assert lives["sport"] == (2, MINUTE_MS, pytest.approx(2 * HOUR_MS, rel=0.1))
    assert lives["(no category)"] == (1, MINUTE_MS, MINUTE_MS)


def test_small_categories_share_one_group():
    engine, answers = processed(*(("ann", f"a{at}", f"c{at}", at) for at in range(30)))
    traits = Traits()
    groups = traits.breakdowns(traits.observe(answers, engine.catalogue)[1:], {})["category"]
    assert (len(groups), groups[-1]["group"], groups[-1]["cases"]) == (11, "(19 others)", 19)


@pytest.mark.parametrize("batch", [333, 20_000])
def test_each_site_has_its_own_top_ten(batch):
    sites = np.arange(12_000) % 10 // 9  # the second is small
    viewed = 100 * sites + np.where(
        np.arange(12_000) % 7, np.arange(12_000) // 10 % 10 + 1, 20 + np.arange(12_000) % 11
    )
    lists = np.array([[1, 10, 20, 2, 0, 50], [101, 110, 120, 102, 0, 150]])[sites]
    variety = Variety()
    for start in range(0, len(sites), batch):
        variety.add(*(column[start : start + batch] for column in (sites + 1, viewed, lists)), range(200))
    assert variety.figures() == {"coverage": 10 / 42, "top_ten": 3 / 4}


def test_models_of_different_sites_are_not_tested_against_each_other():
    periods, listed_ms = Periods(0, 10, 3), np.repeat([0, 10, 20], 200)
    models = {
        "daily": scores(1, 0, -1, times=200),
        "weekly": scores(-1, -1, 1, times=200),
        "unused": scores(-1, -1, -1, times=200),
    }
    table = accuracy(models, periods, listed_ms)
    assert [(name, row["mean"]) for name, row in table.items()] == [("weekly", 0.2), ("daily", 0.1)]
    assert table["daily"]["p"] == {"weekly": None}


@given(st.lists(st.integers(0, 3_000), min_size=1, max_size=40).filter(any))
def test_merging_keeps_every_case_in_order_and_leaves_no_thin_period(sizes):
    times_ms = np.repeat(np.arange(len(sizes)), sizes)
    groups = Periods(0, 1, len(sizes)).groups(times_ms)
    assert np.array_equal(np.concatenate(list(groups.values())), np.arange(len(times_ms)))
    assert all(times_ms[rows[0]] == period for period, rows in groups.items())
    assert len(groups) == 1 or min(map(len, groups.values())) >= 50


def test_nearly_empty_periods_do_not_outweigh_full_ones():
    random = np.random.default_rng(0)
    listed_ms = np.repeat(np.arange(43), [2_000] * 4 + [8] * 39)
    luck = random.random(len(listed_ms))
    is_full = listed_ms < 4
    models = {
        "better": scores(*(luck < np.where(is_full, 0.40, 0.32))),
        "worse": scores(*(luck < np.where(is_full, 0.33, 0.30))),
    }
    table = accuracy(models, Periods(0, 1, 43), listed_ms)
    assert describe_periods(Periods(0, 1, 43), listed_ms) == {"period_starts": [0, 1, 2, 3, 4], "merged_periods": 38}
    assert table["better"]["p"]["worse"] < 0.05


@pytest.mark.parametrize("cases", [2, 198])
def test_too_few_cases_get_no_test_and_no_verdict(cases):
    models = {"one": scores(1, times=cases), "other": scores(0, times=cases)}
    table = accuracy(models, Periods(0, 1, 2), np.repeat([0, 1], cases // 2))
    assert table["one"]["p"] == {"other": None}
    assert verdict({"models": table, "top": 20}).startswith(f"Too few cases for a verdict: {cases},")


def test_long_names_stay_apart():
    names = [
        f"{'World / ' * before}{place}{' / Politics' * after}"
        for before, after in ((4, 0), (20, 0), (20, 20))
        for place in ("Peru", "Chad")
    ]
    labels = row_labels(names)
    assert len(set(labels)) == len(names)
    assert [label[-4:] for label in labels[:4]] == ["Peru", "Chad"] * 2
    assert max(len(label.splitlines()) for label in labels) == 3


def reported(tmp_path, events, **options):
    """The words of a replay's report."""
    nextread.replay(events, report=tmp_path / "report.html", **{"models": ["most-read"]} | options)
    page = re.sub(r"<(style|svg).*?</\1>|<[^>]*>", " ", (tmp_path / "report.html").read_text(), flags=re.S)
    return " ".join(html.unescape(page).split())


def visits(count, **fields):
    return [
        {"reader": "ann", "article": f"a{at % 3}", "ts": START_MS + at * MINUTE_MS, **fields} for at in range(count)
    ]


@pytest.mark.parametrize(
    ("events", "options", "words"),
    [
        ([*visits(1, ts="soon"), *visits(1, ts="never")], {}, "no event was a view"),
        (visits(1), {}, "no session went on after a list."),
        (visits(3), {"start": START_MS + DAY_MS}, "comes before --from"),
        (visits(3), {"min_views": 5}, "no session went on after 5 views"),
        (visits(2), {}, "Too few cases for a verdict: 1,"),
    ],
)
def test_the_smallest_replays_get_a_page_with_the_true_reason(tmp_path, events, options, words):
    assert words in reported(tmp_path, events, **options)


def test_a_replay_with_a_model_for_each_site_gets_a_page(tmp_path):
    events = visits(201, site="daily") + visits(201, site="weekly")
    page = reported(tmp_path, events, sites={"weekly": {"models": ["transitions"]}})
    assert "needs the same cases" in page
    assert "400 cases" in page


def test_a_report_says_what_was_run_and_explains_its_figures(tmp_path):
    events = [*Newsroom(1).advance(HOUR_MS).events, *visits(1, ts="soon")]
    options = {"site": "daily", "sample": 0.5, "start": START_MS + MINUTE_MS, "top": 10}
    page = reported(tmp_path, events, sites={"daily": {"per_category": 2}}, **options)
    expected = [
        *("1 rejected (bad_time 1)", "Only daily", "A sample of 50%", "Lists made from 20", "Up to 10 articles"),
        *("per_category", "most views in the window. window=12h", "MRR@10 Mean reciprocal rank", "NDCG@10 Normalised"),
    ]
    assert [words for words in expected if words not in page] == []
    assert "@20" not in page
