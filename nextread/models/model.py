"""What the engine asks of a model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple

import msgspec

from nextread.durations import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, Duration
from nextread.kernels.jit import kernel
from nextread.kernels.structs import Ints, Struct, compile_hook
from nextread.store.cells import Cells, count_of
from nextread.store.counts import Counts
from nextread.store.visit import Visit
from nextread.store.windows import Lane, Relation

Hook = Callable[[Any, Visit], None]
SAME_SUBJECT = "on the same subject"
_SHORTEST_MS = SECOND_MS
_LONGEST_MS = 3650 * DAY_MS
_FILL_WINDOW_MS = 12 * HOUR_MS  # of a model that has no `window` setting


class Options(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A model's settings: the `key=value` pairs after its name."""

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            if isinstance(value, Duration) and not _SHORTEST_MS <= value <= _LONGEST_MS:
                raise ValueError(f"{name} must lie between {Duration(_SHORTEST_MS)} and {Duration(_LONGEST_MS)}")


@dataclass(frozen=True)
class Hooks:
    """The kernels of a model. Each takes the model and the visit."""

    rank: Hook
    """Offer articles for the visit's list. The engine fills whatever stays empty."""
    learn: Hook | None = None
    """Take in a counted view, on every worker. Only a model with state beyond the counts needs it."""
    reward: Hook | None = None
    """The reader went on to `visit.article` from the list that `rank` gave `visit.ticket`."""
    feedback: Hook | None = None
    """Take in `visit.block`, on every worker: a block that was shown, or a click on one. It comes with no reader."""


class SharedExamples(NamedTuple):
    """Labelled examples on their way to another worker, whose articles have other numbers."""

    articles: Ints  # this worker's numbers; 0 for one that it does not know
    packed: bytes  # which names each article by its place in `articles`


class Model(Struct):
    """A compiled model. One in this package is found by its `name`, any other as `package.module:Class`."""

    name: ClassVar[str]
    options: ClassVar[type[Options]] = Options
    hooks: ClassVar[Hooks]
    popular: Cells  # its first lane holds the views that break ties and fill short lists

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" not in vars(cls):
            cls.name = f"{cls.__module__}:{cls.__qualname__}"

    def __init__(self, counts: Counts, options: Any) -> None:
        self.window_ms: int = getattr(options, "window", _FILL_WINDOW_MS)
        self.popular = counts.table(Lane(Relation.VIEWS, self.window_ms)).cells

    def hook_addresses(self, visit: Visit) -> list[int]:
        """Return the addresses of the hooks, in their order, which will be called with `visit`; 0 for none."""
        owner: type = type(self)
        hooks = (self.hooks.rank, self.hooks.learn, self.hooks.reward, self.hooks.feedback)
        return [compile_hook(hook, owner, Visit) if hook else 0 for hook in hooks]

    def reason(self, visit: Visit, article: int, title: Callable[[int], str]) -> str:
        """Say why the list just made for `visit` holds `article`."""
        return f"chosen by {self.name}"

    def reasons(self, visit: Visit, articles: list[int], title: Callable[[int], str]) -> list[str]:
        """`reason` for several of the list's articles. A model that finds them sooner together overrides this."""
        return [self.reason(visit, article, title) for article in articles]

    def save(self) -> Iterator[Any]:
        """Yield what `learn` has kept, in parts that `load` takes. It goes into snapshots."""
        return iter(())

    def load(self, part: Any) -> None:
        """Take back one part from `save`."""

    def forget(self, doomed: Ints) -> None:
        """Let go of the articles marked in `doomed`, whose numbers will be used again."""

    def save_weights(self, site: int) -> bytes | None:
        """Return what `reward` has learned of a site. It is this worker's own."""
        return None

    def load_weights(self, site: int, weights: bytes | None) -> None:
        """Take back a site's weights, or start it afresh."""

    def new_examples(self, most: int) -> SharedExamples | None:
        """Return the latest of the examples that `reward` has learned from since the last call."""
        return None

    def learn_examples(self, examples: SharedExamples) -> None:
        """Learn from what `new_examples` gave on another worker."""


@kernel
def look_up(cells: Cells, row: int, target: int, lane: int) -> int:
    return count_of(cells, row, target, lane)


def readers(count: int) -> str:
    return "1 reader" if count == 1 else f"{count:,} readers"


@cache
def lately(window_ms: int) -> str:
    """Return "in the last hour", "in the last 12 hours" and so on. A window of 0 has no start."""
    if not window_ms:
        return "so far"
    for size, unit in ((DAY_MS, "day"), (HOUR_MS, "hour"), (MINUTE_MS, "minute"), (SECOND_MS, "second")):
        if window_ms % size == 0:
            return f"in the last {unit}" if window_ms == size else f"in the last {window_ms // size} {unit}s"
    return f"in the last {Duration(window_ms)}"


def went_on(count: int, source: str, window_ms: int) -> str:
    return f"{readers(count)} went on to this from '{source}' {lately(window_ms)}"


def came_back(count: int, source: str, window_ms: int) -> str:
    return f"{readers(count)} of '{source}' came back later for this {lately(window_ms)}"


def read_both(count: int, source: str, window_ms: int) -> str:
    return f"{readers(count)} read both this and '{source}' {lately(window_ms)}"
