"""Runs a `PlainModel` as a model of the engine, whose kernels call back into Python for each view."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, ClassVar

import msgspec

from nextread.errors import UserError
from nextread.kernels.jit import kernel
from nextread.kernels.structs import Ints, PythonHook
from nextread.models.model import Hooks, Model, Options
from nextread.models.plain import PlainModel, Session
from nextread.store.articles import Articles
from nextread.store.cells import Cells
from nextread.store.counts import Counts
from nextread.store.lists import is_settled, offer
from nextread.store.visit import Visit


class ArticleIds:
    """Translates between the engine's numbers and ids, for the articles that were viewed or newly published."""

    def __init__(self, articles: Articles) -> None:
        self._articles = articles
        self._schedule = articles.schedule
        self._numbers: dict[tuple[int, str], int] = {}
        self.known: dict[int, str] = {}

    def id_of(self, number: int) -> str:
        if number not in self.known:
            row = self._articles.rows[number]
            escaped = self._articles.text[4 * row["name"] :][: row["name_size"]].tobytes()
            self.known[number] = msgspec.json.decode(b'"%s"' % escaped)
            self._numbers[int(row["site"]), self.known[number]] = number
        return self.known[number]

    def number_of(self, site: int, article: str) -> int:
        """Return 0 for an unknown id."""
        if self._schedule is not self._articles.schedule:
            self._schedule = self._articles.schedule
            for number in self._schedule.tolist():
                self.id_of(number)
        return self._numbers.get((site, article), 0)

    def forget(self, doomed: Ints) -> None:
        self.known = {number: article for number, article in self.known.items() if not doomed[number]}
        self._numbers = {key: number for key, number in self._numbers.items() if not doomed[number]}


def _rank(model: "PlainAdapter", visit: Visit) -> None:
    ranking = model.of_site(visit.site).recommend(model.session(visit, visit.size), visit.top)
    if ranking is None or isinstance(ranking, str):
        raise UserError(f"{model.name}.recommend returned {ranking!r}. It must return a list of article ids.")
    for place, article in enumerate(ranking, 1):
        if not isinstance(article, str):
            raise UserError(f"{model.name}.recommend gave {article!r} as an article. It must give ids, as strings.")
        if _compiled_offer()(visit, model.popular, model.ids.number_of(visit.site, article), 1 / place):
            break


@cache
def _compiled_offer() -> Callable[[Visit, Cells, int, float], bool]:
    """A kernel that exists only once a plain model runs, so that other workers need not load it."""
    return kernel(_offer)


def _offer(visit: Visit, popular: Cells, article: int, score: float) -> bool:
    """Return whether no later article can get in. Article 0 is never listed."""
    offer(visit, popular, article, score)
    return is_settled(visit, score)


def _learn(model: "PlainAdapter", visit: Visit) -> None:
    before = model.session(visit, visit.size - 1) if visit.session else Session((), (), visit.at_ms)
    model.of_site(visit.site).learn(before, model.ids.id_of(visit.article))


class PlainAdapter(Model):
    """The engine's side of a plain model. `adapter_for` makes a subclass for each."""

    plain: ClassVar[type[PlainModel]]
    hooks = Hooks(_rank, learn=_learn)

    def __init__(self, counts: Counts, options: Options) -> None:
        super().__init__(counts, options)
        self.ids = ArticleIds(counts.articles)
        self._options = options
        self._instances: dict[int, PlainModel] = {}

    def hook_addresses(self, visit: Visit) -> list[int]:
        self._callbacks = [PythonHook(partial(hook, self, visit)) for hook in (_rank, _learn)]
        return [*(callback.address for callback in self._callbacks), 0, 0]

    def of_site(self, site: int) -> PlainModel:
        if site not in self._instances:
            self._instances[site] = self.plain(self._options)
        return self._instances[site]

    def session(self, visit: Visit, end: int) -> Session:
        """The visit's trail up to the place `end`."""

        def ids(numbers: Ints) -> tuple[str, ...]:
            return tuple(self.ids.id_of(number) for number in numbers.tolist() if number)

        return Session(ids(visit.trail[visit.start : end]), ids(visit.trail[: visit.start]), visit.at_ms)

    def save(self) -> Iterator[Any]:
        plain = self.plain
        if plain.learn is not PlainModel.learn and (plain.save is PlainModel.save or plain.load is PlainModel.load):
            raise UserError(
                f"What the model {self.name} learns cannot be stored, so it can neither be saved nor run in a worker. "
                "Give it the methods `save` and `load`."
            )
        yield list(self.ids.known), [(site, instance.save()) for site, instance in self._instances.items()]

    def load(self, part: Any) -> None:
        numbers, sites = part
        for number in numbers:
            self.ids.id_of(number)
        for site, saved in sites:
            self.of_site(site).load(saved)

    def forget(self, doomed: Ints) -> None:
        self.ids.forget(doomed)

    def load_weights(self, site: int, weights: bytes | None) -> None:
        self._instances.pop(site, None)  # it saves no weights, so this is only ever a fresh start


def adapter_for(plain: type[PlainModel]) -> type[Model]:
    """Return the class that the engine runs for a plain model."""
    name = f"{plain.__module__}:{plain.__qualname__}"
    return type(plain.__name__, (PlainAdapter,), {"name": name, "plain": plain, "options": plain.options})
