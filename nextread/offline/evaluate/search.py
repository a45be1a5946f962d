"""Which models compete, and how each one's settings are chosen: one setting at a time, by precision@1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Self

from nextread.durations import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, Duration
from nextread.errors import UserError
from nextread.models.registry import find_model, is_class_path, model_classes, parse_model, read_options, split_model
from nextread.offline.comparators import COMPARATORS, Training
from nextread.offline.report.periods import Scores

Choice = dict[str, str]
Sweeps = dict[str, dict[str, Scores]]  # setting, value: the validation cases

WINDOWS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 32, 128)  # in periods; long ones cost the most and differ the least
# Each matrix alone, and item-based collaborative filtering: the paper's own baselines.
_BASELINES = ("intra-inter:alpha=1", "intra-inter:alpha=0", "covisit:scope=reader")


@dataclass(frozen=True)
class Contender:
    """A model as typed. The settings typed with it stay; the others are swept."""

    typed: str
    name: str
    pinned: Choice

    @classmethod
    def parse(cls, typed: str) -> Self:
        contender = cls(typed, *split_model(typed))
        if contender.offline:
            contender.training({})
            if not find_spec("torch"):
                raise UserError(f"{contender.name} needs PyTorch. In nextread's folder, run: pip install '.[neural]'")
        elif contender.name in model_classes() or is_class_path(contender.name):
            parse_model(typed)
        else:
            names = ", ".join([*sorted(model_classes()), *COMPARATORS])
            raise UserError(f"There is no model {contender.name!r}. The models are {names}.")
        return contender

    @property
    def offline(self) -> bool:
        return self.name in COMPARATORS

    def spelled(self, choice: Choice) -> str:
        settings = ",".join(f"{key}={value}" for key, value in (self.pinned | choice).items())
        return f"{self.name}:{settings}" if settings else self.name

    def training(self, choice: Choice) -> Training:
        return read_options(self.typed, self.pinned | choice, Training)

    def axes(self, period_ms: int) -> dict[str, list[str]]:
        """The values to try of each setting, in the order of the search. Of equal values the first wins."""
        windows = list(dict.fromkeys(_window_text(periods * period_ms) for periods in WINDOWS))
        if self.offline:
            axes = {"rate": ["0.003", "0.01", "0.03", "0.1"], "epochs": ["1", "3"]}
        elif self.name == "intra-inter":
            # Until `inter_window` is set, it follows `window`, which is all that one matrix alone needs.
            alone = float(self.pinned.get("alpha", "nan")) in (0, 1)
            axes = dict.fromkeys(["window"] if alone else ["window", "inter_window"], windows)
            axes["recent"] = ["session", "reader"]
            axes["alpha"] = [f"{tenths / 10:g}" for tenths in range(10, -1, -1)]
        elif self.name == "session-knn":  # the slowest by far, so it gets every other window
            axes = {"window": windows[1::2] or windows, "k": ["100", "300"]}
        else:
            axes = {"window": windows} if "window" in find_model(self.name).options.__struct_fields__ else {}
        return {key: values for key, values in axes.items() if key not in self.pinned}


def _window_text(length_ms: float) -> str:
    """The length, rounded by at most a twentieth to one that reads well in a config."""
    unit_ms = next((unit for unit in (DAY_MS, HOUR_MS, MINUTE_MS) if length_ms >= 10 * unit), SECOND_MS)
    return str(Duration(min(max(round(length_ms / unit_ms) * unit_ms, SECOND_MS), 3650 * DAY_MS)))


def contenders(typed: Sequence[str], *, neural: bool) -> list[Contender]:
    names = [*(typed or (*sorted(model_classes()), *_BASELINES))]
    if neural:
        names += [name for name in COMPARATORS if all(Contender.parse(each).name != name for each in typed)]
    return [Contender.parse(name) for name in dict.fromkeys(names)]


def merit(scores: Scores) -> tuple[float, float]:
    tally = scores.tally()
    return tally.precision(1), tally.precision(5)


def search(axes: dict[str, list[str]], validate: Callable[[list[Choice]], list[Scores]]) -> tuple[Choice, Sweeps]:
    choice: Choice = {}
    sweeps: Sweeps = {}
    for key, values in axes.items():
        tried = dict(zip(values, validate([choice | {key: value} for value in values]), strict=True))
        choice[key] = max(values, key=lambda value: merit(tried[value]))
        sweeps[key] = tried
    return choice, sweeps


@dataclass
class Outcome:
    """All that was measured of one contender. A comparator learns only between periods, so it has no `live`."""

    choice: Choice
    sweeps: Sweeps
    validation: Scores
    cpu_us: float
    """For each view: to learn from it and to make its list."""
    frozen: Scores
    frozen_variety: dict[str, float]
    live: Scores | None = None
    live_variety: dict[str, float] = field(default_factory=dict)
