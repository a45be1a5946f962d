"""`nextread withdraw`."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from nextread.cli.options import BrokerOption, ConfigOption, DataOption, FormatOption, WaitOption, deployment_settings
from nextread.errors import UserError

if TYPE_CHECKING:
    from nextread.config.settings import Settings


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
    warn_of_unknown_site(site, active)
    if takedown is None:
        print(
            f"Sent, but no worker confirmed it in {wait} s, so {article!r} may still be listed. Check that a worker "
            "runs; it will act on the request when it does.",
            file=sys.stderr,
        )
        raise Exit(1)
    if takedown.title is None:
        print(
            f"Warning: the site {site!r} has no article known as {article!r}, so nothing may have left the lists. "
            "Check the spelling. If an article comes under that name, it will not be listed.",
            file=sys.stderr,
        )
    else:
        title = f", titled {takedown.title!r}" if takedown.title else ""
        print(f"Withdrawn from every list of the site {site!r}: {article}{title}")


def choose_site(article: str, settings: "Settings", active: set[str]) -> str:
    """Never a guess between sites: a withdrawal on the wrong one would be confirmed, and do nothing."""
    from nextread.events.format import Format
    from nextread.events.urls import is_url, plain_host

    if is_url(article):
        host = plain_host(article)
        owners = {f".{plain_host(own)}": name for name, site in settings.sites.items() for own in site.hosts}
        if endings := [ending for ending in owners if f".{host}".endswith(ending)]:
            return owners[max(endings, key=len)]
        if host in active or (not active and Format(settings).mapping.site_from_host):
            return host
    known = active or set(settings.sites)
    if len(known) == 1:
        return min(known)
    if not known or "default" in known:
        return "default"
    raise UserError(f"Which site is {article!r} on? Add --site with one of: {_some(known)}")


def warn_of_unknown_site(site: str, active: set[str]) -> None:
    if active and site not in active:
        print(f"Warning: the site {site!r} has had no traffic of late. These have: {_some(active)}", file=sys.stderr)


def _some(sites: set[str]) -> str:
    return ", ".join(map(repr, sorted(sites)[:20])) + (", ..." if len(sites) > 20 else "")
