"""The engine's state as a stream of parts, and back.

A part is its kind and its fields by name. Those names, and the names of columns, are stored: they never change.
A new column is zero in older snapshots, and a new field needs a default in its `_load_` method.

Sites and articles keep their numbers. Counts are saved by relation and window, and lists by model, so an engine with
other models takes what applies to it.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from nextread.engine.article_index import ArticleIndex
from nextread.engine.catalogue import Catalogue
from nextread.engine.hearing import HEARING_STATE
from nextread.engine.metrics.experiments import Experiments
from nextread.engine.readers.consent import Consent
from nextread.engine.readers.dedup import Dedup, belong_to
from nextread.engine.rules.book import RuleBook
from nextread.engine.sites import ENOUGH_RETURNS
from nextread.engine.snapshots import format_1
from nextread.engine.snapshots.readers import load_keyed, load_readers, save_keyed, save_readers
from nextread.engine.state import State
from nextread.errors import UserError
from nextread.kernels.jit import kernel
from nextread.kernels.pools import blocks, resize
from nextread.kernels.structs import Ints, Longs, Records
from nextread.store.cells import OWNER, TARGET
from nextread.store.windows import SLICES, Lane, Table, restore_slice

_ROWS_A_PART = 100_000
_LEARNED_OF_ARTICLES = ("first_ms", "last_ms", "reader_count", "described", *HEARING_STATE)

Part = tuple[str, dict[str, Any]]


def _part(kind: str, **fields: Any) -> Part:
    return kind, fields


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
    newest = int(table.heads[site, lane]["number"])
    counts = table.cells.counts
    for place, (start, size, _) in enumerate(table.slices[site, lane].tolist()):
        if size:
            cells, amounts = table.cells.arena.ints[start : start + 2 * size].reshape(-1, 2).T
            yield (
                newest - (newest - place) % SLICES,
                np.column_stack((counts[cells, OWNER], counts[cells, TARGET], amounts)),
            )


class Snapshots:
    """Saves an engine's state as parts, and loads them into a new engine."""

    def __init__(
        self, state: State, index: ArticleIndex, catalogue: Catalogue, experiments: Experiments, rules: RuleBook
    ) -> None:
        self._rules = rules
        self._state = state
        self._index = index
        self._catalogue = catalogue
        self._experiments = experiments
        self._keyed: dict[str, Dedup | Consent] = {"repeats": state.dedup, "consent": state.consent}
        self.stored_limits: dict[str, int] = {}  # those under which the loaded snapshot was made
        self.left_out: list[int] = []  # the partitions that it lacked

    def save(self, limits: dict[str, int], left_out: Collection[int] = ()) -> Iterator[Part]:
        """All but the state of the partitions that are `left_out`."""
        state = self._state
        readers, repeats, consent = (each.index.used() for each in (state.readers, state.dedup, state.consent))
        if left_out:
            readers = readers[~np.isin(state.readers.rows["partition"][readers], list(left_out))]
            repeats = repeats[~belong_to(state.dedup.rows.take(repeats), left_out)]
        yield self._save_contents(limits, max(map(len, (readers, repeats, consent))), sorted(left_out))
        yield from (_part("catalogue", chunk=chunk) for chunk in self._catalogue.save())
        yield from (_part("experiments", chunk=chunk) for chunk in self._experiments.save())
        yield from (_part("rules", chunk=chunk) for chunk in self._rules.save())
        yield from self._save_sites()
        yield from map(self._save_articles, _in_parts(self._index.used()))
        yield from self._save_counts()
        yield from (("readers", save_readers(state, slots)) for slots in _in_parts(readers))
        for name, used in (("repeats", repeats), ("consent", consent)):
            yield from (("keyed", save_keyed(name, self._keyed[name], slots)) for slots in _in_parts(used))
        for name, model in zip(self._state.sites.model_names, self._state.models, strict=True):
            yield from (_part("model", name=name, part=part) for part in model.save())

    def _save_contents(self, limits: dict[str, int], readers: int, left_out: list[int]) -> Part:
        state = self._state
        needs = {
            "sites": max(state.sites.numbers.values(), default=0),
            "articles": len(self._index.names),
            "readers": readers,
        }
        lanes = [[*map(int, lane)] for lane in lanes_of(state)]
        model_names = state.sites.model_names
        return _part(
            "contents",
            needs=needs,
            lanes=lanes,
            model_names=model_names,
            sessions=state.readers.sessions,
            limits=limits,
            left_out=left_out,
        )

    def _save_sites(self) -> Iterator[Part]:
        sites = self._state.sites
        for name, site in sites.numbers.items():
            yield _part(
                "site",
                name=name,
                site=site,
                clock_ms=int(sites.rows["clock_ms"][site]),
                clocks_ms=np.trim_zeros(sites.clocks_ms[site], "b"),
                later_views=int(sites.rows["later_views"][site]),
                returns=int(sites.rows["returns"][site]),
                recent=self._state.articles.recent[site],
            )

    def _save_articles(self, numbers: Longs) -> Part:
        rows = self._state.articles.rows[numbers]
        waiting = rows["reader_count"] * (rows["readers"] > 0)
        return _part(
            "articles",
            numbers=numbers,
            sites=rows["site"],
            names=[self._index.names[number] for number in numbers.tolist()],
            learned={field: rows[field] for field in _LEARNED_OF_ARTICLES},
            waiting=waiting,
            readers=blocks(self._state.arena, rows["readers"], waiting),
        )

    def _save_counts(self) -> Iterator[Part]:
        for lane, [(table, place), *_] in lanes_of(self._state).items():
            for site in self._state.sites.numbers.values():
                if slices := list(slices_of(table, site, place)):
                    rows, targets, amounts = np.concatenate([triples for _, triples in slices]).T.copy()
                    yield _part(
                        "counts",
                        lane=[*map(int, lane)],
                        site=site,
                        sizes=[(number, len(triples)) for number, triples in slices],
                        rows=rows,
                        targets=targets,
                        amounts=amounts,
                    )

    def load(self, parts: Iterable[Any]) -> list[str]:
        """Fill a new engine. Return what starts empty."""
        self._lanes = lanes_of(self._state)
        self._notes: list[str] = []
        for kind, *values in parts:
            is_named = len(values) == 1 and isinstance(values[0], dict)
            fields = values[0] if is_named else format_1.name_fields(kind, values)
            getattr(self, f"_load_{kind}")(**fields)
        return self._notes

    def _load_contents(
        self,
        needs: dict[str, int],
        lanes: list[list[int]],
        model_names: list[str],
        sessions: int,
        limits: dict[str, int] | None = None,
        left_out: Iterable[int] = (),
    ) -> None:
        state = self._state
        for name, rows in (
            ("sites", state.sites.rows),
            ("articles", state.articles.rows),
            ("readers", state.readers.rows),
        ):
            if needs[name] >= len(rows):
                raise UserError(f"The stored state needs room for {needs[name]:,} {name}. Raise limits.{name} to that.")
        self.stored_limits = limits or {}
        self.left_out = list(left_out)
        self._saved_models = model_names
        state.readers.sessions = sessions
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

    def _load_rules(self, chunk: bytes) -> None:
        self._rules.load(chunk)

    def _load_site(
        self,
        name: str,
        site: int,
        clock_ms: int,
        clocks_ms: Longs,
        recent: Ints,
        later_views: int = 0,
        returns: int = ENOUGH_RETURNS,
    ) -> None:
        """A snapshot that counted no returns keeps the lists that it had, until traffic shows otherwise."""
        sites = self._state.sites
        sites.open(name, site)
        sites.rows["later_views"][site] = later_views
        sites.rows["returns"][site] = returns
        sites.rows["clock_ms"][site] = clock_ms
        sites.clocks_ms[site, : len(clocks_ms)] = clocks_ms
        self._state.articles.recent[site] = recent
        for table in self._state.counts.tables.values():
            restore_slice(table, site, clock_ms, 0, 0, np.zeros(0, np.int32))

    def _load_articles(
        self, numbers: Longs, sites: Ints, names: list[str], learned: dict[str, Records], waiting: Ints, readers: Ints
    ) -> None:
        self._index.restore(numbers.tolist(), sites.tolist(), names)
        for field, values in learned.items():
            self._state.articles.rows[field][numbers] = values
        _restore_waiting(self._state, numbers, waiting, readers)

    def _load_counts(
        self, lane: list[int], site: int, sizes: list[list[int]], rows: Ints, targets: Ints, amounts: Ints
    ) -> None:
        clock_ms = int(self._state.sites.rows["clock_ms"][site])
        triples = np.ascontiguousarray(np.column_stack((rows, targets, amounts)))
        for table, place in self._lanes.get(Lane._make(lane), ()):
            start = 0
            for number, size in sizes:
                restore_slice(table, site, clock_ms, place, number, triples[start : start + size].reshape(-1))
                start += size

    def _load_readers(self, **fields: Any) -> None:
        load_readers(self._state, self._saved_models, **fields)

    def _load_keyed(self, name: str, keys: Longs, rows: Records) -> None:
        keyed = self._keyed[name]
        if isinstance(keyed, Dedup):  # keys outlive a forgotten site, whose number may lie beyond this engine's arrays
            is_known = np.isin(rows["site"], list(self._state.sites.numbers.values()))
            keys = keys[is_known]
            rows = rows[is_known]
        if len(keyed.index.slots) + len(keys) >= len(keyed.rows):
            raise UserError("The stored state has more readers' choices and keys than fit. Raise limits.readers.")
        load_keyed(keyed, keys, rows)

    def _load_model(self, name: str, part: Any) -> None:
        if name in self._state.sites.model_names:
            self._state.models[self._state.sites.model_names.index(name)].load(part)


@kernel
def _restore_waiting(state: State, numbers: Longs, sizes: Ints, fingerprints: Ints) -> None:
    taken = 0
    for at in range(len(numbers)):
        if sizes[at]:
            block = resize(state.arena, 0, 0, sizes[at])
            state.articles.rows[numbers[at]].readers = block
            for place in range(sizes[at]):
                state.arena.ints[block + place] = fingerprints[taken + place]
            taken += sizes[at]
