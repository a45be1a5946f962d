"""Bearer tokens for SASL OAUTHBEARER: by OAuth's client credentials, or signed for Amazon MSK."""

import threading
import time
from base64 import b64encode
from functools import cache
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import msgspec

from nextread.config.kafka import Sasl
from nextread.errors import UserError

TIMEOUT_S = 8
RETRY_S = 5


class Token(NamedTuple):
    """A bearer token, and when it ends."""

    text: str
    expires_s: float  # since the epoch


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300  # the standard lets a server leave it out


class Tokens:
    """One token for all of a process's clients, renewed at half its life."""

    def __init__(self, sasl: Sasl) -> None:
        self.latest = Token("", 0.0)
        self._sasl = sasl
        self._renew_at_s = 0.0
        self._lock = threading.Lock()

    def fresh(self) -> Token:
        """May wait for the network. While the old token lasts, a failure to renew it is no error."""
        with self._lock:
            now_s = time.time()
            if now_s >= self._renew_at_s:
                try:
                    self.latest = _sign_for_msk(self._sasl) if self._sasl.region else _request(self._sasl)
                    self._renew_at_s = (now_s + self.latest.expires_s) / 2
                except UserError:
                    if now_s >= self.latest.expires_s:
                        raise
                    self._renew_at_s = min(now_s + RETRY_S, self.latest.expires_s)
            return self.latest


@cache
def _tokens(packed_sasl: bytes) -> Tokens:
    return Tokens(msgspec.json.decode(packed_sasl, type=Sasl))


def tokens_for(sasl: Sasl) -> Tokens:
    return _tokens(msgspec.json.encode(sasl))  # the settings hold a dict, so they cannot be a key


def _request(sasl: Sasl) -> Token:
    """RFC 6749, section 4.4."""
    form = {"grant_type": "client_credentials"} | ({"scope": sasl.scope} if sasl.scope else {})
    request = Request(sasl.token_url or "", urlencode(form).encode(), {"Accept": "application/json"})
    login = f"{quote_plus(sasl.username or '')}:{quote_plus(sasl.password or '')}"
    request.add_unredirected_header("Authorization", f"Basic {b64encode(login.encode()).decode()}")
    asked_s = time.time()
    try:
        with urlopen(request, timeout=TIMEOUT_S) as response:
            grant = msgspec.json.decode(response.read(), type=_Grant, strict=False)
    except (OSError, HTTPException, msgspec.DecodeError) as error:
        refused = isinstance(error, HTTPError) and error.code in (400, 401, 403)
        advice = "`kafka.sasl.username`, the password and `kafka.sasl.scope`" if refused else "that address"
        raise UserError(f"`kafka.sasl.token_url` gave no token: {error}. Check {advice}.") from None
    return Token(grant.access_token, asked_s + grant.expires_in)


def _sign_for_msk(sasl: Sasl) -> Token:
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider  # type: ignore[import-untyped]
    except ImportError:
        raise UserError("AWS_MSK_IAM needs the extra `msk`. In nextread's folder: pip install '.[msk]'") from None
    try:
        text, expires_ms = MSKAuthTokenProvider.generate_auth_token(sasl.region)
    except Exception as error:  # with no credentials at all it is an AttributeError
        raise UserError(
            f"No token could be signed for MSK ({type(error).__name__}). "
            "Give this process AWS credentials: a role, a profile, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        ) from None
    return Token(text, expires_ms / 1000)
