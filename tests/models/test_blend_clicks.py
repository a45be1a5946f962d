"""What `blend` learns from the blocks that it fills, on a small site whose readers' tastes are known."""

import random
from collections import Counter
from itertools import count

import numpy as np
import pytest

import nextread
from nextread.config.sites import Placement
from nextread.durations import DAY_MS, MINUTE_MS
from nextread.engine.requests import Request
from nextread.events.articles import ArticleRecord
from nextread.store.block import MOST_PASSES, PLACES
from tests.support.engines import START_MS, lists_of, scores, view
from tests.support.live import Live, click, shown
from tests.support.rules import add, describe

STORIES = [f"a{number}" for number in range(12)]
LOOKS = {None: (1, 0.7, 0.5, 0.4, 0.3), "foot": (0.2, 0.2, 0.2, 0.2, 1)}
USUAL_PULL = 0.05
READERS_A_MINUTE = 100


class Site(Live):
    """Each minute, new readers read two stories of their own choice, and see a block of five under the second."""

    def __init__(self, source="topic", **settings):
        super().__init__("blend", top=5, placements={"foot": Placement()}, **settings)
        self.source = source
        self.minute = 0
        self.popularity = dict.fromkeys(STORIES, 1)
        self.pulls = {}
        self._dice = random.Random(1)
        self._readers = map("r{}".format, count())

    def run(self, minutes, *, reports=True, placement=None, shuffles=False):
        """Return the share of the last minute's blocks that held each article."""
        for _ in range(minutes):
            self.minute += 1
            blocks = self.blocks(placement)
            for _, _, items in blocks * shuffles:
                self._dice.shuffle(items)
            if reports:
                events = [shown(self.minute, *block) for block in blocks]
                self.send(*events, *(each for block in blocks for each in self._clicks(*block, LOOKS[placement])))
        listed = Counter(article for _, _, items in blocks for article in items)
        return Counter({article: times / len(blocks) for article, times in listed.items()})

    def blocks(self, placement=None):
        readers = [next(self._readers) for _ in range(READERS_A_MINUTE)]
        for _ in range(2):
            pages = self._dice.choices(list(self.popularity), list(self.popularity.values()), k=len(readers))
            result = self.send(*(view(self.minute, *pair) for pair in zip(readers, pages, strict=True)))
        if self.source == "topic":
            return [(made["reader"], made["id"], made["items"]) for made in lists_of(result)]
        return [(reader, *self.ask(reader=reader, placement=placement)) for reader in readers]

    def _clicks(self, reader, list_id, items, looks):
        for article, look in zip(items, looks, strict=True):
            if self._dice.random() < look * self.pulls.get(article, USUAL_PULL):
                yield click(self.minute, reader, list_id, article)

    def publish(self, article, age_minutes=0):
        published_ms = START_MS + (self.minute - age_minutes) * MINUTE_MS
        for engine in (self.engine, self.replica):
            engine.update_articles([ArticleRecord("default", article, published=published_ms)])


def stage_of(engine):
    return engine._state.models[0].clicks


def learned(engine):
    """All that the click stage holds, with articles by name, since each engine numbers them in its own way."""
    stage, names = stage_of(engine), engine._index.names
    teasers = {
        name: row for name, row in zip(names, stage.appeals.teasers[: len(names)].tolist(), strict=True) if any(row)
    }
    common = stage.appeals.sites[1]
    proven = {names[article] for article in common["proven"]}
    return teasers, proven, stage.rates.factors[1].tobytes(), stage.rates.cells[1].tobytes(), common["mean"]


@pytest.fixture(scope="module")
def taught():
    site = Site()
    site.run(20)
    return site


@pytest.mark.parametrize("source", ["topic", "request"])
def test_a_lucky_article_that_is_seldom_clicked_sinks(source):
    site = Site(source)
    site.popularity["lucky"] = 3
    site.pulls["lucky"] = USUAL_PULL / 10
    assert site.run(10, reports=False)["lucky"] > 0.6
    assert site.run(30)["lucky"] < 0.1


@pytest.mark.parametrize("source", ["topic", "request"])
def test_after_their_trial_a_good_new_article_rises_and_a_dull_one_goes(source):
    """Nobody reads either of their own accord, so only the block can tell them apart."""
    site = Site(source)
    site.run(10)
    site.pulls = {"good": 4 * USUAL_PULL, "dull": USUAL_PULL / 10}
    site.publish("good")
    site.publish("dull")
    listed = site.run(60)
    assert listed["good"] > 0.9
    assert listed["dull"] < 0.1
    assert 50 < learned(site.engine)[0]["dull"][2] < 500
    assert site.engine.readers_of("default", "good") == 0, "its clicks are no free choices"


def test_an_article_that_only_the_block_leads_to_is_listed_until_a_day_after_its_last_click():
    def reason_after(hours):
        site.minute += hours * 60
        site.send(view(site.minute, "", "a0"))
        listing = site.engine.recommend(Request(article="a0", n=50, explain=True))
        return next((item.reason for item in listing.items if item.article == "good" and item.score), None)

    site = Site()
    site.popularity = {f"a{number}": 1 for number in range(150)}
    site.pulls["good"] = 8 * USUAL_PULL
    site.run(2)
    site.publish("good", age_minutes=47 * 60)  # soon too old to be a candidate for being new
    site.run(20)
    site.popularity |= {f"b{number}": 1 for number in range(150)}
    site.run(2, reports=False)
    assert reason_after(2) == "often clicked when it is shown"
    assert reason_after(23) is None


def test_each_placement_has_its_own_looks():
    site = Site("request")
    site.pulls = dict.fromkeys(STORIES, 0.2)
    for placement in list(LOOKS) * 20:
        site.run(1, placement=placement, shuffles=True)
    looks = stage_of(site.engine).rates.factors[1]["looks"].reshape(-1, PLACES)[:2, :5]
    assert looks / looks[0, 0] == pytest.approx(np.array(list(LOOKS.values())), rel=0.35)


@pytest.mark.parametrize("tires", [True, False])
def test_it_learns_whether_readers_tire_of_a_link(tires):
    site = Site()
    dice = random.Random(2)
    for site.minute in range(40):
        readers = [reader for reader, _, _ in site.blocks()]
        passes = Counter()
        for _ in range(3):
            events = []
            for reader in readers:
                list_id, items = site.ask(reader=reader)
                events.append(shown(site.minute, reader, list_id, items))
                for article, look in zip(items, LOOKS[None], strict=True):
                    if dice.random() < look * USUAL_PULL * (0.3 ** passes[reader, article] if tires else 1):
                        events.append(click(site.minute, reader, list_id, article))
                    passes[reader, article] += 1
            site.send(*events)
    wear = stage_of(site.engine).rates.factors[1]["wear"][1]
    assert wear < 0.5 if tires else wear > 0.8


def test_an_ignored_link_makes_room_whether_the_engine_or_the_browser_remembers_it(taught):
    taught.send(view(taught.minute, "ann", "a0"))
    favourite = taught.ask(reader="ann")[1][0]
    passed = []
    for _ in range(4):
        list_id, items = taught.ask(reader="ann", n=1, exclude=[each for each in STORIES if each != favourite])
        taught.send(shown(taught.minute, "ann", list_id, items))
        passed += items
    assert favourite not in taught.ask(reader="ann")[1]
    browser = {"reader": "ann", "history": False, "article": "a0"}
    assert favourite in taught.ask(**browser)[1]
    assert scores(taught.engine, **browser, passed=passed) == scores(taught.engine, reader="ann")


def test_one_reader_teaches_only_so_much_of_a_link_and_in_an_hour(taught):
    def visit(only=None, clicks=False):
        list_id, items = taught.ask(reader="eve", exclude=[each for each in STORIES if only and each != only])
        taught.send(shown(taught.minute, "eve", list_id, items), *[click(taught.minute, "eve", list_id, only)] * clicks)

    before = learned(taught.engine)[0]
    for _ in range(20):
        visit("a1")
    for _ in range(5):  # each in a session of its own
        taught.minute += 61
        taught.send(view(taught.minute, "eve", "a0"))
        visit("a2", clicks=True)
    after = learned(taught.engine)[0]
    assert after["a1"][2] - before["a1"][2] == MOST_PASSES
    assert after["a2"][0] - before["a2"][0] == 1

    blocks = stage_of(taught.engine).blocks[1]
    taught.minute += 60
    for number in range(100):
        taught.send(view(taught.minute, "", f"b{number}"))
        taught.publish(f"b{number}")
        visit(f"b{number}")
    assert stage_of(taught.engine).blocks[1] - blocks == 60


def test_a_replica_and_a_restarted_worker_know_the_same():
    site = Site("request")
    site.run(15)
    assert learned(site.replica) == learned(site.engine)
    list_id, items = site.ask(reader="ann", article="a0")
    site.send(shown(site.minute, "ann", list_id, items))
    site.restart()
    assert learned(site.engine) == learned(site.replica)
    clicks = learned(site.engine)[0][items[0]][0]
    site.send(click(site.minute, "ann", list_id, items[0]))
    assert learned(site.engine)[0][items[0]][0] == clicks + 1
    site.run(5)
    assert learned(site.engine) == learned(site.replica)


def test_a_saved_recommender_goes_on_exactly(tmp_path):
    def page(recommender, number):
        event = {"reader": f"r{number % 40}", "ts": START_MS + number * 1000}
        for made in recommender.process({**event, "article": STORIES[number * number % 11]}):
            event["list"] = made["id"]
            clicks = [{**event, "article": article} for article in made["items"][: number % 7 == 0]]
            recommender.process([{**event, "type": "shown", "items": made["items"]}, *clicks])
        return recommender.recommend(reader=event["reader"])["items"]

    recommender = nextread.Recommender(top=3)
    for number in range(300):
        page(recommender, number)
    recommender.save(tmp_path / "saved")
    loaded = nextread.Recommender.load(tmp_path / "saved")
    assert stage_of(loaded._engine).blocks[1] > 100
    assert all(page(loaded, number) == page(recommender, number) for number in range(300, 400))


def test_a_site_that_stops_reporting_or_is_forgotten_is_ranked_by_interest_again():
    def is_by_interest():
        return sum(scores(site.engine, n=50).values()) == pytest.approx(1, abs=0.01)

    site = Site()
    site.run(2, reports=False)
    assert is_by_interest()
    site.run(2)
    assert not is_by_interest()
    site.minute += 8 * DAY_MS // MINUTE_MS
    site.run(1, reports=False)
    assert is_by_interest()
    site.run(1)
    site.engine.forget_site("default")
    assert (list(stage_of(site.engine).save()), learned(site.engine)[0]) == ([], {})


def test_a_trial_has_its_reason():
    site = Site()
    site.run(2)
    site.publish("new")
    reasons = set()
    for _ in range(60):
        site.send(shown(site.minute, "", *site.ask(article="a0", exclude=["new"])))
        listing = site.engine.recommend(Request(article="a0", explain=True))
        reasons |= {item.reason for item in listing.items if item.article == "new"}
    assert reasons == {"newly published, and on trial"}


@pytest.mark.parametrize("hold", ["block", "bury", "boost", "twin", "takedown"])
def test_a_new_article_that_is_held_down_gets_no_trial_and_takes_none_from_another(hold):
    site = Site()
    site.run(2)
    site.publish("held")
    site.publish("new")
    site.send(shown(site.minute, "", *site.ask(exclude=[*STORIES, "held"])))  # so that "held" is the least shown
    if hold == "twin":
        site.popularity["a1"] = 20
        describe(site.engine, held={"story": "s"}, a1={"story": "s"})
        site.run(2, reports=False)
    elif hold == "takedown":
        describe(site.engine, held={"recommendable": False})
    else:
        add(site.engine, hold, article="held", **({"factor": 0.01} if hold == "boost" else {}))
    on_trial = set()
    for _ in range(60):
        site.send(shown(site.minute, "", *site.ask(article="a0", exclude=["new", "held"])))
        items = site.engine.recommend(Request(article="a0", explain=True)).items
        assert "held" not in [item.article for item in items]
        on_trial |= {item.article for item in items if "on trial" in item.reason}
    assert on_trial == {"new"}
