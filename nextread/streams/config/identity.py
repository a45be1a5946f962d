"""What is an article, and who is a reader, on one site."""

from nextread.streams.config.section import Section


class Identity(Section, frozen=True):
    """The part of a site's settings that decides how its events are read."""

    hosts: tuple[str, ...] = ()
    """The hosts that serve the site's articles."""
    require_consent: bool = False
    """Treat every reader as anonymous until they have allowed tracking."""
