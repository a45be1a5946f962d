"""`nextread replay`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nextread.cli.options import (
    ArticlesOption,
    ConfigOption,
    FilesArgument,
    FormatOption,
    JsonOption,
    ModelsOption,
    ReportOption,
    TopOption,
    check_outputs,
    parse_share,
)
from nextread.errors import UserError

if TYPE_CHECKING:
    from nextread.offline.replay import Result


def command(
    files: FilesArgument,
    articles: ArticlesOption = None,
    start: Annotated[
        str | None,
        Option("--from", metavar="TIME", help="Score only lists made from then on, such as 2024-05-01T00:00Z."),
    ] = None,
    freeze: Annotated[bool, Option("--freeze", help="Stop learning at --from.")] = False,
    min_views: Annotated[
        int, Option("--min-views", metavar="N", min=1, help="Score only once a session holds this many views.")
    ] = 1,
    last_only: Annotated[bool, Option("--last-only", help="Score only each session's last view.")] = False,
    site: Annotated[str | None, Option("--site", metavar="NAME", help="Replay only this site.")] = None,
    sample: Annotated[str, Option("--sample", metavar="SHARE", help="Replay a share of the readers.")] = "100%",
    lists: Annotated[
        Path | None, Option("--lists", metavar="OUT.jsonl", help="Write the lists made from --from on.")
    ] = None,
    report: ReportOption = None,
    config: ConfigOption = None,
    format: FormatOption = None,
    models: ModelsOption = None,
    top: TopOption = None,
    json: JsonOption = False,
) -> None:
    """Run logs through the engine, in time order, and score its lists."""
    import msgspec

    from nextread.config.load import load_settings

    settings = load_settings(config, {"format": format, "models": models, "top": top})
    from_ms, share = _parse_time(start), parse_share(sample)
    if freeze and start is None:
        raise UserError("--freeze stops learning at --from, so give --from too.")
    if report and last_only:
        raise UserError("--report breaks down all cases, so it cannot go with --last-only; run them one at a time.")
    check_outputs([lists, report], [*files, articles, config])

    from nextread.engine.engine import Engine
    from nextread.models.registry import parse_model
    from nextread.offline.files import Log, read_articles
    from nextread.offline.replay import Replay, Scoring

    # Whatever can be wrong fails before the engine compiles, and before an earlier run's lists are written over.
    for model in settings.models:
        parse_model(model)
    log = Log(files, settings, site=site, sample=share)
    records = list(read_articles(articles)) if articles else []
    log.load()
    engine = Engine(settings)
    engine.update_articles(records)
    del records
    scoring = Scoring(from_ms=from_ms, freeze=freeze, min_views=min_views, last_only=last_only)
    if report:
        from nextread.offline.report.replay import ReplayReport

        plots = ReplayReport(engine)
    try:
        with lists.open("wb") if lists else nullcontext() as file:
            replay = Replay(engine, scoring, lists=file, observe=plots.observe if report else None)
            replay.run(log)
    except OSError as error:
        raise UserError(f"The replay stopped: {error}.") from None
    result = replay.result(log.ignored, log.rejected)

    if json:
        print(msgspec.json.encode(result).decode())
    else:
        from nextread.offline.tables import plain_console, print_result

        print_result(plain_console(), result)
    for reason, example in log.examples.items():
        _warn(f"{log.rejected[reason]:,} rejected as {reason}. The first: {example}")
    if articles and (strangers := engine.clocks().keys() - engine.catalogue.sites()):
        _warn(f"{articles} has no article of the site {min(strangers)!r}; a record names its site in `site`.")
    _explain_no_cases(result, from_ms, max(engine.clocks().values(), default=0))
    if report:
        plots.write(report, files=files, figures=result.models, frozen=freeze)


def _parse_time(text: str | None) -> int:
    from nextread.events.times import ADVICE, EARLIEST_MS, to_ms

    at_ms = 0 if text is None else to_ms(text)
    if text and (at_ms < 0 or (text.isdigit() and 0 < at_ms < EARLIEST_MS)):  # 20240501 is no time in 1970
        raise UserError(f"--from {text!r} is not a time; {ADVICE}.")
    return max(at_ms, 0)


def _explain_no_cases(result: "Result", from_ms: int, last_ms: int) -> None:
    from nextread.events.times import iso

    if any(figures["cases"] for figures in result.models.values()):
        return
    if result.events.views and last_ms < from_ms:
        _warn(f"nothing was scored: the last view, at {iso(last_ms)}, comes before --from.")
    elif result.events.views:
        _warn("nothing was scored: no session went on after a list. `nextread check` shows how readers were read.")
    else:
        _warn("nothing was scored: no event was a view. `nextread check` shows why.")


def _warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)
