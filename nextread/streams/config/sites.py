"""A site's editorial rules, its experiment, and the placements that a page can ask for."""

from nextread.durations import Duration
from nextread.streams.config.identity import Identity
from nextread.streams.config.section import Section


class Variant(Section, frozen=True):
    """One arm of an experiment."""

    share: float = 1.0
    """Its share of the readers, relative to the other variants'."""
    model: str | None = None
    """The model that makes its lists; the site's own by default."""
    control: bool = False
    """Return no items, so that the page shows its present widget."""


class Experiment(Section, frozen=True):
    """A split of a site's readers."""

    name: str
    """Salts the split, so a new name is a new experiment."""
    variants: dict[str, Variant]
    """The arms by name. The others are compared with the first."""


class Placement(Section, frozen=True):
    """A block on a page, asked for with `placement=NAME`."""

    model: str | None = None
    """The model that fills it; the reader's own by default."""
    top: int | None = None
    """Its length."""
    max_age: Duration | None = None
    """List only articles younger than this."""
    tags: tuple[str, ...] = ()
    """List only articles with one of these tags."""


class Site(Identity, frozen=True):
    """The settings of one site."""

    models: tuple[str, ...] = ()
    """Replaces `models` for this site."""
    max_age: Duration | None = None
    """List only articles younger than this: from `updated`, else `published`, else the first view."""
    per_category: int | None = None
    """The most articles of one category in a list."""
    experiment: Experiment | None = None
    """The experiment that runs on this site."""
