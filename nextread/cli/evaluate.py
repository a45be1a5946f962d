"""`nextread evaluate`."""

import os
from typing import Annotated

from typer import Option

from nextread.cli.options import (
    ArticlesOption,
    ConfigOption,
    FilesArgument,
    FormatOption,
    JsonOption,
    ReportOption,
    TopOption,
    parse_share,
)


def command(
    files: FilesArgument,
    articles: ArticlesOption = None,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            metavar="NAME[:key=value,...]",
            help="A model to compare, or your own as package.module:Class; repeat it. The settings given stay, "
            "and the rest are swept. By default, every streaming model.",
        ),
    ] = None,
    neural: Annotated[
        bool, Option("--neural", help="Add the seven offline comparators. They need nextread[neural].")
    ] = False,
    periods: Annotated[
        int | None,
        Option("--periods", metavar="N", min=2, max=10_000, help="Cut the log into N periods; about 200 by default."),
    ] = None,
    site: Annotated[str | None, Option("--site", metavar="NAME", help="Evaluate only this site.")] = None,
    sample: Annotated[str, Option("--sample", metavar="SHARE", help="Evaluate a share of the readers.")] = "100%",
    jobs: Annotated[
        int | None, Option("--jobs", metavar="N", min=1, help="Models to run at a time; one for each core by default.")
    ] = None,
    report: ReportOption = None,
    config: ConfigOption = None,
    format: FormatOption = None,
    top: TopOption = None,
    json: JsonOption = False,
) -> None:
    """Find the best model and settings for a log, and test whether the differences are real."""
    import msgspec

    from nextread.config.load import load_settings
    from nextread.offline.outputs import check_outputs

    settings = load_settings(config, {"format": format, "top": top})
    share = parse_share(sample)
    check_outputs([report], [*files, articles, config])

    from nextread.offline.evaluate.jobs import run_all
    from nextread.offline.evaluate.results import summarise
    from nextread.offline.evaluate.search import contenders
    from nextread.offline.evaluate.study import Study
    from nextread.offline.evaluate.table import print_results
    from nextread.offline.files import Log, read_articles
    from nextread.offline.replay import count_events

    rivals = contenders(models or (), neural=neural)
    log = Log(files, settings, site=site, sample=share)
    catalogue = list(read_articles(articles, settings)) if articles else []
    study = Study(log, catalogue, settings, periods)
    outcomes = run_all(study, rivals, jobs or os.cpu_count() or 1)
    events = count_events(study.verdicts, log.ignored, log.rejected)
    results = {"files": [file.name for file in files], "events": events, **summarise(study, rivals, outcomes, site)}
    if json:
        print(msgspec.json.encode(results).decode())
    else:
        print_results(results)
    if report:
        from nextread.offline.report.page import write_page
        from nextread.offline.report.setup import describe_input

        write_page(report, results, describe_input(settings, site=site, sample=share, articles=articles))
