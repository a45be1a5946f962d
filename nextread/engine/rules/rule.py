"""One rule, as editors write it and as it is kept."""

import secrets
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from nextread.config.settings import MAX_TOP, Settings
from nextread.durations import Duration
from nextread.errors import UserError
from nextread.events.records import MAX_SITE_LENGTH
from nextread.events.site_names import DEFAULT, SiteNames
from nextread.events.times import ADVICE, EARLIEST_MS, iso, to_ms
from nextread.events.urls import MAX_URL_LENGTH

MAX_LIVE = 10_000
MAX_FACTOR = 100.0
DEFAULT_FACTOR = 2.0
MAX_PERSON_LENGTH = 200
SET_BY_NEXTREAD = ("id", "made", "ended", "ended_by")
_FIGURES = ("live", "blocks", "clicks", "click_through")  # what `GET /v1/rules` adds

Name = Annotated[str, Meta(pattern=r"\S", max_length=MAX_URL_LENGTH)]
Person = Annotated[str, Meta(max_length=MAX_PERSON_LENGTH)]
Id = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]*\Z", max_length=64)]
Ms = Annotated[int, Meta(ge=0, le=2**61)]


class Selector(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Some articles: one by its id or URL, or those of a category, or those with a tag."""

    article: Name | None = None
    category: Name | None = None
    tag: Name | None = None

    def __post_init__(self) -> None:
        if (self.article, self.category, self.tag).count(None) != 2:
            raise ValueError("give exactly one of `article`, `category` and `tag`")

    @property
    def field(self) -> Literal["article", "category", "tag"]:
        return "article" if self.article else "category" if self.category else "tag"

    @property
    def name(self) -> str:
        return self.article or self.category or self.tag or ""

    def in_words(self) -> str:
        return f"the {self.field} {self.name!r}"


class Rule(Selector, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What to do with some articles, where, and for how long. Times are epoch ms."""

    id: Id = ""
    site: Annotated[str, Meta(min_length=1, max_length=MAX_SITE_LENGTH)]
    action: Literal["pin", "boost", "bury", "block"]
    placement: Name | None = None
    under: Selector | None = None
    position: Annotated[int, Meta(ge=1, le=MAX_TOP)] | None = None
    factor: Annotated[float, Meta(ge=1 / MAX_FACTOR, le=MAX_FACTOR)] | None = None
    start: Ms | None = msgspec.field(default=None, name="from")
    duration: str | None = msgspec.field(default=None, name="for")
    until: Ms | None = None
    note: Annotated[str, Meta(max_length=1000)] = ""
    by: Person = ""
    made: Ms = 0
    ended: Ms | None = None
    ended_by: Person = ""

    def __post_init__(self) -> None:
        Selector.__post_init__(self)
        if self.position is not None and self.action != "pin":
            raise ValueError("only a pin has a `position`")
        if self.factor is not None and self.action != "boost":
            raise ValueError("only a boost has a `factor`")
        if self.duration is not None and not Duration.parse(self.duration):
            raise ValueError("`for` must be longer than 0")
        if self.until is not None and self.until <= (self.start or 0):
            raise ValueError("`until` must come after `from`")

    def made_at(self, now_ms: int) -> Self:
        """The rule with its `made`, and with the `until` that follows from its `for`."""
        made = self.made or now_ms
        until = self.until
        if self.duration and until is None and (start := self.start or made):
            until = start + Duration.parse(self.duration)
        return msgspec.structs.replace(self, made=made, until=until)

    def ended_at(self, now_ms: int, by: str) -> Self:
        if self.ended is not None:
            return self
        return msgspec.structs.replace(self, ended=now_ms, ended_by=by[:MAX_PERSON_LENGTH])

    def is_live(self, now_ms: int) -> bool:
        """Whether it holds now, or is still to begin."""
        return self.ended is None and (self.until is None or now_ms < self.until)

    def in_words(self) -> str:
        parts = [
            f"{self.action} {Selector.in_words(self)}",
            self.position and f"at position {self.position}",
            self.factor and f"by {self.factor:g}",
            self.placement and f"in the placement {self.placement!r}",
            self.under and f"under {self.under.in_words()}",
            self.start and f"from {iso(self.start)}",
            self.until and f"until {iso(self.until)}",
        ]
        return " ".join(part for part in parts if isinstance(part, str))


def read_rule(given: object, settings: Settings, *, site: str = DEFAULT, by: str = "") -> Rule:
    """A rule that is not understood whole is refused: a part that was passed over would change where it holds.

    `site` and `by` count where the rule gives none. It gets an id if it has none.
    """
    if not isinstance(given, Mapping):
        raise UserError('A rule is a JSON object, such as {"action": "pin", "article": "a11", "for": "2h"}.')
    fields = {name: value for name, value in _with_texts(given).items() if value is not None and name not in _FIGURES}
    if isinstance(under := fields.get("under"), Mapping):
        fields["under"] = _with_texts(under)
    if "for" in fields and "until" in fields and "made" not in fields:
        raise UserError("The rule is faulty: give `for` or `until`, not both.")
    for name in fields.keys() & {"from", "until"}:
        if (at_ms := to_ms(fields[name])) < EARLIEST_MS:
            raise UserError(f"The rule's `{name}`, {str(fields[name])[:40]!r}, is not a time; {ADVICE}.")
        fields[name] = at_ms
    try:
        rule = msgspec.convert({"site": site, "by": by} | fields, Rule)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UserError(f"The rule is faulty: {error}.") from None
    if rule.placement and rule.placement not in settings.placements:
        known = ", ".join(settings.placements) or "none"
        raise UserError(f"The rule's placement {rule.placement!r} is not in the config, which has: {known}.")
    site = SiteNames(settings).resolve(rule.site, rule.article or "")
    return msgspec.structs.replace(rule, site=site, id=rule.id or secrets.token_hex(6))


def _with_texts(fields: Mapping[Any, Any]) -> dict[Any, Any]:
    """Ids and categories may be whole numbers, as in events."""
    names = ("site", "article", "category", "tag")
    return {name: str(value) if name in names and type(value) is int else value for name, value in fields.items()}
