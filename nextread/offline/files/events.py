"""A file's events, decoded; or the reason why it holds none, with the likely format."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from nextread.config.settings import Settings
from nextread.errors import UserError
from nextread.events.decode import Decoded, Decoder
from nextread.events.format import Format
from nextread.events.guess import GUESS_RECORDS, format_advice
from nextread.events.paths import parse_path
from nextread.events.records import shown
from nextread.offline.files.blocks import NotEvents, opened
from nextread.offline.files.delimited import column_key
from nextread.offline.files.memory import Records, read_memory
from nextread.offline.files.parts import Part, read_contents
from nextread.offline.files.spellings import with_dates_ordered, with_keys_matched

_DOUBTFUL_RECORDS = 50_000
_OWN_FORMAT = "rename the columns, or map them under [formats.NAME] in the config and pass --format NAME"
_SEE_FORMATS = "mend the file, or map its fields under [formats.NAME] in the config and pass --format NAME"


def _read_parts(path: Path, raw: BinaryIO, format: Format) -> Iterator[Part]:
    """Raises `NotEvents` for a table that lacks the format's columns."""
    headless = bool(format.mapping.columns) or format.preset == "plista"
    wanted = dict.fromkeys(format.names + format.all_paths)
    columns, parts = read_contents(path, raw, wanted, headless=headless)
    if columns is None:
        return with_keys_matched(parts, wanted)
    return _of_table(parts, columns, format, str(path), "its first line has")


def read_given(events: Records, format: Format) -> Iterator[Part]:
    """The parts of events that are in memory. Raises `NotEvents` for a table that lacks the format's columns."""
    columns, parts = read_memory("events", events, format.names + format.all_paths)
    if columns is None:
        return parts
    try:
        return _of_table(parts, columns, format, "`events`", "it has")
    except NotEvents as error:
        raise NotEvents(f"{error}; rename the columns, or set `format`, which is {format.name!r}") from None


def _of_table(
    parts: Iterator[Part], columns: Sequence[str], format: Format, origin: str, it_has: str
) -> Iterator[Part]:
    """Check that a table has the format's columns, and read its dates in the order that they show."""
    for paths in (format.paths["article"] + format.paths["url"], format.paths["ts"]):
        if not _has_any(columns, paths):
            wanted = " or ".join(dict.fromkeys(parse_path(each)[0].key for each in paths)) or "for the time"
            raise NotEvents(f"{origin} has no column {wanted}; {it_has} {shown(', '.join(columns), 200)}")
    return with_dates_ordered(parts, format.paths["ts"] + format.paths["received"], format.time_style.order)


def decode_file(path: Path, raw: BinaryIO, decoder: Decoder, settings: Settings) -> Iterator[tuple[Part, Decoded]]:
    """Raises `NotEvents`, before it gives anything, if the file is not in the decoder's format."""
    try:
        parts = _read_parts(path, raw, decoder.format)
    except NotEvents as error:
        raise NotEvents(f"{error}; {_file_advice(path, settings) or _OWN_FORMAT}") from None
    doubtful: list[tuple[Part, Decoded]] | None = []  # the file's start, for as long as all of it is faulty
    for part in parts:
        decoded = part.decode(decoder)
        if doubtful is None:
            yield part, decoded
            continue
        doubtful.append((part, decoded))
        if len(decoded.rejected) < part.size():
            if not len(decoded.views) and (advice := _file_advice(path, settings)):
                raise NotEvents(f"{path} holds no views in the format {decoder.format.name}; {advice}")
            yield from doubtful
            doubtful = None
        elif sum(each.size() for each, _ in doubtful) > _DOUBTFUL_RECORDS:
            break
    faults = [fault for _, decoded in doubtful or () for fault in decoded.rejected]
    if faults:
        problem = f"{path}: none of its first {len(faults):,} records is an event in the format {decoder.format.name}"
        raise NotEvents(f"{problem} (in the first, {faults[0].detail}); {_file_advice(path, settings) or _SEE_FORMATS}")


def _file_advice(path: Path, settings: Settings) -> str:
    """A clause that names the format which the file seems to have, if that is not the one set."""

    def sample(decoder: Decoder) -> Decoded | None:
        try:
            with opened(path) as raw:
                part = next(_read_parts(path, raw, decoder.format), None)
        except UserError:
            return None
        return part._replace(lines=part.lines[:GUESS_RECORDS]).decode(decoder) if part else None

    return format_advice(settings, sample) if path.is_file() else ""  # a pipe cannot be read again


def _has_any(columns: Sequence[str], paths: Sequence[str]) -> bool:
    names = (name for path in paths for name in (path, parse_path(path)[0].key))
    return not set(map(column_key, columns)).isdisjoint(map(column_key, names))
