"""The `nextread` program. Each command is the function `command` of the module with its name."""

import atexit
import gc
import io
import logging
import sys
from importlib import import_module
from typing import Annotated

import typer

from nextread.cli.logs import JsonLines
from nextread.errors import UserError

COMMANDS = (
    *("demo", "run", "check", "replay", "evaluate"),
    *("feed", "tail", "rules", "withdraw", "forget", "backup", "restore"),
)
# Plain help, because loading rich's Markdown takes longer than all the rest of `--help`.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"nextread {version('nextread')}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A real-time news recommender, on Kafka or on its own. Try `nextread demo`."""


for _name in COMMANDS:
    _command = import_module(f"nextread.cli.{_name}").command
    app.command(_name, short_help=_command.__doc__.partition("\n")[0])(_command)


def main() -> None:
    # Or the collector walks all of numba again and again as it loads, and at exit: a quarter of a small replay.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # ids and titles need not fit the locale, and JSON is always UTF-8
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        app(prog_name="nextread")
    except UserError as error:
        if any(isinstance(handler.formatter, JsonLines) for handler in logging.getLogger().handlers):
            logging.getLogger("nextread").critical("%s", error)
        else:
            print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
