"""Finds a model by its name, and reads its settings: `NAME[:key=value,...]`.

A NAME is that of a built-in model, or `package.module:Class`. The second kind imports code, so only names from the
config, the command line or a Python call may come here, never one from a request or a record.
"""

import importlib
import pkgutil
import re
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec

from nextread.durations import decode_duration
from nextread.errors import UserError
from nextread.models.model import Model, Options
from nextread.models.plain import PlainModel
from nextread.models.plain_adapter import adapter_for

Struct = TypeVar("Struct", bound=msgspec.Struct)
_CLASS_PATH = re.compile(r"\s*(\w+(?:\.\w+)*:\w+)\s*(?::(.*))?")


@cache
def model_classes() -> dict[str, type[Model]]:
    """The built-in models, by name."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
    ours = [model for model in Model.__subclasses__() if model.__module__.startswith(f"{__package__}.")]
    return {model.name: model for model in ours if not is_class_path(model.name)}


def is_class_path(name: str) -> bool:
    """Whether a name from `split_model` is `package.module:Class`."""
    return ":" in name


def parse_model(typed: str) -> tuple[type[Model], Options]:
    name, pairs = split_model(typed)
    model = find_model(name)
    return model, read_options(typed, pairs, model.options)


def find_model(name: str) -> type[Model]:
    if is_class_path(name):
        return _import_model(name)
    if name not in model_classes():
        raise UserError(
            f"There is no model {name!r}. The models are {', '.join(sorted(model_classes()))}. "
            "Name one of your own as package.module:Class."
        )
    return model_classes()[name]


def _import_model(name: str) -> type[Model]:
    module_name, class_name = name.split(":")
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # the module is there, and one of its own imports failed
        raise UserError(
            f"The model {name!r} cannot be loaded: there is no module {error.name!r}. "
            "Install its package beside nextread, or add its folder to PYTHONPATH."
        ) from None
    found = getattr(module, class_name, None)
    if not isinstance(found, type):
        raise UserError(f"The model {name!r} cannot be loaded: {module_name} has no class {class_name!r}.")
    if issubclass(found, PlainModel) and found.recommend is not PlainModel.recommend:
        return adapter_for(found)
    if issubclass(found, Model) and hasattr(found, "hooks"):
        return found
    raise UserError(
        f"{name!r} is not a model. Subclass nextread.models.plain.PlainModel and give it `recommend`, "
        "or nextread.models.model.Model and give it `hooks`."
    )


def split_model(typed: str) -> tuple[str, dict[str, str]]:
    """The name, and the settings as text."""
    name, _, settings = typed.partition(":")
    if (path := _CLASS_PATH.fullmatch(typed)) and name.strip() not in model_classes():
        name, settings = path.groups("")
    pairs = (pair.partition("=") for pair in settings.split(",") if pair)
    return name.strip(), {key.strip(): value.strip() for key, _, value in pairs}


def read_options(typed: str, pairs: dict[str, str], kind: type[Struct]) -> Struct:
    """`pairs` as a `kind`. A fault is blamed on the model as `typed`."""
    try:
        return msgspec.convert(pairs, kind, strict=False, dec_hook=decode_duration)
    except msgspec.ValidationError as error:
        name = split_model(typed)[0]
        keys = ", ".join(kind.__struct_fields__)
        takes = f"{keys}, written as {name}:key=value,key=value" if keys else "no settings"
        raise UserError(f"The model {typed!r} is wrong: {error}. {name} takes {takes}.") from None
