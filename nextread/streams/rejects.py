"""The records of `rejected`."""

from typing import NamedTuple

import msgspec
from msgspec import UNSET, UnsetType

MAX_ORIGINAL_BYTES = 64 * 1024


class Reject(msgspec.Struct):
    """A record of `rejected`. The original is in `value` if it is UTF-8 text, and else in `value_base64`."""

    reason: str
    detail: str
    topic: str
    partition: int
    offset: int
    size: int
    value: str | UnsetType | None = UNSET
    value_base64: bytes | UnsetType = UNSET
    withheld: bool | UnsetType = UNSET  # true where the original is left out, to protect its reader


class Fault(NamedTuple):
    """A record that cannot be used, and why."""

    reason: str
    detail: str
    source: str
    offset: int
    value: bytes | None
    withheld: bool = False

    def reject(self) -> Reject:
        topic, partition, _ = self.source.split("/")
        reject = Reject(self.reason, self.detail, topic, int(partition), self.offset, len(self.value or b""))
        if self.withheld:
            reject.withheld = True
            return reject
        start = self.value and self.value[:MAX_ORIGINAL_BYTES]
        try:
            reject.value = None if start is None else start.decode()
        except UnicodeDecodeError:
            reject.value_base64 = start or b""
        return reject
