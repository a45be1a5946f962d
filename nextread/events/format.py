"""The format that the settings name, checked and ready for use."""

from datetime import UTC, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec.structs import asdict, replace

from nextread.config.formats import PLACEHOLDERS, Mapping
from nextread.config.settings import Settings
from nextread.errors import UserError
from nextread.events.conditions import Matcher
from nextread.events.paths import inner_paths, parse_path
from nextread.events.presets import PRESETS
from nextread.events.table import FIELD_SETS, can_reach
from nextread.events.times import TimeStyle
from nextread.store.visit import CONTEXT

_PATH_KEYS = (
    *("site", "reader", "article", "category", "url", "title", *CONTEXT),
    *("landing_url", "clicked", "list", "items", "goal", "ts", "received", "sequence", "id", "id_parts"),
)
_CONDITION_KEYS = (
    "views",
    "clicks",
    "shown",
    "goals",
    "consent_events",
    "bots",
    "not_bots",
    "screens",
    "not_articles",
    "refused",
    "allowed",
    "identified",
)


class Format:
    """`paths` and `matchers` go by the keys of `Mapping`; `names` are the top-level fields that any of them reads."""

    def __init__(self, settings: Settings, name: str | None = None) -> None:
        self.name = name or settings.format
        self.preset, self.mapping = _resolve(self.name, settings.formats)
        given = asdict(self.mapping)
        self.paths: dict[str, tuple[str, ...]] = {
            key: (given[key],) if isinstance(given[key], str) else given[key] or ()
            for key in (*_PATH_KEYS, "user_agent")
        }
        self.matchers = {key: Matcher(given[key]) for key in _CONDITION_KEYS}
        groups = (*self.paths.values(), *(matcher.paths for matcher in self.matchers.values()))
        self.all_paths = tuple(dict.fromkeys(path for group in groups for path in group))
        self.names = tuple(dict.fromkeys(parse_path(path)[0].key for path in self.all_paths))
        self.reachable = lru_cache(maxsize=FIELD_SETS)(self._reachable)
        self.inner_paths = inner_paths(self.all_paths)
        self.tab_columns = (self.mapping.columns or ()) if self.mapping.delimiter in (None, "\t") else ()
        words = PLACEHOLDERS if self.mapping.placeholders is None else self.mapping.placeholders
        self.placeholders = frozenset(form for word in words for form in (word, word.upper(), word.capitalize()))
        self.time_style = TimeStyle(self.mapping.time_unit, self._zone(), self.mapping.date_order)
        if not self.paths["article"] and not self.paths["url"]:
            raise UserError(f"formats.{self.name} does not say where the article is; set article or url")
        if len(self.mapping.delimiter or "\t") != 1:
            raise UserError(f"formats.{self.name}.delimiter must be one character, not {self.mapping.delimiter!r}")

    def _reachable(self, fields: tuple[str, ...]) -> dict[str, list[str]]:
        """`paths`, less all that a table with these fields cannot have."""
        found = {key: [path for path in paths if can_reach(path, fields)] for key, paths in self.paths.items()}
        return {key: paths for key, paths in found.items() if paths}

    def _zone(self) -> tzinfo:
        name = self.mapping.time_zone
        try:
            return ZoneInfo(name) if name else UTC
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise UserError(f"formats.{self.name}.time_zone {name!r} is unknown; write it like Europe/Berlin") from None


def _resolve(name: str, own: dict[str, Mapping]) -> tuple[str | None, Mapping]:
    """The preset that a format rests on, and its mapping with that preset's keys filled in."""
    if name not in own and name not in PRESETS:
        raise UserError(f"There is no format {name!r}. Choose one of {', '.join({**PRESETS, **own})}.")
    mapping = own.get(name, Mapping())
    preset = mapping.extends or (name if name in PRESETS else None)
    if preset is None:
        return None, mapping
    if preset not in PRESETS:
        raise UserError(f"formats.{name}.extends is {preset!r}; choose one of {', '.join(PRESETS)}")
    return preset, replace(
        PRESETS[preset], **{key: value for key, value in asdict(mapping).items() if value is not None}
    )
