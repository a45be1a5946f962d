"""The base class of a model in plain Python, which works on article ids and needs no numba."""

from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

from nextread.models.model import Options

__all__ = ["Options", "PlainModel", "Session"]


class Session(NamedTuple):
    """What one reader has read, as article ids, oldest first."""

    articles: tuple[str, ...]
    """This session's. In `recommend` the last is the page being read; a request may have none."""
    history: tuple[str, ...]
    """Up to 24 from the reader's earlier sessions."""
    now_ms: int
    """The time of the view, in milliseconds since 1970."""


class PlainModel:
    """Subclass this, and name the subclass as `package.module:Class`. Each site gets an instance of its own."""

    options: ClassVar[type[Options]] = Options
    """The settings that may follow the model's name."""

    def __init__(self, options: Any) -> None:
        """`options` is an instance of the class's `options`."""

    def recommend(self, session: Session, k: int) -> Iterable[str]:
        """Return article ids, best first, and learn nothing. The list takes the first `k` that the rules allow."""
        raise NotImplementedError

    def learn(self, session: Session, article: str) -> None:
        """Take in a view of `article`. `session` holds only the views that came before it."""

    def save(self) -> bytes:
        """Return what `learn` has kept. A worker needs this, and so does saving a `Recommender`."""
        return b""

    def load(self, saved: bytes) -> None:
        """Take back what `save` returned."""
