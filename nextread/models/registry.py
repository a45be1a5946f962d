"""Finds the models of this package, and reads `NAME[:key=value,...]`."""

import importlib
import pkgutil
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec

from nextread.durations import decode_duration
from nextread.errors import UserError
from nextread.models.model import Model, Options

Struct = TypeVar("Struct", bound=msgspec.Struct)


@cache
def model_classes() -> dict[str, type[Model]]:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
    return {model.name: model for model in Model.__subclasses__()}


def parse_model(typed: str) -> tuple[type[Model], Options]:
    name, pairs = split_model(typed)
    model = model_classes().get(name)
    if model is None:
        raise UserError(f"There is no model {name!r}. The models are {', '.join(sorted(model_classes()))}.")
    return model, read_options(typed, pairs, model.options)


def split_model(typed: str) -> tuple[str, dict[str, str]]:
    """The name, and the settings as text."""
    name, _, rest = typed.partition(":")
    pairs = (pair.partition("=") for pair in rest.split(",") if pair)
    return name.strip(), {key.strip(): value.strip() for key, _, value in pairs}


def read_options(typed: str, pairs: dict[str, str], kind: type[Struct]) -> Struct:
    """`pairs` as a `kind`. A fault is blamed on the model as `typed`."""
    try:
        return msgspec.convert(pairs, kind, strict=False, dec_hook=decode_duration)
    except msgspec.ValidationError as error:
        name, keys = split_model(typed)[0], ", ".join(kind.__struct_fields__)
        takes = f"{keys}, written as {name}:key=value,key=value" if keys else "no settings"
        raise UserError(f"The model {typed!r} is wrong: {error}. {name} takes {takes}.") from None
