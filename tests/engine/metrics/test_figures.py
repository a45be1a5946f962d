"""Blocks, clicks and goals, from a keyed engine to the tables and the history."""

import msgspec
import pytest

from nextread.config.settings import Settings
from nextread.config.sites import Experiment, Placement, Site, Variant
from nextread.durations import HOUR_MS
from nextread.engine.engine import Engine
from nextread.engine.metrics import figure_history
from nextread.engine.metrics.figure_history import CLOSED_ARTICLES, FigureHistory
from nextread.engine.metrics.figure_tables import Row, tables_of
from nextread.engine.metrics.figures import MAX_GOAL_NAMES, OTHER, Counts, Period, SiteHour, count_figures
from nextread.engine.requests import Request
from nextread.engine.sites import experiment_key
from nextread.errors import UserError
from tests.support.engines import view
from tests.support.live import Live, click, goal, shown

PLACEMENTS = {"box": Placement(top=3, model="most-read"), "footer": Placement(top=2)}
ON_THE_BOX = Experiment("trial", {"theirs": Variant(control=True), "ours": Variant(model="transitions")}, "box")


def busy(**settings):
    live = Live(placements=PLACEMENTS, **settings)
    live.send(
        *(view(0, f"{article}{reader}", article) for count, article in enumerate("dcba", 1) for reader in range(count))
    )
    return live


def earned(live, *events):
    """The figures of these events, which must be the same from the batch that other workers get."""
    result = live.send(*events)
    [(_, _, period)] = counted = count_figures(result, live.settings)
    assert count_figures(live.batch, live.settings) == counted
    return period


def reader_in(live, variant):
    readers = (f"r{number}" for number in range(100))
    return next(each for each in readers if live.ask(reader=each, placement="box")[0].startswith(variant))


def test_each_event_counts_once_for_its_placement_position_and_article():
    live = busy()
    seen, items = live.ask(reader="ann", placement="box")
    unseen, _ = live.ask(reader="bob", placement="footer")
    period = earned(
        live,
        shown(1, "ann", seen, items),
        shown(1, "ann", seen, items),
        shown(1, "eve", seen, items),  # not her list
        click(2, "ann", seen, "b"),
        click(2, "bob", unseen, "a"),
        goal(3, "ann", "subscribe"),
        goal(3, "cy", "subscribe"),
    )
    assert period.places == {
        ("box", "default", 0): Counts(1, 1, 1, 1),
        ("box", "default", 1): Counts(1),
        ("box", "default", 2): Counts(1, 1, 1, 1),
        ("box", "default", 3): Counts(1),
        ("footer", "default", 0): Counts(clicks=1),
        ("footer", "default", 1): Counts(clicks=1),
        ("(none)", "default", 0): Counts(goals=1),
    }
    assert period.articles == {"a": Counts(1, 1), "b": Counts(1, 1, 1, 1), "c": Counts(1)}
    assert period.goals == {("box", "default", "subscribe"): 1, ("(none)", "default", "subscribe"): 1}
    assert period.total().click_through == 1  # Bob's block was never reported
    assert [live.engine.readers_of("default", article) for article in "dcz"] == [1, 2, 0]


def test_views_alone_have_no_figures():
    live = Live()
    assert count_figures(live.send(view(0, "ann", "a")), live.settings) == []


def test_an_experiment_on_one_placement_leaves_the_other_lists_alone():
    live = busy(site=Site(experiment=ON_THE_BOX))
    control, treated = reader_in(live, "theirs"), reader_in(live, "ours")
    assert live.engine.recommend(Request(reader=treated, placement="box")).model == "transitions"
    [record] = map(msgspec.json.decode, live.send(view(1, control, "d")).records()[1])
    assert (record["variant"], record["model"], record["items"]) == ("default", "most-read", ["a", "b", "c"])
    box, nothing = live.ask(reader=control, placement="box")
    footer, items = live.ask(reader=control, placement="footer")
    assert (nothing, items, footer.partition("-")[0]) == ([], ["a", "b"], "default")

    period = earned(
        live,
        shown(2, control, box, ["=made up"]),
        shown(2, control, footer, items),
        shown(2, control, record["id"], ["a"]),
        click(3, control, box, "c"),
        click(4, control, footer, "a"),
        goal(5, control, "subscribe"),
    )
    assert [place for place in period.places if place[1] == "theirs" and place[0] == "box"] == [("box", "theirs", 0)]
    assert set(period.articles) == {"a", "b"}
    for engine in live.engine, live.replica:
        theirs = engine.experiments.report()[0].variants[0]
        assert (theirs.shown, theirs.clicks_on_shown, theirs.clicks, theirs.goals) == (1, 1, 2, 1)


def test_an_experiment_on_a_placement_that_is_missing_is_refused():
    with pytest.raises(UserError, match="covers the placement 'box'"):
        Engine(Settings(site=Site(experiment=ON_THE_BOX)))


def test_a_placement_makes_another_experiment():
    assert experiment_key("daily", ON_THE_BOX) != experiment_key("daily", Experiment("trial", ON_THE_BOX.variants))


def test_a_block_counts_although_another_partition_is_hours_ahead():
    live = busy()
    list_id, items = live.ask(reader="ann")
    assert earned(live, view(600, "bob", "a", partition=1), shown(1, "ann", list_id, items)).total().shown == 1


@pytest.mark.parametrize(
    ("counts", "rate", "thin"),
    [(Counts(99, 50, 50), None, True), (Counts(100, 90, 19), 0.19, True), (Counts(100, 90, 20), 0.2, False)],
)
def test_a_rate_of_few_counts_is_marked_or_withheld(counts, rate, thin):
    row = Row.of("box", counts)
    assert (row.click_through, row.thin) == (rate, thin)


def test_positions_are_left_out_where_no_click_tells_its_own():
    places = {("box", "default", 0): Counts(500, 30, 30), ("box", "default", 1): Counts(500)}
    assert tables_of(Period(places)).positions == []


def hour_with(hour, articles=1, goal_name="subscribe"):
    shown = {f"a{number}": Counts(number + 1) for number in range(articles)}
    return SiteHour("daily", hour, Period({("box", "v", 0): Counts(1)}, shown, {("box", "v", goal_name): 1}))


def test_hours_last_a_week_and_days_ninety_days_and_closed_ones_keep_their_most_shown_articles():
    history = FigureHistory()
    for hour in range(0, 100 * 24, 12):
        history.add([hour_with(hour, CLOSED_ARTICLES + 5)], hour)
        history.mark_sent(hour + 1)
    history = msgspec.msgpack.decode(msgspec.msgpack.encode(history), type=FigureHistory)
    site = history.sites["daily"]
    assert (len(site.hours), len(site.days)) == (14, 90)
    assert {period.total().shown for period in site.days.values()} == {2}
    assert [len(period.articles) - CLOSED_ARTICLES for period in site.hours.values()] == [0] * 11 + [5] * 3
    assert "a0" not in site.days[50].articles
    assert history.article_rows == site.article_rows()
    assert history.of_article("daily", "a0", hour * HOUR_MS) == Counts(2)

    history.add([hour_with(hour - 8 * 24), hour_with(0)], hour + 1)
    assert (history.unsent(), site.days[91].total().shown, len(site.days)) == ([], 3, 90)


def test_an_hour_waits_for_the_topic_until_its_last_change_is_sent():
    history = FigureHistory()
    history.add([hour_with(0), hour_with(1)], 1)
    history.add([hour_with(1), hour_with(500)], 2)
    history.mark_sent(2)
    assert [(hour, period.total().shown) for _, hour, period in history.unsent()] == [(1, 2), (500, 1)]


def test_a_flood_of_names_takes_bounded_room_and_changes_no_total(monkeypatch):
    monkeypatch.setattr(figure_history, "MAX_ARTICLE_ROWS", 50)
    history = FigureHistory()
    history.add([hour_with(0, 80, f"goal {number}") for number in range(100)], 1)
    site = history.sites["daily"]
    assert site.article_rows() == 50
    assert (site.hours[0].total().shown, site.hours[0].goals["box", "v", OTHER]) == (100, 100 - MAX_GOAL_NAMES)
