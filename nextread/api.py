"""What `import nextread` gives: the workers' own engine, in your process. docs/python.md has examples."""

import logging
import os
from collections.abc import Iterable, Mapping
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec

from nextread.config.load import load_settings
from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.engine.rules.book import TOO_MANY
from nextread.errors import UserError
from nextread.models.registry import parse_model
from nextread.offline.files import Log, read_articles
from nextread.offline.files.memory import Paths, Records, as_paths
from nextread.offline.files.rules import GivenRules, read_rules
from nextread.offline.job import parse_start, run_replay
from nextread.offline.outputs import check_outputs
from nextread.offline.replay import Scoring
from nextread.offline.saved import open_saved, write_saved
from nextread.offline.stream import Progress, Stream

if TYPE_CHECKING:
    from nextread.serving.lists import Lists

FilePath = str | os.PathLike[str]
Id = str | int

log = logging.getLogger(__name__)


class Recommender:
    """Learns from events, and makes lists. Time is the events' own. Use it from one thread at a time.

    `config` names a TOML file. Any top-level setting is a keyword too, and replaces the file's:

        Recommender(models=["blend"], top=10, site={"max_age": "2d"})

    A wrong call raises `UserError`. A faulty event is skipped, logged and counted in `counts()`.
    """

    def __init__(self, config: FilePath | Settings | None = None, **settings: Any) -> None:
        self._settings = _load_settings(config, settings)
        self._engine = Engine(self._settings)
        self._stream = Stream(self._engine, self._settings)

    def __repr__(self) -> str:
        return f"Recommender(models={list(self._settings.models)}, format={self._settings.format!r})"

    def update_articles(self, records: Records | FilePath) -> None:
        """Merge records of `articles` into the catalogue: dicts, a table or a file.

        Faulty records are skipped with a warning. If there are no others, that is an error.
        """
        self._engine.update_articles(read_articles(records, self._settings))

    def add_rules(self, rules: GivenRules) -> list[dict[str, Any]]:
        """Add editors' rules: one dict, any number of dicts, or a JSON file. Return them, each with its `id`.

        If one is faulty, none is added. A rule's `for` counts from the latest event, or else from the first to come.
        """
        from nextread.serving.lists import implied_site

        engine = self._engine
        new = read_rules(rules, self._settings, site=implied_site(self._settings, engine))
        if len(new) > engine.rules.room(engine.now_ms()):
            raise UserError(TOO_MANY)
        engine.update_rules(new)
        return [_as_json(engine.rules.get(rule.id) or rule) for rule in new]

    def end_rule(self, rule_id: str, *, by: str = "") -> None:
        """End the rule with this `id`."""
        rule = self._engine.rules.get(rule_id)
        if rule is None:
            raise UserError(f"No rule has the id {rule_id!r}. `rules()` lists them.")
        self._engine.update_rules([rule.ended_at(self._engine.now_ms(), str(by))])

    def rules(self, *, all: bool = False) -> list[dict[str, Any]]:
        """The live rules with their figures, the newest first, as `GET /v1/rules` gives them. `all` adds the rest."""
        from nextread.serving.rules import list_rules

        return list(map(_as_json, list_rules(self._engine, {"all": all}).rules))

    def process(self, events: Records) -> list[dict[str, Any]]:
        """Learn from events in the order given, and return a `recommendations` record for each view.

        `events` are one dict, any number of dicts, or a pandas, polars or Arrow table, in the configured `format`.
        Reloads, duplicates, faulty events, `shown` events and goals get no record.
        """
        return self._stream.process(events)

    def recommend(
        self,
        *,
        site: str | None = None,
        article: Id | None = None,
        reader: Id | None = None,
        seen: Iterable[Id] | None = None,
        read: Iterable[Id] | None = None,
        passed: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
        n: int | None = None,
        placement: str | None = None,
        model: str | None = None,
        explain: bool = False,
        device: Id | None = None,
        os: Id | None = None,
        region: Id | None = None,
        referrer: Id | None = None,
        **filters: Iterable[Id] | None,
    ) -> dict[str, Any]:
        """Make a list and learn nothing, as a trusted `GET /v1/recommendations` does with these parameters.

        `filters` are HTTP's too, such as `exclude_tags=["sponsored"]` and `max_age="2d"`.

        The answer has `id`, `model`, `variant` and `items`. Each item has `article`, `score`, what the catalogue knows
        of it and, with `explain`, a `reason`.
        """
        from nextread.serving.lists import PARAMETERS
        from nextread.serving.parameters import read_fields
        from nextread.serving.replies import Refusal

        page = {"site": site, "article": article, "reader": reader, "seen": seen, "read": read, "passed": passed}
        block = {"exclude": exclude, "n": n, "placement": placement, "model": model, "explain": explain}
        context = {"device": device, "os": os, "region": region, "referrer": referrer}
        given = {name: value for name, value in {**page, **block, **context, **filters}.items() if value is not None}
        try:
            answer = self._lists.make(self._engine, read_fields(given, PARAMETERS), history=True)
        except Refusal as refusal:
            raise UserError(str(refusal)) from None
        return _as_json(answer)

    def counts(self) -> dict[str, Any]:
        """What became of the events so far: `read` is `views` plus all of `ignored` and `rejected`.

        `corrected` counts the views whose time was put right.
        """
        return _as_json(self._stream.events()) | {"corrected": dict(self._stream.corrected)}

    def save(self, path: FilePath) -> None:
        """Write everything learned, the catalogue and the settings to one file. `kafka` and `http` are left out."""
        sections = {
            "stream": [msgspec.json.encode(self._stream.progress())],
            "snapshot": self._engine.snapshot(),
            "weights": self._engine.save_weights(),
            "training": self._engine.save_training_state(),
        }
        write_saved(Path(path), self._settings, sections)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """The recommender that `save` wrote, with the settings that it had."""
        with open_saved(Path(path)) as saved:
            recommender = cls(saved.settings)
            recommender._stream.resume(msgspec.json.decode(b"".join(saved.chunks("stream")), type=Progress))
            for note in recommender._engine.restore(saved.chunks("snapshot")):
                log.warning("%s", note)
            for chunk in saved.chunks("weights"):
                recommender._engine.load_weights(chunk)
            recommender._engine.load_training_state(saved.chunks("training"))
        return recommender

    @cached_property
    def _lists(self) -> "Lists":
        from nextread.serving.lists import Lists  # it brings aiohttp, which a replay does not need

        return Lists(self._settings)


def replay(
    events: Paths | Records,
    *,
    articles: FilePath | Records | None = None,
    rules: GivenRules | None = None,
    start: str | int | date | None = None,
    freeze: bool = False,
    min_views: int = 1,
    last_only: bool = False,
    site: str | Mapping[str, Any] | None = None,
    sample: float = 1.0,
    lists: FilePath | None = None,
    report: FilePath | None = None,
    config: FilePath | Settings | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Run a log through a new engine in time order, score its lists, and return what `nextread replay --json` prints.

    `events` are files, folders, dicts or a table, sorted or not. The keywords are the command's options, with `start`
    for `--from`, and any top-level setting. `site` is the one site to replay or, as a dict, the setting of that name.
    """
    if isinstance(site, Mapping):
        settings["site"] = site
        site = None
    loaded = _load_settings(config, settings)
    scoring = Scoring(from_ms=parse_start(start), freeze=freeze, min_views=min_views, last_only=last_only)
    if freeze and start is None:
        raise UserError("--freeze stops learning at --from, so give --from too (in Python, `start`).")
    if report and last_only:
        raise UserError("--report breaks down all cases, so it cannot go with --last-only; run them one at a time.")
    if not isinstance(sample, int | float) or not 0 < sample <= 1:
        raise UserError(f"`sample` is {sample!r}, which is not a share of the readers; write it as 0.1.")
    if not isinstance(min_views, int) or min_views < 1:
        raise UserError(f"`min_views` is {min_views!r}; give a whole number from 1 on.")
    for model in loaded.models:
        parse_model(model)
    source = Log(events, loaded, site=site, sample=sample)
    lists = Path(lists) if lists else None
    report = Path(report) if report else None
    rules_file = rules if isinstance(rules, str | os.PathLike) else None
    inputs = [Path(path) for given in (source.given, articles, config, rules_file) for path in as_paths(given) or ()]
    check_outputs([lists, report], inputs)
    return _as_json(run_replay(source, loaded, scoring, articles=articles, rules=rules, lists=lists, report=report))


def _load_settings(config: FilePath | Settings | None, keywords: dict[str, Any]) -> Settings:
    if isinstance(config, Settings):
        if keywords:
            raise UserError(f"`config` is a whole `Settings`, so it cannot go with `{min(keywords)}`.")
        return config
    if config is not None and not isinstance(config, str | os.PathLike):
        raise UserError("`config` names a TOML file. Give settings as keywords, such as models=['blend'].")
    return load_settings(Path(config) if config else None, keywords, "the keywords")


def _as_json(value: msgspec.Struct) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(value))
    return fields
