"""Rules in `replay` and in Python, where time is the events' own."""

import json

import pytest

import nextread
from nextread.errors import UserError
from tests.support.engines import view, visits

EVENTS = [*visits(0, ann="ab", bob="ab"), *visits(30, cy="ab"), *visits(90, di="ab")]
BLOCK = {"action": "block", "article": "b", "for": "1h"}


@pytest.mark.parametrize("text", [json.dumps(BLOCK), json.dumps([BLOCK], indent=1), json.dumps({"rules": [BLOCK]})])
def test_a_replay_shows_what_a_rule_costs_until_it_ends(text, tmp_path):
    (tmp_path / "rules.json").write_text(text)
    nextread.replay(EVENTS, models=["most-read"], rules=tmp_path / "rules.json", lists=tmp_path / "lists.jsonl")
    records = map(json.loads, (tmp_path / "lists.jsonl").read_text().splitlines())
    assert [record["reader"] for record in records if "b" in record["items"]] == ["di"]


def test_the_command_names_a_faulty_rule(nextread, tmp_path):
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, EVENTS)))
    (tmp_path / "rules.json").write_text(json.dumps([BLOCK, {"action": "pin"}]))
    assert "rule 2" in nextread("replay", tmp_path / "log.jsonl", "--rules", tmp_path / "rules.json", code=2).stderr


def test_a_recommender_adds_saves_and_ends_rules(tmp_path):
    def listed(**request):
        return [item["article"] for item in recommender.recommend(**request)["items"]]

    recommender = nextread.Recommender(models=["most-read"])
    recommender.process(EVENTS)
    with pytest.raises(UserError, match="rule 2"):
        recommender.add_rules([BLOCK, {"action": "pin"}])
    assert recommender.rules() == []
    [rule] = recommender.add_rules(BLOCK)
    recommender.save(tmp_path / "saved")
    recommender = nextread.Recommender.load(tmp_path / "saved")
    assert recommender.process(view(100, "eve", "c"))[0]["items"] == ["a"]
    recommender.end_rule(rule["id"], by="Bo")
    recommender.update_articles({"article": "a", "tags": ["paid"]})
    assert listed(exclude_tags=["paid"]) == ["b", "c"]
    assert [each["ended_by"] for each in recommender.rules(all=True)] == ["Bo"]


@pytest.mark.parametrize("page", [{"article": "daily.example/news/a"}, {"url": "https://daily.example/news/a?utm_x=1"}])
def test_a_shown_event_tells_its_page_to_the_rules_figures(page):
    recommender = nextread.Recommender(models=["most-read"])
    recommender.process([*EVENTS, view(100, "eve", "c")])
    recommender.add_rules({"action": "pin", "article": "c", "under": {"article": "daily.example/news/a"}})
    made = recommender.recommend(article="daily.example/news/a")
    block = {"type": "shown", "list": made["id"], "items": [item["article"] for item in made["items"]]}
    recommender.process(block | page | {"ts": view(101, "", "")["ts"]})
    assert recommender.rules()[0]["blocks"] == 1


def test_a_controls_own_block_counts_for_no_rule():
    experiment = {"name": "x", "placement": "side", "variants": {"theirs": {"control": True}, "ours": {}}}
    recommender = nextread.Recommender(models=["most-read"], placements={"side": {}}, site={"experiment": experiment})
    recommender.process(EVENTS)
    recommender.add_rules({"action": "pin", "article": "b"})
    lists = {f"r{n}": recommender.recommend(reader=f"r{n}", placement="side") for n in range(20)}
    for reader, made in lists.items():
        block = {"type": "shown", "list": made["id"], "items": [item["article"] for item in made["items"]]}
        recommender.process(block | {"reader": reader, "ts": view(101, "", "")["ts"]})
    assert 0 < recommender.rules()[0]["blocks"] == sum(made["variant"] == "ours" for made in lists.values()) < 20
