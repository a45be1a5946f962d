"""Which configured site a view or a record belongs to, where it does not say so itself."""

from nextread.config.settings import Settings
from nextread.events.urls import plain_host

DEFAULT = "default"


class SiteNames:
    """Finds sites by the config's `sites` and their `hosts`."""

    def __init__(self, settings: Settings) -> None:
        sites = settings.sites
        self._names = {name.casefold(): name for name in sites} | {name: name for name in sites}
        self._of_host = {plain_host(host): name for name, site in sites.items() for host in site.hosts}
        self.has_hosts = bool(self._of_host)
        self.implied = next(iter(sites)) if len(sites) == 1 else DEFAULT

    def of_host(self, host: str) -> str:
        """The site that lists a plain host or a domain above it; empty if none does."""
        while host and host not in self._of_host:
            host = host.partition(".")[2]
        return self._of_host.get(host, "")

    def spelt(self, name: str) -> str:
        """A configured site's name in any case is that site."""
        return self._names.get(name) or self._names.get(name.casefold(), name)

    def resolve(self, name: str, url: str) -> str:
        """A record's site. One that names none has the site of its URL's host, else the config's only one."""
        if name != DEFAULT:
            return self.spelt(name)
        return (self.has_hosts and self.of_host(plain_host(url))) or self._names.get(DEFAULT) or self.implied
