"""`nextread withdraw`."""

import sys
from typing import Annotated

from typer import Argument, Option

from nextread.cli.options import BrokerOption, ConfigOption, DataOption, FormatOption, WaitOption, deployment_settings
from nextread.cli.requests import choose_site, exit_unconfirmed, warn_of_unknown_site
from nextread.errors import UserError


def command(
    article: Annotated[str, Argument(metavar="ID|URL", help="The article's id, or any URL that it has had.")],
    site: Annotated[
        str | None, Option("--site", metavar="S", help="Its site; by default, the URL's, or the only one.")
    ] = None,
    broker: BrokerOption = None,
    data: DataOption = None,
    config: ConfigOption = None,
    format: FormatOption = None,
    wait: WaitOption = 30,
) -> None:
    """Take an article out of every list, and confirm it.

    To bring it back, press Restore on the desk, or send a record with "recommendable": true.
    """
    from nextread.events.articles import article_record
    from nextread.events.records import BadRecord
    from nextread.streams.tools.commands import withdraw
    from nextread.streams.tools.tail import recent_sites

    settings = deployment_settings(config, broker, data, {"format": format})
    try:
        article = article_record({"site": site, "article": article.strip()}).article
    except BadRecord as fault:
        raise UserError(f"Cannot withdraw this: {fault}.") from None
    active = recent_sites(settings.kafka)
    site = site or choose_site(article, settings, active)
    takedown = withdraw(settings, site, article, wait)
    site = takedown.record.site if takedown else site
    warn_of_unknown_site(site, active)
    if takedown is None:
        exit_unconfirmed(wait, f"{article!r} may still be listed. Check that a worker runs; it will then withdraw it.")
    if takedown.title is None:
        print(
            f"Warning: the site {site!r} has no article known as {article!r}, so nothing may have left the lists. "
            "Check the spelling. If an article comes under that name, it will not be listed.",
            file=sys.stderr,
        )
    else:
        title = f", titled {takedown.title!r}" if takedown.title else ""
        print(f"Withdrawn from every list of the site {site!r}: {article}{title}")
