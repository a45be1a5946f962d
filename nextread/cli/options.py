"""The arguments and options that several commands share. None stands for what the config says."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nextread.errors import UserError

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
        help="A model, such as transitions:window=3h. Repeat it: the first makes the lists, the rest are scored too.",
    ),
]
TopOption = Annotated[int | None, Option("--top", metavar="N", help="The length of a list; 20 by default.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
BrokerOption = Annotated[
    str | None, Option("--broker", metavar="HOST:PORT", help="A Kafka broker; localhost:9092 by default.")
]
PortOption = Annotated[int | None, Option("--port", metavar="N", help="The HTTP port; 6066 by default.")]
ArticlesOption = Annotated[
    Path | None, Option("--articles", metavar="FILE", help="A catalogue: titles, categories and times of articles.")
]
ReportOption = Annotated[Path | None, Option("--report", metavar="OUT.html", help="Write a report with plots.")]
WaitOption = Annotated[
    int, Option("--wait", metavar="SECONDS", min=0, help="How long to wait for a worker to confirm; then exit 1.")
]


def parse_share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = 0
    if not 0 < share <= 1:
        raise UserError(f"--sample {text!r} is not a share of the readers; write it as 10% or 0.1.")
    return share
