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
from nextread.events.times import ADVICE, EARLIEST_MS, iso, to_ms
from nextread.offline.files import Log, read_articles
from nextread.offline.files.memory import Records
from nextread.offline.replay import Replay, Result, Scoring

log = logging.getLogger(__name__)


def parse_start(start: str | int | date | None) -> int:
    """The time from which lists are scored, in epoch milliseconds."""
    if start is None or start == "":
        return 0
    at_ms = to_ms(start)
    if at_ms < 0 or (str(start).isdigit() and 0 < at_ms < EARLIEST_MS):  # 20240501 is no time in 1970
        raise UserError(f"The start (--from) {start!r} is not a time; {ADVICE}.")
    return at_ms


def run_replay(
    events: Log,
    settings: Settings,
    scoring: Scoring,
    *,
    articles: str | os.PathLike[str] | Records | None,
    lists: Path | None,
    report: Path | None,
) -> Result:
    # Whatever can be wrong fails before the engine compiles, and before an earlier run's lists are written over.
    records = [] if articles is None else list(read_articles(articles))
    events.load()
    engine = Engine(settings)
    engine.update_articles(records)
    del records
    if report:
        from nextread.offline.report.replay import ReplayReport

        plots = ReplayReport(engine)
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
    _explain_no_cases(result, scoring.from_ms, engine.clocks().values())
    if report:
        plots.write(report, files=list(events.files), figures=result.models, frozen=scoring.freeze)
    return result


def _explain_no_cases(result: Result, from_ms: int, clocks_ms: Iterable[int]) -> None:
    if any(figures["cases"] for figures in result.models.values()):
        return
    last_ms = max(clocks_ms, default=0)
    if result.events.views and last_ms < from_ms:
        log.warning("Nothing was scored: the last view, at %s, comes before --from.", iso(last_ms))
    elif result.events.views:
        log.warning("Nothing was scored: no session went on after a list. `nextread check` shows the readers.")
    else:
        log.warning("Nothing was scored: no event was a view. `nextread check` shows why.")
