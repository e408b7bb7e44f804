"""Keeps a value as it was at one moment."""

import copy
import dataclasses
import datetime
import math
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from . import libraries
from .internals import from_pydantic, new_model

MAX_LAZY_ITEMS = 1_000_000

_IMMUTABLE = frozenset(
    {str, int, float, bool, bytes, type(None), Decimal, UUID}
    | {datetime.date, datetime.datetime, datetime.time, datetime.timedelta}
)


class Unrecordable(ValueError):
    """A value that has no JSON form. The message says why, and never quotes the value."""


class ReadFailed(Exception):
    """The code behind a lazy result raised `error`."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def _columns_of(row: BaseModel) -> dict[str, Any]:
    """Reading them loads those that a commit has expired."""
    try:
        return {name: getattr(row, name) for name in type(row).model_fields}
    except Exception as error:
        reason = f"A `{type(row).__name__}` row has expired, and could not be loaded"
        raise Unrecordable(f"{reason}; refresh it before its session closes") from error


def _items_of(lazy: Iterable[Any]) -> Iterator[Any]:
    try:
        yield from lazy
    except Exception as error:
        raise ReadFailed(error) from error


class _Copier:
    """A deep copy, several times faster than `deepcopy` on what tools mostly pass."""

    unchanged = _IMMUTABLE

    def copy(self, value: Any) -> Any:
        kind, same = type(value), self.unchanged
        if kind in same:
            return value
        if kind is dict:
            return {key: item if type(item) in same else self.copy(item) for key, item in value.items()}
        if kind is list:
            return [item if type(item) in same else self.copy(item) for item in value]
        return self.model(value) if isinstance(value, BaseModel) else self.other(value)

    def model(self, value: BaseModel) -> Any:
        cls, is_row = type(value), libraries.is_row(value)
        fields = self.fields(cls, _columns_of(value) if is_row else value.__dict__)
        # Private attributes are shared: they are never dumped, and may be locks or connections.
        extra, private = self.copy(value.__pydantic_extra__), value.__pydantic_private__
        if cls.__copy__ is not BaseModel.__copy__ and not is_row:  # it has more to copy
            model = value.__copy__()
            vars(model).update(fields)
            return model
        model = new_model(cls, fields, value.model_fields_set, extra, private and {**private})
        return libraries.as_row(model) if is_row else model

    def fields(self, cls: type, values: dict[str, Any]) -> Any:
        return self.copy(values)

    def other(self, value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(self.copy, value))
        if dataclasses.is_dataclass(value) and not isinstance(value, type | Enum):
            names = [each.name for each in dataclasses.fields(value) if hasattr(value, each.name)]
            fields = self.fields(type(value), {name: getattr(value, name) for name in names})
            copied = copy.copy(value)
            held = getattr(copied, "__dict__", {})
            for name, item in fields.items():
                if name in held:  # past any descriptor, which an ORM would take for a change to its row
                    held[name] = item
                else:
                    object.__setattr__(copied, name, item)
            return copied
        return self.unknown(value)

    def unknown(self, value: Any) -> Any:
        try:
            return value if isinstance(value, Enum) else copy.deepcopy(value)
        except TypeError:  # a lock or a connection, which has no JSON form, so only a hidden field holds one
            return value


snapshot = _Copier().copy


class NanRemover(_Copier):
    """Copies a value with `None` for each NaN and infinity."""

    unchanged = _IMMUTABLE - {float, Decimal}
    has_removed = False

    def other(self, value: Any) -> Any:
        if isinstance(value, float | Decimal) and not (
            value.is_finite() if isinstance(value, Decimal) else math.isfinite(value)
        ):
            self.has_removed = True
            return None
        if isinstance(value, tuple) and hasattr(value, "_make"):
            return value._make(map(self.copy, value))
        if type(value) in (set, frozenset, deque):
            return type(value)(map(self.copy, value))
        if isinstance(value, dict):
            copied = copy.copy(value)
            for key, item in value.items():
                copied[key] = self.copy(item)
            return copied
        return super().other(value)

    def unknown(self, value: Any) -> Any:
        return value


class Replacer(_Copier):
    """Copies a value with some of its parts replaced."""

    def __init__(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        self._replacements = {id(old): new for old, new in pairs}

    def copy(self, value: Any) -> Any:
        return super().copy(self._replacements.get(id(value), value))

    def unknown(self, value: Any) -> Any:
        return value


class ResultReader(_Copier):
    """Copies what Python code made into plain values, and reads what is lazy to its end."""

    def __init__(self, declared: Collection[type], reads_objects: bool) -> None:
        """`reads_objects` tells that the type's validators may want an object as it is."""
        self._declared = declared
        self._reads_objects = reads_objects
        self._excluded: dict[type, set[str]] = {}
        self._room = MAX_LAZY_ITEMS
        self.shares_objects = False
        """Whether the copy holds objects that were not copied."""
        self.labelled: list[tuple[Any, Any]] = []
        """Each series or row as the copy holds it, and in its other form."""

    def copy(self, value: Any) -> Any:
        kind, same, visit = type(value), self.unchanged, self.copy
        if kind is dict:
            return {
                key if type(key) is str and key.isascii() else visit(key): (
                    item if (item.isascii() if type(item) is str else type(item) in same) else visit(item)
                )
                for key, item in value.items()
            }
        if kind is list:
            return [
                item if (item.isascii() if type(item) is str else type(item) in same) else visit(item)
                for item in value
            ]
        if kind is str:
            return value if value.isascii() else _escaped(value)
        if kind in same:
            return value
        return self.model(value) if isinstance(value, BaseModel) else self.other(value)

    def fields(self, cls: type, values: dict[str, Any]) -> Any:
        if cls not in self._excluded:
            declared = getattr(cls, "__pydantic_fields__", {})
            self._excluded[cls] = {name for name, field in declared.items() if field.exclude}
        if not (excluded := self._excluded[cls]):
            return self.copy(values)
        return {
            name: snapshot(item) if name in excluded else self.copy(item) for name, item in values.items()
        }

    def unknown(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, Enum):
            return value
        if isinstance(value, PurePath):
            return kind(_escaped(str(value)))
        if kind in (set, frozenset):
            return kind(map(self.copy, value))
        if isinstance(value, tuple) and hasattr(value, "_make"):
            return value._make(map(self.copy, value))
        if kind not in self._declared:
            if (forms := libraries.labelled_forms(value)) and not self._is_read_whole(value):
                self.labelled.append(self.copy(forms))
                return self.labelled[-1][0]
            if (plain := libraries.as_builtin(value)) is not value:
                return self.copy(plain)
            if isinstance(value, Iterator | range) or self._is_lazy(value):
                return self._read(value)
        self.shares_objects = True
        if isinstance(value, dict):
            value = copy.copy(value)
            for key, item in value.items():
                value[key] = self.copy(item)
        return value

    def _is_read_whole(self, value: Any) -> bool:
        """Whether the type may want a row as it is, to read its attributes."""
        configs = (getattr(cls, "model_config", {}) for cls in self._declared)
        return not libraries.is_series(value) and (
            self._reads_objects or any(config.get("from_attributes") for config in configs)
        )

    def _is_lazy(self, value: Any) -> bool:
        """A query set is. A data frame or a row can be iterated too, but is more than its items."""
        is_whole = (
            isinstance(value, str | bytes | bytearray | Mapping | deque)
            or hasattr(value, "keys")
            or hasattr(value, "_fields")
            or any(
                cls in self._declared for cls in type(value).__mro__ if cls.__module__ != "collections.abc"
            )
            or type(value).__module__ == "ipaddress"
            or from_pydantic(type(value))
        )
        return isinstance(value, Iterable) and not (is_whole or self._reads_objects)

    def _read(self, lazy: Iterable[Any]) -> list[Any]:
        items = []
        for item in _items_of(lazy):
            # Larger items count for more, so that an endless source is refused before memory runs out.
            if isinstance(item, str | bytes):
                self._room -= 1 + len(item) // 100
            else:
                self._room -= 1 if type(item) in _IMMUTABLE else 10
            if self._room < 0:
                raise Unrecordable("It yields more than can be recorded, and may never end")
            items.append(self.copy(item))
        return items


def _escaped(text: str) -> str:
    """A file name that is not UTF-8 holds its bad bytes as surrogates, which JSON cannot hold."""
    try:
        return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:
        return text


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
