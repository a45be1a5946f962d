"""Delimited files with a header, as spreadsheets and warehouses write them."""

import csv
import logging
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nextread.errors import UserError
from nextread.events.paths import wildcard
from nextread.events.records import NOT_UTF8

if TYPE_CHECKING:
    from nextread.offline.files.arrow import ArrowTable

_HEADER_LINES = 20  # a title or an export's notes may come first
_LINES_IN_A_CELL = 200
_FAULTY_BYTE = re.compile("[\udc80-\udcff]")
# Matches up to the first quote that opens a cell and is not closed at a cell's end. %b: what ends a cell.
_SOUND_QUOTES = rb'(?:[^"]++|(?<![^%b])"(?:[^"]++|"")*+"(?![^%b])|(?<=[^%b])")*+'

log = logging.getLogger(__name__)


class Header(NamedTuple):
    """The line of a delimited file that names its columns."""

    delimiter: str
    cells: list[str]
    columns: dict[str, int]  # the wanted names that it has
    end: int  # where the rows begin


@lru_cache(maxsize=1024)  # `Recommender.process` may be given one row a call
def column_key(name: str) -> str:
    """`Page URL`, `PAGE_URL`, `page.url` and `pageUrl` are one column."""
    return re.sub(r'[\s_".-]+', "", name.casefold())


def match_columns(path: Path | str, cells: list[str], wanted: Collection[str]) -> dict[str, int]:
    """The index of each wanted name that is there. An exact spelling goes before a loose one."""
    keys = list(map(column_key, cells))
    found = {}
    for name in wanted:
        names, key = (cells, name) if name in cells else (keys, column_key(name))
        if name not in cells and ("*" in key or "?" in key) and not name.endswith(".*"):
            key = next(filter(wildcard(key).match, keys), key)
        if names.count(key) > 1:
            raise UserError(f"{path} has two columns named {name}; remove or rename one")
        if key in names:
            found[name] = names.index(key)
    return found


def find_header(path: Path, block: bytes, wanted: Collection[str]) -> Header:
    """The early line, and the delimiter, that give the most wanted names; if none has any, the widest first line."""
    keys = set(map(column_key, wanted))
    best = None
    end = 0
    for number, line in enumerate(block[:200_000].splitlines(keepends=True)[:_HEADER_LINES]):
        end += len(line)
        text = line[:100_000].decode(errors="replace").strip("\r\n").replace("\0", "")
        for delimiter in ",\t;|":
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
            rank = len(keys.intersection(map(column_key, cells))), -number, len(cells)
            if best is None or rank > best[0]:
                best = rank, delimiter, cells, end
    assert best is not None
    return Header(best[1], best[2], match_columns(path, best[2], wanted), best[3])


def read_rows(
    path: Path, header: Header, first: bytes, blocks: Iterator[bytes]
) -> Iterator[tuple["ArrowTable", list[str]]]:
    """The wanted columns of each block, and the lines that do not fit the header."""
    rest = b""
    for block in _in_utf8(path, chain([first[header.end :]], blocks)):
        block = rest + block if rest else block
        end = _end_of_rows(block)
        block, rest = block[:end], block[end:]
        if block and not block.isspace():
            yield _parse(header, block)
    if rest.strip():
        yield _parse(header, rest)


def _in_utf8(path: Path, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Spreadsheets save in the code page of their language. In a file that is UTF-8, a faulty byte loses its cell."""
    encoding = None
    warned = False
    for block in blocks:
        if not block.isascii():
            encoding = encoding or _encoding_of(path, block)
            text = block.decode(encoding, errors="surrogateescape")
            try:
                block = text.encode()
            except UnicodeEncodeError:
                block = _FAULTY_BYTE.sub(NOT_UTF8, text).encode(errors="replace")
                if not warned:
                    log.warning("%s has cells that are not UTF-8, which cannot be used; save the file as UTF-8.", path)
                warned = True
        yield block


def _encoding_of(path: Path, block: bytes) -> str:
    in_utf8 = len(block.decode(errors="ignore").encode())
    in_ascii = len(block.decode("ascii", errors="ignore"))
    if len(block) - in_utf8 <= in_utf8 - in_ascii:  # most bytes past ASCII are UTF-8
        return "utf-8"
    import chardet

    sample = b"\n".join(line for line in block.splitlines() if not line.isascii())
    encoding = chardet.detect(sample, encoding_era=chardet.EncodingEra.MODERN_WEB)["encoding"] or "utf-8"
    log.warning("%s is not UTF-8, and is read as %s. If its letters look wrong, save it as UTF-8.", path, encoding)
    return encoding


def _end_of_rows(block: bytes) -> int:
    """Where to cut so as not to split a quoted cell that holds line breaks."""
    end = len(block)
    is_open = b'"' in block and block.count(b'"') % 2
    for _ in range(_LINES_IN_A_CELL):
        if not is_open:
            return end
        start = block.rfind(b"\n", 0, max(end - 1, 0)) + 1
        is_open = is_open ^ block.count(b'"', start, end) % 2
        end = start
    return len(block)


def _parse(header: Header, block: bytes) -> tuple["ArrowTable", list[str]]:
    sound = re.compile(_SOUND_QUOTES % ((re.escape(header.delimiter.encode()) + rb"\r\n",) * 3))
    # Tab-separated exports quote nothing, so a title may start with a quote; spreadsheets quote whole cells.
    quoted = b'"' in block and (header.delimiter != "\t" or bool(sound.fullmatch(block)))
    table, misfits = _read(header, block, quoted)
    if not quoted or (len(table) >= block.count(b"\n") + (block[-1:] != b"\n") and not misfits):
        return table, misfits
    # An open quote swallows the rows after it, so read again without its line.
    kept = []
    loose = []
    at = 0
    while (match := sound.match(block, at)) and match.end() < len(block):
        start = max(block.rfind(b"\n", at, match.end()) + 1, at)
        end = block.find(b"\n", match.end()) + 1 or len(block)
        is_open = block.count(b'"', start, end) % 2
        kept.append(block[at : start if is_open else end])
        loose += [block[start:end].decode().strip()] * is_open
        at = end
    if loose:
        table, misfits = _read(header, b"".join([*kept, block[at:], b"\n"]), quoted)
    return table, misfits + loose


def _read(header: Header, block: bytes, quoted: bool) -> tuple["ArrowTable", list[str]]:
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    from nextread.offline.files.arrow import ArrowTable

    misfits: list[str] = []

    def note(row: Any) -> str:
        misfits.extend(line for line in row.text.splitlines() if line.strip(f" {header.delimiter}"))
        return "skip"

    names = [str(index) for index in range(len(header.cells))]
    used = [names[index] for index in sorted(set(header.columns.values()))]
    table = arrow_csv.read_csv(
        pa.py_buffer(block),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
        arrow_csv.ParseOptions(
            delimiter=header.delimiter,
            quote_char='"' if quoted else False,
            newlines_in_values=quoted,
            invalid_row_handler=note,
        ),
        arrow_csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(used, pa.string()),
            include_columns=used,
            null_values=["", "\\N", "NULL"],
            strings_can_be_null=True,
        ),
    )
    rows = ArrowTable({name: table[names[index]] for name, index in header.columns.items()}, len(table))
    return rows.without_blank_rows(), misfits
