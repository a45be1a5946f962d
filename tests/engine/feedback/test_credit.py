"""Which blocks, clicks and goals count."""

import pytest

from nextread.config.sites import Experiment, Placement, Site, Variant
from nextread.engine.list_ids import placement_code
from nextread.engine.outcomes import Verdict
from nextread.events.kinds import Kind
from tests.support.engines import lists_of, view, visits
from tests.support.live import KEY, Live, click, goal, shown

HOUR = 60


def opened(**options):
    live = Live(**options)
    live.send(*visits(0, one="abcdef", two="abc", three="a"))
    return live


def list_for(live, source, reader="ann"):
    [record] = lists_of(live.send(view(1, reader, "f")))
    return (record["id"], record["items"]) if source == "topic" else live.ask(reader=reader, article="f")


def verdicts(result):
    return result.outcomes["verdict"].tolist()


@pytest.mark.parametrize("source", ["topic", "request"])
def test_a_list_counts_once_and_only_for_its_reader(source):
    live = opened()
    list_id, items = list_for(live, source)
    blocks = [shown(2, reader, list_id, items[:3]) for reader in ("bob", "", "ann", "ann")]
    assert verdicts(live.send(*blocks)) == [Verdict.UNCREDITED, Verdict.UNCREDITED, Verdict.SHOWN, Verdict.DUPLICATE]
    result = live.send(*(click(3, reader, list_id, items[1]) for reader in ("bob", "", "ann", "ann")))
    assert verdicts(result) == [Verdict.VIEW] * 3 + [Verdict.DUPLICATE]
    assert live.batch.outcomes["credited"].tolist() == live.batch.outcomes["caused"].tolist() == [0, 0, 1, 0]
    assert live.batch.outcomes["position"][2] == 2
    assert live.replica.digest() == live.engine.digest()


@pytest.mark.parametrize("source", ["topic", "request"])
def test_an_id_with_any_character_changed_or_lost_earns_nothing(source):
    live = opened()
    list_id, items = list_for(live, source)
    forged = [
        list_id[:at] + other + list_id[at + 1 :]
        for at, own in enumerate(list_id)
        for other in {"", "0", "1", "é", ".", own.upper()} - {own}
    ]
    forged += ["default-0123456789abcdef", "." * 1000, "x"]
    assert set(verdicts(live.send(*(shown(2, "ann", each, items) for each in forged)))) == {Verdict.UNCREDITED}
    assert verdicts(live.send(shown(2, "ann", list_id, items))) == [Verdict.SHOWN]


def test_an_id_is_good_only_for_its_own_items_site_and_deployment():
    live = opened()
    list_id, items = live.ask(reader="ann", n=3)
    foreign_id, _ = opened(key=KEY + 1).ask(reader="ann", n=3)
    blocks = [shown(2, "ann", list_id, each) for each in (["a", "e"], ["a", "a"], ["a", "unknown"])]
    blocks += [shown(2, "ann", list_id, [], site="other"), shown(2, "ann", foreign_id, items)]
    assert set(verdicts(live.send(*blocks))) == {Verdict.UNCREDITED}
    clicks = live.send(
        click(2, "ann", list_id, "e"), click(2, "ann", "", "d"), click(2, "ann", "default-" + "0" * 16, "a")
    )
    assert (verdicts(clicks), clicks.outcomes["credited"].any()) == ([Verdict.VIEW] * 3, False)
    assert verdicts(live.send(shown(2, "ann", list_id, items[::-1]))) == [Verdict.SHOWN]


def test_a_list_for_no_reader_counts_once_for_each_article_until_it_expires():
    live = opened()
    list_id, _ = live.ask()
    story = [  # hours later, the article, and whether it is credited
        (0, "a", True),
        (0, "a", False),
        (0, "b", True),
        (6 * 24, "a", False),
        (7 * 24, "c", True),
        (7 * 24 + 2, "a", False),
        (7 * 24 + 2, "d", False),
    ]
    for reader, (hours, article, credited) in enumerate(story):
        result = live.send(click(hours * HOUR + 2, f"r{reader}", list_id, article))
        assert result.outcomes["credited"].tolist() == [credited], (hours, article)
        live.restart()


def test_a_block_cannot_be_counted_again_once_it_is_forgotten():
    live = opened()
    list_id, items = live.ask(reader="ann")
    found = []
    for hours in range(6):
        live.send(view(hours * HOUR + 2, "", "a"))
        found += verdicts(live.send(shown(2, "ann", list_id, items)))
    assert found == [Verdict.SHOWN] + [Verdict.DUPLICATE] * 2 + [Verdict.UNCREDITED] * 3


def test_a_control_reports_the_pages_own_block():
    arms = {"theirs": Variant(control=True), "ours": Variant()}
    live = opened(site=Site(experiment=Experiment("trial", arms)))
    ids = {reader: live.ask(reader=reader)[0] for reader in "stuvwxyz"}
    reader = next(reader for reader, list_id in ids.items() if list_id.startswith("theirs"))
    newsletter, _ = live.ask()
    live.send(
        shown(2, reader, ids[reader], ["x"]), click(3, reader, ids[reader], "x"), click(4, reader, newsletter, "a")
    )
    assert live.batch.outcomes[["verdict", "credited", "caused", "variant", "list_variant"]].tolist() == [
        (Verdict.SHOWN, False, False, 0, 0),
        (Verdict.VIEW, True, False, 0, 0),
        (Verdict.VIEW, True, True, 0, -1),
    ]


def test_a_goal_counts_once_and_goes_to_the_click_before_it():
    live = opened(placements={"side": Placement()})
    list_id, items = live.ask(reader="ann", placement="side")
    events = [shown(1, "ann", list_id, items), click(2, "ann", list_id, items[2]), view(3, "ann", "f")]
    live.send(*events, goal(4, "ann", "subscribe"), goal(4, "ann", "subscribe"), goal(40, "ann", "share"))
    side = placement_code("side")
    batch = live.batch
    assert batch.views.shown_items(0) == items
    assert batch.outcomes[["verdict", "placement", "position"]][[0, 3, 4, 5]].tolist() == [
        (Verdict.SHOWN, side, 0),
        (Verdict.GOAL, side, 3),
        (Verdict.DUPLICATE, 0, 0),
        (Verdict.GOAL, 0, 0),
    ]
    assert batch.views.column("goal")[3:] == ["subscribe", "subscribe", "share"]
    assert batch.views.column("article")[3:] == [items[2], "", ""]


@pytest.mark.parametrize("notice", [Kind.REFUSE, Kind.FORGET])
def test_a_reader_who_may_not_be_remembered_counts_as_anonymous(notice):
    live = opened()
    list_id, items = live.ask(reader="ann")
    readers = live.engine.sizes()["readers"]
    live.send(view(3, "ann", "", kind=notice), shown(2, "ann", list_id, items), goal(2, "ann", "subscribe"))
    assert live.batch.outcomes["verdict"][1:].tolist() == [Verdict.SHOWN, Verdict.GOAL]
    assert not live.batch.views.rows["reader_key"][1:].any()
    assert live.engine.sizes()["readers"] == live.replica.sizes()["readers"] == readers


@pytest.mark.parametrize(("is_reported", "views"), [(True, 1), (False, 2)])
def test_a_click_on_a_block_that_was_reported_is_left_out_of_the_counts(is_reported, views):
    live = opened()
    list_id, items = live.ask(reader="ann")
    live.send(*[shown(1, "ann", list_id, items)] * is_reported, click(2, "ann", list_id, "e"), view(2, "ann", "e"))
    for engine in (live.engine, live.replica):
        assert dict(engine.most_read("default", 10))["e"] == views


def test_without_a_key_any_id_is_trusted():
    live = opened(key=0)
    result = live.send(shown(1, "ann", "L", ["a", "new"]), shown(1, "bob", "L", ["a"]), click(2, "ann", "L", "a"))
    assert verdicts(result) == [Verdict.SHOWN, Verdict.SHOWN, Verdict.VIEW]
    assert result.outcomes["caused"].tolist() == [False, False, True]
