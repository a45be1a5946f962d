"""The arguments and options that several commands share. None stands for what the config says."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nextread.errors import UserError

if TYPE_CHECKING:
    from nextread.config.settings import Settings

FilesArgument = Annotated[
    list[Path],
    Argument(metavar="FILE", help="Logs or folders of logs: JSON Lines, CSV or Parquet, compressed or not."),
]
ConfigOption = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="A TOML file of settings; by default, the one that NEXTREAD_CONFIG names."),
]
FormatOption = Annotated[
    str | None,
    Option(
        "--format",
        metavar="NAME",
        help="The events' format: native (the default), g1, snowplow, segment, rudderstack, ga4, parsely, plista, "
        "or one from the config.",
    ),
]
ModelsOption = Annotated[
    list[str] | None,
    Option(
        "--model",
        metavar="NAME[:key=value,...]",
        help="A model, such as transitions:window=3h, or your own as package.module:Class. "
        "Repeat it: the first makes the lists, the rest are scored too.",
    ),
]
TopOption = Annotated[int | None, Option("--top", metavar="N", help="The length of a list; 20 by default.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
BrokerOption = Annotated[
    str | None, Option("--broker", metavar="HOST:PORT", help="A Kafka broker; localhost:9092 by default.")
]
DataOption = Annotated[
    Path | None, Option("--data", metavar="DIR", help="A folder that holds the topics, in place of a broker.")
]
PortOption = Annotated[int | None, Option("--port", metavar="N", help="The HTTP port; 6066 by default.")]
ArticlesOption = Annotated[
    Path | None, Option("--articles", metavar="FILE", help="A catalogue: titles, categories and times of articles.")
]
ReportOption = Annotated[Path | None, Option("--report", metavar="OUT.html", help="Write a report with plots.")]
WaitOption = Annotated[
    int, Option("--wait", metavar="SECONDS", min=0, help="How long to wait for a worker to confirm; then exit 1.")
]


def deployment_settings(
    config: Path | None, broker: str | None, data: Path | None, overrides: dict[str, Any] | None = None
) -> "Settings":
    """The settings of a command that uses the topics. Each of --broker and --data overrides the other in the config."""
    from msgspec.structs import replace

    from nextread.config.load import load_settings

    if broker and data:
        raise UserError("--broker and --data each say where the topics are; give one of them.")
    settings = load_settings(config, {"kafka.broker": broker, "kafka.data": data and str(data), **(overrides or {})})
    if broker:
        settings = replace(settings, kafka=replace(settings.kafka, data=None))
    if settings.collects:
        sites = {name: site.reading_own_pages() for name, site in settings.sites.items()}
        settings = replace(settings, site=settings.site.reading_own_pages(), sites=sites)
    return settings


def parse_share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = 0
    if not 0 < share <= 1:
        raise UserError(f"--sample {text!r} is not a share of the readers; write it as 10% or 0.1.")
    return share
