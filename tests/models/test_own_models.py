"""Models in the user's own package, named as `package.module:Class`."""

import asyncio
import re
import sys
from pathlib import Path

import pytest

from nextread.config.settings import Settings
from nextread.config.sites import Site
from nextread.engine.metrics.activity import Activity
from nextread.engine.requests import Request
from nextread.errors import UserError
from nextread.events.articles import ArticleRecord
from nextread.models.registry import model_classes
from nextread.streams.changelog.restore import _new_engine
from nextread.streams.context import Context
from nextread.streams.records import Origin
from tests.support.engines import START_MS, batch, engine_for, items, lists, scores, traffic, view, visits

MORE = """
from nextread.models.model import Hooks, Model
from nextread.models.plain import PlainModel

calls = []

class Fixed(PlainModel):
    def recommend(self, session, k):
        yield from ("unknown", "new", "c", "c", "b", 'é"', "a")

class Spy(Fixed):
    def learn(self, session, article):
        calls.append((session.history, session.articles, article))

class Last(PlainModel):
    last = ""
    def learn(self, session, article):
        self.last = article
    def recommend(self, session, k):
        return [self.last]
    def save(self):
        return self.last.encode()
    def load(self, saved):
        self.last = saved.decode()

class FailsToRank(PlainModel):
    def recommend(self, session, k):
        raise KeyError("mine")

class FailsToLearn(Fixed):
    def learn(self, session, article):
        raise KeyError("mine")

    def save(self):
        return b""

    def load(self, saved):
        pass

def _fail(model, visit):
    if visit.article:
        raise KeyError("mine")

class FailsCompiled(Model):
    hooks = Hooks(_fail)

class Numbers(PlainModel):
    def recommend(self, session, k):
        return [7]

class Idle(PlainModel):
    pass
"""


@pytest.fixture(scope="module", autouse=True)
def _their_package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own") / "desk"
    folder.mkdir()
    plain, compiled = re.findall(r"```python\n(.*?)```", Path("docs/models.md").read_text(), re.DOTALL)
    sources = {"followers": plain, "read_next": compiled, "more": MORE, "broken": "import absent", "unused": ""}
    for name, source in sources.items():
        (folder / f"{name}.py").write_text(source)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder.parent)
        yield


def test_the_manuals_compiled_model_works_and_is_not_taken_for_a_built_in_one():
    engine = engine_for("desk.read_next:ReadNext:window=2h")
    engine.process(batch(visits(0, ann="ab")))
    assert scores(engine) == {"b": 1.0}
    assert engine.windows_ms()["most_read"] == 2 * 3_600_000
    assert all(model.__module__.startswith("nextread.") for model in model_classes.__wrapped__().values())


@pytest.mark.parametrize(("settings", "expected"), [("", {"b": 1, "c": 0.5}), (":min_count=2", {"b": 1})])
def test_the_manuals_plain_model_works_and_its_lists_are_filled(settings, expected):
    engine = engine_for(f"desk.followers:Followers{settings}")
    engine.process(batch(visits(0, ann="ab", bob="ab", cy="ac", di="d")))
    assert scores(engine, article="a") == expected
    assert items(engine, article="a") == ["b", "c", "d"]


def test_a_plain_model_is_scored_like_the_built_in_one_that_it_copies():
    ranks = (
        engine_for("desk.followers:Followers", "transitions:window=1d", top=3).process(batch(traffic(0, 2000))).ranks
    )
    plain, built_in = (ranks > 0).sum(axis=0)
    assert plain == pytest.approx(built_in, rel=0.05)


def test_the_rules_apply_to_a_plain_model():
    engine = engine_for("desk.more:Fixed", site=Site(per_category=1))
    engine.process(batch([view(0, "", each, category=each.replace("b", "c")) for each in ("a", "b", "c", 'é"')]))
    assert list(scores(engine, article="a")) == ["c", 'é"']
    engine.update_articles(
        [ArticleRecord("default", "c", recommendable=False), ArticleRecord("default", "new", published=START_MS - 1)]
    )
    assert list(scores(engine, exclude=["a"])) == ["new", "b", 'é"']


def test_learn_sees_only_what_came_before():
    engine_for("desk.more:Spy").process(batch([*visits(0, ann="ab"), view(60, "ann", "c"), view(61, "", "d")]))
    expected = [((), (), "a"), ((), ("a",), "b"), (("a", "b"), (), "c"), ((), (), "d")]
    assert sys.modules["desk.more"].calls == expected


def test_each_site_has_its_own_instance_and_a_snapshot_keeps_them():
    engine, restored = engine_for("desk.more:Last"), engine_for("desk.more:Last")
    engine.process(batch([view(0, "", "b", site="x"), view(1, "", "a", site="x"), view(2, "", "b", site="y")]))
    restored.restore(engine.snapshot())
    assert [scores(restored, site=site) for site in "xy"] == [{"a": 1}, {"b": 1}]


def test_a_worker_takes_a_plain_model_only_if_what_it_learns_can_be_stored():
    engine_for("desk.more:Last").warm_up()
    with pytest.raises(UserError, match="`save` and `load`"):
        engine_for("desk.followers:Followers").warm_up()


@pytest.mark.parametrize(
    ("model", "method"),
    [("FailsToRank", "process"), ("FailsToLearn", "process"), ("FailsToLearn", "learn"), ("FailsCompiled", "process")],
)
def test_an_exception_in_a_model_is_raised_as_it_is(model, method):
    with pytest.raises(KeyError, match="mine"):
        getattr(engine_for(f"desk.more:{model}"), method)(batch(visits(0, ann="ab")))


@pytest.mark.parametrize("model", ["FailsToRank", "FailsToLearn", "FailsCompiled"])
def test_a_worker_outlives_an_exception_in_a_model_and_rings_an_alarm(model):
    async def work():
        engine = _new_engine(Context(settings, activity), Origin(1, 0, 1, START_MS, True))
        engine.warm_up()
        assert lists(engine, visits(0, ann="a", bob="b"))[1]["items"] == ["a"]
        assert items(engine, article="a") == ["b"]

    settings = Settings(models=(f"desk.more:{model}",))
    activity = Activity(settings)
    asyncio.run(work())
    assert f"desk.more:{model} raised KeyError('mine')" in activity.alarms["model_failed"]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("nowhere.models:Mine", "no module 'nowhere'.*PYTHONPATH"),
        ("desk.more:Missing", "has no class 'Missing'"),
        ("desk.more", "package.module:Class"),
        ("desk.more:Idle", "give it `recommend`"),
        ("pathlib:Path", "is not a model"),
        ("desk.followers:Followers:k=1", "written as desk.followers:Followers:key=value"),
        ("transitions:window", "takes window"),
        ("desk.more:Numbers", "ids, as strings"),
    ],
)
def test_a_wrong_model_is_refused_with_the_way_out(typed, message):
    with pytest.raises(UserError, match=message):
        lists(engine_for(typed), visits(0, ann="a"))


def test_a_failed_import_inside_the_users_module_is_shown_as_it_is():
    with pytest.raises(ModuleNotFoundError, match="absent"):
        engine_for("desk.broken:Mine")


def test_a_name_in_a_request_imports_nothing():
    engine = engine_for()
    engine.process(batch(visits(0, ann="ab")))
    with pytest.raises(UserError, match="not running"):
        engine.recommend(Request(model="desk.unused:Mine"))
    assert "desk.unused" not in sys.modules
