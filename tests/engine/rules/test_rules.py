import numpy as np
import pytest

from nextread.config.sites import Filter, Placement, Site
from nextread.durations import HOUR_MS, Duration
from nextread.engine.engine import Engine
from nextread.engine.requests import Request
from nextread.engine.rules import search
from nextread.engine.rules.rule import read_rule
from nextread.errors import UserError
from tests.support.engines import START_MS, batch, engine_for, items, lists, traffic, view
from tests.support.live import Live, click, shown
from tests.support.rules import add, describe, end, read_in_order

MODELS = ("blend", "most-read", "transitions", "covisit", "intra-inter", "session-knn", "similar")


def newsroom(**settings):
    """Its list is abcde, of abcdefgh."""
    engine = engine_for("most-read", top=5, placements={"side": Placement()}, **settings)
    describe(
        engine,
        a={"category": "News", "tags": ("Tragedy",), "url": "https://daily.example/news/2027/a"},
        b={"category": "Sport", "language": "en-GB"},
        c={"category": "News", "tags": ("light",)},
        f={"category": "Culture", "language": "de"},
        g={"category": "Culture", "tags": ("long read",)},
    )
    read_in_order(engine, "abcdefgh")
    return engine


def listed(engine, **request):
    return "".join(items(engine, **request))


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([{"action": "pin", "article": "h"}], "habcd"),
        ([{"action": "pin", "article": "a", "position": 3}], "bcade"),
        ([{"action": "pin", "article": "h", "position": 6}], "abcde"),
        ([{"action": "pin", "category": "culture", "position": 2}], "afbcd"),
        ([{"action": "pin", "article": "g"}, {"action": "pin", "article": "h"}], "hgabc"),
        ([{"action": "pin", "article": "never seen"}], "abcde"),
        ([{"action": "boost", "tag": "Long-Read", "factor": 3.3}], "abgcd"),
        ([{"action": "boost", "article": "a", "factor": 0.3}], "bcdef"),
        ([{"action": "bury", "category": "news"}], "bdefg"),
        ([{"action": "block", "tag": "tragedy"}], "bcdef"),
        ([{"action": "block", "article": "http://www.daily.example/news/2027/a?utm_source=x"}], "bcdef"),
        ([{"action": "block", "article": "daily.example/news/2027/a"}], "bcdef"),
        ([{"action": "block", "category": "news"}, {"action": "pin", "article": "c"}], "bdefg"),
        ([{"action": "block", "article": "a", "site": "other"}], "abcde"),
    ],
)
def test_a_rule_changes_the_list_until_it_is_ended(rules, expected):
    engine = newsroom()
    added = [add(engine, **rule) for rule in rules]
    assert listed(engine) == expected
    assert "".join(lists(engine, [view(1, "new", "z")])[0]["items"]) == expected
    for rule in added:
        end(engine, rule)
    assert listed(engine) == "abcde"


def test_a_rule_holds_only_in_its_placement_and_under_its_pages():
    engine = newsroom()
    describe(engine, unread={"tags": ("light",), "expires": 1})
    add(engine, "block", tag="tragedy", under={"tag": "light"})
    add(engine, "pin", article="h", placement="side")
    assert listed(engine, article="c") == "bdefg"
    assert listed(engine, article="unread") == "bcdef"
    assert listed(engine) == "abcde"
    assert listed(engine, article="d") == "abcef"
    assert listed(engine, article="c", placement="side") == "hbdef"


def test_a_rule_begins_and_ends_on_time():
    now = [START_MS]
    engine = newsroom(wall_clock=lambda: now[0])
    add(engine, "block", article="a", **{"for": "2h"})
    add(engine, "pin", article="h", until=START_MS + 3 * HOUR_MS, **{"from": START_MS + HOUR_MS})
    for hour, expected in enumerate(["bcdef", "hbcde", "habcd", "abcde"]):
        now[0] = START_MS + hour * HOUR_MS
        assert listed(engine) == expected


def test_a_pin_waits_for_its_article_and_yields_to_an_embargo_and_a_takedown():
    now = [START_MS]
    engine = newsroom(wall_clock=lambda: now[0])
    add(engine, "pin", article="https://daily.example/scoop")
    assert listed(engine) == "abcde"
    describe(engine, s={"url": "https://daily.example/scoop", "published": START_MS + 1})
    assert listed(engine) == "abcde"
    now[0] += 1
    assert engine.recommend(Request(explain=True)).items[0][::2] == ("s", "pinned by an editor")
    assert listed(engine, seen=["s"]) == "abcde"
    describe(engine, s={"recommendable": False})
    assert listed(engine) == "abcde"


def test_a_buried_article_returns_only_to_fill_a_list():
    engine = newsroom()
    add(engine, "bury", category="news")
    assert listed(engine, n=7) == "bdefgha"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"categories": ("culture", "sport")}, "bfg"),
        ({"exclude_categories": ("news",)}, "bdefg"),
        ({"categories": ("news",), "exclude_tags": ("tragedy",)}, "c"),
        ({"categories": ("news",), "tags": ("light", "long read")}, "c"),
        ({"languages": ("en",)}, "b"),
        ({"exclude_languages": ("EN-us",)}, "acdef"),
        ({"min_age": Duration(HOUR_MS)}, ""),
    ],
)
def test_filters(given, expected):
    engine = newsroom()
    add(engine, "pin", article="a")
    assert listed(engine, filter=Filter(**given)) == expected
    assert listed(engine) == "abcde"


def test_a_filter_finds_articles_deep_in_the_catalogue():
    engine = engine_for("most-read", top=3, placements={"old": Placement(tags=("rare",))})
    old = {f"old{n}": {"published": START_MS - (900 + n) * HOUR_MS, "tags": ("rare",)} for n in range(4)}
    describe(engine, **old, **{f"new{n}": {"published": START_MS - n * HOUR_MS} for n in range(500)})
    read_in_order(engine, "a")
    assert items(engine, placement="old") == ["old0", "old1", "old2"]
    add(engine, "block", article="old1")
    assert items(engine, filter=Filter(min_age=Duration(800 * HOUR_MS))) == ["old0", "old2", "old3"]


@pytest.mark.parametrize(
    "given",
    [{"min_age": Duration(800 * HOUR_MS)}, {"exclude_tags": ("t",)}, {"categories": ("c",), "tags": ("u", "v")}],
)
def test_no_number_of_newer_articles_hides_a_filters_matches(given, monkeypatch):
    monkeypatch.setattr(search, "_MOST_RECORDS", 20)
    engine = engine_for("most-read")
    read_in_order(engine, ["new0"])
    describe(engine, old={"published": START_MS - 900 * HOUR_MS, "category": "c", "tags": ("u",)})
    newer = [{"category": "c", "tags": ("t",)}, {"tags": ("t", "v")}]
    describe(engine, **{f"new{n}": {"published": START_MS - n * HOUR_MS, **newer[n % 2]} for n in range(500)})
    assert items(engine, filter=Filter(**given)) == ["old"]


def test_versions_of_one_story_share_a_place_and_return_to_fill_a_list():
    titles = {
        "a": {"title": "Bridge collapses in Springfield"},
        "b": {"title": "UPDATE: Bridge collapses in Springfield"},
        "c": {"title": "Vote is close", "story": "vote"},
        "e": {"title": "Mayor wins", "story": "vote"},
    }
    engine = newsroom()
    describe(engine, **titles)
    assert listed(engine) == "acdfg"
    assert listed(engine, n=8) == "acdfghbe"
    add(engine, "pin", article="b", position=2)
    assert listed(engine) == "cbdfg"
    apart = newsroom(site=Site(one_per_story=False))
    describe(apart, **titles)
    assert listed(apart) == "abcde"


def test_why_an_article_is_not_listed():
    engine = newsroom()
    describe(engine, b={"story": "s"}, e={"story": "s"}, z={"recommendable": False, "title": "Gone"})
    block = add(engine, "block", tag="tragedy")
    bury = add(engine, "bury", article="d")
    request = Request(article="c", n=2, filter=Filter(exclude_tags=("long read",)))
    found = {article: engine.why_not_here(request, article) for article in "abcdeghxz"}
    assert {article: (why.reason, why.rank, why.rule) for article, why in found.items()} == {
        "a": ("blocked", None, block),
        "b": ("listed", 1, None),
        "c": ("read", None, None),
        "d": ("buried", None, bury),
        "e": ("same_story", None, None),
        "g": ("filtered", None, None),
        "h": ("ranked_lower", 3, None),
        "x": ("unknown", None, None),
        "z": ("withdrawn", None, None),
    }


def test_a_preview_keeps_nothing():
    engine = newsroom()
    rule = read_rule({"action": "block", "article": "a"}, engine.settings)
    before, after = ("".join(item.article for item in each.items) for each in engine.preview(Request(), rule))
    assert (before, after, listed(engine)) == ("abcde", "bcdef", "abcde")


def test_a_rule_counts_the_blocks_that_it_changed_on_every_worker_and_through_a_restart():
    live = Live(top=3)
    live.send(*(view(0, f"{article}{n}", article) for at, article in enumerate("edcba") for n in range(at + 1)))
    rules = [{"action": "pin", "article": "e"}, {"action": "block", "article": "a"}, {"action": "bury", "article": "x"}]
    rules = [read_rule(rule, live.settings) for rule in rules]
    early = live.ask(reader="early")
    live.send(shown(1, "early", *early))
    for engine in live.engine, live.replica:
        engine.update_rules(rules)
    for reader in "xyz":
        list_id, articles = live.ask(reader=reader)
        live.send(shown(2, reader, list_id, articles))
    live.send(click(3, "z", list_id, "e"), click(3, "early", early[0], "b"))
    live.restart()
    assert live.ask()[1] == articles == ["e", "b", "c"]
    for engine in live.engine, live.replica:
        figures = [engine.rules.figures[rule.id] for rule in rules]
        assert [(each.blocks, each.clicks) for each in figures] == [(3, 1), (3, 1), (0, 0)]


def test_a_block_counts_for_the_rules_of_its_own_page_on_every_worker():
    live = Live(top=2)
    live.send(*(view(0, f"{article}{n}", article) for at, article in enumerate("edcba") for n in range(at + 1)))
    rule = read_rule({"action": "pin", "article": "e", "under": {"article": "a"}}, live.settings)
    for engine in live.engine, live.replica:
        engine.update_rules([rule])
    for reader, page in ("xa", "ya", "zb"):
        live.send(shown(1, reader, *live.ask(reader=reader, article=page), url=page))
    assert [engine.rules.figures[rule.id].blocks for engine in (live.engine, live.replica)] == [2, 2]


def test_a_repeat_of_a_rule_does_not_undo_its_end():
    engine = newsroom()
    rule = add(engine, "block", article="a", by="Ann")
    end(engine, rule)
    restored = Engine(engine.settings)
    restored.restore(engine.snapshot())
    restored.update_rules([rule])
    assert listed(restored) == "abcde"
    assert (restored.rules.get(rule.id).by, restored.rules.get(rule.id).ended_by) == ("Ann", "test")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"action": "hide", "article": "a"}, "action"),
        ({"action": "pin"}, "exactly one"),
        ({"action": "pin", "article": "a", "tag": "t"}, "exactly one"),
        ({"action": "block", "article": "a", "undre": {"tag": "t"}}, "undre"),
        ({"action": "block", "article": "a", "position": 1}, "only a pin"),
        ({"action": "boost", "article": "a", "factor": float("nan")}, "factor"),
        ({"action": "pin", "article": "a", "for": "soon"}, "duration"),
        ({"action": "pin", "article": "a", "until": "tomorrow"}, "not a time"),
        ({"action": "pin", "article": "a", "for": "2h", "until": START_MS}, "not both"),
        ({"action": "pin", "article": "a", "placement": "nowhere"}, "not in the config"),
    ],
)
def test_a_faulty_rule_is_refused_whole(fields, words):
    with pytest.raises(UserError, match=words):
        add(engine_for("most-read"), **fields)


def _random_selector(random):
    field = str(random.choice(["article", "category", "tag"]))
    return {
        field: {"article": f"a{random.integers(30)}", "category": f"c{random.integers(5)}"}.get(
            field, f"t{random.integers(8)}"
        )
    }


def _matches(selector, article, records):
    record = records[article]
    return (
        selector.name in {"article": [article], "category": [record["category"]], "tag": record["tags"]}[selector.field]
    )


@pytest.mark.parametrize("seed", range(4))
def test_no_mix_of_rules_lists_a_barred_article_or_shortens_a_list_needlessly(seed):
    random = np.random.default_rng(seed)
    engine = engine_for(*MODELS, top=8, placements={"side": Placement(exclude_tags=("t0",))})
    records = {
        f"a{n}": {
            "category": f"c{n % 5}",
            "tags": tuple(f"t{tag}" for tag in random.choice(8, 2)),
            "title": f"Story {n} on topic{n % 4}",
            "story": f"s{n % 4}" if random.random() < 0.4 else None,
            "published": START_MS + (1000 if random.random() < 0.1 else -1) * HOUR_MS,
            "recommendable": random.random() > 0.1,
        }
        for n in range(30)
    }
    describe(engine, **records)
    public = {name for name, each in records.items() if each["recommendable"] and each["published"] < START_MS}
    engine.process(batch(traffic(seed, 600, articles=30)))
    rules = []

    def check(articles, page, placement, length):
        holding = [
            rule
            for rule in rules
            if rule.placement in (None, placement) and (not rule.under or _matches(rule.under, page, records))
        ]
        allowed = {
            article
            for article in public - {page}
            if not any(rule.action == "block" and _matches(rule, article, records) for rule in holding)
            and not (placement and "t0" in records[article]["tags"])
        }
        assert set(articles) <= allowed
        assert len(articles) == len(set(articles)) == min(length, len(allowed))
        pins = [rule for rule in holding if rule.action == "pin"]
        if first := [
            rule for rule in pins if rule.position == 1 and any(_matches(rule, each, records) for each in allowed)
        ]:
            assert _matches(first[-1], articles[0], records)
        if not pins:
            buried = {
                each for each in allowed for rule in holding if rule.action == "bury" and _matches(rule, each, records)
            }
            stories = {records[each]["story"] or each for each in allowed - buried}
            head = articles[: len(stories)]
            assert buried.isdisjoint(head)
            assert len({records[each]["story"] or each for each in head}) == len(head)

    for turn in range(60):
        action = str(random.choice(["pin", "boost", "bury", "block"]))
        details = {"pin": {"position": int(random.integers(1, 5))}, "boost": {"factor": 10 ** random.uniform(-2, 2)}}
        scope = {"under": _random_selector(random)} if random.random() < 0.4 else {}
        scope |= {"placement": "side"} if random.random() < 0.3 else {}
        rules.append(add(engine, action, **_random_selector(random), **details.get(action, {}), **scope))
        if len(rules) > 3 * (seed + 1):
            end(engine, rules.pop(random.integers(len(rules))))
        page = f"a{random.integers(30)}"
        if seed % 2:  # so that blend ranks by clicks, with its trials and its proven teasers
            block = [f"a{n}" for n in random.choice(30, 5, replace=False)]
            engine.process(batch([shown(241, "", f"l{turn}", block), click(241, "", f"l{turn}", block[0])]))
        result = engine.process(batch([view(241, f"new{turn}", page)]))
        for index, model in enumerate(MODELS):
            check([result.names[each] for each in result.items[index, 0, : result.lengths[0, index]]], page, None, 8)
            length = int(random.integers(1, 30))
            check(items(engine, article=page, model=model, placement="side", n=length), page, "side", length)
