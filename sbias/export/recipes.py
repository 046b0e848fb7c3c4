"""Networks, learners and trees of arrays as JSON, and back.

JSON's own values stand for themselves, and its lists for tuples. An object is one of

    {"array": NAME}                    a tensor of the safetensors file
    {"dict": {...}}, {"list": [...]}
    {"kind": CLASS, "fields": {...}}   a name in `classes.CLASSES`
    {"own": NAME, "fields": {...}}     a class in the user's code; without fields, the name itself

So a recipe chooses among classes that sbias has listed, and can import nothing else.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from sbias.export import classes
from sbias.methods.tunable import Tunable
from sbias.user_code.own_code import OwnCode

Recipe = Any  # JSON

_TRAINING = {field.name for field in dataclasses.fields(Tunable)} - {"model"}


@dataclasses.dataclass
class Writer:
    """Gathers the arrays and the user's code that its recipes refer to."""

    arrays: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    own: OwnCode = dataclasses.field(default_factory=OwnCode)

    def recipe(self, value: Any, place: str) -> Recipe:
        match value:
            case np.ndarray() | np.generic() | jax.Array():
                name = place if place not in self.arrays else f"{place}#{len(self.arrays)}"
                self.arrays[name] = np.asarray(value, order="C")
                return {"array": name}
            case None | bool() | int() | float() | str():
                return value
            case _ if _is_record(type(value)):
                return self._record(value, place)
            case tuple():
                return [self.recipe(item, f"{place}/{i}") for i, item in enumerate(value)]
            case list():
                return {"list": self.recipe(tuple(value), place)}
            case dict():
                return {"dict": self.by_name(value, f"{place}/")}
        return {"own": self.own.name_of(value)}

    def by_name(self, values: dict[str, Any], prefix: str = "") -> dict[str, Recipe]:
        return {name: self.recipe(value, f"{prefix}{name}") for name, value in values.items()}

    def _record(self, record: Any, place: str) -> Recipe:
        kind, fields = type(record), _fields(record)
        if stored_name := classes.name_of(kind):
            fields.pop("convolution", None)  # a way to compute, which `program` chooses
            return {"kind": stored_name, "fields": self.by_name(fields, f"{place}/")}
        # The class's code holds its defaults, some of which JSON could not express.
        fields = {name: v for name, v in fields.items() if v is not _default(kind, name)}
        return {"own": self.own.name_of(kind), "fields": self.by_name(fields, f"{place}/")}


@dataclasses.dataclass(frozen=True)
class Reader:
    arrays: dict[str, np.ndarray]
    own: Callable[[str], Any]  # what the user's code calls by this name

    def value(self, recipe: Recipe) -> Any:
        match recipe:
            case list():
                return tuple(map(self.value, recipe))
            case {"array": name}:
                return self.arrays[name]
            case {"dict": items}:
                return self.by_name(items)
            case {"list": items}:
                return list(self.value(items))
            case {"kind": name, "fields": fields}:
                return classes.named(name)(**self.by_name(fields))
            case {"own": name, "fields": fields}:
                return self.own(name)(**self.by_name(fields))
            case {"own": name}:
                return self.own(name)
            case dict():
                raise ValueError(f"an object has the keys {list(recipe)}")
        return recipe

    def by_name(self, recipes: dict[str, Recipe]) -> dict[str, Any]:
        return {name: self.value(recipe) for name, recipe in recipes.items()}


def _is_record(kind: Any) -> bool:
    is_class = isinstance(kind, type)
    return is_class and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"))


def _fields(record: Any) -> dict[str, Any]:
    """The fields that affect predictions, without those of training and provenance."""
    if not dataclasses.is_dataclass(record):
        return record._asdict()
    unused = _TRAINING if isinstance(record, Tunable) else {"parent"}  # Flax's own
    fields = (f for f in dataclasses.fields(record) if f.init and f.metadata.get("saved", True))
    return {f.name: getattr(record, f.name) for f in fields if f.name not in unused}


def _default(kind: Any, name: str) -> object:
    field = getattr(kind, "__dataclass_fields__", {}).get(name)
    return field.default if field else dataclasses.MISSING
