"""A real-time news recommender on Kafka. `Recommender` and `replay` run its engine in your own process."""

from typing import TYPE_CHECKING

from nextread.errors import UserError

__all__ = ["Recommender", "UserError", "replay"]

if TYPE_CHECKING:
    from nextread.api import Recommender, replay
else:
    # The engine takes most of a second to import, which `nextread --help` must not pay.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'nextread' has no attribute {name!r}")
        from nextread import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
