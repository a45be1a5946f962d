"""Finds the models of this package, and reads `NAME[:key=value,...]`."""

import importlib
import pkgutil
from functools import cache
from pathlib import Path

import msgspec

from nextread.durations import decode_duration
from nextread.errors import UserError
from nextread.models.model import Model, Options


@cache
def model_classes() -> dict[str, type[Model]]:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name != "offline":  # the comparators need torch
            importlib.import_module(f"{__package__}.{module.name}")
    return {model.name: model for model in Model.__subclasses__()}


def parse_model(typed: str) -> tuple[type[Model], Options]:
    name, _, rest = typed.partition(":")
    model = model_classes().get(name.strip())
    if model is None:
        raise UserError(f"There is no model {name!r}. The models are {', '.join(sorted(model_classes()))}.")
    pairs = {key.strip(): value.strip() for key, _, value in (pair.partition("=") for pair in rest.split(",") if pair)}
    try:
        return model, msgspec.convert(pairs, model.options, strict=False, dec_hook=decode_duration)
    except msgspec.ValidationError as error:
        keys = ", ".join(model.options.__struct_fields__)
        takes = f"{keys}, written as {model.name}:key=value,key=value" if keys else "no settings"
        raise UserError(f"The model {typed!r} is wrong: {error}. {model.name} takes {takes}.") from None
