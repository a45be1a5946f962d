"""How a tracker's events map to views."""

from nextread.streams.config.section import Section


class Mapping(Section, frozen=True):
    """A format of your own."""
