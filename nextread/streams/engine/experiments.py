"""What each variant of an experiment has earned."""

from collections.abc import Iterator
from typing import Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from nextread.streams.config.settings import Settings
from nextread.streams.events.views import Views


class Judged(Protocol):
    """Views with what the engine made of them: its `Answers`, or another worker's `Lesson`."""

    @property
    def views(self) -> Views: ...
    @property
    def outcomes(self) -> NDArray[np.void]: ...


class Difference(msgspec.Struct, frozen=True):
    """A variant's figure minus the first variant's, with its 95% confidence interval."""

    estimate: float
    low: float
    high: float
    lift: float | None  # the estimate as a share of the first variant's figure
    significant: bool


class VariantReport(msgspec.Struct, frozen=True):
    name: str
    share: float  # of the readers, as configured
    readers: int
    sessions: int
    views: int
    clicks: int
    clicks_per_view: float
    views_per_session: float
    clicks_per_view_difference: Difference | None  # None for the first variant, and while readers are too few
    views_per_session_difference: Difference | None


class ExperimentReport(msgspec.Struct, frozen=True):
    site: str
    name: str
    from_ms: int
    to_ms: int
    variants: list[VariantReport]
    split_is_off: bool  # the readers are not split as configured, so the figures cannot be trusted


class Experiments:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def observe(self, batch: Judged) -> None:
        pass

    def report(self) -> list[ExperimentReport]:
        return []

    def save(self) -> Iterator[bytes]:
        return iter(())

    def load(self, chunk: bytes) -> None:
        pass
