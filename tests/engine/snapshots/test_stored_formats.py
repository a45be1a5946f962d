"""`format-1.msgpack.zst` was written by commit a621dbb, and is never made again.

An engine with `SETTINGS` took a withdrawal, views and notices, and wrote `snapshot`. It took more, and wrote
`replicated`. Then it packed the records `waiting` as `views` and processed them, which gave the other fields.
"""

from pathlib import Path

import cramjam
import msgspec
import numpy as np
import pytest
from numpy.lib.recfunctions import repack_fields

from nextread.config.settings import Settings
from nextread.config.sites import Experiment, Site, Variant
from nextread.engine.engine import Engine
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.engine.snapshots.chunks import from_chunks, to_chunks
from nextread.events.stored_rows import columns_of
from nextread.events.views import Views
from tests.support.engines import batch, lists_of

TRIAL = Experiment("trial", {"old": Variant(), "new": Variant(model="most-read")})
SETTINGS = Settings(models=("transitions", "most-read"), site=Site(experiment=TRIAL))
STORED = msgspec.msgpack.decode(cramjam.zstd.decompress(Path(__file__).with_name("format-1.msgpack.zst").read_bytes()))


def restored(chunks):
    engine = Engine(SETTINGS)
    assert engine.restore(chunks) == []
    return engine


def as_released():
    return STORED["snapshot"], STORED["replicated"], STORED["views"]


def as_written_today():
    snapshot = list(restored(STORED["snapshot"]).snapshot())
    return snapshot, ReplicatedBatch.unpack(STORED["replicated"]).pack(), Views.unpack(STORED["views"]).pack()


def rearranged(rows):
    """The same rows with their columns reversed, after one that this version does not know."""
    reversed_columns = repack_fields(rows[list(rows.dtype.names[::-1])]).dtype.descr
    other = np.ones(len(rows), [("added_later", "u1"), *reversed_columns])
    for name in rows.dtype.names:
        other[name] = rows[name]
    return other


def rearranged_views(packed):
    rows = rearranged(Views.unpack(packed).rows)
    return msgspec.msgpack.encode((rows.tobytes(), msgspec.msgpack.decode(packed)[1], columns_of(rows.dtype)))


def with_other_columns():
    snapshot, replicated, views = as_written_today()
    parts = list(from_chunks(snapshot))
    for kind, fields in parts:
        if kind in ("readers", "keyed"):
            fields["rows"] = rearranged(fields["rows"])
    outcomes = rearranged(ReplicatedBatch.unpack(replicated).outcomes)
    fields = msgspec.msgpack.decode(replicated)
    fields |= {"outcomes": outcomes.tobytes(), "outcome_columns": columns_of(outcomes.dtype)}
    fields["views"] = rearranged_views(fields["views"])
    return to_chunks(parts), msgspec.msgpack.encode(fields), rearranged_views(views)


def with_fields_of(released, value):
    """Without the fields that were added since the release."""
    if isinstance(released, list):
        return [with_fields_of(*pair) for pair in zip(released, value, strict=True)]
    if isinstance(released, dict):
        return {field: with_fields_of(released[field], value[field]) for field in released}
    return value


@pytest.mark.parametrize("stored", [as_released, as_written_today, with_other_columns])
def test_an_engine_carries_on_from_stored_bytes_as_their_writer_did(stored):
    snapshot, replicated, views = stored()
    engine = restored(snapshot)
    engine.apply(ReplicatedBatch.unpack(replicated))
    result = engine.process(Views.unpack(views))
    assert result.outcomes["verdict"].tolist() == STORED["verdicts"]
    assert result.ranks.tolist() == STORED["ranks"]
    assert [each | {"id": ""} for each in lists_of(result)] == [each | {"id": ""} for each in STORED["lists"]]
    assert engine.digest() == STORED["digest"]
    reports = msgspec.to_builtins(engine.experiments.report())
    assert with_fields_of(STORED["experiments"], reports) == STORED["experiments"]


def test_every_column_of_released_views_is_read():
    expected = batch(STORED["waiting"])
    expected.rows["list_id"] = 0  # the release kept only its hash
    np.testing.assert_array_equal(Views.unpack(STORED["views"]).rows, expected.compact().rows)
