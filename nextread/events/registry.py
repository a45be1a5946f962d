"""Avro in Confluent's framing, with schemas from a registry."""

import io
from base64 import b64encode
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit
from urllib.request import Request, urlopen
from uuid import UUID

import msgspec

from nextread.errors import UserError
from nextread.events.records import BadRecord, parse_object, unframe

_TIMEOUT_S = 3
_MAX_SCHEMAS = 10_000


class RegistryUnavailable(UserError):
    """The records may well be sound, so none is rejected: decode the same batch again later."""


class Registry:
    """A client of a schema registry, which fetches each schema once and reads records with it."""

    def __init__(self, url: str) -> None:
        try:
            import fastavro
        except ImportError:
            raise UserError("A schema registry needs an extra. In nextread's folder: pip install '.[avro]'") from None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise UserError("kafka.schema_registry must be a URL such as https://USER:PASSWORD@registry.example.com")
        self._avro = fastavro
        self._url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self._login = unquote(parts.netloc.rpartition("@")[0])
        self._schemas: dict[bytes, Any] = {}  # by prefix: a parsed Avro schema, None for JSON, or a `BadRecord`

    def read(self, value: bytes) -> dict[str, Any]:
        payload = unframe(value)
        prefix = value[: len(value) - len(payload)]
        if len(prefix) not in (5, 17):
            raise BadRecord("bad_frame", "the record ends inside its schema id")
        if prefix not in self._schemas:
            if len(self._schemas) >= _MAX_SCHEMAS:
                self._schemas.clear()
            self._schemas[prefix] = self._schema(prefix)
        schema = self._schemas[prefix]
        if schema is None:
            return parse_object(payload)
        if isinstance(schema, BadRecord):
            raise BadRecord(schema.reason, schema.detail)
        try:
            root: Any = self._avro.schemaless_reader(io.BytesIO(payload), schema)
        except Exception as error:  # fastavro has no error of its own for bad bytes
            raise BadRecord("bad_frame", f"the record does not fit its Avro schema: {error!r:.200}") from None
        event = root["value"]
        if not isinstance(event, dict):
            raise BadRecord("bad_frame", "the Avro value is no record")
        return event

    def _schema(self, prefix: bytes) -> Any:
        name = f"ids/{int.from_bytes(prefix[1:])}" if len(prefix) == 5 else f"guids/{UUID(bytes=prefix[1:])}"
        try:
            entry = self._get(f"schemas/{name}")
            if (kind := entry.get("schemaType", "AVRO")) not in ("AVRO", "JSON"):
                raise BadRecord("bad_frame", f"the record is {kind}; only JSON and Avro are read")
            return self._parse(entry, {}, is_root=True) if kind == "AVRO" else None
        except BadRecord as fault:
            return fault

    def _parse(self, entry: dict[str, Any], named: dict[str, Any], *, is_root: bool = False) -> Any:
        for reference in entry.get("references") or ():
            if reference["name"] not in named:
                subject = quote(reference["subject"], safe="")
                self._parse(self._get(f"subjects/{subject}/versions/{reference['version']}"), named)
        try:
            schema = msgspec.json.decode(entry["schema"])
            if is_root:  # fastavro keeps the referenced types only with a record, and one of one field adds no bytes
                schema = {"type": "record", "name": "NextreadRoot", "fields": [{"name": "value", "type": schema}]}
            return self._avro.parse_schema(schema, named)
        except (KeyError, ValueError, self._avro.schema.SchemaParseException) as error:
            raise BadRecord("bad_frame", f"the record's Avro schema cannot be read: {error!r:.200}") from None

    def _get(self, path: str) -> dict[str, Any]:
        request = Request(f"{self._url}/{path}")
        if self._login:
            request.add_unredirected_header("Authorization", f"Basic {b64encode(self._login.encode()).decode()}")
        try:
            with urlopen(request, timeout=_TIMEOUT_S) as response:
                return msgspec.json.decode(response.read(), type=dict)
        except (OSError, HTTPException, msgspec.DecodeError) as error:
            # Only the registry's own "not found" (40401 to 40403) says so; a bare 404 is a wrong URL.
            if isinstance(error, HTTPError) and error.code == 404 and any(map(error.read().__contains__, _NOT_FOUND)):
                raise BadRecord("bad_frame", f"the schema registry does not know {path}") from None
            advice = "check kafka.schema_registry and the credentials in it"
            raise RegistryUnavailable(f"No schema came from {self._url}: {error}; {advice}") from None


_NOT_FOUND = (b"40401", b"40402", b"40403")
