"""The readers of each partition of `views`: which an engine holds, and how they are saved, loaded and dropped.

A partition's state is its readers, the keys that tell their repeats, and its clocks. All else is shared.
Work that grows with the readers yields after each step, so that lists need not wait for it.
"""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from nextread.engine import carried
from nextread.engine.article_index import ArticleIndex
from nextread.engine.batch_result import BatchResult
from nextread.engine.eviction import Eviction, remove_keys
from nextread.engine.readers.dedup import belong_to
from nextread.engine.readers.sessions import erase_readers
from nextread.engine.readers.trails import Trails
from nextread.engine.sites import MAX_PARTITIONS
from nextread.engine.snapshots import readers
from nextread.engine.snapshots.chunks import from_chunks, to_chunks
from nextread.engine.state import State
from nextread.errors import UserError
from nextread.events.views import reader_key
from nextread.kernels.pools import KeyIndex
from nextread.kernels.structs import Ints, Longs
from nextread.models.session_knn import SessionKnn

ROWS_A_STEP = 20_000


class Partitions:
    """An engine holds every partition but those that are `absent`."""

    def __init__(self, state: State, index: ArticleIndex, eviction: Eviction, key: int) -> None:
        self.count = 1
        self.absent: set[int] = set()
        self.carries_trails = False
        self._state = state
        self._index = index
        self._eviction = eviction
        self._key = key

    def divide(self, count: int) -> None:
        """From now on no partition's readers depend on another's, so that each can be held without the rest."""
        for model in self._state.models:
            if isinstance(model, SessionKnn):  # it goes by sessions' serial numbers, which only holders know
                raise UserError(
                    f"The model {model.name} keeps every reader's sessions on every worker, so it cannot run in a "
                    "deployment that has used `kafka.reader_copies`. Take it out of the config."
                )
        self.count = count
        self._state.dedup.is_partitioned = True

    def carry_trails(self) -> None:
        """From now on, this engine's batches can be counted by one that lacks their readers."""
        self._state.carrier.is_on = self.carries_trails = True

    def of(self, reader: str) -> int:
        return reader_key(reader, self._key) % self.count

    def holds(self, partition: int) -> bool:
        return partition not in self.absent

    def held(self) -> list[int]:
        return [partition for partition in range(self.count) if self.holds(partition)]

    def number_trails(self, trails: Trails, sites: Ints) -> Ints:
        """This engine's numbers for the articles of a batch's trails, given its rows' sites; 0 for a forgotten one."""
        sites_of_names = np.zeros(len(trails.names), np.int64)
        sites_of_names[trails.articles] = sites.repeat(trails.rows["size"])
        numbers = np.array(list(map(self._index.find_exactly, sites_of_names.tolist(), trails.names)), np.int32)
        return numbers[trails.articles]

    def follow(self, result: BatchResult, partitions: Collection[int]) -> None:
        """Bring the readers of these partitions past a batch, which has its owner's outcomes and lists."""
        state = self._state
        wanted = np.zeros(MAX_PARTITIONS, np.uint8)
        wanted[list(partitions)] = True
        views = result.views
        learning = state.learning
        state.learning = False
        carried.follow(state, views.rows, views.texts.items, result.outcomes, result.results, wanted)
        state.learning = learning

    def drop(self, partition: int) -> Iterator[None]:
        state = self._state
        self.absent.add(partition)
        for slots in _in_steps(state.readers.index):
            erase_readers(state.readers, slots[state.readers.rows["partition"][slots] == partition])
            yield
        for slots in _in_steps(state.dedup.index):
            remove_keys(state.dedup.index, slots[belong_to(state.dedup.rows.take(slots), [partition])])
            yield
        state.sites.clocks_ms[list(state.sites.numbers.values()), partition] = 0

    def save(self, partition: int) -> Iterator[bytes]:
        """Yield a held partition's state in chunks. It must not change meanwhile."""
        return to_chunks(self._parts(partition))

    def _parts(self, partition: int) -> Iterator[tuple[str, readers.Fields]]:
        state = self._state
        sites = state.sites
        clocks_ms = {name: (site, sites.clocks_ms.item(site, partition)) for name, site in sites.numbers.items()}
        yield "partition", {"model_names": sites.model_names, "sites": clocks_ms}
        slots = state.readers.index.used()
        slots = slots[state.readers.rows["partition"][slots] == partition]
        for start in range(0, len(slots), ROWS_A_STEP):
            fields = readers.save_readers(state, slots[start : start + ROWS_A_STEP])
            yield "readers", readers.name_articles(fields, self._index.names, state.articles.rows["site"])
        for slots in _in_steps(state.dedup.index):
            if len(own := slots[belong_to(state.dedup.rows.take(slots), [partition])]):
                yield "keyed", readers.save_keyed("repeats", state.dedup, own)

    def load(self, partition: int, chunks: Iterable[bytes]) -> Iterator[None]:
        """Take in a partition that was dropped. It stays absent, since the commits since must be followed first."""
        state = self._state
        parts = from_chunks(chunks)
        _, contents = next(parts)
        for name, (_, clock_ms) in contents["sites"].items():
            if site := state.sites.numbers.get(name):
                state.sites.clocks_ms[site, partition] = clock_ms
        for kind, fields in parts:
            self._eviction.enforce()
            site_numbers = np.zeros(1 << 15, np.int32)  # by the writer's. A site may be forgotten between two steps
            for name, (theirs, _) in contents["sites"].items():
                site_numbers[theirs] = state.sites.numbers.get(name, 0)
            if kind == "readers":
                fields = readers.number_articles(fields, site_numbers, self._index.find_exactly)
                readers.load_readers(state, contents["model_names"], **fields)
            else:
                rows = fields["rows"]
                rows["site"] = site_numbers[rows["site"]]
                known = rows["site"].nonzero()[0]
                room = len(state.dedup.rows) - 1 - len(state.dedup.index.slots)
                state.dedup.overflowed += len(known[room:])
                readers.load_keyed(state.dedup, fields["keys"][known[:room]], rows.take(known[:room]))
            yield

    def admit(self, partition: int) -> None:
        """Its readers are up to date."""
        self.absent.discard(partition)


def _in_steps(index: KeyIndex) -> Iterator[Longs]:
    """The slots in use, each stretch as it is when its turn comes."""
    for start in range(0, index.slots.highest + 1, ROWS_A_STEP):
        yield start + index.links["key"][start : start + ROWS_A_STEP].nonzero()[0]
