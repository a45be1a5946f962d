"""What the desk asks the worker, and the desk of a worker with no token."""

import re
from importlib.resources import files

import pytest
from playwright.sync_api import expect

from nextread.engine.catalogue import Reason
from nextread.serving.desk import FOUND

READER = {"Authorization": "Bearer a-token-that-only-reads"}
EDITOR = {"Authorization": "Bearer a-token-that-may-write"}


@pytest.fixture(scope="module")
def daily(served_for_module):
    daily = served_for_module(http={"token": "a-token-that-only-reads", "editor_token": "a-token-that-may-write"})
    for day in range(1, 31):
        daily.publish(f"a{day}", title=f"Storm, day {day}", url=f"https://daily.example/{day}", published=day * 10**9)
    daily.publish("storm", title="An id that is a word", category="Odd", tags=("x", "y"))
    daily.publish("x,y", title="A comma", published=2**50)
    daily.publish("https://daily.example/libel", recommendable=False)
    daily.read({"ann": ["a1", "storm"], "bob": ["a1"]})
    return daily


def stories(server, **query):
    return server.get("/v1/stories", EDITOR, **query).json["stories"]


def test_a_search_gives_the_story_with_that_id_and_then_the_newest_headlines(daily):
    answer = daily.get("/v1/stories", EDITOR, q="storm").json
    assert [story["article"] for story in answer["stories"]] == ["storm", *(f"a{30 - at}" for at in range(FOUND - 1))]
    assert answer["more"]
    assert [story["article"] for story in stories(daily)][:2] == ["a1", "storm"]


@pytest.mark.parametrize(
    ("given", "article", "known", "held_back"),
    [
        ("https://m.daily.example/7/?utm_source=mail", "a7", True, None),
        ("daily.example/7", "a7", True, None),
        ("www.daily.example/7/", "a7", True, None),
        ("x,y", "x,y", True, "embargoed"),
        ("https://daily.example/libel", "daily.example/libel", False, "withdrawn"),
        ("https://daily.example/new", "daily.example/new", False, None),
    ],
)
def test_a_link_or_an_id_finds_its_story_though_nobody_has_read_it(daily, given, article, known, held_back):
    by_name = stories(daily, articles=given.replace(",", "\\,"))
    for story in *stories(daily, q=given), *by_name, daily.get("/v1/story", EDITOR, article=given).json:
        assert (story["article"], story["known"], story["held_back"]) == (article, known, held_back)
    assert len(stories(daily, q=given)) == 1


@pytest.mark.parametrize("path", ["/desk", "/v1/desk", "/v1/stories?q=storm", "/v1/story?article=a1"])
def test_the_desk_opens_to_either_token_and_not_without(daily, path):
    assert [daily.get(path, headers).status for headers in (EDITOR, READER, None)] == [200, 200, 401]


def test_the_outline_says_who_may_write_and_what_a_rule_can_name(daily):
    outline = daily.get("/v1/desk", EDITOR).json
    assert (outline["categories"], outline["tags"]) == ({"Odd": "storm"}, {"x": "storm", "y": "storm"})
    assert outline["may_write"]
    assert not daily.get("/v1/desk", READER).json["may_write"]


def test_an_unknown_site_has_no_stories_and_a_story_needs_a_name(daily):
    assert stories(daily, site="weekly", q="storm") == stories(daily, site="weekly") == []
    assert daily.get("/v1/story", EDITOR, site="weekly", article="a1").json["listed"] == []
    assert daily.get("/v1/story", EDITOR).json["parameter"] == "article"


def test_the_desk_has_plain_words_for_each_reason():
    words = files("nextread.serving").joinpath("static/words.js").read_text()
    assert {reason.name.lower() for reason in Reason if reason} <= set(re.findall(r"^  (\w+):", words, re.M))


def test_with_no_token_the_desk_works_on_its_own_machine_and_says_when_a_write_fails(served, page):
    server = served()  # which has no log to write to
    page.goto(f"{server.server.url}/desk")
    expect(page.locator("#found-note")).to_have_text("No stories yet.")
    server.read({"ann": ["storm", "flood"]})
    page.get_by_role("searchbox").fill("flood")
    page.locator("#found").get_by_role("button", name="flood").click()
    page.get_by_role("button", name="Block").click()
    expect(page.locator("#preview .out .title")).to_have_text("flood")
    page.get_by_role("dialog").get_by_label("Your name").fill("Ann")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("no topics to write to")
