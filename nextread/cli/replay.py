"""`nextread replay`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

import nextread
from nextread.cli.options import (
    ArticlesOption,
    ConfigOption,
    FilesArgument,
    FormatOption,
    JsonOption,
    ModelsOption,
    ReportOption,
    TopOption,
    parse_share,
)


def command(
    files: FilesArgument,
    articles: ArticlesOption = None,
    rules: Annotated[
        Path | None, Option("--rules", metavar="FILE.json", help="Editors' rules, as an array or one on each line.")
    ] = None,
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
    from nextread.offline.outputs import check_outputs

    settings = load_settings(config, {"format": format, "models": models, "top": top})
    share = parse_share(sample)
    check_outputs([lists, report], [config])  # `replay` sees only the settings, and checks the other files itself
    logging.basicConfig(format="Warning: %(message)s")
    result = nextread.replay(
        files,
        articles=articles,
        rules=rules,
        start=start,
        freeze=freeze,
        min_views=min_views,
        last_only=last_only,
        site=site,
        sample=share,
        lists=lists,
        report=report,
        config=settings,
    )
    if json:
        print(msgspec.json.encode(result).decode())
    else:
        from nextread.offline.tables import plain_console, print_result

        print_result(plain_console(), result)
