"""What the HTTP server needs to know of the other workers, and the address that it gives them."""

import asyncio
import socket
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from typing import Protocol

from yarl import URL

from nextread.config.http import Http


class Peer(Protocol):
    """A worker, as the changelog announces it."""

    address: str


class Group(Protocol):
    """This worker's view of the deployment. All but `address` is used only once the worker is ready."""

    address: str

    @property
    def name(self) -> str: ...

    @property
    def key(self) -> int: ...

    def peers(self) -> Mapping[str, Peer]:
        """All workers by name, this one too, in the order of their first announcements."""

    def holders_of(self, reader: str) -> list[str] | None:
        """The addresses of the workers that hold a reader, or None if this one does."""

    def set_alarm(self, name: str, sentence: str | None) -> None:
        """Ring an alarm, or end it."""


async def own_address(http: Http, host: str, port: int) -> str:
    """Where the others reach a server that listens on `host` and `port`."""
    if http.advertise:
        host, given_port = http.advertised()
        port = given_port or port
    elif ip_address(host).is_unspecified:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        host = socket.gethostname()
        with suppress(OSError):  # the others may know a name that this machine does not
            host = str((await asyncio.get_running_loop().getaddrinfo(host, port, family=family))[0][4][0])
    return str(URL.build(scheme="http", host=host, port=port))
