"""Makes a snapshot of all readers fit a deployment with any number of partitions."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from nextread.engine.readers.dedup import belong_to
from nextread.engine.snapshots.chunks import from_chunks, to_chunks
from nextread.engine.snapshots.readers import Fields, name_articles, take_readers
from nextread.kernels.structs import Longs

Placed = tuple[int | None, str, Fields]
"""A part, after the partition into whose snapshot it goes; None for the shared one."""


def repartition(chunks: Iterable[bytes], old: int, new: int, *, apart: bool) -> Iterator[tuple[int | None, bytes]]:
    """Move the readers from `old` partitions to `new`. With `apart`, each partition gets a snapshot of its own."""
    parts = _moved(from_chunks(chunks), old, new)
    placed = _Splitter(new).split(parts) if apart else ((None, kind, fields) for kind, fields in parts)
    return ((partition, chunk) for partition, *part in placed for chunk in to_chunks([part]))


def _moved(parts: Iterable[tuple[str, Fields]], old: int, new: int) -> Iterator[tuple[str, Fields]]:
    sessions: list[tuple[Longs, Longs]] = []  # the keys and new partitions of the readers who have an open one
    for kind, fields in parts:
        if old == new:
            pass
        elif kind == "site":
            fields["clocks_ms"] = np.full(new, fields["clocks_ms"].max(initial=0))
        elif kind == "readers":
            fields = _move_readers(fields, old, new)
            is_open = fields["rows"]["lists"] > 0
            sessions.append((fields["keys"][is_open], fields["rows"]["partition"][is_open]))
        elif kind == "keyed" and fields["name"] == "repeats":
            _move_repeats(fields, sessions)
        yield kind, fields


def _move_readers(fields: Fields, old: int, new: int) -> Fields:
    """Format 1 kept no `reader_key`. Such a reader is left out, unless their old partition tells the new."""
    rows = fields["rows"]
    if old % new == 0:
        rows["partition"] %= new
        return fields
    rows["partition"] = rows["reader_key"] % np.uint64(new)
    return take_readers(fields, rows["reader_key"] > 0)


def _move_repeats(fields: Fields, sessions: list[tuple[Longs, Longs]]) -> None:
    """A key goes with its reader. One that has none is shared, for the hour that it may still last."""
    rows = fields["rows"]
    by_reader = np.argsort(rows["reader"])
    readers = rows["reader"][by_reader]
    partitions = np.full(len(rows), -1)
    for keys, theirs in filter(lambda each: len(each[0]), sessions):
        by_key = np.argsort(keys)
        nearest = by_key[np.searchsorted(keys[by_key], readers).clip(max=len(keys) - 1)]
        found = keys[nearest] == readers
        partitions[by_reader[found]] = theirs[nearest[found]]
    rows["partition"] = partitions.clip(min=0)
    rows["hours"] = np.maximum(rows["hours"], partitions < 0)


def _take_keys(fields: Fields, taken: NDArray[np.bool_]) -> Fields:
    return fields | {"keys": fields["keys"][taken], "rows": fields["rows"].compress(taken)}


class _Splitter:
    """Gives each partition the parts that `Partitions.save` would."""

    def __init__(self, partitions: int) -> None:
        self._partitions = range(partitions)
        self._model_names: list[str] = []
        self._sites: list[Fields] = []
        self._names: list[str] = []
        self._article_sites = np.zeros(0, np.int32)
        self._has_begun = False

    def split(self, parts: Iterable[tuple[str, Fields]]) -> Iterator[Placed]:
        for kind, fields in parts:
            if kind == "readers":
                yield from self._begin()
                for partition in self._partitions:
                    own = take_readers(fields, fields["rows"]["partition"] == partition)
                    yield partition, kind, name_articles(own, self._names, self._article_sites)
            elif kind == "keyed" and fields["name"] == "repeats":
                yield from self._begin()
                yield None, kind, _take_keys(fields, ~belong_to(fields["rows"], self._partitions))
                for partition in self._partitions:
                    yield partition, kind, _take_keys(fields, belong_to(fields["rows"], [partition]))
            else:
                self._note(kind, fields)
                yield None, kind, fields
        yield from self._begin()

    def _note(self, kind: str, fields: Fields) -> None:
        if kind == "contents":
            fields["left_out"] = list(self._partitions)
            fields["needs"]["readers"] = 0
            self._model_names = fields["model_names"]
            self._names = [""] * fields["needs"]["articles"]
            self._article_sites = np.zeros(len(self._names), np.int32)
        elif kind == "site":
            self._sites.append(fields)
        elif kind == "articles":
            self._article_sites[fields["numbers"]] = fields["sites"]
            for number, name in zip(fields["numbers"].tolist(), fields["names"], strict=True):
                self._names[number] = name

    def _begin(self) -> Iterator[Placed]:
        for partition in () if self._has_begun else self._partitions:
            sites = {
                each["name"]: (each["site"], int(each["clocks_ms"][partition : partition + 1].sum()))
                for each in self._sites
            }
            yield partition, "partition", {"model_names": self._model_names, "sites": sites}
        self._has_begun = True
