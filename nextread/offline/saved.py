"""The file of `Recommender.save`: a zip archive of JSON, MessagePack and plain arrays, with no pickle."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from nextread.config.settings import Settings
from nextread.disk import whole_file
from nextread.durations import decode_duration
from nextread.errors import UserError

VERSION = 1
_MANIFEST = "nextread.json"
_LEFT_OUT = ("kafka", "http")  # they hold the secrets, and a recommender uses neither


class _Manifest(msgspec.Struct):
    version: int
    settings: msgspec.Raw = msgspec.Raw(b"{}")


def write_saved(path: Path, settings: Settings, sections: dict[str, Iterable[bytes]]) -> None:
    """`path` is replaced only by a whole file, which only its owner can read."""
    kept = {name: value for name, value in msgspec.structs.asdict(settings).items() if name not in _LEFT_OUT}
    manifest = _Manifest(VERSION, msgspec.Raw(msgspec.json.encode(kept, enc_hook=str)))
    try:
        with whole_file(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(_MANIFEST, msgspec.json.encode(manifest))
            for section, chunks in sections.items():
                for number, chunk in enumerate(chunks):
                    archive.writestr(f"{section}/{number}", chunk)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None


class Saved:
    """An open file from `write_saved`."""

    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        if _MANIFEST not in archive.namelist():
            raise zipfile.BadZipFile("it has no manifest")
        manifest = msgspec.json.decode(archive.read(_MANIFEST), type=_Manifest)
        if manifest.version > VERSION:
            raise UserError(f"{path} has format {manifest.version}, and this nextread reads {VERSION}; upgrade it.")
        self._archive = archive
        self.settings = msgspec.json.decode(manifest.settings, type=Settings, dec_hook=decode_duration)

    def chunks(self, section: str) -> Iterator[bytes]:
        return (self._archive.read(name) for name in self._archive.namelist() if name.startswith(f"{section}/"))


@contextmanager
def open_saved(path: Path) -> Iterator[Saved]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield Saved(path, archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, msgspec.DecodeError) as error:
        raise UserError(f"{path} is damaged, or was not written by `Recommender.save`: {error}.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
