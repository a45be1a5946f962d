import json
import re
from itertools import pairwise
from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from nextread.config.settings import Settings
from nextread.config.sites import Site
from nextread.durations import DAY_MS, HOUR_MS, MINUTE_MS, Duration
from nextread.engine.engine import Engine
from nextread.errors import UserError
from nextread.events.articles import ArticleRecord
from nextread.events.views import Views
from nextread.models.plain import PlainModel
from nextread.offline.evaluate import search
from nextread.offline.evaluate.results import summarise
from nextread.offline.evaluate.search import Contender, contenders
from nextread.offline.evaluate.streaming import run_streaming
from nextread.offline.evaluate.study import Study
from nextread.offline.evaluate.table import print_results
from nextread.offline.replay import count_events
from nextread.offline.report.page import write_page
from nextread.offline.simulation import START_MS

# A fork of the test runner, whose other tests may have left threads.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def log(articles_of, sessions=2_000, reader_of=lambda minute: minute, site="default"):
    """A session starts each minute. `articles_of(random, reader, minute)` is what it reads, five minutes apart."""
    random, events = Random(0), []
    for minute in range(sessions):
        reader = reader_of(minute)
        for place, article in enumerate(articles_of(random, reader, minute)):
            at_ms = START_MS + (minute + 5 * place) * MINUTE_MS + place
            events.append({"site": site, "reader": f"r{reader}", "article": f"a{article}", "ts": at_ms})
    return sorted(events, key=lambda event: event["ts"])


def drifting(random, reader, minute):
    """An article's usual successor changes every four hours."""
    articles = [random.randrange(20)]
    for _ in range(random.randint(1, 3)):
        usual = (articles[-1] + 1 + minute // 240) % 20
        articles.append(usual if random.random() < 0.6 else (articles[-1] + random.randrange(1, 20)) % 20)
    return articles


def views_of(events):
    views = Views.of(events)
    views.key_readers(0)
    views.rows["position"] = np.arange(len(views)) + 1
    return views


def study_of(events, periods=33, articles=(), **settings):
    views = views_of(sorted(events, key=lambda event: event["ts"]))
    batches = [views.take(slice(start, start + 700)) for start in range(0, len(views), 700)]
    return Study(batches, articles, Settings(**settings), periods)


def run(study, typed):
    contender = Contender.parse(typed)
    if contender.offline:
        from nextread.offline.evaluate.comparators import run_comparator  # which imports torch

        return run_comparator(study, contender, lambda: None)
    return run_streaming(study, contender, lambda: None)


def results_of(study, *typed):
    return summarise(study, contenders(typed, neural=False), {name: run(study, name) for name in typed}, None)


@pytest.fixture(scope="module")
def events():
    return log(drifting)


@pytest.fixture(scope="module")
def study(events):
    return study_of(events)


def test_the_parts_hold_80_10_and_10_percent_of_the_views_and_no_case_crosses_them(events, study):
    parts = study.warm_up, study.validation, study.test
    assert [round((part.end - part.start) / len(events), 3) for part in parts] == [0.8, 0.1, 0.1]
    for part in parts:
        rows_of = {}
        for row in range(part.start, part.end):
            rows_of.setdefault(events[row]["reader"], []).append(row)
        expected = sorted(case for rows in rows_of.values() for case in pairwise(rows))
        assert list(zip(part.listed.tolist(), part.read.tolist(), strict=True)) == expected


@pytest.mark.parametrize("model", ["transitions:window=2h", "covisit:window=2h", "session-knn:window=2h,k=20"])
def test_figures_are_those_of_one_plain_run_of_the_engine(events, study, model):
    outcome, views, test = run(study, model), views_of(events), study.test
    assert np.array_equal(outcome.live.ranks, Engine(Settings(models=(model,))).process(views).ranks[test.read, 0])
    for start, _, cases in test.periods():
        engine = Engine(Settings(models=(model,)))
        engine.process(views.take(slice(start)))
        engine.learning = False
        ranks = engine.process(views.take(slice(start, None))).ranks[test.read[cases] - start, 0]
        assert np.array_equal(outcome.frozen.ranks[cases], ranks)
    assert not np.array_equal(outcome.frozen.ranks, outcome.live.ranks)


def test_sessions_of_one_article_reloads_and_anonymous_views_change_nothing(events, study):
    noise = [{**event, "reader": f"once{at}", "article": "a0"} for at, event in enumerate(events[::2])]
    noise += [{**event, "ts": event["ts"] + 1} for event in noise[::3] + events[::5]]
    noise += [{**event, "reader": "", "article": "a1"} for event in events[::4]]
    noisy, model = study_of(events + noise), "most-read:window=1h"
    assert np.array_equal(run(noisy, model).live.ranks, run(study, model).live.ranks)
    assert noisy.is_view.sum() == len(events)


def test_a_reload_keeps_its_session_whole(events):
    visit = [("a1", 0), ("a1", 25), ("a2", 50)]
    slow = [{"reader": "slow", "article": article, "ts": START_MS + at * MINUTE_MS} for article, at in visit]
    assert study_of(events + slow).is_view.sum() == len(events) + 2


def test_stray_times_do_not_stretch_the_periods(events, study):
    strays = [
        {"reader": f"stray{days}", "article": f"a{article}", "ts": START_MS + days * DAY_MS + article}
        for days in (-900, 400)
        for article in (1, 2)
    ]
    assert study_of(events + strays).periods.length_ms == pytest.approx(study.periods.length_ms, rel=0.01)


@pytest.mark.parametrize("model", ["transitions", pytest.param("fpmc:size=8,epochs=1", marks=pytest.mark.comparators)])
def test_the_test_part_has_no_say_in_the_settings(events, model):
    study = study_of(events, periods=4)
    start = study.test.start
    changed = [{**event, "article": f"a{int(event['article'][1:]) * 3 % 20}"} for event in events[start:]]
    one, other = run(study, model), run(study_of(events[:start] + changed, periods=4), model)
    assert one.choice == other.choice
    assert np.array_equal(one.validation.ranks, other.validation.ranks)
    assert not np.array_equal(one.frozen.ranks, other.frozen.ranks)


def test_the_sweep_finds_a_window_that_suits_the_drift(study):
    results = results_of(study, "transitions", "most-read:window=1h")
    window_ms = Duration.parse(results["models"]["transitions"]["chosen"].partition("=")[2])
    assert 50 * MINUTE_MS < window_ms < 4.1 * HOUR_MS
    sweep = results["sweeps"]["transitions"]
    assert max(sweep["window"][0]["precision@1"], sweep["window"][-1]["precision@1"]) < 0.3
    assert [point["value"] for point in sweep["periods"]] == ["8", "16", "33", "66", "132"]
    assert results["winner"] == "transitions"
    assert results["models"]["transitions"]["p"]["most-read:window=1h"] < 0.05
    assert results["models"]["most-read:window=1h"]["chosen"] == "most-read:window=1h"
    assert "most-read:window=1h" not in results["sweeps"]


def test_alpha_is_one_where_readers_have_one_session_each(study):
    assert run(study, "intra-inter:window=2h,inter_window=2h,recent=session").choice == {"alpha": "1"}


def test_the_matrices_are_combined_where_earlier_sessions_tell():
    def sequel(random, reader, minute):
        """Any opening article, then the reader's story; at their second visit, its sequel."""
        return [random.randrange(20), 20 + reader % 20 + 20 * (minute // 100 % 2)]

    events = log(sequel, reader_of=lambda minute: minute % 100 + minute // 200 * 100)
    combined = "intra-inter:window=1d,inter_window=1d"
    models = results_of(study_of(events), combined + ",recent=reader", combined + ",alpha=1")
    best, alone = models["models"].values()
    assert float(best["chosen"].rpartition("alpha=")[2]) < 1
    assert best["hr@5"] > alone["hr@5"] + 0.3


def test_a_comparator_meets_the_same_cases_and_keeps_sites_apart():
    def steps(size):
        return lambda random, reader, minute: [(first := random.randrange(12)), (first + size) % 12]

    study = study_of(log(steps(1), 600, site="daily") + log(steps(5), 600, site="weekly"), periods=8)
    results = results_of(study, "fpmc:rate=0.03,epochs=1,size=16", "transitions:window=1d")
    fpmc, transitions = (
        results["frozen"][name] for name in ("fpmc:rate=0.03,epochs=1,size=16", "transitions:window=1d")
    )
    assert fpmc["cases"] == transitions["cases"] == len(study.test.read)
    assert fpmc["by_length"][0] == transitions["by_length"][0] == 1
    assert fpmc["coverage"] == transitions["coverage"] == 1
    assert list(results["models"]) == ["transitions:window=1d"]
    assert {group["group"] for group in results["breakdowns"]["site"]} == {"daily", "weekly"}


class NextNumber(PlainModel):
    def recommend(self, session, k):
        return [f"a{(int(session.articles[-1][1:]) + 1) % 12}"]


def test_a_model_can_be_named_by_its_class():
    study = study_of(log(lambda random, *_: [(first := random.randrange(12)), (first + 1) % 12], 600), periods=8)
    typed = f"{__name__}:NextNumber"
    results = results_of(study, "most-read:window=1h", typed)
    assert (results["winner"], results["models"][typed]["by_length"][0]) == (typed, 1)
    assert results["config"] == f'models = ["{typed}"]'


def test_no_figure_reaches_past_the_lists_end(events, capsys, tmp_path):
    study = study_of(events, top=3)
    results = results_of(study, "transitions", "most-read:window=1h")
    assert set(re.findall(r"@(\d+)", json.dumps(results))) == {"1", "3"}
    results |= {"files": [], "events": count_events(study.verdicts, {}, {})}
    print_results(results)
    write_page(tmp_path / "report.html", results, {})
    for text in capsys.readouterr().out, (tmp_path / "report.html").read_text():
        assert set(re.findall(r"@(\d+)", text)) - {"1"} == {"3"}


def test_the_configs_rules_apply_but_not_its_models(events):
    articles = [
        ArticleRecord("default", f"a{number}", category="Ads" if number < 10 else "News") for number in range(20)
    ]
    site = Site(models=("covisit",), exclude_categories=("Ads",))
    study = study_of(events, articles=articles, site=site, sites={"other": replace(site, models=("session-knn",))})
    groups = results_of(study, "most-read:window=1h")["breakdowns"]["category"]
    rates = {group["group"]: group["hr@5"]["most-read:window=1h"] for group in groups}
    assert rates["Ads"] == 0
    assert rates["News"] > 0.4


@pytest.mark.parametrize(
    ("sessions", "length", "message"),
    [(0, 2, "nothing to predict"), (50, 1, "nothing to predict"), (3, 2, "too short")],
)
def test_a_log_with_too_few_cases_is_refused(sessions, length, message):
    with pytest.raises(UserError, match=message):
        study_of(log(lambda *_: range(length), sessions))


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("gru", "no model 'gru'.*transitions.*gru4rec"),
        ("gru4rec:window=1h", "gru4rec takes rate, epochs, size"),
        ("mf:rate=0", "mf:rate=0"),
        ("intra-inter:alpha=much", "alpha"),
    ],
)
def test_a_wrong_model_is_named(typed, message):
    with pytest.raises(UserError, match=message):
        contenders([typed], neural=False)


def test_without_torch_a_comparator_says_what_to_install(monkeypatch):
    monkeypatch.setattr(search, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"pip install .*\[neural\]"):
        contenders([], neural=True)


@pytest.mark.parametrize("period_ms", [1, 1_234, HOUR_MS, 900 * DAY_MS])
def test_every_value_of_every_sweep_is_one_that_the_model_takes(monkeypatch, period_ms):
    monkeypatch.setattr(search, "find_spec", lambda name: True)  # reading settings needs no torch
    for contender in contenders([], neural=True):
        for key, values in contender.axes(period_ms).items():
            assert len(set(values)) == len(values) > 0
            for value in values:
                assert Contender.parse(contender.spelled({key: value})).pinned[key] == value
