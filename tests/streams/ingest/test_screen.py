"""No id of a reader who refused reaches `rejected`."""

import asyncio
from types import SimpleNamespace

import msgspec
import pytest

from nextread.config.settings import Settings
from nextread.engine.metrics.activity import Activity
from nextread.events.decode import Decoder
from nextread.events.kinds import Kind
from nextread.streams.context import Context
from nextread.streams.ingest.inputs import PatientDecoder
from nextread.streams.ingest.screen import Screen
from nextread.streams.rejects import Fault
from tests.support.engines import batch, engine_for, view


def rejected(value, format="native"):
    settings = Settings(format=format)
    decoder = Decoder(settings)
    engine = engine_for()
    engine.process(batch([view(0, "secret-stored", "", kind=Kind.REFUSE)]))
    screen = Screen(SimpleNamespace(engine=engine), PatientDecoder(Context(settings, Activity(settings)), decoder))
    screen.note_refusals(batch([view(0, "secret-in-flight", "", kind=Kind.REFUSE)]))
    [(_, reason, detail)] = decoder.decode([value]).rejected
    [fault] = asyncio.run(screen.screened([Fault(reason, detail, "impressions/0/id", 7, value)]))
    return msgspec.to_builtins(fault.reject())


@pytest.mark.parametrize(
    ("format", "value"),
    [
        ("native", b'{"reader": "secret", "consent": false}'),
        ("native", b'{"reader": "secret", "consent": false, "article": "a", "ts": "secret"}'),
        ("native", b'{"reader": "secret-stored"}'),
        ("native", b'{"reader": "secret-in-flight"}'),
        ("native", b'{"reader": "secret", "article": "a", "cons'),
        ("native", b"secret,a,false"),
        ("native", '{"reader": "secret", "consent": false}'.encode("utf-16")),
        ("snowplow", b"web\tsecret\tpage_view"),
        ("snowplow", b'{"type": "view", "reader": "secret", "consent": false, "article": "a", "ts": "never"}'),
        ("segment", b'{"type": "page", "anonymousId": "secret-stored", "userId": "other"}'),
        ("ga4", b'{"event_name":"page_view","user_pseudo_id":"secret","privacy_info":{"analytics_storage":"No"}}'),
    ],
)
def test_the_original_is_withheld(format, value):
    reject = rejected(value, format)
    assert reject.keys() == {"reason", "detail", "topic", "partition", "offset", "size", "withheld"}
    assert "secret" not in str(reject)
    assert (reject["offset"], reject["size"]) == (7, len(value))


def test_the_original_of_any_other_reader_is_kept():
    assert rejected(b'{"reader": "ann"}')["value"] == '{"reader": "ann"}'
