import re

import pytest

from nextread.serving.lists import PARAMETERS
from nextread.serving.parameters import MAX_TEXT

LISTS = "/v1/recommendations"
FILLERS = [f"filler-{number:02}" for number in range(30)]


@pytest.fixture(scope="module")
def daily(served_for_module):
    placements = {"free": {"tags": ["free"], "top": 3}, "popular": {"model": "most-read", "top": 2}}
    daily = served_for_module(placements=placements)
    daily.publish("flood", title="Flood", url="https://daily.example/flood", image="https://daily.example/f.jpg")
    daily.publish("flood", category="weather", tags=("rain",), published=1_000_000_000_000)
    daily.publish("storm", title="Storm", url="https://daily.example/storm")
    for article in FILLERS[-3:]:
        daily.publish(article, tags=("free",))
    daily.read({f"a{number}": ["storm", "flood"] for number in range(5)})
    daily.read({f"b{number}": ["storm", "aid, at last"] for number in range(3)})
    daily.read({f"c{number}": ["derby"] for number in range(20)})
    daily.read({article: [article] for article in FILLERS} | {"ann": ["flood", "storm"]})
    return daily


def test_a_list_has_an_id_a_model_a_variant_and_the_catalogues_fields(daily):
    answer = daily.get(LISTS, article="storm", n=2)
    first, second = answer.json["items"]
    assert re.fullmatch(r"default-[0-9a-f]{16}\.[\w~]{26}", answer.json["id"])
    assert answer.json["id"] != daily.get(LISTS, article="storm", n=2).json["id"]
    assert (answer.json["model"], answer.json["variant"]) == ("transitions", "default")
    assert first.pop("score") > second.pop("score")
    assert first == {
        "article": "flood",
        "title": "Flood",
        "url": "https://daily.example/flood",
        "image": "https://daily.example/f.jpg",
        "category": "weather",
        "tags": ["rain"],
        "published": 1_000_000_000_000,
    }
    assert second == {"article": "aid, at last", "title": None, "url": None}
    assert answer.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize(
    "query", [{}, {"reader": "stranger"}, {"article": "unheard-of"}, {"seen": "x,y"}, dict.fromkeys(PARAMETERS, "")]
)
def test_an_unknown_reader_or_article_gets_a_full_list(daily, query):
    listed = daily.listed(**query)
    assert (listed[0], len(set(listed))) == ("derby", 20)


def test_an_unknown_site_gets_an_empty_list(daily):
    assert daily.listed(site="elsewhere") == []


@pytest.mark.parametrize("name", ["exclude", "seen"])
def test_articles_are_left_out_before_the_cut(daily, name):
    listed = daily.listed(article="storm", **{name: r"flood, derby,aid\, at last"})
    assert len(listed) == 20
    assert set(listed) <= set(FILLERS)


def test_the_last_article_seen_leads_the_list_where_none_is_being_read(daily):
    assert daily.listed(seen="derby,storm")[0] == "flood"


def test_any_form_of_its_url_names_an_article(daily):
    assert daily.listed(article="http://www.daily.example/storm/?utm_source=x#top") == daily.listed(article="storm")
    assert "flood" not in daily.listed(article="storm", exclude="https://daily.example/flood/amp")


def test_a_readers_session_is_left_out(daily):
    assert "flood" in daily.listed(article="storm")
    assert "flood" not in daily.listed(article="storm", reader="ann")


def test_a_placement_sets_the_tags_the_length_and_the_model(daily):
    assert daily.listed(article="storm", placement="free") == FILLERS[-3:]
    assert daily.listed(article="storm", placement="popular") == ["derby", "flood"]
    assert daily.listed(article="storm", placement="popular", n=1) == ["derby"]


def test_a_model_can_be_asked_for(daily):
    assert daily.listed(article="storm", model="most-read")[0] == "derby"


def test_reasons_come_on_request(daily):
    items = daily.get(LISTS, article="storm", explain="true").json["items"]
    assert re.search("5 readers.*Storm", items[0]["reason"])
    assert all(item["reason"] for item in items)
    assert not any("reason" in item for item in daily.get(LISTS, article="storm", explain="false").json["items"])


def test_a_request_teaches_nothing(daily):
    def state():
        return daily.engine.digest(), daily.engine.sizes()

    before = daily.call(state), daily.listed(reader="ann")
    daily.listed(reader="bob", article="new", seen="storm,derby,newer", exclude="newest", device="tv")
    daily.listed(reader="ann", article="derby")
    daily.listed(site="new", article="derby")
    assert (daily.call(state), daily.listed(reader="ann")) == before


@pytest.mark.parametrize(
    ("query", "name"),
    [
        *((f"n={value}", "n") for value in ("0", "-1", "101", "2.5", "ten", "1e1", "%D9%A3", "9" * 5000)),
        ("explain=perhaps", "explain"),
        ("placement=nowhere", "placement"),
        ("model=oracle", "model"),
        ("artcle=storm", "artcle"),
        ("site=a&site=b", "site"),
        ("seen=a&seen=b", "seen"),
        ("seen=" + "a," * 101, "seen"),
        ("exclude=" + "a," * 501, "exclude"),
        *((f"{name}={'x' * (MAX_TEXT + 1)}", name) for name in PARAMETERS),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_parameter_gets_a_400_that_names_it(daily, query, name):
    answer = daily.get(f"{LISTS}?{query}")
    assert (answer.status, answer.json["parameter"]) == (400, name)
    assert f"`{name}`" in answer.json["error"]
    assert len(answer.text) < 400


@pytest.mark.parametrize("name", PARAMETERS)
def test_no_odd_value_fails_the_server(daily, name):
    for value in "%00", "%FF%FE", "%ED%A0%80", "%F0%9F%93%B0", "%", ",,,", "%5C", "+", "%0D%0AX:1", "http://[":
        assert daily.get(f"{LISTS}?{name}={value}&_=1").status in (200, 400), value


def test_the_longest_lists_of_articles_are_taken(daily):
    urls = [f"https://daily.example/news/{'word-' * 8}{number}" for number in range(598)]
    seen, exclude = ["storm", *urls[:99]], [*urls[99:], "derby"]
    assert set(daily.listed(seen=",".join(seen), exclude=",".join(exclude), n=100)) == {
        "flood",
        "aid, at last",
        *FILLERS,
    }


def test_a_request_that_names_no_site_gets_the_only_one(served):
    named, unnamed = served(sites={"daily": {}}), served()
    for server in named, unnamed:
        server.read({"ann": ["storm"]}, site="daily")
        assert server.listed() == ["storm"]
        server.read({"ann": ["derby"]}, site="sport")
    assert (named.listed(), unnamed.listed()) == (["storm"], [])


def test_ids_that_are_whole_urls_are_taken_as_typed(served):
    server, (storm, flood) = served(), (f"https://www.daily.example/{name}/" for name in ("storm", "flood"))
    server.read({"ann": [storm, flood], "bob": ["derby"], "cy": ["derby"]})
    assert server.listed(article=storm) == server.listed(seen=storm) == [flood, "derby"]
    assert server.listed(exclude=f"{storm},{flood}") == ["derby"]
    assert server.get("/v1/successors", article=storm).json["stories"] == [
        {"article": flood, "title": None, "count": 1}
    ]


def test_a_withdrawn_article_leaves_the_next_list(served):
    daily = served()
    daily.read({"ann": ["storm", "flood"], "bob": ["derby"]})
    assert daily.listed(article="storm") == ["flood", "derby"]
    daily.publish("flood", recommendable=False)
    assert daily.listed(article="storm") == ["derby"]


def test_a_reader_gets_the_variant_of_their_views_with_or_without_a_token(served):
    experiment = {"name": "trial", "variants": {"old": {"control": True}, "new": {}}}
    daily = served(site={"experiment": experiment}, http={"token": "a" * 16})
    readers = [f"reader-{number}" for number in range(20)]
    variants = daily.read({reader: [reader] for reader in readers}).outcomes["variant"].tolist()
    assert set(variants) == {0, 1}
    for reader, variant in zip(readers, variants, strict=True):
        for headers in {}, {"Authorization": f"Bearer {'a' * 16}"}:
            answer = daily.get(LISTS, headers, reader=reader).json
            assert answer["variant"] == answer["id"].partition("-")[0] == ["old", "new"][variant]
            assert bool(answer["items"]) == (answer["model"] is not None) == bool(variant)
    for placeholder in "undefined", "null", "0":
        assert daily.get(LISTS, reader=placeholder).json["variant"] == "default"


@pytest.mark.parametrize(
    ("path", "query"),
    [
        (LISTS, {"article": "storm"}),
        ("/v1/why", {"candidate": "flood"}),
        ("/v1/successors", {"article": "storm"}),
        ("/v1/story", {"article": "flood"}),
        ("/v1/stories", {}),
        ("/v1/desk", {}),
        ("/v1/figures", {}),
    ],
)
def test_a_request_may_spell_a_site_in_any_case_as_an_event_may(named_sites, path, query):
    exact, loose = (named_sites.get(path, site=site, **query).json | {"id": ""} for site in ("daily", "DAILY"))
    assert loose == exact


@pytest.fixture(scope="module")
def named_sites(served_for_module):
    server = served_for_module(sites={"daily": {}, "sport": {}})
    server.read({"ann": ["storm", "flood"]}, site="daily")
    return server
