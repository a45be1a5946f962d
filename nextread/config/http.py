"""The worker's HTTP server."""

import re
from typing import Annotated

from msgspec import Meta

from nextread.config.section import Section
from nextread.durations import SECOND_MS, Duration

MIN_TOKEN = 16
MAX_PORT = 65_535


class Http(Section, frozen=True):
    """Lists on request, the collector, Prometheus and the status page."""

    host: str = "127.0.0.1"
    """The address to listen on. On any but loopback, the status page and a reader's stored history need `token`."""
    port: Annotated[int, Meta(ge=0, le=MAX_PORT)] = 6066
    """The port to listen on; 0 takes a free one."""
    advertise: str | None = None
    """With `kafka.reader_copies`, the host or host:port at which other workers reach this one, if not the default."""
    token: str | None = None
    """The bearer token that reads the status page and stored history, even on loopback. 16 characters or more."""
    editor_token: str | None = None
    """The bearer token that changes rules and the catalogue. It sees no history, and must differ from `token`."""
    collect: bool | None = None
    """Take events at `/v1/events`, and read each site's pages from its first host. On by default with `--data`."""
    events_a_second: Annotated[int, Meta(ge=10)] = 50
    """The events that one client without the token may send, on average over 10 s."""
    client_header: str | None = None
    """The header in which your CDN gives a client's address, such as `CF-Connecting-IP`; else `X-Forwarded-For`."""
    origins: tuple[str, ...] = ()
    """The origins whose pages may ask for lists (CORS); `*` is any. `collect` adds the sites' own hosts."""
    hosts: tuple[str, ...] = ()
    """The worker's names besides `localhost`. If there are none, a worker not on loopback answers to any name."""
    site_labels: Annotated[int, Meta(ge=0, le=10_000)] = 250
    """How many sites besides those under `sites` get their own metrics and plots. The rest add up as `(other)`."""
    max_connections: Annotated[int, Meta(ge=1, le=1_000_000)] = 10_000
    """The most open connections, if `ulimit -n` allows. Past that, the longest idle is closed."""
    idle_timeout: Duration = Duration(75 * SECOND_MS)
    """How long a connection may go without a request. Keep it above that of a proxy in front."""

    def __repr__(self) -> str:
        return f"Http(host={self.host!r}, port={self.port})"  # never the token

    def advertised(self) -> tuple[str, int | None]:
        """The host of `advertise`, and its port if it has one."""
        given = self.advertise or ""
        if re.fullmatch(r"[0-9a-fA-F]*(:[0-9a-fA-F]*){2,7}", given):  # IPv6, as Kubernetes gives a pod's address
            return given, None
        match = re.fullmatch(r"(?:([a-zA-Z0-9_.-]+)|\[([0-9a-fA-F:]+)\])(?::([1-9][0-9]{0,4}))?", given)
        if not match or int(match[3] or 0) > MAX_PORT:
            raise ValueError(f"{given!r} in `advertise` is no host; write one such as 10.0.0.5 or worker-1:6066")
        return match[1] or match[2], int(match[3]) if match[3] else None

    def __post_init__(self) -> None:
        if self.advertise is not None:
            self.advertised()
        for name, token in (("token", self.token), ("editor_token", self.editor_token)):
            if token is not None and not re.fullmatch(rf"[!-~]{{{MIN_TOKEN},}}", token):
                raise ValueError(
                    f"`{name}` must be {MIN_TOKEN} or more ASCII characters with no spaces; "
                    "`openssl rand -hex 16` makes one"
                )
        if self.token and self.token == self.editor_token:
            raise ValueError("`editor_token` is the same as `token`, which would let every reader write; change it")
        for origin in self.origins:
            if not re.fullmatch(r"\*|[a-zA-Z][a-zA-Z0-9+.-]*://[^\s/?#*@]+/?", origin):
                raise ValueError(
                    f"{origin!r} in `origins` is no origin; write a scheme and a host, such as https://daily.example"
                )
