import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_rel

from nextread.config.settings import Settings
from nextread.config.sites import Site
from nextread.durations import DAY_MS, HOUR_MS, MINUTE_MS
from nextread.engine.engine import Engine
from nextread.events.views import Views
from nextread.offline.report.accuracy import accuracy, period_starts
from nextread.offline.report.periods import Periods, Scores, paired_p
from nextread.offline.report.replay import ReplayReport
from nextread.offline.report.traits import Traits
from nextread.offline.report.variety import Variety
from nextread.offline.report.words import age_text, verdict
from nextread.offline.simulation import START_MS


def scores(*ranks, shown=20):
    return Scores(np.array(ranks, np.int8), np.full(len(ranks), shown, np.uint8))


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
    assert [paired_p([1], [0]), paired_p([1, 2], [1, 2]), paired_p([1, 2], [0, 1])] == [None, 1, 0]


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
    periods, listed_ms = Periods(0, 10, 4), np.array([0, 1, 2, 3, 35])
    table = accuracy({"short": scores(0, 0, 0, 0, 1, shown=2), "full": scores(1, 6, 0, 5, 0)}, periods, listed_ms)
    assert period_starts(periods, listed_ms) == [0, 30]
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
    models = {"one": {"mean": mean, "hr@5": 0.5, "p": {"other": p}}, "other": {"mean": 0.2}}
    assert words in verdict({"models": models, "winner": "one"})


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


@pytest.mark.parametrize(("visits", "words"), [(0, "Nothing was scored"), (1, "Nothing was scored"), (2, "0.0% of")])
def test_the_smallest_replays_still_get_a_page(tmp_path, visits, words):
    engine, answers = processed(*(("ann", f"a{at}", "", at) for at in range(visits)))
    report = ReplayReport(engine)
    report.observe(answers, np.full(visits, True))
    report.write(tmp_path / "report.html", files=[], figures={})
    assert words in (tmp_path / "report.html").read_text()


def test_models_of_different_sites_are_not_tested_against_each_other():
    periods, listed_ms = Periods(0, 10, 3), np.array([0, 10, 20])
    models = {"daily": scores(1, 0, -1), "weekly": scores(-1, -1, 1), "unused": scores(-1, -1, -1)}
    table = accuracy(models, periods, listed_ms)
    assert [(name, row["mean"]) for name, row in table.items()] == [("weekly", 0.2), ("daily", 0.1)]
    assert table["daily"]["p"] == {"weekly": None}


def test_a_replay_with_a_model_for_each_site_gets_a_page(tmp_path):
    visits = [(site, f"a{at % 3}", START_MS + at * MINUTE_MS) for at in range(20) for site in ("daily", "weekly")]
    views = Views.of([{"site": site, "reader": "ann", "article": article, "ts": ts} for site, article, ts in visits])
    views.key_readers(0)
    engine = Engine(Settings(models=("most-read",), sites={"weekly": Site(models=("transitions",))}))
    report = ReplayReport(engine)
    report.observe(engine.process(views), np.full(len(views), True))
    report.write(tmp_path / "report.html", files=[], figures={})
    assert "needs the same cases" in (page := (tmp_path / "report.html").read_text())
    assert "38 cases" in page
