"""How every client connects, and why it could not."""

import asyncio
import logging
import os
import socket
import ssl
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from nextread.config.kafka import Kafka
from nextread.errors import UserError

CONNECT_TIMEOUT_S = 8
_SASL_ERRORS = (errors.SaslAuthenticationFailed, errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError)

# Both log every retry, where we say once what is wrong; and at the level DEBUG, both print the password.
logging.getLogger("kafka").setLevel(logging.CRITICAL)
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


def connection(kafka: Kafka) -> dict[str, Any]:
    """The arguments that the clients of aiokafka and of kafka-python all take."""
    return {"bootstrap_servers": kafka.servers, "client_id": "nextread", **_security(kafka)}


def _security(kafka: Kafka) -> dict[str, Any]:
    arguments: dict[str, Any] = {"security_protocol": "PLAINTEXT"}
    if kafka.uses_tls:
        arguments = {"security_protocol": "SSL", "ssl_context": _tls_context(kafka)}
    if kafka.sasl:
        arguments |= {
            "security_protocol": f"SASL_{arguments['security_protocol']}",
            "sasl_mechanism": kafka.sasl.mechanism,
            "sasl_plain_username": kafka.sasl.username,
            "sasl_plain_password": kafka.sasl.password,
        }
    return arguments


def _tls_context(kafka: Kafka) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=kafka.ca_file)
    except OSError as error:
        raise UserError(f"Cannot load `kafka.ca_file` {kafka.ca_file}: {error.strerror}. Name a PEM file.") from None
    if kafka.cert_file:
        try:
            context.load_cert_chain(kafka.cert_file, kafka.key_file, password="")  # never prompt
        except OSError as error:
            raise UserError(
                f"Cannot load `kafka.cert_file` {kafka.cert_file} and its key: {error.strerror}. Both must be PEM, "
                "the key with no passphrase, in that file or in `kafka.key_file`."
            ) from None
    return context


def reach(kafka: Kafka) -> None:
    """Return if a broker answers and lets us in. The clients themselves retry for long, and then give no cause."""
    with ThreadPoolExecutor(1) as thread:  # the caller may have an event loop of its own
        thread.submit(asyncio.run, _reach(kafka)).result()


@contextmanager
def admin(kafka: Kafka) -> Iterator[Any]:
    """A `KafkaAdminClient` on a broker that answers."""
    reach(kafka)
    try:
        with KafkaAdminClient(**connection(kafka)) as client:
            yield client
    except KafkaError as error:
        raise UserError(f"The broker at {kafka.broker} failed a request: {error}") from None


async def _reach(kafka: Kafka) -> None:
    given = [(host, port) for host, port, _ in collect_hosts(kafka.servers, randomize=False)]
    advertised = await _ask_any(kafka, given, f"Cannot use the broker at {kafka.broker}: {{}}")
    if advertised and not set(advertised) <= set(given):
        names = ", ".join(f"{host}:{port}" for host, port in advertised)
        await _ask_any(
            kafka,
            advertised,
            f"The broker at {kafka.broker} answers, but sends its clients on to {names}: {{}} "
            "Its `advertised.listeners` must give an address that this machine reaches.",
        )


async def _ask_any(kafka: Kafka, servers: list[tuple[str, int]], failure: str) -> list[tuple[str, int]]:
    """The addresses of the cluster's brokers, from the first of `servers` that tells them."""
    security, causes = _security(kafka), []
    for answer in asyncio.as_completed([_ask(host, port, security) for host, port in servers]):
        try:
            return await answer
        except (OSError, errors.KafkaError) as error:
            causes.append(_explain(kafka, error))
    raise UserError(failure.replace("{}", " Also: ".join(dict.fromkeys(causes))))


async def _ask(host: str, port: int, security: dict[str, Any]) -> list[tuple[str, int]]:
    async with asyncio.timeout(CONNECT_TIMEOUT_S):
        link = await create_conn(host, port, client_id="nextread", **security)
        try:
            return [(broker[1], broker[2]) for broker in (await link.send(MetadataRequest([]))).brokers]
        finally:
            link.close()


def _explain(kafka: Kafka, error: Exception) -> str:
    if kafka.sasl and isinstance(error, _SASL_ERRORS):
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
