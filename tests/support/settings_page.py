"""Writes docs/settings.md from the types, defaults and docstrings of the config's sections."""

import ast
import inspect
import json
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, get_args, get_origin

import msgspec

from nextread.config.keys import bare, entry_of, section_of
from nextread.config.settings import Settings
from nextread.durations import Duration

PAGE = Path(__file__).resolve().parents[2] / "docs" / "settings.md"
INTRODUCTION = """\
# Settings

<!-- `make settings` writes this page from nextread/config/. -->

Every setting is optional. They come from three places, each overriding the one before:

1. A TOML file, named by `--config FILE` or by the variable `NEXTREAD_CONFIG`.
2. Variables: `NEXTREAD_`, then the table and the key in capitals, as in `NEXTREAD_KAFKA_SASL_PASSWORD`. A list is
   `a,b` or `["a", "b"]`. An empty variable counts as unset. Tables with a `NAME` of your own have no variables.
3. Flags, such as `--broker` and `--model`.

```toml
models = ["blend", "most-read"]

[kafka]
broker = "kafka.internal:9092"
prefix = "nextread-"

[site]
max_age = "3d"

[sites.daily]
max_age = "12h"
```

A duration is text, such as `"90s"`, `"30m"`, `"12h"` or `"7d"`. Relative paths start at the working directory. An
unknown key is an error, and so is a variable that is nearly a setting's; any other `NEXTREAD_` variable gets a warning.
"""
WORDS = {str: "text", int: "integer", float: "number", bool: "true or false", Duration: "duration"}


def docstrings(section):
    """The string under each field, in the class and its bases."""
    found = {}
    for base in reversed(section.__mro__):
        if base.__module__.startswith("nextread."):
            for field, following in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
                if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
                    found[field.target.id] = " ".join(following.value.value.split())
    return found


def describe(kind):
    return " or ".join(_describe_one(member) for member in bare(kind)) + _bounds(kind)


def _describe_one(kind):
    if get_origin(kind) is Literal:
        return ", ".join(f"`{json.dumps(choice)}`" for choice in get_args(kind))
    if get_origin(kind) in (tuple, list):
        return "list of tables" if entry_of(get_args(kind)[0]) else "list"
    return "table" if get_origin(kind) is dict else WORDS[kind]


def _bounds(kind):
    if get_origin(kind) is not Annotated:
        return "".join(_bounds(member) for member in get_args(kind) if get_origin(member) is Annotated)
    meta = get_args(kind)[1]
    if meta.ge is not None and meta.le is not None:
        return f", {meta.ge:,} to {meta.le:,}"
    limits = {"at least": meta.ge, "above": meta.gt, "at most": meta.le}
    return "".join(f", {word} {limit:,.10g}" for word, limit in limits.items() if limit is not None)


def default(field):
    if field.required:
        return "required"
    if field.default in (None, (), "", msgspec.NODEFAULT):
        return ""
    return f"`{json.dumps(str(field.default) if isinstance(field.default, Duration) else field.default)}`"


def tables(section, key, about, seen):
    yield f"## `[{key}]`" if key else "## The top level"
    if section in seen:
        yield f"{about} The keys are those of `[{seen[section]}]`."
        return
    seen[section] = key
    if key:
        yield about
    rows, inner, docs = ["| Key | Type | Default | Meaning |", "|---|---|---|---|"], [], docstrings(section)
    for field in msgspec.structs.fields(section):
        name, named = f"{key}.{field.name}".lstrip("."), section_of(entry_of(field.type))
        if table := section_of(field.type) or named:
            inner.append((table, f"{name}.NAME" if named else name, docs.get(field.name) or table.__doc__))
        else:
            assert field.name in docs, f"{section.__name__}.{field.name} needs a docstring under it"
            cells = (f"`{field.name}`", describe(field.type), default(field), docs[field.name])
            rows.append(f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in cells)} |")
    yield "\n".join(rows)
    for table in inner:
        yield from tables(*table, seen)


def page():
    return "\n\n".join([INTRODUCTION.rstrip(), *tables(Settings, "", "", {})]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
