"""`nextread forget`."""

import csv
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nextread.cli.options import BrokerOption, ConfigOption, DataOption, WaitOption, deployment_settings
from nextread.cli.requests import exit_unconfirmed, warn_of_unknown_site
from nextread.errors import UserError


def command(
    readers: Annotated[list[str] | None, Argument(metavar="READER", help="Readers' ids, as events have them.")] = None,
    file: Annotated[Path | None, Option("--file", metavar="F", help="A UTF-8 file of ids, one a line.")] = None,
    site: Annotated[str, Option("--site", metavar="S", help="Only on this site.", show_default=False)] = "",
    broker: BrokerOption = None,
    data: DataOption = None,
    config: ConfigOption = None,
    wait: WaitOption = 30,
) -> None:
    """Erase readers, on every site unless one is named."""
    from nextread.events.records import MAX_ID_LENGTH, MAX_SITE_LENGTH
    from nextread.events.site_names import SiteNames
    from nextread.streams.tools.commands import forget
    from nextread.streams.tools.tail import recent_sites

    settings = deployment_settings(config, broker, data)
    ids = list(dict.fromkeys(filter(None, [*map(str.strip, readers or ()), *(read_ids(file) if file else ())])))
    site = SiteNames(settings).spelt(site.strip())
    if not ids:
        raise UserError("Name at least one reader, as an argument or in --file.")
    if max(map(len, ids)) > MAX_ID_LENGTH or len(site) > MAX_SITE_LENGTH:
        raise UserError(f"A reader's id has at most {MAX_ID_LENGTH:,} characters, and a site {MAX_SITE_LENGTH}.")
    confirmed = forget(settings, ids, site, wait)
    if site:
        warn_of_unknown_site(site, recent_sites(settings.kafka))
    if not confirmed:
        exit_unconfirmed(wait, "The request is kept for a day: start a worker, and run this again to be sure.")
    print(f"Erased {len(ids):,} reader{'s' * (len(ids) > 1)} on {f'the site {site!r}' if site else 'every site'}.")


def read_ids(path: Path) -> list[str]:
    """A line that is misread would be confirmed as erased, so whatever is not one plain id is refused."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as lines:
            rows = [[cell.strip() for cell in row] for row in csv.reader(lines, skipinitialspace=True, strict=True)]
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except (UnicodeDecodeError, csv.Error):
        raise UserError(f"{path} is not a list of ids; save it as UTF-8 text, with one id a line.") from None
    for number, row in enumerate(rows, 1):
        if any(row[1:]) or (row and (row[0].startswith(('{"', '["')) or any(mark in row[0] for mark in "\t;\0"))):
            raise UserError(
                f"{path}, line {number}: this is more than one id. Save one id a line, as UTF-8 text; "
                "give an id that holds a comma, tab or semicolon as an argument."
            )
    return [row[0] for row in rows if row]
