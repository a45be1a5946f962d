"""Which brokers are alive, and if none can be used, why.

A broker that is frozen gives its clients no error, and one that is cut off from the controller gives them old leaders.
Clients then wait out long timeouts, or for ever. The other brokers know better, so this asks several, and counts each
loss. On a loss the clients start afresh from the brokers that are left.
"""

import asyncio
import os
import socket
import ssl
from collections import Counter
from collections.abc import Iterable
from typing import Any

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from nextread.config.kafka import Kafka
from nextread.errors import UserError
from nextread.streams.log.kafka.sign_in import CLIENT_ID, sign_in
from nextread.streams.log.kafka.tokens import tokens_for

CONNECT_TIMEOUT_S = 8
LOOK_S = 1.0
STRAGGLER_S = 0.5  # how long the other answers are awaited after the first
WITNESSES = 3
_SASL_ERRORS = (errors.SaslAuthenticationFailed, errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError)

Address = tuple[str, int]
Listing = dict[int, Address]  # by broker id


class Brokers:
    """The cluster's live brokers, as the brokers themselves list them."""

    def __init__(self, kafka: Kafka) -> None:
        self.live: Listing = {}
        self.losses = 0  # how often a broker has left `live`
        self.trouble = ""  # why no broker can be used
        self.sign_in = sign_in(kafka)
        self._kafka = kafka
        self._connections: dict[Address, Any] = {}
        self._questions: dict[Address, asyncio.Task[Listing | str]] = {}

    @property
    def servers(self) -> list[str]:
        """Where a new client should start."""
        return [_spell(address) for address in self.live.values()] or self._kafka.servers

    def close(self) -> None:
        for question in self._questions.values():
            question.cancel()
        for connection in self._connections.values():
            connection.close()

    async def watch(self) -> None:
        failed_before = False  # one failure may be this process's own pause
        while True:
            await asyncio.sleep(LOOK_S)
            try:
                await self.look()
                self.trouble = ""
                failed_before = False
            except UserError as error:
                self.trouble = str(error) if failed_before else ""
                failed_before = True

    async def look(self) -> None:
        """Bring `live` up to date, or raise a `UserError` with the cause, which the clients never give."""
        if self._kafka.sasl and self._kafka.sasl.uses_tokens:
            await asyncio.to_thread(tokens_for(self._kafka.sasl).fresh)
        listings, _ = await self._ask(_witnesses(self.live))
        listings = listings or await self._ask_from_seeds()
        votes = Counter(address for listing in listings.values() for address in listing.values())
        live = listings[max(listings, key=lambda address: votes[address])]  # no other lists a fenced broker
        if not self.live.items() <= live.items():
            self.losses += 1
        self.live = live

    async def _ask_from_seeds(self) -> dict[Address, Listing]:
        seeds = [(host, port) for host, port, _ in collect_hosts(self._kafka.servers, randomize=False)]
        listings, causes = await self._ask(seeds)
        if not listings:
            raise UserError(f"Cannot use the broker at {self._kafka.broker}: {causes}")
        advertised = {address: None for listing in listings.values() for address in listing.values()}
        listings, causes = await self._ask(advertised)
        if not listings:
            raise UserError(
                f"The broker at {self._kafka.broker} answers, but sends its clients on to "
                f"{', '.join(map(_spell, advertised))}: {causes} "
                "Its `advertised.listeners` must give an address that this machine reaches."
            )
        return listings

    async def _ask(self, addresses: Iterable[Address]) -> tuple[dict[Address, Listing], str]:
        """What each broker lists, and why the others list nothing. One that is slow is not asked twice."""
        questions = {}
        for address in addresses:
            if address not in self._questions or self._questions[address].done():
                self._questions[address] = asyncio.create_task(self._ask_one(address))
            questions[address] = self._questions[address]
        for answer in asyncio.as_completed(questions.values()):
            if isinstance(await answer, dict):
                await asyncio.wait(questions.values(), timeout=STRAGGLER_S)
                break
        answers = {address: question.result() for address, question in questions.items() if question.done()}
        causes = dict.fromkeys(answer for answer in answers.values() if isinstance(answer, str))
        return {address: answer for address, answer in answers.items() if isinstance(answer, dict)}, " Also: ".join(
            causes
        )

    async def _ask_one(self, address: Address) -> Listing | str:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                response = await self._send(address)
        except (OSError, errors.KafkaError) as error:
            if connection := self._connections.pop(address, None):
                connection.close()
            return _explain(self._kafka, error)
        except UserError as error:  # no token
            return str(error)
        return {node: (host, port) for node, host, port, *_ in response.brokers} or "it is still starting."

    async def _send(self, address: Address) -> Any:
        connection = self._connections.get(address)
        if connection is None or not connection.connected():
            connection = await create_conn(*address, client_id=CLIENT_ID, **self.sign_in.aiokafka)
            self._connections[address] = connection
        return await connection.send(MetadataRequest([]))


def _witnesses(live: Listing) -> list[Address]:
    return [live[node] for node in sorted(live)[:WITNESSES]]


def _spell(address: Address) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _explain(kafka: Kafka, error: Exception) -> str:
    if kafka.sasl and isinstance(error, _SASL_ERRORS):
        if isinstance(error, errors.SaslAuthenticationFailed) and kafka.sasl.uses_tokens:
            return "it refused the token. Check whom the token is for, and that the broker trusts its issuer."
        if isinstance(error, errors.SaslAuthenticationFailed):
            return f"it refused the user {kafka.sasl.username!r}. Check `kafka.sasl.username` and the password."
        return f"it does not offer {kafka.sasl.mechanism} on this port. Check the port and `kafka.sasl.mechanism`."
    if isinstance(error, ssl.SSLCertVerificationError):
        cause = error.verify_message.rstrip(".")
        return f"its certificate is not trusted ({cause}). Check the host's name, and `kafka.ca_file`."
    if isinstance(error, socket.gaierror):
        return "no such host is known."
    if isinstance(error, TimeoutError):
        return f"no answer came in {CONNECT_TIMEOUT_S} s. Check the address, and that no firewall is in the way."
    if isinstance(error, ssl.SSLError | ConnectionResetError | BrokenPipeError | errors.KafkaError):
        asks = [
            "may not speak TLS (`kafka.tls`)" if kafka.uses_tls else "may need TLS (`kafka.tls`)",
            *(["may need another client certificate (`kafka.cert_file`)"] if kafka.uses_tls else []),
            *([] if kafka.sasl else ["may need a user and password (`kafka.sasl`)"]),
        ]
        return f"it hung up. This port {', '.join(asks)}, or may not be Kafka's."
    cause = os.strerror(error.errno).lower() if isinstance(error, OSError) and error.errno else "connection refused"
    return f"{cause}. Is Kafka running there? --broker or `kafka.broker` names another."
