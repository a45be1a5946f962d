"""One whole replay: read the log and the catalogue, score the lists, write the outputs, and explain what is odd."""

import logging
import os
from collections.abc import Iterable
from contextlib import nullcontext
from datetime import date
from pathlib import Path

from nextread.config.settings import Settings
from nextread.engine.engine import Engine
from nextread.errors import UserError
from nextread.events.site_names import DEFAULT
from nextread.events.times import ADVICE, EARLIEST_MS, iso, to_ms
from nextread.offline.files import Log, read_articles
from nextread.offline.files.memory import Records
from nextread.offline.files.rules import GivenRules, read_rules
from nextread.offline.replay import Replay, Result, Scoring

log = logging.getLogger(__name__)


def parse_start(start: str | int | date | None) -> int:
    """The time from which lists are scored, in epoch milliseconds."""
    if start is None or start == "":
        return 0
    at_ms = to_ms(start)
    if at_ms < 0 or (str(start).isdigit() and 0 < at_ms < EARLIEST_MS):  # a mistyped date is no time in 1970
        raise UserError(f"The start (--from) {start!r} is not a time; {ADVICE}.")
    return at_ms


def run_replay(
    events: Log,
    settings: Settings,
    scoring: Scoring,
    *,
    articles: str | os.PathLike[str] | Records | None,
    rules: GivenRules | None = None,
    lists: Path | None,
    report: Path | None,
) -> Result:
    # Whatever can be wrong fails before the engine compiles, and before an earlier run's lists are written over.
    records = [] if articles is None else list(read_articles(articles, settings))
    book = [] if rules is None else read_rules(rules, settings, site=events.site or DEFAULT)
    events.load()
    engine = Engine(settings)
    engine.update_articles(records)
    engine.update_rules(book)
    del records
    if report:
        from nextread.offline.report.replay import ReplayReport
        from nextread.offline.report.setup import describe_input

        plots = ReplayReport(engine, settings.top)
    try:
        with lists.open("wb") if lists else nullcontext() as file:
            replay = Replay(engine, scoring, lists=file, observe=plots.observe if report else None)
            replay.run(events)
    except OSError as error:
        raise UserError(f"The replay stopped: {error}.") from None
    result = replay.result(events.ignored, events.rejected)

    for reason, example in events.examples.items():
        log.warning("%s rejected as %s. The first: %s", f"{events.rejected[reason]:,}", reason, example)
    if articles is not None and (strangers := engine.clocks().keys() - engine.catalogue.sites()):
        log.warning("The catalogue has no article of the site %r; a record names its site in `site`.", min(strangers))
    if strangers := {rule.site for rule in book} - engine.clocks().keys():
        log.warning("The log has no view of the site %r, so its rules did nothing. Check their `site`.", min(strangers))
    if why_empty := _why_no_cases(result, scoring, engine.clocks().values()):
        log.warning("%s", why_empty)
    if report:
        setup = describe_input(settings, site=events.site, sample=events.sample, articles=articles)
        setup["Scored"] = _scored_in_words(scoring)
        plots.write(report, result, files=list(events.files), setup=setup, frozen=scoring.freeze, why_empty=why_empty)
    return result


def _scored_in_words(scoring: Scoring) -> str:
    lists = f"Lists made from {iso(scoring.from_ms)} on" if scoring.from_ms else "All lists, from a cold start"
    return f"{lists}, once a session held {scoring.min_views} views" if scoring.min_views > 1 else lists


def _why_no_cases(result: Result, scoring: Scoring, clocks_ms: Iterable[int]) -> str:
    """Empty if there are cases."""
    if any(figures["cases"] for figures in result.models.values()):
        return ""
    if not result.events.views:
        return "Nothing was scored: no event was a view. `nextread check` shows why."
    if (last_ms := max(clocks_ms, default=0)) < scoring.from_ms:
        return f"Nothing was scored: the last view, at {iso(last_ms)}, comes before --from."
    if scoring.min_views > 1:
        return f"Nothing was scored: no session went on after {scoring.min_views} views, as --min-views asks."
    if scoring.from_ms:
        return "Nothing was scored: no session went on after a list made from --from on."
    return "Nothing was scored: no session went on after a list. `nextread check` shows the readers."
