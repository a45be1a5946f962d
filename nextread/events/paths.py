"""Paths into nested events, such as `context.page.url` and `event_params[key=page_title].value.string_value`."""

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import translate
from functools import cache
from typing import Any, NamedTuple, TypedDict

import msgspec

from nextread.errors import UserError
from nextread.events.records import JSON_ERRORS

_STEP = re.compile(r'(?:^|\.)(?:"([^"]+)"|([^.\[\]"]+))|\[(\d+)\]|\[([^=\]]+)=([^\]]+)\]')


class Step(NamedTuple):
    """A `key`; all `keys` that fit a pattern, or the `first_key`; an `index`; or a list as an object `by` a key."""

    kind: str
    key: str = ""
    pattern: str = ""


@cache
def wildcard(*patterns: str) -> re.Pattern[str]:
    """Matches any of `patterns`, in which `*` and `?` are wild and case does not matter."""
    return re.compile("|".join(translate(pattern.replace("[", "[[]")) for pattern in patterns) or "(?!)", re.I)


@cache
def parse_path(path: str) -> tuple[Step, ...]:
    matches = list(_STEP.finditer(path))
    if not matches or "".join(match[0] for match in matches) != path or path[0] in "[.":
        raise UserError(f"{path!r} is not a path; write it like page.url, tags[0] or params[key=title].value")
    steps = []
    for quoted, key, index, field, value in (match.groups("") for match in matches):
        if field:  # the index that the first step makes serves all paths into the same list
            steps += [Step("by", field), Step("first_key", pattern=value) if _is_wild(value) else Step("key", value)]
        elif index:
            steps.append(Step("index", index))
        elif steps and _is_wild(key):
            steps.append(Step("keys", pattern=key))
        else:
            steps.append(Step("key", quoted or key))
    return tuple(steps)


def opened(values: Sequence[Any]) -> Sequence[Any]:
    """`values`, with JSON that came as text (a cell of a table) parsed."""
    return [_parsed(value) if type(value) is str else value for value in values] if str in map(type, values) else values


def inner_paths(paths: Iterable[str]) -> dict[str, tuple[tuple[Step, ...], ...]]:
    """For each top-level field, the steps of all the paths that lead into it."""
    found: dict[str, tuple[tuple[Step, ...], ...]] = {}
    for top, *rest in map(parse_path, paths):
        if rest:
            found[top.key] = (*found.get(top.key, ()), tuple(rest))
    return found


def opened_for(paths: tuple[tuple[Step, ...], ...], values: Sequence[Any]) -> list[Any]:
    """Like `opened`, but only as far as `paths` need: JSON in a cell is often large, and of no interest."""
    keys, decode = _opener(paths)
    return [
        value if type(value) is not str else _parsed(value, decode) if any(map(value.__contains__, keys)) else None
        for value in values
    ]


def follow(step: Step, values: Sequence[Any]) -> list[Any]:
    """Take one step in each value; None where it leads nowhere. A key of a list is that of its first entry."""
    kind, key, pattern = step
    if kind == "key":
        return [value.get(key) if type(value) is dict else _of_first(value, key) if value else None for value in values]
    if kind == "index":
        index = int(key)
        return [value[index] if type(value) is list and index < len(value) else None for value in values]
    if kind == "by":
        lists = (reversed(value) if type(value) is list else () for value in values)
        return [{name: e for e in entries if type(e) is dict and type(name := e.get(key)) is str} for entries in lists]
    objects = [value if type(value) is dict else {} for value in values]
    names = set(filter(wildcard(pattern).match, map(str, set().union(*objects))))
    if not names:
        return [None] * len(values)
    found = ([entry for name, entry in each.items() if name in names] for each in objects)
    return [entries or None for entries in found] if kind == "keys" else [(entries or [None])[0] for entries in found]


def json_type(paths: Iterable[tuple[Step, ...]]) -> Any:
    """A type with which msgspec builds only what `paths` need of a value. A value that does not fit it is rare."""
    by_key: dict[str, list[tuple[Step, ...]]] = {}
    for steps in paths:
        if not steps or steps[0].kind in ("keys", "index"):
            return Any
        if steps[0].kind == "by":
            by_key.setdefault(steps[0].key, []).append(())
            steps = steps[2:]
            if not steps or steps[0].kind != "key":
                return Any
        by_key.setdefault(steps[0].key, []).append(steps[1:])
    shape = TypedDict("Shape", {key: json_type(rest) for key, rest in by_key.items()}, total=False)  # type: ignore[misc]
    return shape | list[shape] | str | None


def _is_wild(text: str) -> bool:
    return "*" in text or "?" in text


def _of_first(value: Any, key: str) -> Any:
    return value[0].get(key) if type(value) is list and type(value[0]) is dict else None


@cache
def _opener(paths: tuple[tuple[Step, ...], ...]) -> tuple[list[str], Callable[[str], Any]]:
    """Texts of which JSON must hold one for any of the paths to lead somewhere, and a decoder for that JSON."""
    keys = dict.fromkeys(last.key if last.kind == "key" and last.key.isascii() else "" for *_, last in paths)
    return list(keys), msgspec.json.Decoder(json_type(paths)).decode


def _parsed(text: str, decode: Callable[[str], Any] = msgspec.json.decode) -> Any:
    try:
        return decode(text) if text else None
    except msgspec.ValidationError:  # some other part has a surprising shape
        return _parsed(text) if decode is not msgspec.json.decode else None
    except JSON_ERRORS:
        return None
