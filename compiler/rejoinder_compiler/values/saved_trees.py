"""A value as a tree of JSON that names the class of each part, so that nothing is guessed.

Text, numbers, lists and most dictionaries stand for themselves. Any other part is an object with the name of
its class under `$`, and its data under `value`. Reading one back runs none of the user's validators.
"""

import base64
import collections
import contextlib
import dataclasses
import datetime
import fractions
import ipaddress
import json
import pathlib
import re
import uuid
import zoneinfo
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic_core import MISSING, MultiHostUrl, SchemaValidator, Url, to_jsonable_python

from .annotations import SECRETS
from .enums import json_of
from .internals import new_model
from .recorded_schemas import in_order
from .saved_classes import BUILTIN_BASES, Classes, instance_of, with_attributes

ABSENT: Any = object()

_DURATION = SchemaValidator({"type": "timedelta"})
_LOST = {"$": "lost"}
_JSON_SCALARS = frozenset({str, int, float, bool, type(None)})
_WRITTEN_AS_TEXT: dict[str, Any] = {
    cls.__name__: cls
    for cls in (
        *(datetime.datetime, datetime.date, datetime.time, datetime.timedelta, zoneinfo.ZoneInfo),
        *(Decimal, fractions.Fraction, complex, uuid.UUID, re.Pattern, Url, MultiHostUrl),
        *(pathlib.Path, pathlib.PurePosixPath, pathlib.PureWindowsPath),
        *(ipaddress.IPv4Interface, ipaddress.IPv4Address, ipaddress.IPv4Network),
        *(ipaddress.IPv6Interface, ipaddress.IPv6Address, ipaddress.IPv6Network),
    )
}
_NAMES_OF_TEXTS = {cls: name for name, cls in _WRITTEN_AS_TEXT.items()}
_MAPPINGS: dict[str, Any] = {
    cls.__name__: cls for cls in (collections.OrderedDict, collections.Counter, collections.defaultdict, dict)
}
_COLLECTIONS: dict[str, Any] = {cls.__name__: cls for cls in (tuple, set, frozenset, collections.deque, list)}
_FACTORIES = {cls.__name__: cls for cls in BUILTIN_BASES}


class Writer:
    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._open: set[int] = set()
        self._in_state = False
        self._losses = 0
        self.may_hide = False
        """Whether it has met an instance that may dump less than it holds, unknown to its declared type."""

    @property
    def is_whole(self) -> bool:
        return not self._losses

    def write(self, value: Any) -> Any:
        cls = type(value)
        if cls in _JSON_SCALARS or (cls is list and _JSON_SCALARS.issuperset(map(type, value))):
            return value
        if name := _NAMES_OF_TEXTS.get(cls):
            return _as_text(name, value)
        # Only a hidden part can hold itself, or be this deep.
        if (key := id(value)) in self._open or len(self._open) > 120:
            return self._lost()
        self._open.add(key)
        fields = self._classes.simple_models.get(cls)
        if fields and fields == tuple(held := value.__dict__) and not value.__pydantic_extra__:
            tree: Any = {"$": self._classes.name(cls), "value": self._each(held)}
            if not (given := value.__pydantic_fields_set__).issuperset(fields):
                tree["unset"] = sorted(held.keys() - given)
        else:
            tree = self._write(value)
        self._open.remove(key)
        return tree

    def _lost(self) -> Any:
        self._losses += 1
        return _LOST

    def _write(self, value: Any) -> Any:
        cls = type(value)
        if cls is list:
            return [item if type(item) in _JSON_SCALARS else self.write(item) for item in value]
        if cls is dict and "$" not in value and all(type(key) is str for key in value):
            return self._each(value)
        if not (name := self._classes.name(cls)):
            return self._standard(value)
        self.may_hide |= cls not in self._classes
        data = self._instance(value)
        return {"$": name, **data} if data else self._lost()

    def _each(self, values: dict[str, Any]) -> dict[str, Any]:
        trees = values.copy()
        for key, item in values.items():
            if type(item) not in _JSON_SCALARS:
                trees[key] = self.write(item)
        return trees

    def _standard(self, value: Any) -> Any:
        if value is MISSING:
            return {"$": "missing"}
        if isinstance(value, bytes | bytearray):
            return {"$": "bytes", "value": base64.urlsafe_b64encode(value).decode()}
        if isinstance(value, dict):
            keys, items = [*map(self.write, value)], {}
            for key, item in zip(keys, value.values(), strict=True):
                text = data if isinstance(data := data_of(key, ABSENT), str) else _key_text(data)
                while text in items:
                    text += "+"
                items[text] = self.write(item)
            kind = next(name for name, cls in _MAPPINGS.items() if isinstance(value, cls))
            tree = {"$": kind, "value": items, "keys": keys}
            factory = getattr(getattr(value, "default_factory", None), "__name__", None)
            return {**tree, "factory": factory} if factory else tree
        for name, cls in _COLLECTIONS.items():
            if isinstance(value, cls):
                listed = [*map(self.write, value)]
                if isinstance(value, set | frozenset):
                    listed = in_order(listed, lambda tree: data_of(tree, None))
                return {"$": name, "value": listed}
        for name, cls in _WRITTEN_AS_TEXT.items():
            if isinstance(value, cls):
                return _as_text(name, value)
        return to_jsonable_python(value) if isinstance(value, str | int | float) else self._lost()

    def _instance(self, value: Any) -> dict[str, Any] | None:
        if isinstance(value, BaseModel):
            return self._model(value)
        if isinstance(value, Enum):
            is_plain = type(value.value) in _JSON_SCALARS
            return (
                {"value": value.value}
                if is_plain
                else {"value": self.write(json_of(value)), "member": value.name}
            )
        if isinstance(value, SECRETS):
            return {"value": self.write(value.get_secret_value())}
        state = _attributes_of(value)
        if dataclasses.is_dataclass(value):
            fields = {
                each.name: state.pop(each.name) for each in dataclasses.fields(value) if each.name in state
            }
            return {"value": self._each(fields), **self._state(state)}
        if isinstance(value, BUILTIN_BASES):
            return {"value": self._standard(value), **self._state(state)}
        try:
            object.__new__(type(value))
        except TypeError:  # it is written in C, and keeps its data out of sight
            return None
        self.may_hide = True
        return {"attributes": self._each(state)}

    def _model(self, model: BaseModel) -> dict[str, Any]:
        cls, held = type(model), vars(model)
        fields = {name: held[name] for name in cls.__pydantic_fields__ if name in held}
        data: dict[str, Any] = {"value": self._each({**fields, **(model.model_extra or {})})}
        if cls.__pydantic_root_model__:
            data["value"] = data["value"]["root"]
        if unset := fields.keys() - model.model_fields_set:
            data["unset"] = sorted(unset)
        private, computed = model.__pydantic_private__ or {}, cls.__pydantic_computed_fields__
        if not (private or computed):
            return data
        state = self._state({**private, **{name: held[name] for name in computed if name in held}})
        if computed and _LOST in state.get("state", {}).values():
            with contextlib.suppress(Exception):  # in a hidden field, no dump has computed them
                state = self._state({**private, **{name: getattr(model, name) for name in computed}})
        return data | state

    def _state(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """What an instance keeps besides its fields. Computed fields may read it."""
        if not attributes:
            return {}
        if self._in_state:  # it may lead on to all of a program's objects
            return {"state": dict.fromkeys(attributes, _LOST)}
        state, losses = {}, self._losses
        self._in_state = True
        for name, value in attributes.items():
            tree = self.write(value)
            state[name], self._losses = tree if self._losses == losses else _LOST, losses
        self._in_state = False
        return {"state": state}


def _attributes_of(value: Any) -> dict[str, Any]:
    state: Any = (
        object.__getstate__(value)
        if not isinstance(value, BUILTIN_BASES)
        else getattr(value, "__dict__", None)
    )
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else {**(state or {})}


def _key_text(data: Any) -> str:
    return "None" if data is None or data is ABSENT else json.dumps(data)


def _as_text(name: str, value: Any) -> dict[str, Any]:
    if name == "datetime" and (zone := getattr(value.tzinfo, "key", None)):
        return {"$": name, "value": value.isoformat(), "zone": zone, "fold": value.fold}
    if name in ("datetime", "date", "time"):
        return {"$": name, "value": value.isoformat()}
    if name == "Pattern":
        return {"$": name, "value": to_jsonable_python(value.pattern), "flags": value.flags}
    return {"$": name, "value": to_jsonable_python(value) if name == "timedelta" else str(value)}


def read(tree: Any, classes: Classes) -> Any:
    """The value that `Writer` was given. An instance of a class that is gone comes back as its data."""
    find = cache(classes.find)

    def visit(tree: Any) -> Any:
        if type(tree) is list:
            return [item if type(item) in _JSON_SCALARS else visit(item) for item in tree]
        if type(tree) is not dict:
            return tree
        if "$" not in tree:
            return each(tree)
        name = tree["$"]
        data: Any = tree.get("value")
        if name in _MAPPINGS:
            items = dict(zip(map(visit, tree["keys"]), map(visit, data.values()), strict=True))
            if name == "defaultdict":
                return collections.defaultdict(_FACTORIES.get(tree.get("factory", "")), items)
            return _MAPPINGS[name](items)
        if name in _COLLECTIONS:
            return _COLLECTIONS[name](map(visit, data))
        if name in _WRITTEN_AS_TEXT:
            return _from_text(_WRITTEN_AS_TEXT[name], tree)
        if name == "missing":
            return MISSING
        if name == "bytes":
            return base64.urlsafe_b64decode(data)
        if ":" not in name or not (cls := find(name)):
            return None if tree == _LOST else visit(tree["value"])
        if type(data) is dict and classes.simple_models.get(cls) == tuple(data):
            return new_model(cls, each(data), data.keys() - tree["unset"] if "unset" in tree else data)
        if "member" in tree:
            return cls[tree["member"]]
        if "attributes" in tree:
            return with_attributes(object.__new__(cls), each(tree["attributes"]))
        saved_state = tree.get("state", {})
        state = each({key: item for key, item in saved_state.items() if item != _LOST})
        has_fields = dataclasses.is_dataclass(cls) or (
            issubclass(cls, BaseModel) and not cls.__pydantic_root_model__
        )
        data = each(data) if has_fields and not issubclass(cls, Enum) else visit(data)
        return instance_of(cls, data, state, tree.get("unset", ()), len(state) < len(saved_state))

    def each(trees: dict[str, Any]) -> dict[str, Any]:
        return {key: item if type(item) in _JSON_SCALARS else visit(item) for key, item in trees.items()}

    return visit(tree)


def _from_text(cls: Any, tree: dict[str, Any]) -> Any:
    if cls is re.Pattern:
        return re.compile(tree["value"], tree["flags"])
    if cls is datetime.timedelta:
        return _DURATION.validate_python(tree["value"])
    value = getattr(cls, "fromisoformat", cls)(tree["value"])
    return (
        value.replace(tzinfo=zoneinfo.ZoneInfo(tree["zone"]), fold=tree["fold"]) if "zone" in tree else value
    )


def part_of(container: Any, key: Any) -> Any:
    if isinstance(container, list) and isinstance(key, int):
        return container[key] if key < len(container) else ABSENT
    return container.get(key, ABSENT) if isinstance(container, dict) else ABSENT


def is_named(tree: Any) -> bool:
    return isinstance(tree, dict) and "$" in tree


def data_of(tree: Any, shown: Any) -> Any:
    """The tree without its classes. The dump stands in for what only a serializer can write."""
    while is_named(tree):
        if "value" not in tree:
            return shown
        is_mapping, tree = "keys" in tree, tree["value"]
        if is_mapping:
            break
    if isinstance(tree, list):
        items = (data_of(item, part_of(shown, index)) for index, item in enumerate(tree))
        return [None if item is ABSENT else item for item in items]
    if isinstance(tree, dict):
        pairs = ((key, data_of(item, part_of(shown, key))) for key, item in tree.items())
        return {key: item for key, item in pairs if item is not ABSENT}
    return tree
