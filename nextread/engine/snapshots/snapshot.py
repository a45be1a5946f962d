"""The engine's state as a stream of (kind, ...) parts, and back.

Sites and articles keep their numbers. Counts are saved by relation and window, and lists by model, so an engine with
other models takes what applies to it.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from nextread.engine.article_index import ArticleIndex
from nextread.engine.catalogue import Catalogue
from nextread.engine.metrics.experiments import Experiments
from nextread.engine.readers.sessions import ITEMS, LENGTH, TICKET, restore_readers
from nextread.engine.state import State
from nextread.errors import UserError
from nextread.kernels.jit import kernel
from nextread.kernels.pools import KeyIndex, add_key, blocks, resize
from nextread.kernels.structs import Ints, Longs, Records
from nextread.store.cells import OWNER, TARGET
from nextread.store.windows import SLICES, Lane, Table, restore_slice

_ROWS_A_PART = 100_000
_LEARNED_OF_ARTICLES = ("first_ms", "last_ms", "reader_count", "described")


def _in_parts(slots: Longs) -> list[Longs]:
    return [slots[start : start + _ROWS_A_PART] for start in range(0, len(slots), _ROWS_A_PART)]


def lanes_of(state: State) -> dict[Lane, list[tuple[Table, int]]]:
    lanes: dict[Lane, list[tuple[Table, int]]] = {}
    for table in state.counts.tables.values():
        for index, lane in enumerate(table.layout):
            lanes.setdefault(lane, []).append((table, index))
    return lanes


def slices_of(table: Table, site: int, lane: int) -> Iterator[tuple[int, Ints]]:
    """Yield the number of each slice that holds anything, and its (row, target, amount) triples."""
    newest, counts = int(table.heads[site, lane]["number"]), table.cells.counts
    for place, (start, size, _) in enumerate(table.slices[site, lane].tolist()):
        if size:
            cells, amounts = table.cells.arena.ints[start : start + 2 * size].reshape(-1, 2).T
            yield (
                newest - (newest - place) % SLICES,
                np.column_stack((counts[cells, OWNER], counts[cells, TARGET], amounts)),
            )


class Snapshots:
    def __init__(self, state: State, directory: ArticleIndex, catalogue: Catalogue, experiments: Experiments) -> None:
        self._state, self._directory, self._catalogue, self._experiments = state, directory, catalogue, experiments

    def save(self) -> Iterator[tuple[Any, ...]]:
        state, sites, readers, lanes = self._state, self._state.sites, self._state.readers, lanes_of(self._state)
        needs = {
            "sites": max(sites.numbers.values(), default=0),
            "articles": len(self._directory.names),
            "readers": max(len(keyed.index.slots) for keyed in (readers, state.repeats, state.consent)),
        }
        yield (
            "contents",
            needs,
            [[*map(int, lane)] for lane in lanes],
            sites.model_names,
            readers.sessions,
        )
        yield from (("catalogue", chunk) for chunk in self._catalogue.save())
        yield from (("experiments", chunk) for chunk in self._experiments.save())
        for name, site in sites.numbers.items():
            clocks_ms = np.trim_zeros(sites.clocks_ms[site], "b")
            yield "site", name, site, int(sites.rows["clock_ms"][site]), clocks_ms, state.articles.recent[site]
        for numbers in _in_parts(self._directory.used()):
            rows = state.articles.rows[numbers]
            waiting = rows["reader_count"] * (rows["readers"] > 0)
            names = [self._directory.names[number] for number in numbers.tolist()]
            learned = {field: rows[field] for field in _LEARNED_OF_ARTICLES}
            yield (
                "articles",
                numbers,
                rows["site"],
                names,
                learned,
                waiting,
                blocks(state.arena, rows["readers"], waiting),
            )
        for counted, [(table, lane), *_] in lanes.items():
            for site in sites.numbers.values():
                if slices := list(slices_of(table, site, lane)):
                    sizes = [(number, len(triples)) for number, triples in slices]
                    yield (
                        "counts",
                        [*map(int, counted)],
                        site,
                        sizes,
                        np.concatenate([each for _, each in slices]),
                    )
        for slots in _in_parts(readers.index.used()):
            rows = readers.rows.take(slots)
            trails, lists = blocks(state.arena, rows["trail"], rows["size"]), rows["lists"][rows["lists"] > 0]
            rows["trail"] = 0
            yield "readers", readers.index.links["key"][slots], rows, trails, readers.lists[lists]
        for name, keyed in (("repeats", state.repeats), ("consent", state.consent)):
            for slots in _in_parts(keyed.index.used()):
                yield "keyed", name, keyed.index.links["key"][slots], keyed.rows.take(slots)
        for name, model in zip(sites.model_names, state.models, strict=True):
            yield from (("model", name, part) for part in model.save())

    def load(self, parts: Iterable[Any]) -> list[str]:
        """Fill a new engine. Return what starts empty."""
        self._lanes, self._notes = lanes_of(self._state), list[str]()
        for kind, *fields in parts:
            getattr(self, f"_load_{kind}")(*fields)
        return self._notes

    def _load_contents(
        self, needs: dict[str, int], lanes: list[list[int]], model_names: list[str], sessions: int
    ) -> None:
        state = self._state
        for name, rows in (
            ("sites", state.sites.rows),
            ("articles", state.articles.rows),
            ("readers", state.readers.rows),
        ):
            if needs[name] >= len(rows):
                raise UserError(f"The stored state holds {needs[name]:,} {name}. Raise limits.{name} to at least that.")
        self._saved_models, state.readers.sessions = model_names, sessions
        saved = set(map(tuple, lanes))
        if missing := [str(lane) for lane in self._lanes if lane not in saved]:
            self._notes.append(f"These counts were not kept before, so they start empty: {', '.join(missing)}.")
        for name, model in zip(state.sites.model_names, state.models, strict=True):
            if model.hooks.learn and name not in model_names:
                self._notes.append(f"The model {name} did not run before, so it starts empty.")

    def _load_catalogue(self, chunk: bytes) -> None:
        self._catalogue.load(chunk)

    def _load_experiments(self, chunk: bytes) -> None:
        self._experiments.load(chunk)

    def _load_site(self, name: str, site: int, clock_ms: int, clocks_ms: Longs, recent: Ints) -> None:
        sites = self._state.sites
        sites.open(name, site)
        sites.rows["clock_ms"][site], sites.clocks_ms[site, : len(clocks_ms)] = clock_ms, clocks_ms
        self._state.articles.recent[site] = recent
        for table in self._state.counts.tables.values():
            restore_slice(table, site, clock_ms, 0, 0, np.zeros(0, np.int32))

    def _load_articles(
        self, numbers: Longs, sites: Ints, names: list[str], learned: dict[str, Records], waiting: Ints, readers: Ints
    ) -> None:
        self._directory.restore(numbers.tolist(), sites.tolist(), names)
        for field, values in learned.items():
            self._state.articles.rows[field][numbers] = values
        _restore_waiting(self._state, numbers, waiting, readers)

    def _load_counts(self, counted: list[int], site: int, sizes: list[list[int]], triples: Ints) -> None:
        clock_ms = int(self._state.sites.rows["clock_ms"][site])
        for table, lane in self._lanes.get(Lane._make(counted), ()):
            start = 0
            for number, size in sizes:
                restore_slice(table, site, clock_ms, lane, number, triples[start : start + size].reshape(-1))
                start += size

    def _load_readers(self, keys: Longs, rows: Records, trails: Ints, lists: Ints) -> None:
        readers, slots = self._state.readers, np.empty(len(keys), np.int64)
        restore_readers(readers, keys, rows, trails, slots)
        opened, width = readers.rows["lists"][slots[rows["lists"] > 0]], min(lists.shape[2], readers.lists.shape[2])
        lists[:, :, LENGTH], lists[:, :, TICKET] = np.minimum(lists[:, :, LENGTH], width - ITEMS), 0
        for model, name in enumerate(self._state.sites.model_names):
            if name in self._saved_models:
                readers.lists[opened, model, :width] = lists[:, self._saved_models.index(name), :width]

    def _load_keyed(self, name: str, keys: Longs, rows: Records) -> None:
        keyed, slots = getattr(self._state, name), np.empty(len(keys), np.int64)
        _add_keys(keyed.index, keys, slots)
        keyed.rows[slots] = rows

    def _load_model(self, name: str, part: Any) -> None:
        if name in self._state.sites.model_names:
            self._state.models[self._state.sites.model_names.index(name)].load(part)


@kernel
def _add_keys(index: KeyIndex, keys: Longs, slots: Longs) -> None:
    for at in range(len(keys)):
        slots[at] = add_key(index, keys[at])


@kernel
def _restore_waiting(state: State, numbers: Longs, sizes: Ints, fingerprints: Ints) -> None:
    taken = 0
    for at in range(len(numbers)):
        if sizes[at]:
            block = state.articles.rows[numbers[at]].readers = resize(state.arena, 0, 0, sizes[at])
            for place in range(sizes[at]):
                state.arena.ints[block + place] = fingerprints[taken + place]
            taken += sizes[at]
