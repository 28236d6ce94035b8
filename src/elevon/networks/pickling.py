"""Sending a user's networks to another process, as a sweep does."""

import dataclasses
import io
import sys
from typing import Any

import cloudpickle


def dumps(value: Any) -> bytes:
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    """cloudpickle makes a script's class empty and fills it in later, but Equinox needs its fields at once."""

    def reducer_override(self, value: Any) -> Any:
        recipe = super().reducer_override(value)
        base = getattr(sys.modules.get("equinox"), "Module", ())
        if recipe is NotImplemented or not (isinstance(value, type) and issubclass(value, base)):
            return recipe
        fields = {field.name: dict(field.metadata) for field in dataclasses.fields(value)}
        return _with_fields, (type(value), value.__name__, value.__bases__, fields), *recipe[2:]


def _with_fields(metaclass: type, name: str, bases: tuple[type, ...], fields: dict[str, dict[str, Any]]) -> type:
    members = {key: dataclasses.field(metadata=metadata) for key, metadata in fields.items()}
    return metaclass(
        name, bases, {**members, "__annotations__": dict.fromkeys(fields, Any), "__init__": lambda _: None}
    )
