"""The articles with the most views in a window: Ludmann's Ody4, which won CLEF NewsREEL 2017."""

from collections.abc import Callable

from nextread.durations import HOUR_MS, Duration
from nextread.models.model import Hooks, Model, Options
from nextread.store.lists import offer_most_read
from nextread.store.visit import Visit


class MostReadOptions(Options, frozen=True):
    """`window` is how long a view counts."""

    window: Duration = Duration(12 * HOUR_MS)


def _rank(model: "MostRead", visit: Visit) -> None:
    offer_most_read(visit, model.popular, 1.0)


class MostRead(Model):
    """Scores an article by its views in the window."""

    name = "most-read"
    options = MostReadOptions
    hooks = Hooks(_rank)

    def reason(self, visit: Visit, article: int, title: Callable[[int], str]) -> str:
        return "most read now"
