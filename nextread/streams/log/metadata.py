"""Version 10 of Kafka's Metadata request, the first with topic ids. aiokafka stops at version 5.

Only its id tells a topic from an earlier one of the same name.
"""

# mypy: disable-error-code="misc"

from typing import Any

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Int64, Schema, TaggedFields

_TEXT, _TAGS, _NODES = CompactString("utf-8"), ("tags", TaggedFields), CompactArray(Int32)
_UUID = Schema(("high", Int64), ("low", Int64))
_PARTITIONS = CompactArray(
    *(("error", Int16), ("partition", Int32), ("leader", Int32), ("epoch", Int32)),
    *(("replicas", _NODES), ("in_sync", _NODES), ("offline", _NODES), _TAGS),
)


class _Response(Response):
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        ("throttle_ms", Int32),
        ("brokers", CompactArray(("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)),
        ("cluster", _TEXT),
        ("controller", Int32),
        (
            "topics",
            CompactArray(
                *(("error", Int16), ("name", _TEXT), ("id", _UUID), ("internal", Boolean)),
                *(("partitions", _PARTITIONS), ("rights", Int32), _TAGS),
            ),
        ),
        ("rights", Int32),
        _TAGS,
    )


class _Request(RequestStruct):
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _Response
    SCHEMA = Schema(
        ("topics", CompactArray(("id", _UUID), ("name", _TEXT), _TAGS)),
        *(("create", Boolean), ("cluster_rights", Boolean), ("topic_rights", Boolean), _TAGS),
    )


class MetadataRequest(Request[_Request]):
    """Never creates a topic, whatever the broker's `auto.create.topics.enable`."""

    API_KEY = 3

    def __init__(self, topics: list[str]) -> None:
        self._topics = topics

    def build(self, request_struct_class: Any) -> Any:
        return request_struct_class([((0, 0), topic, {}) for topic in self._topics], False, False, False, {})
