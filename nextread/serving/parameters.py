"""Query parameters. One declaration both checks a value and describes it in the OpenAPI file."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from nextread.serving.replies import Refusal

MAX_TEXT = 4096
_SEPARATOR = re.compile(r"(?<!\\),")
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


class Parameter(NamedTuple):
    """A query parameter: how it is documented, and how it is read."""

    description: str
    schema: dict[str, Any]
    read: Callable[[str], Any]  # raises ValueError with what was expected


def _text(value: str) -> str:
    if len(value) > MAX_TEXT:
        raise ValueError(f"may have at most {MAX_TEXT} characters, not {len(value)}")
    return value


def text(description: str) -> Parameter:
    return Parameter(description, {"type": "string", "maxLength": MAX_TEXT}, _text)


def texts(description: str, most: int) -> Parameter:
    def read(value: str) -> list[str]:
        parts = [part.strip().replace("\\,", ",") for part in _SEPARATOR.split(value)]
        if len(parts) > most:
            raise ValueError(f"may hold at most {most} articles, not {len(parts)}")
        return [_text(part) for part in parts if part]

    schema = {"type": "array", "maxItems": most, "items": {"type": "string", "maxLength": MAX_TEXT}}
    return Parameter(f"{description} Commas divide them; a comma within one is written `\\,`.", schema, read)


def number(description: str, most: int) -> Parameter:
    def read(value: str) -> int:
        if not (value.isascii() and value.isdigit() and len(value) < 10 and 1 <= int(value) <= most):
            raise ValueError(f"must be a whole number from 1 to {most}, not {value[:40]!r}")
        return int(value)

    return Parameter(description, {"type": "integer", "minimum": 1, "maximum": most}, read)


def flag(description: str) -> Parameter:
    def read(value: str) -> bool:
        if value.lower() not in _FLAGS:
            raise ValueError(f"must be true or false, not {value[:40]!r}")
        return _FLAGS[value.lower()]

    return Parameter(description, {"type": "boolean"}, read)


def read_query(pairs: Iterable[tuple[str, str]], parameters: Mapping[str, Parameter]) -> dict[str, Any]:
    """The values that were given. An empty one counts as left out, and `_` (against caches) is passed over."""
    values: dict[str, Any] = {}
    for name, value in pairs:
        if name not in parameters:
            if name == "_":
                continue
            shown = name[:40].encode(errors="replace").decode()
            raise bad_parameter(shown, f"is no parameter here; those are {', '.join(parameters)}")
        if not value:
            continue
        if name in values:
            is_list = parameters[name].schema["type"] == "array"
            raise bad_parameter(name, f"is given twice; give it once{', with commas' if is_list else ''}")
        try:
            value.encode()
            values[name] = parameters[name].read(value)
        except UnicodeError:
            raise bad_parameter(name, "is not UTF-8") from None
        except ValueError as error:
            raise bad_parameter(name, str(error)) from None
    return values


def bad_parameter(name: str, fault: str) -> Refusal:
    return Refusal(400, f"`{name}` {fault}.", name)
