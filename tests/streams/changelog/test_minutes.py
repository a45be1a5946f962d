import msgspec
import pytest

from nextread.config.settings import Settings
from nextread.config.sites import Experiment, Site, Variant
from nextread.durations import MINUTE_MS
from nextread.engine.engine import Engine
from nextread.engine.metrics.accuracy import Tally
from nextread.offline.simulation import Newsroom
from nextread.streams.changelog.minutes import OPEN_MINUTES, Minutes, score
from nextread.streams.records import Score
from tests.support.simulated import views_of


def case(minute, site="daily"):
    return Score(site, "blend", "default", minute, [1, 0, 0, 0, 0, 5])


def sent(minutes):
    return [msgspec.json.decode(value) for _, value in minutes.records()]


def cases(minutes):
    return {(record["site"], record["from"] // MINUTE_MS): record["cases"] for record in sent(minutes)}


def test_each_minute_has_the_figures_that_replay_would_give_for_it():
    site = Site(experiment=Experiment("trial", {"old": Variant(), "new": Variant()}))
    settings, minutes = Settings(models=("transitions", "most-read"), site=site), Minutes()
    replicated = Engine(settings).process(views_of(Newsroom(1).advance(20 * MINUTE_MS).events)).replicated()
    for half in (slice(500), slice(500, None)):
        minutes.add(score(replicated.take(half), settings), 1)
    records = sent(minutes)
    assert sum(record["cases"] for record in records) == (replicated.ranks >= 0).sum() > 500
    for record in records:
        times, column = replicated.views.rows["ts"], settings.models.index(record["model"])
        own = (record["from"] <= times) & (times < record["to"])
        own &= replicated.outcomes["variant"] == ["old", "new"].index(record["variant"])
        (tally := Tally()).add(replicated.ranks[own, column], replicated.shown[own, column])
        assert {name: record[name] for name in tally.figures()} == pytest.approx(tally.figures(), abs=1e-6)
        assert (record["hits@5"], record["hits@20"]) == (tally.hits(5), tally.hits(20))


def test_a_case_over_an_hour_late_goes_to_its_sites_oldest_open_minute():
    minutes = Minutes()
    minutes.add([case(1_000), case(100)], 1)  # one commit of a slow site's backlog: neither is late
    minutes.add([case(999), case(5), case(5, "quiet")], 2)
    oldest = 1_000 - OPEN_MINUTES
    assert cases(minutes) == dict.fromkeys([*(("daily", at) for at in (1_000, 100, 999, oldest)), ("quiet", 5)], 1)


def test_a_minute_is_sent_again_until_a_report_covers_its_last_change_and_goes_only_then():
    minutes = Minutes()
    minutes.add([case(10), case(11)], 1)
    minutes.add([case(11), case(500)], 2)
    minutes.mark_sent(2)
    assert cases(minutes) == {("daily", 11): 2, ("daily", 500): 1}
    minutes.mark_sent(3)
    assert not cases(minutes)
    assert [minute for _, _, minute in minutes.sites["daily"].sums] == [500]
    minutes.add([case(500)], 4)
    assert cases(minutes) == {("daily", 500): 2}


def test_no_figure_reaches_past_the_lists_end():
    minutes = Minutes()
    minutes.add([Score("daily", "blend", "default", 1, [4, 1, 2, 0, 0, 20])], 1)
    [(_, value)] = minutes.records(top=10)
    record = msgspec.json.decode(value)
    assert {name.partition("@")[2] for name in record} == {"", "5", "10"}
    assert (record["hits@10"], record["hr@10"], record["hr@5"]) == (2, 0.5, 0.25)
