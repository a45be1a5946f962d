"""What kind of file a file is, and its records a part at a time."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from nextread.errors import UserError
from nextread.events.decode import Decoded, Decoder
from nextread.events.records import JSON_ERRORS, Rejection, shown
from nextread.events.table import Table
from nextread.offline.files.blocks import read_blocks, starts_with
from nextread.offline.files.delimited import find_header, read_rows

_LINES_AT_ONCE = 2048


class Part(NamedTuple):
    """Some of a file's records: lines still to be parsed, or the rows of a table and the lines that did not fit it."""

    lines: Sequence[bytes] = ()
    table: Table | None = None
    misfits: Sequence[str] = ()

    def size(self) -> int:
        return len(self.lines) if self.table is None else len(self.table) + len(self.misfits)

    def decode(self, decoder: Decoder) -> Decoded:
        if self.table is None:
            return decoder.decode(self.lines)
        decoded = decoder.interpret(self.table, [])
        for index, line in enumerate(self.misfits, len(self.table)):
            detail = f"the row {shown(line)} has more or fewer cells than the header, or an open quote"
            decoded.rejected.append(Rejection(index, "bad_row", detail))
        return decoded


class Contents(NamedTuple):
    """The columns of a file or table, and its records a part at a time."""

    columns: list[str] | None  # as the header names them; None for a file of lines
    parts: Iterator[Part]


def read_contents(path: Path, raw: BinaryIO, wanted: Collection[str], *, headless: bool = False) -> Contents:
    """`wanted` are the columns to read. `headless` allows lines that are neither JSON nor under a header."""
    if starts_with(raw, b"PAR1"):
        from nextread.offline.files.arrow import read_parquet

        names, tables = read_parquet(path, raw, wanted)
        return Contents(names, (Part(table=table) for table in tables))
    blocks = read_blocks(path, raw)
    first = next((block for block in blocks if block.strip()), b"")
    start = first[:4096].lstrip()
    if start[:1] == b"[" or start.splitlines()[:1] == [b"{"]:
        return Contents(None, _parts(_json_values(path, b"".join(chain([first], blocks)))))
    if first and start[:1] != b"{":
        header = find_header(path, first, wanted)
        is_json = b"\n{" in first[:100_000]
        if len(header.columns) > (2 if headless else is_json) or not (headless or is_json):
            rows = read_rows(path, header, first, blocks) if header.columns else iter(())
            return Contents(header.cells, (Part(table=table, misfits=misfits) for table, misfits in rows))
    lines = (_lines(block) for block in chain([first], blocks))
    return Contents(None, chain.from_iterable(map(_parts, lines)))


def _lines(block: bytes) -> list[bytes]:
    lines = block.split(b"\n") if b"\n" in block else block.split(b"\r")
    return list(filter(bytes.strip, lines))


def _parts(lines: Sequence[bytes]) -> Iterator[Part]:
    return (Part(lines[start : start + _LINES_AT_ONCE]) for start in range(0, len(lines), _LINES_AT_ONCE))


def _json_values(path: Path, text: bytes) -> list[bytes]:
    """The entries of a JSON array, or objects that each span several lines."""
    try:
        if text.lstrip()[:1] == b"[":
            return list(map(bytes, msgspec.json.decode(text, type=list[msgspec.Raw])))
        return list(map(bytes, msgspec.json.Decoder(msgspec.Raw).decode_lines(text)))
    except JSON_ERRORS as error:
        raise UserError(f"{path} is not valid JSON ({error}); write one event on each line") from None
