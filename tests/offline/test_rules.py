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
