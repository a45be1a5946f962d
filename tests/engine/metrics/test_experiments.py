"""The statistics, on made-up outcomes. tests/offline/test_demo.py runs an experiment through the engine."""

from types import SimpleNamespace

import numpy as np
import pytest

from nextread.config.settings import Settings
from nextread.config.sites import Experiment, Site, Variant
from nextread.durations import DAY_MS
from nextread.engine.metrics.experiments import Experiments
from nextread.engine.outcomes import OUTCOME, Verdict
from nextread.engine.sites import experiment_key
from nextread.events import views
from nextread.events.texts import Texts

TRIAL = Experiment("trial", {"old": Variant(), "new": Variant()})


def counter(experiment=TRIAL):
    return Experiments(Settings(site=Site(experiment=experiment)))


def judged(readers, variants, *, experiment=TRIAL, ts=1, **fields):
    rows, outcomes = np.zeros(len(readers), views.VIEW), np.zeros(len(readers), OUTCOME)
    rows["site"], rows["reader_key"], rows["ts"] = 1, readers, ts
    fields = {"verdict": Verdict.VIEW, "experiment": experiment_key("daily", experiment), "variant": variants} | fields
    for name, values in fields.items():
        outcomes[name] = values
    return SimpleNamespace(views=views.Views(rows, Texts.of(["", "daily"])), outcomes=outcomes)


def keys(random, count):
    return random.integers(1, 2**64, count, dtype=np.uint64)


def simulate(seed, readers=2_000, lift=0.0, experiment=TRIAL, shares=None):
    """Readers differ widely in how much they read and click, so their views are far from independent."""
    random = np.random.default_rng(seed)
    variant = random.choice(len(experiment.variants), readers, p=shares)
    appetite = random.beta(0.5, 5, readers) * np.where(variant == 1, 1 + lift, 1)
    reader = np.repeat(np.arange(readers), random.geometric(1 / 6, readers))
    opens = np.append(True, reader[1:] != reader[:-1]) | (random.random(len(reader)) < 0.3)
    clicked = random.random(len(reader)) < appetite[reader]
    return judged(keys(random, readers)[reader], variant[reader], experiment=experiment, credited=clicked, depth=~opens)


def simulate_reports(seed, readers=2_000, lift=0.0):
    """Each reader sees some blocks, and has a bent of their own to click on them and to reach goals."""
    random = np.random.default_rng(seed)
    variant = random.integers(2, size=readers)
    appetite = random.beta(0.5, 5, readers) * (1 + lift * variant)
    seeing = np.repeat(np.arange(readers), random.geometric(1 / 6, readers))
    clicking, reaching = (seeing[random.random(len(seeing)) < share * appetite[seeing]] for share in (1, 0.5))
    reader = np.concatenate([seeing, clicking, reaching])
    verdict = np.repeat([Verdict.SHOWN, Verdict.VIEW, Verdict.GOAL], [len(seeing), len(clicking), len(reaching)])
    clicked = verdict == Verdict.VIEW
    return judged(keys(random, readers)[reader], variant[reader], verdict=verdict, credited=clicked, was_shown=clicked)


def report_of(*batches, experiment=TRIAL):
    experiments = counter(experiment)
    for batch in batches:
        experiments.observe(batch)
    [report] = experiments.report()
    return report


def test_what_each_row_counts_as():
    ann, bob = keys(np.random.default_rng(0), 2)
    story = [  # reader, verdict, depth, credited
        (ann, Verdict.VIEW, 0, 0),
        (ann, Verdict.VIEW, 1, 1),
        (ann, Verdict.RELOAD, 1, 1),  # a click whose impression came first
        (ann, Verdict.DUPLICATE, 0, 0),
        (ann, Verdict.LATE, 0, 0),
        (bob, Verdict.VIEW, 0, 0),
        (0, Verdict.VIEW, 0, 1),
    ]
    readers, verdict, depth, credited = zip(*story, strict=True)
    batch = judged(np.array(readers, np.uint64), 1, verdict=verdict, depth=depth, credited=credited)
    old, new = report_of(batch).variants
    assert (old.readers, old.views, old.clicks_per_view) == (0, 0, 0)
    assert (new.readers, new.sessions, new.views, new.clicks) == (2, 2, 4, 2)
    assert (new.clicks_per_view, new.views_per_session, new.clicks_per_view_difference) == (0.5, 2, None)


def test_a_handful_of_clicks_gets_no_interval():
    variants = np.arange(2_000) % 2
    batch = judged(keys(np.random.default_rng(0), 2_000), variants, credited=variants * (np.arange(2_000) < 10))
    new = report_of(batch).variants[1]
    assert (new.clicks, new.clicks_per_view_difference) == (5, None)
    assert new.views_per_session_difference.estimate == 0


def test_a_planted_lift_is_found():
    new = report_of(simulate(0, readers=40_000, lift=0.2)).variants[1]
    difference = new.clicks_per_view_difference
    assert difference.significant
    assert difference.low < 0.2 * 0.5 / 5.5 < difference.high
    assert difference.lift == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize("variants", [2, 4])
def test_alike_variants_raise_a_false_alarm_one_time_in_twenty(variants):
    experiment = Experiment("alike", {f"v{number}": Variant() for number in range(variants)})
    reports = [report_of(simulate(seed, experiment=experiment), experiment=experiment) for seed in range(500)]
    for figure in ("clicks_per_view_difference", "views_per_session_difference"):
        alarms = [any(getattr(each, figure).significant for each in report.variants[1:]) for report in reports]
        assert 0.025 <= np.mean(alarms) <= 0.075
    assert sum(report.split_is_off for report in reports) <= 3


def test_the_intervals_of_click_through_and_goals_hold_the_truth_nineteen_times_in_twenty():
    reports = [report_of(simulate_reports(seed, lift=0.3)).variants[1] for seed in range(200)]
    truth = 0.3 * 0.5 / 5.5
    for figure, planted in ("click_through_difference", truth), ("goals_per_reader_difference", 3 * truth):
        held = [getattr(each, figure).low < planted < getattr(each, figure).high for each in reports]
        assert 0.91 <= np.mean(held) <= 0.985


def test_a_split_is_judged_by_its_own_ratio():
    uneven = Experiment("uneven", {"old": Variant(share=9), "new": Variant(share=1)})
    assert not report_of(simulate(0, 20_000, experiment=uneven, shares=[0.9, 0.1]), experiment=uneven).split_is_off
    assert report_of(simulate(0, 20_000, shares=[0.52, 0.48])).split_is_off


@pytest.mark.parametrize("readers", [30, 5_000, 700_000, 3_000_000])
def test_readers_are_counted_once_however_many_and_however_long_they_stay_away(readers):
    crowd = keys(np.random.default_rng(1), readers)
    report = report_of(judged(crowd, np.arange(readers) % 2), judged(crowd[:2_000:2], 0, ts=90 * DAY_MS))
    assert [each.readers for each in report.variants] == pytest.approx([readers / 2] * 2, rel=0.006)
    assert (report.from_ms, report.to_ms, report.split_is_off) == (1, 90 * DAY_MS, False)


def test_order_and_a_restart_under_another_config_change_nothing():
    batches = [simulate(seed, readers=300) for seed in range(6)]
    other_config, restarted = Experiments(Settings()), counter()
    for batch in batches[:2:-1]:
        other_config.observe(batch)
    for chunk in other_config.save():
        assert len(chunk) <= 480_000
        restarted.load(chunk)
    for batch in batches[:3]:
        restarted.observe(batch)
    assert other_config.report() == []
    assert restarted.report("daily") == restarted.report() == [report_of(*batches)]


def test_a_changed_experiment_starts_from_zero_and_the_old_one_is_dropped_in_time():
    changed = Experiment("trial", {"old": Variant(), "new": Variant(share=2)})
    experiments = counter(changed)
    experiments.observe(simulate(0))
    assert [each.views for each in experiments.report()[0].variants] == [0, 0]
    assert len(list(experiments.save())) == 2
    experiments.observe(judged([7], 0, experiment=changed, ts=31 * DAY_MS))
    assert len(list(experiments.save())) == 1
