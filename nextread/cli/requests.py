"""What `forget`, `withdraw` and `rules` share: the choice of a site, and what they say when no worker answers."""

import sys
from typing import TYPE_CHECKING, NoReturn

from typer import Exit

from nextread.errors import UserError

if TYPE_CHECKING:
    from nextread.config.settings import Settings


def exit_unconfirmed(wait_s: int, advice: str) -> NoReturn:
    print(f"Sent, but no worker confirmed it in {wait_s} s. {advice}", file=sys.stderr)
    raise Exit(1)


def choose_site(article: str, settings: "Settings", active: set[str]) -> str:
    """Never a guess between sites: a withdrawal or a rule on the wrong one would be confirmed, and do nothing."""
    from nextread.events.format import Format
    from nextread.events.site_names import SiteNames
    from nextread.events.urls import is_url, plain_host

    if is_url(article):
        host = plain_host(article)
        if listing := SiteNames(settings).of_host(host):
            return listing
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
