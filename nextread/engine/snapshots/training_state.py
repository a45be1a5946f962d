"""What `blend` holds beyond its saved weights: all embeddings, the optimiser, and lists that wait for an outcome.

A worker that restarts does without these, and its lists then differ a little. A saved `Recommender` must go on exactly,
so it keeps a copy of the model's own memory. The copy means something only to the code that made it. Other versions
pass it over, and start from the weights as a worker does.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextread.engine.readers.sessions import TICKET
from nextread.engine.snapshots.chunks import from_chunks, to_chunks
from nextread.engine.state import State
from nextread.kernels.cache import source_files
from nextread.kernels.structs import Struct
from nextread.models.blend.clicks.stage import ClickStage
from nextread.models.blend.model import Blend

_PAGE_BYTES = 4096
_PAGES_AT_ONCE = 4096


def save_training_state(state: State) -> Iterator[bytes]:
    return to_chunks(_parts(state))


def load_training_state(state: State, chunks: Iterable[bytes]) -> None:
    """`state` has had the snapshot and the weights of the same moment."""
    parts = from_chunks(chunks)
    if next(parts, None) != _code_version():
        return
    state.readers.lists[_open_lists(state), :, TICKET] = next(parts)
    fields = _fields(state)
    for kind, path, *values in parts:
        owner, name = fields[path]
        if kind == "number":
            setattr(owner, name, *values)
        elif kind == "pages":
            numbers, contents = values
            _pages(getattr(owner, name))[0][numbers] = contents
        else:
            _pages(getattr(owner, name))[1][:] = values[0]


def _parts(state: State) -> Iterator[Any]:
    if not (fields := _fields(state)):
        return
    yield _code_version()
    yield state.readers.lists[_open_lists(state), :, TICKET]
    for path, (owner, name) in fields.items():
        value = getattr(owner, name)
        if not isinstance(value, np.ndarray):
            yield "number", path, value
            continue
        pages, rest = _pages(value)
        for start in range(0, len(pages), _PAGES_AT_ONCE):
            # Arrays are reserved at the size of their cap, so most of their pages were never written.
            numbers = start + np.flatnonzero(pages[start : start + _PAGES_AT_ONCE].max(axis=1))
            if len(numbers):
                yield "pages", path, numbers, pages[numbers]
        yield "rest", path, rest


def _code_version() -> str:
    sources = sorted(file.read_bytes() for file in source_files(Blend.__module__))
    return hashlib.sha256(b"".join(sources)).hexdigest()


def _fields(state: State) -> dict[str, tuple[Struct, str]]:
    """The owner and name of each number and array of every `blend`, but for those that snapshots hold."""
    found = {}
    waiting: list[tuple[str, Struct]] = [
        (name, model)
        for name, model in zip(state.sites.model_names, state.models, strict=True)
        if isinstance(model, Blend)
    ]
    while waiting:
        path, owner = waiting.pop()
        for name in owner._numba_type_.fields:
            value = getattr(owner, name)
            if not isinstance(value, Struct):
                found[f"{path}.{name}"] = owner, name
            elif type(value).__module__.startswith("nextread.models.") and not isinstance(value, ClickStage):
                waiting.append((f"{path}.{name}", value))
    return found


def _pages(array: NDArray[Any]) -> tuple[NDArray[np.uint64], NDArray[np.uint8]]:
    """An array's memory, as whole pages and the bytes that are left."""
    memory = array.reshape(-1).view(np.uint8)
    end = len(memory) - len(memory) % _PAGE_BYTES
    return memory[:end].view(np.uint64).reshape(-1, _PAGE_BYTES // 8), memory[end:]


def _open_lists(state: State) -> NDArray[np.int32]:
    """Where each open session's last lists are, in the order of the readers' keys, which a snapshot keeps."""
    readers = state.readers
    slots = readers.index.used()
    places: NDArray[np.int32] = readers.rows["lists"][slots[readers.index.links["key"][slots].argsort()]]
    return places[places > 0]
