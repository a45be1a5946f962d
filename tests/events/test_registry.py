import io
import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from uuid import UUID

import fastavro
import pytest

from nextread.events.decode import Decoder
from nextread.events.registry import RegistryUnavailable
from tests.support.workers import Deployment

NOON = 1_714_564_800_000
GUID = UUID(int=5)
WHO = {"type": "record", "name": "Who", "fields": [{"name": "id", "type": ["null", "long"]}]}
VIEW = {
    "type": "record",
    "name": "View",
    "fields": [
        {"name": "who", "type": "Who"},
        {"name": "article", "type": "string"},
        {"name": "ts", "type": {"type": "long", "logicalType": "timestamp-micros"}},
    ],
}
AVRO = {"schema": json.dumps(VIEW), "references": [{"name": "Who", "subject": "who/value", "version": 1}]}
ANSWERS = {
    "/schemas/ids/1": AVRO,
    f"/schemas/guids/{GUID}": AVRO,
    "/subjects/who%2Fvalue/versions/1": {"schema": json.dumps(WHO)},
    "/schemas/ids/6": {
        "schema": '["Who", "View"]',
        "references": [*AVRO["references"], {"name": "View", "subject": "view", "version": 1}],
    },
    "/subjects/view/versions/1": AVRO,
    "/schemas/ids/2": {"schemaType": "JSON", "schema": "{}"},
    "/schemas/ids/3": {"schemaType": "PROTOBUF", "schema": ""},
}
JSON = json.dumps({"article": "derby", "ts": NOON}).encode()


def frame(schema_id):
    return b"\0" + schema_id.to_bytes(4)


def avro():
    named, payload = {}, io.BytesIO()
    fastavro.parse_schema(WHO, named)
    view = {"who": {"id": 7}, "article": "storm", "ts": datetime.fromtimestamp(NOON / 1000, UTC)}
    fastavro.schemaless_writer(payload, fastavro.parse_schema(VIEW, named), view)
    return payload.getvalue()


@pytest.fixture
def registry():
    """Answers as Confluent's REST API does, to the user ann."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            allowed = self.headers["Authorization"] == "Basic YW5uOnNlQGNyZXQ=" and not server.is_down
            self.send_response(401 if not allowed else 200 if self.path in ANSWERS else 404)
            self.end_headers()
            self.wfile.write(json.dumps(ANSWERS.get(self.path, {"error_code": 40403})).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.is_down = [], False
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def decoder(registry, settings_of):
    url = f"http://ann:se%40cret@127.0.0.1:{registry.server_port}"
    return Decoder(settings_of(f"kafka.schema_registry = '{url}'\nformats.native.reader = 'who.id'"))


def test_framed_json_needs_no_registry(decode):
    assert decode(frame(9) + JSON, b"\1" + GUID.bytes + JSON).views.column("article") == ["derby", "derby"]


def test_avro_is_read_with_each_schema_fetched_once(decoder, registry):
    in_header = decoder.with_header(avro(), [("__value_schema_id", b"\1" + GUID.bytes)])
    views = decoder.decode([frame(1) + avro(), frame(1) + avro(), in_header, frame(2) + JSON, JSON]).views
    assert views.column("reader") == ["7", "7", "7", "", ""]
    assert views.rows["ts"].tolist() == [NOON] * 5
    assert decoder.decode_article(None, frame(1) + avro()).article == "storm"
    assert registry.asked.count("/schemas/ids/1") == 1


def test_avro_may_be_a_union_of_referenced_types(decoder):
    second_of_the_union = b"\2"
    assert decoder.decode([frame(6) + second_of_the_union + avro()]).views.column("article") == ["storm"]


def test_what_the_registry_cannot_explain_is_rejected(decoder):
    faults = decoder.decode([frame(3) + b"\0", frame(4) + b"\0", frame(1) + b"\2", b"\0\0"]).rejected
    assert {fault.reason for fault in faults} == {"bad_frame"}
    for fault, words in zip(faults, ("PROTOBUF", "does not know", "does not fit", "ends inside"), strict=True):
        assert words in fault.detail


def test_a_registry_that_is_away_rejects_nothing_and_leaks_no_password(decoder, registry):
    registry.is_down = True
    with pytest.raises(RegistryUnavailable, match="401") as raised:
        decoder.decode([frame(1) + avro()])
    assert "cret" not in str(raised.value)
    registry.is_down = False
    assert len(decoder.decode([frame(1) + avro()]).views) == 1


def test_a_worker_reads_avro_and_applies_the_rules_for_readers(registry, broker, prefix, tmp_path):
    config = f"""
    kafka.schema_registry = "http://ann:se%40cret@127.0.0.1:{registry.server_port}"
    formats.native = {{ reader = "who.id", consent_events = [{{ kind = "choice" }}] }}
    """
    url = "https://daily.example/storm"

    def view(article, **more):
        return {"who": {"id": 7}, "article": article, "ts": NOON + 1000 * len(events), **more}

    events = [frame(1) + avro()]
    for article, more in [
        ("placeholder", {"who": {"id": "(not set)"}}),
        ("refused", {"consent": False}),
        ("reload", {"who": None, "url": url, "referrer": f"{url}?utm_source=x"}),
        (None, {"kind": "choice", "consent": False}),
        ("erased", {}),
        (None, {"kind": "choice", "consent": True}),
        ("allowed", {}),
    ]:
        events.append(view(article, **more))
    with Deployment(broker, prefix, tmp_path, config=config) as deployment:
        worker = deployment.start()
        deployment.send(events)
        readers = {each["after"]: each["reader"] or None for each in deployment.read("recommendations", at_least=5)}
        assert "cret" not in worker.log
    assert readers == {"storm": "7", "placeholder": None, "refused": None, "erased": None, "allowed": "7"}
