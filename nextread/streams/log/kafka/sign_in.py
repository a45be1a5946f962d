"""Signs in all three clients: confluent-kafka for the data, aiokafka under Faust, and kafka-python for admin work."""

import asyncio
import logging
import ssl
import time
from typing import Any, NamedTuple

from aiokafka.abc import AbstractTokenProvider as AsyncTokenProvider
from kafka.net.sasl.oauth import AbstractTokenProvider

from nextread.config.kafka import Kafka, Sasl
from nextread.errors import UserError
from nextread.streams.log.kafka.tokens import tokens_for

CLIENT_ID = "nextread"

# They log every retry, where we say once what is wrong; and at the level DEBUG, some print the password.
for _name in ("aiokafka", "kafka", "librdkafka"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class SignIn(NamedTuple):
    """Each client's settings for TLS and SASL."""

    librdkafka: dict[str, Any]
    aiokafka: dict[str, Any]
    kafka_python: dict[str, Any]


def sign_in(kafka: Kafka) -> SignIn:
    protocol = ("SASL_" if kafka.sasl else "") + ("SSL" if kafka.uses_tls else "PLAINTEXT")
    librdkafka: dict[str, Any] = {"security.protocol": protocol}
    python: dict[str, Any] = {"security_protocol": protocol}
    if kafka.uses_tls:
        python["ssl_context"] = _tls_context(kafka)
        files = {
            "ssl.ca.location": kafka.ca_file or ssl.get_default_verify_paths().cafile,
            "ssl.certificate.location": kafka.cert_file,
            "ssl.key.location": kafka.key_file or kafka.cert_file,
        }
        librdkafka |= {name: path for name, path in files.items() if path}
    if not (sasl := kafka.sasl):
        return SignIn(librdkafka, python, python)
    if not sasl.uses_tokens:
        librdkafka |= {"sasl.mechanism": sasl.mechanism, "sasl.username": sasl.username, "sasl.password": sasl.password}
        python["sasl_mechanism"] = sasl.mechanism
        python |= {"sasl_plain_username": sasl.username, "sasl_plain_password": sasl.password}
        return SignIn(librdkafka, python, python)
    python["sasl_mechanism"] = "OAUTHBEARER"
    provider = _TokenProvider(sasl)
    return SignIn(
        librdkafka | {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": provider.for_librdkafka},
        python | {"sasl_oauth_token_provider": _AsyncTokenProvider(provider)},
        python | {"sasl_oauth_token_provider": provider},
    )


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, sasl: Sasl) -> None:
        self._sasl = sasl
        self._tokens = tokens_for(sasl)

    def token(self) -> str:
        return self._tokens.fresh().text

    def extensions(self) -> dict[str, str]:
        return self._sasl.extensions

    def for_librdkafka(self, _config: str) -> tuple[str, float, str, dict[str, str]]:
        """This runs in the event loop, so it must not wait or fail. `Brokers` keeps the token fresh."""
        text, expires_s = self._tokens.latest
        return text, max(expires_s, time.time() + 5), self._sasl.username or "", self.extensions()


class _AsyncTokenProvider(AsyncTokenProvider):  # type: ignore[misc]
    def __init__(self, provider: _TokenProvider) -> None:
        self._provider = provider

    async def token(self) -> str:
        return await asyncio.to_thread(self._provider.token)

    def extensions(self) -> dict[str, str]:
        return self._provider.extensions()


def _tls_context(kafka: Kafka) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=kafka.ca_file)
    except OSError as error:
        raise UserError(f"Cannot load `kafka.ca_file` {kafka.ca_file}: {error.strerror}. Name a PEM file.") from None
    # Python 3.13 turns this on, and then refuses private authorities that Kafka's own clients accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if kafka.cert_file:
        try:
            context.load_cert_chain(kafka.cert_file, kafka.key_file, password="")  # never prompt
        except OSError as error:
            raise UserError(
                f"Cannot load `kafka.cert_file` {kafka.cert_file} and its key: {error.strerror}. Both must be PEM, "
                "the key with no passphrase, in that file or in `kafka.key_file`."
            ) from None
    return context
