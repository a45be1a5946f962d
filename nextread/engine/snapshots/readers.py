"""Readers and their keys as parts of a snapshot.

In the shared snapshot, sites and articles have that snapshot's numbers. A partition's snapshot may be loaded into any
engine, so there each part names its articles.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextread.engine.readers.consent import Consent
from nextread.engine.readers.dedup import Dedup
from nextread.engine.readers.sessions import ITEMS, LENGTH, restore_readers
from nextread.engine.state import State
from nextread.events.stored_rows import conform
from nextread.kernels.jit import kernel
from nextread.kernels.pools import KeyIndex, add_key, blocks
from nextread.kernels.structs import Ints, Longs, Records
from nextread.store.block import MOST_PASSES, PASS_BITS

Fields = dict[str, Any]


def save_readers(state: State, slots: Longs) -> Fields:
    readers = state.readers
    rows = readers.rows.take(slots)
    trails = blocks(state.arena, rows["trail"], rows["size"])
    passed = blocks(state.arena, rows["passed"], rows["passed_size"])
    rows["trail"] = 0
    rows["passed"] = 0
    lists = readers.lists[rows["lists"][rows["lists"] > 0]]
    return {
        "keys": readers.index.links["key"][slots],
        "rows": rows,
        "trails": trails,
        "passed": passed,
        "list_lengths": lists[:, :, LENGTH].copy(),
        "list_items": lists[:, :, ITEMS:].copy(),
    }


def load_readers(
    state: State,
    saved_models: list[str],
    *,
    keys: Longs,
    rows: Records,
    trails: Ints,
    list_lengths: Ints,
    list_items: Ints,
    passed: Ints | None = None,
) -> None:
    readers = state.readers
    slots = np.empty(len(keys), np.int64)
    passed = trails[:0] if passed is None else passed
    restore_readers(readers, keys, conform(rows, readers.rows.dtype), trails, passed, slots)
    opened = readers.rows["lists"][slots[rows["lists"] > 0]]
    top = min(list_items.shape[2], state.top)
    for model, name in enumerate(state.sites.model_names):
        if name in saved_models:
            saved = saved_models.index(name)
            readers.lists[opened, model, LENGTH] = np.minimum(list_lengths[:, saved], top)
            readers.lists[opened, model, ITEMS : ITEMS + top] = list_items[:, saved, :top]


def take_readers(fields: Fields, taken: NDArray[np.bool_]) -> Fields:
    """Some of the saved readers."""
    rows = fields["rows"]
    with_lists = taken[rows["lists"] > 0]
    return {
        "keys": fields["keys"][taken],
        "rows": rows.compress(taken),
        "trails": fields["trails"][taken.repeat(rows["size"])],
        "passed": fields["passed"][taken.repeat(rows["passed_size"])],
        "list_lengths": fields["list_lengths"][with_lists],
        "list_items": fields["list_items"][with_lists],
    }


def name_articles(fields: Fields, names: Sequence[str], sites: Records) -> Fields:
    """Number the articles of saved readers afresh, and add the name and site that each had under its old number."""
    is_used = np.zeros(len(names), np.bool_)
    for articles in (fields["trails"], fields["passed"] >> PASS_BITS, fields["list_items"], fields["rows"]["clicked"]):
        is_used[articles] = True
    used = is_used.nonzero()[0]
    codes = np.zeros(len(names), np.int32)
    codes[used] = np.arange(len(used))
    return _renumbered(fields, codes) | {"names": [names[each] for each in used.tolist()], "sites": sites[used]}


def number_articles(fields: Fields, site_numbers: Ints, find: Callable[[int, str], int]) -> Fields:
    """Undo `name_articles` for another engine. Readers of a site that it lacks are left out."""
    pairs = zip(site_numbers[fields["sites"]].tolist(), fields["names"], strict=True)
    numbers = np.array([find(site, name) for site, name in pairs], np.int32)
    rows = fields["rows"]
    rows["site"] = site_numbers[rows["site"]]
    return _renumbered(take_readers(fields, rows["site"] > 0), numbers)


def _renumbered(fields: Fields, numbers: Ints) -> Fields:
    rows = fields["rows"]
    rows["clicked"] = numbers[rows["clicked"]]
    passed = numbers[fields["passed"] >> PASS_BITS]
    return fields | {
        "trails": numbers[fields["trails"]],
        "passed": (passed << PASS_BITS | fields["passed"] & MOST_PASSES) * (passed > 0),
        "list_items": numbers[fields["list_items"]],
    }


def save_keyed(name: str, keyed: Dedup | Consent, slots: Longs) -> Fields:
    return {"name": name, "keys": keyed.index.links["key"][slots], "rows": keyed.rows.take(slots)}


def load_keyed(keyed: Dedup | Consent, keys: Longs, rows: Records) -> None:
    slots = np.empty(len(keys), np.int64)
    _add_keys(keyed.index, keys, slots)
    keyed.rows[slots] = conform(rows, keyed.rows.dtype)


@kernel
def _add_keys(index: KeyIndex, keys: Longs, slots: Longs) -> None:
    for at in range(len(keys)):
        slots[at] = add_key(index, keys[at])
