"""Caps on what a worker holds."""

from typing import Annotated

from msgspec import Meta

from nextread.config.section import Section

MOST_READERS = 500_000_000


class Limits(Section, frozen=True):
    """Memory is taken as it is used, so a high cap costs nothing by itself."""

    sites: Annotated[int, Meta(ge=1, le=10_000)] = 1_000
    """Sites at a time. Views of further sites are rejected as `too_many_sites`."""
    articles: Annotated[int, Meta(ge=100, le=100_000_000)] = 2_000_000
    """Articles over all sites. Past it, the longest idle are forgotten."""
    withdrawals: Annotated[int, Meta(ge=1, le=100_000_000)] = 2_000_000
    """Withdrawn ids and URLs over all sites. A worker rejects further takedowns as `too_many_withdrawals`."""
    readers: Annotated[int, Meta(ge=100, le=MOST_READERS)] = 20_000_000
    """Readers that one worker holds, over all sites. Past it, the longest idle are forgotten."""
    cells: Annotated[int, Meta(ge=10_000, le=500_000_000)] = 20_000_000
    """Pairs of articles in one table of counts. Past it, the table's oldest counts are dropped early."""
