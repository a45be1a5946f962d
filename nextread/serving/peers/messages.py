"""What workers ask each other over HTTP, and its authenticated encryption.

Each worker is asked under a key of its own, derived from the deployment's key and from its name, which is new at each
start. So a question means nothing to another worker. An answer is bound to its question, so it cannot be replayed.
A question can be, for a minute; that changes nothing, and gives an answer that only a worker can read.
"""

import os
import time
from functools import lru_cache
from typing import Any

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from nextread.serving.lists import Recommendations

PATH = "/peers"
MAX_AGE_S = 60
_NONCE_BYTES = 12
_PADDED_TO = 1024  # so that a size tells neither a reader's id nor a list's titles
_QUESTION = b"question"
_ENCODER = msgspec.json.Encoder(enc_hook=int)  # for durations


class Question(msgspec.Struct):
    """Asks for a list for each query. With none, it is a probe."""

    sender: str  # its address
    queries: list[dict[str, Any]] = []
    history: bool = False
    at_s: float = msgspec.field(default_factory=time.time)


class Answer(msgspec.Struct):
    """None stands for a list that this worker cannot make."""

    lists: list[Recommendations | None] = []
    cannot_reach: str = ""  # why this worker has long failed to reach the sender, if it has


class NotAuthentic(Exception):
    """A message was not made with this key for this purpose, or not lately."""


class Cipher:
    """Seals and opens the questions to one worker, and that worker's answers."""

    def __init__(self, key: int, worker: str) -> None:
        derivation = HKDF(SHA256(), length=32, salt=worker.encode(), info=b"nextread peers")
        self._aead = AESGCMSIV(derivation.derive(key.to_bytes(8)))  # GCM-SIV stays safe if a random nonce repeats

    def seal_question(self, question: Question) -> bytes:
        return self._seal(question, _QUESTION)

    def open_question(self, sealed: bytes) -> Question:
        question = msgspec.json.decode(self._open(sealed, _QUESTION), type=Question)
        if abs(time.time() - question.at_s) > MAX_AGE_S:
            raise NotAuthentic
        return question

    def seal_answer(self, answer: Answer, sealed_question: bytes) -> bytes:
        return self._seal(answer, sealed_question[:_NONCE_BYTES])

    def open_answer(self, sealed: bytes, sealed_question: bytes) -> Answer:
        return msgspec.json.decode(self._open(sealed, sealed_question[:_NONCE_BYTES]), type=Answer)

    def _seal(self, message: Question | Answer, purpose: bytes) -> bytes:
        text = _ENCODER.encode(message)
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._aead.encrypt(nonce, text + b" " * (-len(text) % _PADDED_TO), purpose)

    def _open(self, sealed: bytes, purpose: bytes) -> bytes:
        try:
            return self._aead.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], purpose)
        except (InvalidTag, ValueError):  # the second, if it is shorter than a nonce
            raise NotAuthentic from None


cipher_of = lru_cache(maxsize=1024)(Cipher)
