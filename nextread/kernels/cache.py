"""Where compiled kernels are kept.

Numba watches only a kernel's own file, but a kernel also holds the code, constants and structs that it imports. So each
module's kernels get a folder that is named after the module's source and after all that it imports, directly or not.
"""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

_OUR_ROOT = Path(__file__).resolve().parents[2]
# Parsing every file would add a fifth of a second to each start.
_IMPORT = re.compile(r"^[ \t]*(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


@contextmanager
def cache_for(*definitions: Callable[..., Any]) -> Iterator[None]:
    """What numba compiles meanwhile is cached until any source behind these functions or classes changes."""
    files = set[Path]().union(*(source_files(definition.__module__) for definition in definitions))
    digest = hashlib.sha256(b"".join(sorted(map(_checksum, files))))
    digest.update(os.environ.get("NUMBA_BOUNDSCHECK", "").encode())  # numba itself would reuse unchecked code
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_home() / digest.hexdigest()[:16])
    try:
        yield
    finally:
        numba.config.CACHE_DIR = users_folder


def is_cached(function: Callable[..., Any], *definitions: Callable[..., Any]) -> bool:
    """Whether the cache holds what was compiled of a plain function under `cache_for(function, *definitions)`."""
    with cache_for(function, *definitions):
        return bool(FunctionCache(function)._cache_file._load_index())


@cache
def source_files(module: str) -> frozenset[Path]:
    """A module's file, and those of nextread and of its own package that it imports, directly or not."""
    file = Path(sys.modules[module].__file__ or "").resolve()
    depth = module.count(".") + (file.name == "__init__.py")
    roots = {"nextread": _OUR_ROOT, module.partition(".")[0]: file.parents[depth]}
    found = set[Path]()
    waiting = [file]
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting += _imported_files(file, tuple(roots.items()))
    return frozenset(found)


@cache
def _imported_files(file: Path, roots: tuple[tuple[str, Path], ...]) -> list[Path]:
    """`roots` gives the folder above each top-level package that counts."""
    stems = []
    for name in _imported_names(file.read_text(encoding="utf-8")):
        level = len(name) - len(name.lstrip("."))
        parts = name[level:].split(".")
        folder = file.parents[level - 1] if level else dict(roots).get(parts[0])
        if folder:
            stems.append(os.path.join(folder, *parts))
    return [Path(stem + end) for stem in stems for end in (".py", "/__init__.py") if os.path.isfile(stem + end)]


def _imported_names(source: str) -> Iterator[str]:
    """Every dotted name that may be a module: `from a import b` gives `a` and `a.b`."""
    for package, listed in _IMPORT.findall(source):
        names = re.findall(r"[\w.]+", listed)
        if package:
            yield package
            separator = "" if package.endswith(".") else "."
            names = [package + separator + name for name in names]
        yield from names


@cache
def _checksum(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest()


def _home() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("NUMBA_CACHE_DIR") or caches / "nextread" / "kernels")
