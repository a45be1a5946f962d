"""The quick ways through a batch must give what each record gives by itself, parsed in full."""

import json
from itertools import chain
from operator import mul

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextread.config.settings import Settings
from nextread.events.decode import Decoder
from nextread.events.prefilter import Prefilter
from nextread.events.presets import SNOWPLOW
from nextread.events.tabs import cut_cells

NOON = 1_714_564_800_000
URL = "https://daily.example/storm"


def tabbed(**fields):
    event = {"domain_userid": "r1", "page_url": URL, "page_title": "Überall", "collector_tstamp": str(NOON)} | fields
    return "\t".join(event.get(name, "") for name in SNOWPLOW.columns).encode()


def segment(**fields):
    event = {"anonymousId": "r1", "timestamp": NOON, "properties": {"url": URL, "title": "Überall"}} | fields
    return json.dumps(event, ensure_ascii=False).encode()


ODD = [
    *(None, b"", b" ", b"{", b"[]", b'{"type": {}}', b"\xff"),
    json.dumps({"type": "view", "article": "a1", "ts": NOON}).encode(),
    json.dumps({"list": "l1", "article": "a2", "ts": NOON}).encode(),
]
HEARTBEATS = {"snowplow": tabbed(event="page_ping"), "segment": segment(type="track", event="Heartbeat")}
WANTED = {
    "snowplow": [tabbed(event=" Page_View"), tabbed(event="unstruct", event_name="consent_withdrawn") + b"\r\n"],
    "segment": [segment(type="page"), segment(type="track", event="Segment Consent Preference Updated")],
}


def outcome(decoded, start=0):
    views = decoded.views
    rows = zip(*map(views.column, ("reader", "article", "title")), views.rows["kind"].tolist(), strict=True)
    faults = [(fault.index + start, fault.reason) for fault in decoded.rejected]
    return list(zip((decoded.sources + start).tolist(), rows, strict=True)), faults, sorted(decoded.ignored.elements())


@pytest.mark.parametrize("format", HEARTBEATS)
def test_no_result_depends_on_the_prefilter(format):
    beat = HEARTBEATS[format]
    damaged = [beat[:-9], beat + b"\tx", beat.replace("Ü".encode(), b"\xdc"), beat.replace(b"r1", b"r" * 300_000)]
    records = [beat, *WANTED[format], *damaged, *ODD]
    plain = Decoder(Settings(format=format))
    plain._prefilter.passing = lambda values: None
    quick = Decoder(Settings(format=format))
    quick._prefilter.observe = lambda records, not_views: None

    @settings(max_examples=60, derandomize=True, deadline=None)
    @given(st.lists(st.sampled_from(range(len(records))), max_size=12))
    def check(picks):
        values = [beat, *(records[pick] for pick in picks)]
        views, faults, ignored = zip(*(outcome(plain.decode([v]), at) for at, v in enumerate(values)), strict=True)
        assert outcome(quick.decode(values)) == ([*chain(*views)], [*chain(*faults)], sorted(chain(*ignored)))

    check()


@pytest.mark.parametrize("format", HEARTBEATS)
def test_heartbeats_are_dropped_for_as_long_as_they_are_common(format):
    prefilter = Prefilter(Decoder(Settings(format=format)).format)
    values = [HEARTBEATS[format], *WANTED[format]]
    assert prefilter.passing(values).tolist() == [False, True, True]
    prefilter.observe(1000, 10)
    assert prefilter.passing(values) is None
    prefilter.observe(1000, 800)
    assert prefilter.passing(values) is not None


CELLS = st.builds(mul, st.text("ab\né\x08", max_size=20), st.integers(0, 9))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.lists(CELLS, min_size=3, max_size=5)),
    st.sets(st.integers(0, 3), min_size=1),
)
def test_cells_are_cut_as_split_cuts_them(rows, wanted):
    columns, plain = cut_cells(["\t".join(row).encode() for row in rows], np.array(sorted(wanted)), 4)
    assert plain.tolist() == [len(row) == 4 for row in rows]
    assert columns == [[row[index] if len(row) == 4 else "" for row in rows] for index in sorted(wanted)]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from([b"a", b"a" * 61, b"\xc3", b"\xa9", b"\xe2\x82", b"\xff", "é€𝄞".encode()]))))
def test_a_record_is_plain_only_if_it_is_utf8_wherever_its_odd_bytes_lie(rows):
    records = [b"a" + b"".join(row) for row in rows]
    [cells], plain = cut_cells(records, np.array([0]), 1)
    assert plain.tolist() == [record == record.decode(errors="ignore").encode() for record in records]
    assert cells == [record.decode() if is_plain else "" for record, is_plain in zip(records, plain, strict=True)]
