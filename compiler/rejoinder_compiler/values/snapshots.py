"""Keeps a value as it was at one moment."""

import copy
import dataclasses
import datetime
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel

_IMMUTABLE = frozenset(
    {str, int, float, bool, bytes, type(None), Decimal, UUID}
    | {datetime.date, datetime.datetime, datetime.time, datetime.timedelta}
)


def snapshot(value: Any) -> Any:
    """A deep copy, several times faster than `deepcopy` on what tools mostly pass."""
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is dict:
        return {key: item if type(item) in _IMMUTABLE else snapshot(item) for key, item in value.items()}
    if kind is list:
        return [item if type(item) in _IMMUTABLE else snapshot(item) for item in value]
    if isinstance(value, BaseModel):
        # Private attributes are shared: they are never dumped, and may be locks or connections.
        model = value.__copy__()
        model.__dict__.update(snapshot(value.__dict__))
        if model.__pydantic_extra__:
            model.__pydantic_extra__.update(snapshot(model.__pydantic_extra__))
        return model
    return value if isinstance(value, Enum) else copy.deepcopy(value)


def pin_generated(fresh: Any, shown: Any) -> None:
    """Give `fresh` the values that default factories had made for `shown`, at any depth."""
    if type(fresh) is not type(shown):
        return
    if isinstance(fresh, list | tuple):
        for pair in zip(fresh, shown, strict=False):
            pin_generated(*pair)
    elif isinstance(fresh, dict):
        for key in fresh.keys() & shown.keys():
            pin_generated(fresh[key], shown[key])
    for name, is_generated in _fields(fresh).items():
        if is_generated:
            object.__setattr__(fresh, name, snapshot(getattr(shown, name)))
        else:
            pin_generated(getattr(fresh, name), getattr(shown, name))


def _fields(value: Any) -> dict[str, bool]:
    """Each field, and whether a factory could have made its value."""
    if declared := getattr(type(value), "__pydantic_fields__", None):
        given = getattr(value, "model_fields_set", ())
        return {name: bool(info.default_factory) and name not in given for name, info in declared.items()}
    if dataclasses.is_dataclass(value):
        return {
            each.name: each.default_factory is not dataclasses.MISSING for each in dataclasses.fields(value)
        }
    return {}
