"""The tree of the config's keys, as the types of its sections spell it."""

from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

Key = tuple[str, ...]


def bare(kind: Any) -> list[Any]:
    """The types that a field allows, without their constraints and without None."""
    if get_origin(kind) is Annotated:
        return bare(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [inner for member in get_args(kind) for inner in bare(member)]
    return [] if kind is NoneType else [kind]


def section_of(kind: Any) -> Any:
    """The section that a field holds, else None."""
    return next((member for member in bare(kind) if isinstance(member, msgspec.StructMeta)), None)


def entry_of(kind: Any) -> Any:
    """The type of the values of a table whose keys the user chooses, else None."""
    return next((get_args(member)[1] for member in bare(kind) if get_origin(member) is dict), None)


def fields(section: type[msgspec.Struct]) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(section)}


def fixed_keys(section: type[msgspec.Struct], above: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Each setting with its type, but for those in tables whose keys the user chooses."""
    for name, kind in fields(section).items():
        if inner := section_of(kind):
            yield from fixed_keys(inner, (*above, name))
        elif entry_of(kind) is None:
            yield (*above, name), kind


def variable(key: Key) -> str:
    return "_".join(("nextread", *key)).upper()
