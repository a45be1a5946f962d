"""Rules, previews, filters and many lists over HTTP. tests/streams/test_rules.py has the writes that succeed."""

import asyncio
import http.client
import json
from contextlib import closing

import pytest

from nextread.engine.engine import Engine
from nextread.engine.rules import search
from nextread.events.articles import ArticleRecord
from tests.serving.conftest import Answer
from tests.serving.test_writes import BOTH, EDITOR, READER, bearer
from tests.support.rules import add

BLOCK = {"action": "block", "article": "a"}


@pytest.fixture(scope="module")
def daily(served_for_module):
    daily = served_for_module(models=["most-read"], http=BOTH, placements={"calm": {"exclude_tags": ["tragedy"]}})
    daily.read({"ann": "abcd", "bob": "abc", "cy": "ab", "di": "a"})
    daily.publish("a", tags=("tragedy",), category="news")
    daily.publish("c", category="sport")
    daily.call(lambda: add(daily.engine, "block", article="d", by="Ann"))
    return daily


def send(daily, path, body, headers, method="POST"):
    with closing(http.client.HTTPConnection("127.0.0.1", daily.server.port, timeout=300)) as connection:
        connection.request(method, path, json.dumps(body), {"Content-Type": "application/json", **headers})
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())


def articles(listing):
    return "".join(item["article"] for item in listing["items"])


def test_an_editor_sees_the_rules_a_preview_and_why_a_story_is_missing(daily):
    [rule] = daily.get("/v1/rules", bearer(EDITOR)).json["rules"]
    assert (rule["by"], rule["live"], rule["blocks"], rule["click_through"]) == ("Ann", True, 0, None)
    why = daily.get("/v1/why", bearer(EDITOR), candidate="d", article="b").json
    assert (why["reason"], why["rule"]["id"]) == ("blocked", rule["id"])
    body = {"rule": BLOCK, "request": {"reader": "cy", "n": 2}}  # their history must not show
    preview = send(daily, "/v1/rules/preview", body, bearer(EDITOR)).json
    assert (articles(preview["before"]), articles(preview["after"])) == ("ab", "bc")


def test_the_filters_of_a_request_and_its_placement_both_hold(daily):
    assert daily.listed(categories="sport,news") == ["a", "c"]
    assert daily.listed(categories="sport,news", placement="calm") == ["c"]
    assert daily.listed(min_age="1h") == []
    assert daily.get("/v1/recommendations", max_age="old").json["parameter"] == "max_age"


ASKING_FOR_A_RARE_TAG = {
    "one list": lambda big: big.get("/v1/recommendations", tags="rare").json,
    "many": lambda big: send(big, "/v1/recommendations", [{"tags": ["rare"]}], {}).json["lists"][0],
    "preview": lambda big: send(big, "/v1/rules/preview", {"rule": BLOCK, "request": {"tags": "rare"}}, {}).json[
        "after"
    ],
}


@pytest.mark.parametrize("way", ASKING_FOR_A_RARE_TAG)
def test_the_first_search_of_a_large_catalogue_takes_turns_and_still_finds_all(served, monkeypatch, way):
    def note_turn():
        if len(indexed) < len(records):
            turns.add(len(indexed))
            asyncio.get_running_loop().call_soon(note_turn)

    big = served(models=["most-read"])
    big.engine = Engine(big.settings, wall_clock=lambda: big.now_ms, in_steps=True)
    records = [ArticleRecord("default", f"n{n}", updated=big.now_ms - n) for n in range(10_000)]
    records.append(ArticleRecord("default", "z", tags=("rare",)))
    big.call(big.engine.update_articles, records)
    indexed, turns, labels = [], set(), search.field_labels
    monkeypatch.setattr(search, "field_labels", lambda entry: indexed.append(entry) or labels(entry))
    monkeypatch.setattr("nextread.serving.admission.SLICE_S", 1e-9)
    big.call(note_turn)
    assert articles(ASKING_FOR_A_RARE_TAG[way](big)) == "z"
    assert len(turns) > 5


def test_many_lists_come_in_order_and_a_faulty_request_spoils_no_other(daily):
    requests = [{"reader": "di"}, {"n": 0}, {"reader": "cy"}, "di", {"seen": [["a"]]}, {"exclude": ["b"], "n": 2}]
    answers = send(daily, "/v1/recommendations?n=1", requests, bearer(READER)).json["lists"]
    found = [each.get("parameter") if "error" in each else articles(each) for each in answers]
    assert found == ["b", "n", "c", None, "seen", "ac"]


@pytest.mark.parametrize(
    ("method", "path", "body", "headers", "status"),
    [
        ("GET", "/v1/rules", None, {}, 401),
        ("GET", "/v1/why?candidate=a", None, {}, 401),
        ("GET", "/v1/why", None, bearer(EDITOR), 400),
        ("POST", "/v1/rules/preview", {"rule": BLOCK}, {}, 401),
        ("POST", "/v1/rules/preview", BLOCK, bearer(EDITOR), 400),
        ("POST", "/v1/recommendations", [{"reader": "cy"}], {}, 401),
        ("POST", "/v1/recommendations", [{"reader": "cy"}], bearer(EDITOR), 401),
        ("POST", "/v1/recommendations", [{}] * 10_001, bearer(READER), 413),
        ("POST", "/v1/rules", BLOCK, {}, 401),
        ("POST", "/v1/rules", BLOCK, bearer(READER), 403),
        ("POST", "/v1/rules", BLOCK, bearer(EDITOR) | {"Origin": "https://other.example"}, 403),
        ("POST", "/v1/rules", BLOCK | {"site": "misspelt"}, bearer(EDITOR), 400),
        ("POST", "/v1/rules", BLOCK | {"until": "2001-01-01T00:00Z"}, bearer(EDITOR), 400),
        ("POST", "/v1/rules", BLOCK | {"made": 1}, bearer(EDITOR), 400),
        ("DELETE", "/v1/rules/any", None, bearer(READER), 403),
        ("DELETE", "/v1/rules/any", None, bearer(EDITOR), 404),
        ("PUT", "/v1/rules", BLOCK, bearer(EDITOR), 405),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_is_refused(daily, method, path, body, headers, status):
    answer = send(daily, path, body, headers, method)
    assert (answer.status, "error" in answer.json) == (status, True)
