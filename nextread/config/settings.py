"""The whole config."""

from typing import Annotated, Literal

from msgspec import Meta

from nextread.config.formats import Mapping
from nextread.config.http import Http
from nextread.config.kafka import Kafka
from nextread.config.limits import Limits
from nextread.config.section import Section
from nextread.config.sites import MAX_TOP as MAX_TOP
from nextread.config.sites import Placement, Site


class Settings(Section, frozen=True):
    """The top level of the config."""

    models: Annotated[tuple[str, ...], Meta(min_length=1)] = ("blend",)
    """Each is `NAME[:key=value,...]` or `package.module:Class`. The first makes the lists; the rest are scored."""
    top: Annotated[int, Meta(ge=1, le=MAX_TOP)] = 20
    """The length of a list."""
    format: str = "native"
    """The format of the events: a preset, or a name under `formats`."""
    formats: dict[str, Mapping] = {}
    """Formats of your own, by name."""
    site: Site = Site()
    """The settings of every site. A table under `sites` overrides them key by key."""
    sites: dict[str, Site] = {}
    """The settings of single sites, by name."""
    placements: Annotated[dict[str, Placement], Meta(max_length=62)] = {}
    """Blocks that a page can ask for, by name."""
    log_format: Literal["text", "json"] = "text"
    """A worker's log. With `json`, each line has `time`, `level`, `logger`, `message` and any `traceback`."""
    kafka: Kafka = Kafka()
    http: Http = Http()
    limits: Limits = Limits()

    @property
    def collects(self) -> bool:
        """Whether workers take events over HTTP."""
        return bool(self.kafka.data) if self.http.collect is None else self.http.collect

    def of_site(self, name: str) -> Site:
        return self.sites.get(name, self.site)
