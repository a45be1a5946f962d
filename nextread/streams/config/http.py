"""The worker's HTTP server."""

from nextread.streams.config.section import Section


class Http(Section, frozen=True):
    """Lists on request, Prometheus and the status page."""

    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = 6066
    """The port to listen on."""
