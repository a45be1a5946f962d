"""Reads the settings: a TOML file, then `NEXTREAD_*` variables, then flags, each overriding the one before.

No message quotes a value unless the field's own check does, so that a password cannot reach a log.
"""

import os
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_origin

import msgspec

from nextread.config.keys import Key, bare, entry_of, fields, fixed_keys, section_of, variable
from nextread.config.settings import Settings
from nextread.durations import decode_duration
from nextread.errors import UserError

CONFIG_VARIABLE = "NEXTREAD_CONFIG"
MAX_CONFIG_BYTES = 10_000_000
# Kubernetes gives every pod such variables for each Service whose name starts with `nextread`.
_SERVICE_LINK = re.compile(r"\w*_SERVICE_(HOST|PORT)\w*=|\w*_PORT(_\d+_(TCP|UDP)\w*=|=(tcp|udp)://)")
_TYPE_WORDS = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list in [brackets]",
    "object": "a table",
}


class _WrongSetting(Exception):
    def __init__(self, key: Key, problem: str) -> None:
        self.key = key
        self.problem = problem


def load_settings(path: Path | None, overrides: dict[str, Any], source: str = "the command line") -> Settings:
    """`overrides` has the flags under dotted keys, such as `kafka.broker`. None and empty values are skipped.

    `source` is what a message calls the place that the overrides came from.
    """
    if path is None and os.environ.get(CONFIG_VARIABLE):
        path = Path(os.environ[CONFIG_VARIABLE])
    table = _read(path) if path else {}
    sources: dict[Key, str] = {}
    for key, value, origin in (*_variables(), *_flags(overrides, source)):
        _put(table, key, value)
        sources[key] = origin
    _inherit_site(table)
    try:
        settings: Settings = _convert(table, Settings, ())
    except _WrongSetting as wrong:
        origin = sources.get(wrong.key) or _blame(wrong, sources, path)
        place = f"`{'.'.join(wrong.key)}`: " if wrong.key else ""
        raise UserError(f"{origin}: {place}{wrong.problem}") from None
    return settings


def _blame(wrong: _WrongSetting, sources: dict[Key, str], path: Path | None) -> str:
    """The sources of a fault that lies in the file, or in a table as a whole."""
    inside = [source for key, source in sources.items() if key[:-1] == wrong.key and f"`{key[-1]}`" in wrong.problem]
    return " or ".join(dict.fromkeys([*inside, *([str(path)] if path else [])])) or "the settings"


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise UserError(f"{path} is over {MAX_CONFIG_BYTES // 1_000_000} MB, so it is no config; name a TOML file.")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read the config {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f'{path} is not valid TOML: {error}. Text and durations go in quotes: key = "12h".') from None


def _flags(overrides: dict[str, Any], source: str) -> Iterator[tuple[Key, Any, str]]:
    for dotted, value in overrides.items():
        if value not in (None, "", [], ()):
            yield tuple(dotted.split(".")), value, source


def _variables() -> Iterator[tuple[Key, Any, str]]:
    known = {variable(key): (key, kind) for key, kind in fixed_keys(Settings)}
    for name, text in os.environ.items():
        if not name.startswith("NEXTREAD_") or name == CONFIG_VARIABLE or not text:
            continue
        if _SERVICE_LINK.match(f"{name}={text}"):
            continue
        if name in known:
            key, kind = known[name]
            yield key, _parse_variable(name, text, kind), name
            continue
        ending = name.removeprefix("NEXTREAD")
        endings = [other.removeprefix("NEXTREAD") for other in (*known, CONFIG_VARIABLE)]
        near = [other for other in endings if other.endswith(ending)] or get_close_matches(ending, endings, 1, 0.8)
        if near:
            raise UserError(f"The variable {name} is no setting; did you mean NEXTREAD{near[0]}?")
        print(f"Warning: the variable {name} is no setting, and is ignored.", file=sys.stderr)


def _parse_variable(name: str, text: str, kind: Any) -> Any:
    kinds = [get_origin(member) or member for member in bare(kind)]
    if tuple in kinds or list in kinds:
        if not text.lstrip().startswith("["):  # a comma before `key=` belongs to a model's own settings
            return [item.strip() for item in re.split(r",(?!\s*[\w-]+=)", text) if item.strip()]
        try:
            return tomllib.loads(f"list = {text}")["list"]
        except tomllib.TOMLDecodeError:
            raise UserError(f'{name} is no list; write it as a,b or as ["a", "b"].') from None
    if kinds[0] in (bool, int, float):
        try:
            return msgspec.convert(text.strip(), kinds[0], strict=False)
        except msgspec.ValidationError:
            raise UserError(f"{name} must be {_TYPE_WORDS[kinds[0].__name__]}.") from None
    return text


def _put(table: dict[str, Any], key: Key, value: Any) -> None:
    for name in key[:-1]:
        table = table.setdefault(name, {})
        if not isinstance(table, dict):
            return  # the file is wrong here, and converting it will say so
    table[key[-1]] = value


def _inherit_site(table: dict[str, Any]) -> None:
    shared = table.get("site")
    sites = table.get("sites")
    if isinstance(shared, dict) and isinstance(sites, dict):
        table["sites"] = {name: shared | own if isinstance(own, dict) else own for name, own in sites.items()}


def _convert(value: Any, kind: Any, key: Key) -> Any:
    try:
        return msgspec.convert(value, kind, dec_hook=decode_duration)
    except msgspec.ValidationError as error:
        # msgspec does not name the keys of a dict, so look for the deepest part that fails.
        for name, inner in _parts(value, kind, key):
            _convert(value[name], inner, (*key, name))
        raise _WrongSetting(key, _in_plain_words(str(error), kind)) from None


def _parts(value: Any, kind: Any, key: Key) -> Iterable[tuple[str, Any]]:
    if not isinstance(value, dict):
        return ()
    if section := section_of(kind):
        known = fields(section)
        for name in value:
            if name not in known:
                raise _WrongSetting((*key, name), f"no such setting; {_suggest(name, list(known))}")
        return [(name, inner) for name, inner in known.items() if name in value]
    return [(name, entry) for name in value] if (entry := entry_of(kind)) else ()


def _suggest(name: str, known: list[str]) -> str:
    elsewhere = [key for key, _ in fixed_keys(Settings) if key[-1] == name]
    if elsewhere:
        table = ".".join(elsewhere[0][:-1])
        return f"`{name}` belongs " + (f"under [{table}]." if table else "at the top of the file, above every [table].")
    if near := get_close_matches(name.lower(), known, 1):
        return f"did you mean `{near[0]}`?"
    return f"the keys here are {', '.join(known)}."


def _in_plain_words(message: str, kind: Any) -> str:
    if message.startswith("Invalid enum value"):
        choices = [repr(choice) for member in bare(kind) for choice in getattr(member, "__args__", ())]
        return f"expected one of {', '.join(choices)}." if choices else message
    message = re.sub(r" - at `\$\[(\d+)\]`", lambda match: f" as item {int(match[1]) + 1}", message)
    if message.startswith("Expected"):
        message = re.sub(r"`(\w+)(?: \| null)?`", lambda match: _TYPE_WORDS.get(match[1], match[1]), message)
        message = message.replace("Expected", "expected", 1)
    return message.replace("Object missing required field", "this table needs").rstrip(".") + "."
