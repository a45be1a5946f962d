"""The records of `views` and `changelog`: one byte of format version, then MessagePack.

A source is one partition of one incarnation of an input topic, named `topic/partition/id`. A source offset says that
everything of the source below it has been dealt with. A record's tag and the order of its fields are stored.
"""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple, TypeVar

import cramjam
import msgspec

from nextread.engine.metrics.figures import SiteHour
from nextread.engine.rules.rule import Rule
from nextread.errors import UserError
from nextread.events.articles import ArticleRecord
from nextread.events.page_records import PageRecord
from nextread.events.records import MAX_ID_LENGTH, MAX_SITE_LENGTH

FORMAT = 2
"""Raise it once in a release, if the release before could not read what this one writes."""
MAX_WRITTEN_BYTES = 512_000
MAX_PIECE_BYTES = 400_000

Item = TypeVar("Item")
SourceOffsets = dict[str, int]
Spans = dict[str, tuple[int, int]]  # source -> the offsets [from, to)


class Forget(msgspec.Struct):
    """A record of `commands`, in JSON. With no site, the reader is erased on all."""

    forget: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_LENGTH)]
    site: Annotated[str, msgspec.Meta(max_length=MAX_SITE_LENGTH)] = ""


class Record(msgspec.Struct, array_like=True):
    """What all records of `views` and `changelog` share."""


class Part(Record, tag="Part"):
    """One `views` partition's share of a round. Every round has a part for every partition, if only an empty one."""

    deployment: int
    round: int  # grows with time, and is the same in all parts of a round
    spans: Spans
    views: bytes  # packed `Views`
    arrivals: bytes  # `rounds.ARRIVAL` for each view


class Origin(Record, tag="Origin"):
    """The first record of a changelog."""

    deployment: int
    key: int  # of the readers' hashes and the lists' ids
    partitions: int  # of `views`
    at_ms: int
    topic_ids: bool = True  # whether the broker had them then


class Restore(Record, tag="Restore"):
    """The first record of a changelog that begins with a backup's snapshot, in place of an `Origin`."""

    backup_ms: int


class Setup(NamedTuple):
    """The settings that a worker may have from flags, and that a backup must share to keep all that it has learned."""

    models: tuple[str, ...]
    format: str
    top: int


class Lease(Record, tag="Claim"):
    """A worker takes over partitions of `views`. From then on the lease is known by its offset."""

    fencing_token: int
    partitions: list[int]
    setup: Setup | None = None


class Score(NamedTuple):
    """What a commit adds to one minute of the `metrics` topic."""

    site: str
    model: str
    variant: str
    minute: int
    sums: list[int]


class Body(msgspec.Struct, array_like=True):
    """What the pieces of a commit hold."""

    scores: list[Score]
    batch: memoryview  # compressed
    figures: list[SiteHour] = []


class Progress(msgspec.Struct, array_like=True):
    """Where a commit ends, by partition of `views`."""

    offsets: dict[int, int]
    source_offsets: dict[int, SourceOffsets]  # those that moved


class Commit(Record, tag="Segment"):
    """Work done under a lease. A large body is cut into pieces, and counts with the last, which has the progress."""

    lease: int
    sequence: int
    piece: bytes  # of what `pack_body` gives, or nothing if there were no views
    progress: Progress | None


class Changes(Record, tag="Changes"):
    """The changes to the catalogue that a source holds below `end`, each with its offset and its record's time."""

    source: str
    changes: list[tuple[int, int, ArticleRecord]]
    end: int
    withdrawn_titles: dict[int, str] = {}  # by offset, for the takedowns of known articles; empty if one has no title


class Pages(Record, tag="Pages"):
    """What a site's own feeds and pages say. A repeat changes nothing."""

    site: str
    records: list[PageRecord]


class Rules(Record, tag="Rules"):
    """Editors' rules that are new or have ended. A repeat changes nothing."""

    rules: list[Rule]


class Report(Record, tag="Report"):
    """`metrics` holds all scores from below `position`, and the commands below `done` have been carried out."""

    position: int
    done: SourceOffsets
    snapshot: int = 0  # the position of the latest shared snapshot, so that a start need not search for it


class FiguresSent(Record, tag="FiguresSent"):
    """`figures` holds all changes from below `position`."""

    position: int


class Weights(Record, tag="Weights"):
    """What one model has learned of one site."""

    chunk: bytes


class Examples(Record, tag="Examples"):
    """What one model has lately learned from on one worker, for the others to learn from too."""

    sender: int  # the token of its replica
    chunk: bytes


class Holder(Record, tag="Holder"):
    """A worker says where it answers HTTP, and of which partitions it holds the readers."""

    worker: str
    address: str
    partitions: list[int]


class Plan(Record, tag="Plan"):
    """The leader says which workers there are, and of which partitions each is to hold the readers."""

    shares: dict[str, list[int]]


class Chunk(Record, tag="Chunk"):
    """A piece of a snapshot."""

    snapshot: int
    index: int
    data: bytes
    partition: int | None = None  # as in its manifest


class Manifest(Record, tag="Manifest"):
    """Ends a snapshot: the commit state at `position`, the engine and its weights, with an empty chunk between.

    A partition's snapshot has the leases and that partition's readers instead.
    """

    snapshot: int
    position: int
    chunks: int
    size: int
    at_ms: int
    ahead: dict[int, int]  # lease -> the sequence below which its commits are in the engine already
    warm: bool  # the engine has learned from files, which no commit repeats
    covers_bytes: int | None = None  # at `position`: `bytes_since_snapshot`, or for a partition `total_bytes`
    partition: int | None = None  # None for the shared snapshot
    left_out: int = 0  # of that one: how many partitions have their own


Entry = (
    Origin
    | Restore
    | Lease
    | Commit
    | Changes
    | Pages
    | Rules
    | Report
    | FiguresSent
    | Weights
    | Examples
    | Holder
    | Plan
    | Chunk
    | Manifest
)
# In every format: the version, a short array, and the name of a kind of record.
_OURS = re.compile(rb"[\x01-\x1f][\x91-\x9f][\xa4-\xb0][A-Z][A-Za-z]{3}")
_SHOWN_AS = {"fencing_token": "token", "lease": "claim", "end": "mark"}  # by `nextread tail`, like the tags
_ENCODER = msgspec.msgpack.Encoder()
_DECODER = msgspec.msgpack.Decoder(Part | Entry)
_BODY = msgspec.msgpack.Decoder(Body)


def encode(record: Record) -> bytes:
    return bytes([FORMAT]) + _ENCODER.encode(record)


def in_records(items: list[Item], record: Callable[[list[Item]], Entry]) -> Iterator[Entry]:
    """Yield `record(items)` or, if that is too large, the records of each half in turn."""
    whole = record(items)
    half = len(items) // 2
    if half and len(encode(whole)) > MAX_WRITTEN_BYTES:
        yield from in_records(items[:half], record)
        yield from in_records(items[half:], record)
    else:
        yield whole


def decode(value: bytes | None) -> Part | Entry | None:
    """None if `value` is not ours, as when someone produced to the wrong topic."""
    if not value or not _OURS.match(value):
        return None
    if value[0] > FORMAT:
        raise UserError(
            f"This deployment's topics hold records of format {value[0]}, and this nextread reads only up to format "
            f"{FORMAT}. Upgrade nextread."
        )
    try:
        record: Part | Entry = _DECODER.decode(memoryview(value)[1:])
    except msgspec.DecodeError:
        return None
    return record


def pack_body(scores: list[Score], batch: bytes, figures: list[SiteHour]) -> memoryview:
    """The batch is compressed by itself, so that its own writer need not unpack it."""
    return memoryview(_ENCODER.encode(Body(scores, memoryview(cramjam.lz4.compress_block(batch)), figures)))


def unpack_body(body: bytes) -> Body:
    return _BODY.decode(body)


def unpack_batch(compressed: memoryview) -> memoryview:
    return memoryview(cramjam.lz4.decompress_block(compressed))


def describe(value: bytes | None) -> dict[str, Any]:
    """A record for people to read, with its payloads as sizes and without the deployment's key."""
    record = decode(value)
    if record is None:
        return {"record": "foreign", "size": len(value or b"")}
    fields = {name: field for name, field in msgspec.structs.asdict(record).items() if name != "key"}
    if isinstance(record, Commit) and record.progress:
        fields["progress"] = {"offsets": record.progress.offsets, "marks": record.progress.source_offsets}
    shown = {name: f"{len(field)} bytes" if isinstance(field, bytes) else field for name, field in fields.items()}
    shown = {_SHOWN_AS.get(name, name): field for name, field in shown.items()}
    return {"record": str(record.__struct_config__.tag).lower(), **msgspec.to_builtins(shown, str_keys=True)}
