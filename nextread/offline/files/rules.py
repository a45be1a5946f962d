"""Editors' rules from a file, or from dicts."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from nextread.config.settings import Settings
from nextread.engine.rules.rule import MAX_LIVE, Rule, read_rule
from nextread.errors import UserError
from nextread.events.records import JSON_ERRORS
from nextread.events.site_names import DEFAULT

GivenRules = str | os.PathLike[str] | Mapping[str, Any] | Iterable[Mapping[str, Any]]


def read_rules(given: GivenRules, settings: Settings, *, site: str = DEFAULT) -> list[Rule]:
    """One faulty rule is an error: a result without it would mislead. `site` counts where a rule gives none."""
    origin = "`rules`"
    if isinstance(given, str | os.PathLike):
        origin = str(given)
        given = _from_file(Path(given))
    rules = []
    for number, fields in enumerate([given] if isinstance(given, Mapping) else given, 1):
        if number > MAX_LIVE:
            raise UserError(f"{origin} has more than {MAX_LIVE:,} rules, which is the limit.")
        try:
            rules.append(read_rule(fields, settings, site=site))
        except UserError as error:
            raise UserError(f"{origin}, rule {number}: {error}") from None
    return rules


def _from_file(path: Path) -> list[Any]:
    try:
        values: list[Any] = msgspec.json.Decoder().decode_lines(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read the rules in {path}: {error.strerror}.") from None
    except JSON_ERRORS as error:
        raise UserError(f"{path} is not JSON in UTF-8 ({error}). Give an array of rules, or one a line.") from None
    match values:
        case [list() as rules] | [{"rules": list() as rules}]:
            return rules
    return values
