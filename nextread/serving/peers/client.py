"""Asks the other workers, and keeps track of which of them answer. It connects only to addresses in the changelog."""

import asyncio
import os
import random
import time
from collections.abc import Iterable
from typing import NamedTuple

import aiohttp
import msgspec

from nextread.config.settings import Settings
from nextread.serving.peers.group import Group
from nextread.serving.peers.messages import MAX_AGE_S, PATH, Answer, NotAuthentic, Question, cipher_of

ALARM = "peer_unreachable"
PROBE_EVERY_S = 1.0
PROBE_TIMEOUT_S = 1.0
GRACE_S = 10.0  # beyond the session timeout, by which time a worker that died is no longer announced
CONNECTIONS = 64  # to each worker
MAX_ANSWER_BYTES = 64_000_000
_ADVICE = "Workers on several machines need `http.host`, and behind address translation `http.advertise`."


class Unanswered(Exception):
    """Says why a worker gave no answer."""


class _Outage(NamedTuple):
    since_s: float
    cause: str


class PeerClient:
    """Probes every worker once a second, so that requests do not wait for one that is away."""

    def __init__(self, settings: Settings, group: Group) -> None:
        self._group = group
        self._alarm_after_s = settings.kafka.session_timeout / 1000 + GRACE_S
        self._outages: dict[str, _Outage] = {}  # of the addresses whose last probe failed
        self._doubted: set[str] = set()  # those whose last question went unanswered
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, limit_per_host=CONNECTIONS),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
        )

    async def close(self) -> None:
        await self._session.close()

    def in_order(self, addresses: Iterable[str]) -> list[str]:
        """Those worth asking: the doubted last, and otherwise at random, to spread the load."""
        reachable = [address for address in addresses if address not in self._outages]
        return sorted(reachable, key=lambda address: (address in self._doubted, random.random()))

    def lasting_outage(self, address: str) -> str:
        """Why an address has failed for long enough to ring the alarm, or nothing."""
        outage = self._outages.get(address)
        return outage.cause if outage and time.monotonic() - outage.since_s >= self._alarm_after_s else ""

    async def ask(self, address: str, question: Question, timeout_s: float) -> Answer:
        try:
            answer = await self._exchange(address, question, timeout_s)
        except Unanswered:
            self._doubted.add(address)
            raise
        self._doubted.discard(address)
        return answer

    async def probe_often(self) -> None:
        while True:
            await self.probe()
            await asyncio.sleep(PROBE_EVERY_S)

    async def probe(self) -> None:
        """Ring the alarm if this worker cannot reach another, or hears that another cannot reach it."""
        addresses = self._others().keys()
        self._outages = {address: outage for address, outage in self._outages.items() if address in addresses}
        self._doubted.intersection_update(addresses)
        faults = filter(None, await asyncio.gather(*map(self._fault_with, addresses)))
        self._group.set_alarm(ALARM, next((f"{fault}. {_ADVICE}" for fault in faults), None))

    async def _fault_with(self, address: str) -> str:
        own = self._group.address
        try:
            cause = (await self.ask(address, Question(own), PROBE_TIMEOUT_S)).cannot_reach
        except Unanswered as unanswered:
            outage = self._outages.get(address)
            self._outages[address] = _Outage(outage.since_s if outage else time.monotonic(), str(unanswered))
            cause = self.lasting_outage(address)
            return cause and f"This worker cannot reach the one at {address}: {cause}"
        self._outages.pop(address, None)
        return cause and f"The worker at {address} cannot reach this one at {own}: {cause}"

    def _others(self) -> dict[str, str]:
        """The name of the worker at each address. One that was started again replaces its forerunner."""
        group = self._group
        return {peer.address: name for name, peer in group.peers().items() if name != group.name}

    async def _exchange(self, address: str, question: Question, timeout_s: float) -> Answer:
        if (worker := self._others().get(address)) is None:
            raise Unanswered("it has left")
        cipher = cipher_of(self._group.key, worker)
        sealed = cipher.seal_question(question)
        try:
            async with asyncio.timeout(timeout_s):
                return cipher.open_answer(await self._post(address, sealed), sealed)
        except TimeoutError:
            raise Unanswered(f"no answer came in {timeout_s:g} s") from None
        except (aiohttp.ClientError, OSError) as error:
            number = getattr(error, "errno", None) or 0
            raise Unanswered(os.strerror(number).lower() if number > 0 else "the connection failed") from None
        except (NotAuthentic, msgspec.DecodeError):
            raise Unanswered("what answers there is not that worker") from None

    async def _post(self, address: str, body: bytes) -> bytes:
        async with self._session.post(address + PATH, data=body, allow_redirects=False) as response:
            if response.status == 403:
                raise Unanswered(f"what answers there is not that worker, or its clock is over {MAX_AGE_S} s off")
            if response.status != 200:
                raise Unanswered(f"it answers with status {response.status}")
            if not 0 < (response.content_length or 0) <= MAX_ANSWER_BYTES:
                raise NotAuthentic
            return await response.read()
