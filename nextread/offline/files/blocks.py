"""Files and folders as blocks of whole lines in UTF-8, whatever their compression."""

import codecs
import json
import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, BinaryIO

from xopen import xopen

from nextread.errors import UserError
from nextread.events.records import MAX_RECORD_BYTES

BLOCK_BYTES = 2 * 1024 * 1024


class NotEvents(UserError):
    """A file holds something else than the format's events."""


def find_files(paths: Iterable[Path | str]) -> dict[Path, bool]:
    """Each file once, in the order given, and whether it was named itself rather than found in a folder."""
    found: dict[Path, tuple[Path, bool]] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise UserError(f"{path}: there is no such file or folder")
        files = [path]
        if path.is_dir():
            # Exports leave markers such as _SUCCESS and .part-0.crc.
            visible = (f for f in path.rglob("*") if not any(p[0] in "._" for p in f.relative_to(path).parts))
            files = sorted(filter(Path.is_file, visible))
            if not files:
                raise UserError(f"{path}: the folder holds no files")
        for file in files:
            found.setdefault(file.resolve(), (file, file is path))
    return dict(found.values())


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """The file's own bytes. Any failure to read or unpack them becomes a message that names it."""
    try:
        with path.open("rb") as raw:
            yield raw
    except UnicodeError:
        raise NotEvents(f"{path} is not text in UTF-8 or UTF-16, nor Parquet") from None
    except Exception as error:
        # Each codec has an error of its own, and which codecs xopen uses depends on the platform.
        codec = any(name in type(error).__name__ for name in ("Isal", "Zstd")) or type(error).__name__ == "error"
        if codec or isinstance(error, EOFError | zlib.error | lzma.LZMAError | zipfile.BadZipFile):
            raise UserError(f"{path} is damaged or cut short: {error}") from None
        if isinstance(error, OSError):
            raise UserError(f"{path} cannot be read: {error.strerror or error}") from None
        raise


def read_blocks(path: Path, raw: BinaryIO) -> Iterator[bytes]:
    """Whole lines, about `BLOCK_BYTES` at a time."""
    with ExitStack() as stack:
        file: IO[bytes]
        if starts_with(raw, b"PK\3\4"):
            archive = stack.enter_context(zipfile.ZipFile(raw))
            names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            if len(names) != 1:
                raise NotEvents(f"{path} is a workbook or an archive of several files; save it as CSV, or unpack it")
            file = stack.enter_context(archive.open(names[0]))
        else:
            file = stack.enter_context(xopen(raw, "rb", threads=0))
        head = file.read(BLOCK_BYTES)
        encoding = json.detect_encoding(head)  # by the byte-order mark, or the zeros of UTF-16
        chunks = _chunks(head, file)
        if encoding.startswith(("utf-16", "utf-32")):
            chunks = map(str.encode, codecs.iterdecode(chunks, encoding))
        yield from _whole_lines(chunks)


def starts_with(raw: BinaryIO, magic: bytes) -> bool:
    return bool(raw.peek(len(magic)).startswith(magic))  # type: ignore[attr-defined]


def _chunks(head: bytes, file: IO[bytes]) -> Iterator[bytes]:
    yield head.removeprefix(codecs.BOM_UTF8)
    yield from iter(lambda: file.read(BLOCK_BYTES), b"")


def _whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    is_array = None
    for chunk in chunks:
        if is_array is None:
            is_array = chunk.lstrip()[:1] == b"["
        if is_array:  # one JSON array may be a single line
            yield chunk
            continue
        end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r") + 1
        if end:
            yield b"".join((rest, memoryview(chunk)[:end]))
            rest = chunk[end:]
        elif len(rest) <= MAX_RECORD_BYTES:  # of a line past the limit, no more is held than will get it rejected
            rest += chunk
    if rest:
        yield rest
