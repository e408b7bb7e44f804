"""The saved form of a value: a tree of JSON that names the class of each part, so that nothing is guessed.

Text, numbers, lists and most dictionaries stand for themselves. Any other part is an object with the name of
its class under `$`, and its data under `value`. Reading one back runs none of the user's validators.
"""

import base64
import collections
import dataclasses
import datetime
import fractions
import ipaddress
import json
import pathlib
import re
import sys
import uuid
import zoneinfo
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Any

from pydantic import BaseModel, Secret, TypeAdapter
from pydantic_core import MultiHostUrl, Url, to_jsonable_python

from . import libraries
from .annotations import SECRETS
from .internals import decorated, new_model
from .recorded_schemas import MASK, in_order, keeping_fields

ABSENT: Any = object()

_FORM = "$rejoinder.value"
_LOST = {"$": "lost"}
_JSON_SCALARS = (str, int, float, bool, type(None))
_WRITTEN_AS_TEXT = {
    cls.__name__: cls
    for cls in (
        *(datetime.datetime, datetime.date, datetime.time, datetime.timedelta, zoneinfo.ZoneInfo),
        *(Decimal, fractions.Fraction, complex, uuid.UUID, re.Pattern, Url, MultiHostUrl),
        *(pathlib.Path, pathlib.PurePosixPath, pathlib.PureWindowsPath),
        *(ipaddress.IPv4Interface, ipaddress.IPv4Address, ipaddress.IPv4Network),
        *(ipaddress.IPv6Interface, ipaddress.IPv6Address, ipaddress.IPv6Network),
    )
}
_MAPPINGS = {cls.__name__: cls for cls in (collections.OrderedDict, collections.Counter, dict)}
_COLLECTIONS = {cls.__name__: cls for cls in (tuple, set, frozenset, collections.deque, list)}
_BASES = (str, int, float, bytes, Decimal, tuple, frozenset, list, set, dict)


class Classes:
    """Names classes, and finds them again among those that are declared or loaded. It imports nothing."""

    def __init__(self, declared: Iterable[type]) -> None:
        self._declared: dict[str, type] = {}
        for cls in declared:
            if cls.__module__ not in ("builtins", "collections", "collections.abc", "types", "typing"):
                name = _name_of(cls)
                while name in self._declared:  # one function may make several
                    name += "+"
                self._declared[name] = cls
        self._names = {cls: name for name, cls in self._declared.items()}

    def name(self, cls: type) -> str | None:
        """`None` for a class whose instances are not data."""
        if cls not in self._names and (_is_data(cls) or not self._names.keys().isdisjoint(cls.__mro__)):
            return _name_of(cls)
        return self._names.get(cls)

    def find(self, name: str) -> Any:
        return self._declared.get(name) or next(self._candidates(name), None)

    def _candidates(self, name: str) -> Iterator[type]:
        module, _, path = name.partition(":")
        found: Any = sys.modules.get(module)
        for step in path.split("."):
            found = getattr(found, "__dict__", {}).get(step)
        if isinstance(found, type) and self.name(found) == name:
            yield found
        for cls in self._names:
            yield from (each for each in _subclasses(cls) if _name_of(each) == name)
        # A class that has moved to another module.
        yield from (cls for cls in self._names if cls.__name__ == path.rpartition(".")[2])
        for base in (BaseModel, Enum, *SECRETS):
            yield from (each for each in _subclasses(base) if _name_of(each) == name)


def _name_of(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _subclasses(cls: type) -> Iterator[type]:
    for subclass in reversed(type.__subclasses__(cls)):
        yield subclass
        yield from _subclasses(subclass)


def _is_data(cls: type) -> bool:
    has_fields = dataclasses.is_dataclass(cls) or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
    return has_fields or issubclass(cls, Enum) or hasattr(cls, "__get_pydantic_core_schema__")


class Writer:
    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._open: set[int] = set()
        self._in_state = False
        self._losses = 0
        self.may_hide = False
        """Whether it has met an instance, whose class may dump less than it holds."""

    @property
    def is_whole(self) -> bool:
        return not self._losses

    def write(self, value: Any) -> Any:
        if type(value) in _JSON_SCALARS:
            return value
        # Only a hidden part can hold itself, or be this deep.
        if id(value) in self._open or len(self._open) > 120:
            return self._lost()
        self._open.add(id(value))
        tree = self._write(value)
        self._open.remove(id(value))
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
        is_standard = cls.__name__ in _WRITTEN_AS_TEXT or isinstance(value, pathlib.PurePath)
        if (name := self._classes.name(cls)) and not (
            is_standard and not _is_data(cls) and cls.__module__.partition(".")[0] in sys.stdlib_module_names
        ):
            self.may_hide = True
            if data := self._instance(value):
                return {"$": name, **data}
        return self._standard(value)

    def _each(self, values: dict[str, Any]) -> dict[str, Any]:
        return {
            key: item if type(item) in _JSON_SCALARS else self.write(item) for key, item in values.items()
        }

    def _standard(self, value: Any) -> Any:
        if isinstance(value, bytes | bytearray):
            return {"$": "bytes", "value": base64.urlsafe_b64encode(value).decode()}
        if isinstance(value, dict):
            keys, items = [*map(self.write, value)], {}
            for key, item in zip(keys, value.values(), strict=True):
                text = data if isinstance(data := _data_of(key, ABSENT), str) else _key_text(data)
                while text in items:
                    text += "+"
                items[text] = self.write(item)
            kind = next(name for name, cls in _MAPPINGS.items() if isinstance(value, cls))
            return {"$": kind, "value": items, "keys": keys}
        for name, cls in _COLLECTIONS.items():
            if isinstance(value, cls):
                listed = [*map(self.write, value)]
                if isinstance(value, set | frozenset):
                    listed = in_order(listed, lambda tree: _data_of(tree, None))
                return {"$": name, "value": listed}
        for name, cls in _WRITTEN_AS_TEXT.items():
            if isinstance(value, cls):
                return {"$": name, "value": _text_of(value), **_details_of(value)}
        for cls in (str, int, float):
            if isinstance(value, cls):
                return cls.__getnewargs__(value)[0]  # type: ignore[arg-type]
        return self._lost()

    def _instance(self, value: Any) -> dict[str, Any] | None:
        if isinstance(value, Enum):
            return {"value": self.write(value.value)}
        if isinstance(value, SECRETS):
            return {"value": self.write(value.get_secret_value())}
        if isinstance(value, BaseModel):
            return self._model(value)
        state = _attributes_of(value)
        if dataclasses.is_dataclass(value):
            fields = {
                each.name: state.pop(each.name) for each in dataclasses.fields(value) if each.name in state
            }
            return {"value": self._each(fields), **self._state(state)}
        if isinstance(value, _BASES):
            return {"value": self._standard(value), **self._state(state)}
        try:
            object.__new__(type(value))
        except TypeError:  # it is written in C, and keeps its data out of sight
            return None
        return {"attributes": self._each(state)}

    def _model(self, model: BaseModel) -> dict[str, Any]:
        cls, held = type(model), vars(model)
        fields = {name: held[name] for name in cls.__pydantic_fields__ if name in held}
        data: dict[str, Any] = {"value": self._each({**fields, **(model.model_extra or {})})}
        if cls.__pydantic_root_model__:
            data["value"] = data["value"]["root"]
        if unset := [name for name in fields if name not in model.model_fields_set]:
            data["unset"] = unset
        cached = {name: held[name] for name in cls.__pydantic_computed_fields__ if name in held}
        return data | self._state({**(model.__pydantic_private__ or {}), **cached})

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
        object.__getstate__(value) if not isinstance(value, _BASES) else getattr(value, "__dict__", None)
    )
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else {**(state or {})}


def _key_text(data: Any) -> str:
    return "None" if data is None or data is ABSENT else json.dumps(data)


def _text_of(value: Any) -> Any:
    return (
        to_jsonable_python(value)
        if isinstance(value, datetime.date | datetime.time | datetime.timedelta | re.Pattern)
        else str(value)
    )


def _details_of(value: Any) -> dict[str, Any]:
    """What its text leaves out."""
    if (
        isinstance(value, datetime.datetime)
        and isinstance(value.tzinfo, zoneinfo.ZoneInfo)
        and value.tzinfo.key
    ):
        return {"zone": value.tzinfo.key, "fold": value.fold}
    return {"flags": value.flags} if isinstance(value, re.Pattern) else {}


def read(tree: Any, classes: Classes) -> Any:
    """The value that `Writer` was given. An instance of a class that is gone comes back as its data."""
    find = cache(classes.find)

    def visit(tree: Any) -> Any:
        if isinstance(tree, list):
            return [*map(visit, tree)]
        if not isinstance(tree, dict):
            return tree
        if "$" not in tree:
            return each(tree)
        name, data = tree["$"], tree.get("value")
        if name in _MAPPINGS:
            return _MAPPINGS[name](
                dict(zip(map(visit, tree["keys"]), map(visit, data.values()), strict=True))
            )
        if name in _COLLECTIONS:
            return _COLLECTIONS[name](map(visit, data))
        if name in _WRITTEN_AS_TEXT:
            return _from_text(_WRITTEN_AS_TEXT[name], tree)
        if name == "bytes":
            return base64.urlsafe_b64decode(data)
        if ":" not in name or not (cls := find(name)):
            return visit(data)
        if "attributes" in tree:
            return _with_attributes(object.__new__(cls), each(tree["attributes"]))
        saved_state = tree.get("state", {})
        state = each({key: item for key, item in saved_state.items() if item != _LOST})
        has_fields = dataclasses.is_dataclass(cls) or (
            issubclass(cls, BaseModel) and not cls.__pydantic_root_model__
        )
        data = each(data) if has_fields and not issubclass(cls, Enum) else visit(data)
        return _instance_of(cls, data, state, tree.get("unset", ()), len(state) < len(saved_state))

    def each(trees: dict[str, Any]) -> dict[str, Any]:
        return {key: visit(item) for key, item in trees.items()}

    return visit(tree)


def _from_text(cls: Any, tree: dict[str, Any]) -> Any:
    if cls is re.Pattern:
        return re.compile(tree["value"], tree["flags"])
    if cls.__module__ != "datetime":
        return cls(tree["value"])
    value = _adapter(cls).validate_python(tree["value"])
    return (
        value.replace(tzinfo=zoneinfo.ZoneInfo(tree["zone"]), fold=tree["fold"]) if "zone" in tree else value
    )


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def _instance_of(cls: Any, data: Any, state: dict[str, Any], unset: Iterable[str], lacks_state: bool) -> Any:
    if issubclass(cls, Enum):
        return cls(data)
    if issubclass(cls, SECRETS):
        secret = object.__new__(cls)
        Secret.__init__(secret, data)
        return secret
    if issubclass(cls, BaseModel):
        return _model_of(
            cls, {"root": data} if cls.__pydantic_root_model__ else data, state, unset, lacks_state
        )
    if dataclasses.is_dataclass(cls):
        names = [each.name for each in dataclasses.fields(cls)]
        instance = _with_attributes(object.__new__(cls), {name: data[name] for name in names})  # type: ignore[arg-type]
        if lacks_state and hasattr(cls, "__post_init__"):
            keeping_fields(cls.__post_init__)(instance)
    else:
        base: Any = next(base for base in _BASES if issubclass(cls, base))
        instance = base.__new__(cls, data)
        if base in (list, set, dict):
            base.__init__(instance, data)
    return _with_attributes(instance, state)


def _model_of(
    cls: Any, data: dict[str, Any], state: dict[str, Any], unset: Iterable[str], lacks_state: bool
) -> Any:
    given = data.keys() - {*unset}
    fields = {
        name: data.pop(name) if name in data else field.get_default(call_default_factory=True)
        for name, field in cls.__pydantic_fields__.items()
        if name in data or not field.is_required()
    }
    extra = data if cls.model_config.get("extra") == "allow" else None
    if libraries.is_table(cls):
        return libraries.new_row(cls, fields, given)
    model = new_model(cls, fields, extra, {} if cls.__private_attributes__ else None)
    model.model_fields_set.intersection_update(given)
    model.model_fields_set.update(extra or ())
    if lacks_state or cls.__private_attributes__.keys() - state.keys():
        # The hooks that made what could not be saved may make it again.
        object.__setattr__(model, "__pydantic_private__", None)
        keeping_fields(cls.model_post_init)(model, None)
        for hook in decorated(cls, "model_validators"):
            if not hasattr(hook, "__self__"):  # those that run before are class methods
                keeping_fields(hook)(model)
    for name, value in state.items():
        if name in cls.__private_attributes__:
            model.__pydantic_private__[name] = value
        elif name in cls.__pydantic_computed_fields__:
            vars(model)[name] = value
    return model


def _with_attributes(instance: Any, attributes: dict[str, Any]) -> Any:
    for name, value in attributes.items():
        object.__setattr__(instance, name, value)
    return instance


@dataclasses.dataclass
class Saved:
    tree: Any
    is_whole: bool
    """Whether the tree holds every part. An object that is not data has a gap in its place."""
    shown: Any = ABSENT
    """The public dump by field names, if that may differ from the tree. What it lacks was hidden."""

    @staticmethod
    def is_form_of(data: Any) -> bool:
        return isinstance(data, dict) and data.keys() == {_FORM}

    @classmethod
    def from_data(cls, data: dict[str, str]) -> "Saved":
        return cls(**json.loads(data[_FORM]))

    def as_data(self) -> dict[str, str]:
        """As text, since the tree may be deeper than a JSON parser allows, and hold NaN or lone surrogates."""
        if self.is_whole and self.shown is not ABSENT and self.shown == _data_of(self.tree, ABSENT):
            self.shown = ABSENT
        parts = {name: part for name, part in vars(self).items() if part is not ABSENT}
        text = json.dumps(parts, ensure_ascii=False, separators=(",", ":"))
        return {_FORM: text.encode(errors="backslashreplace").decode()}

    def as_json(self) -> Any:
        """The whole value with no classes, as its type would read it."""
        data = _data_of(self.tree, self.shown)
        return None if data is ABSENT else data

    def hide_again(self, now: Any) -> bool:
        """Put masks where the dump `now` shows what was hidden. Tells whether there was such a place."""
        before, self.tree = self.tree, _hidden_again(self.tree, self.shown, now)
        return before != self.tree


def _part(container: Any, key: Any) -> Any:
    if isinstance(container, list) and isinstance(key, int):
        return container[key] if key < len(container) else ABSENT
    return container.get(key, ABSENT) if isinstance(container, dict) else ABSENT


def _is_named(tree: Any) -> bool:
    return isinstance(tree, dict) and "$" in tree


def _data_of(tree: Any, shown: Any) -> Any:
    """The tree without its classes. The dump stands in for what only a serializer can write."""
    while _is_named(tree):
        if "value" not in tree:
            return shown
        is_mapping, tree = "keys" in tree, tree["value"]
        if is_mapping:
            break
    if isinstance(tree, list):
        items = (_data_of(item, _part(shown, index)) for index, item in enumerate(tree))
        return [None if item is ABSENT else item for item in items]
    if isinstance(tree, dict):
        pairs = ((key, _data_of(item, _part(shown, key))) for key, item in tree.items())
        return {key: item for key, item in pairs if item is not ABSENT}
    return tree


def _hidden_again(tree: Any, before: Any, now: Any) -> Any:
    if before == now or now is ABSENT or now == MASK or (before is ABSENT and now is None):
        return tree
    inner = tree.get("value") if _is_named(tree) else tree
    if _is_named(inner) and "keys" not in tree and type(before) is type(now):
        return {**tree, "value": _hidden_again(inner, before, now)}
    if isinstance(inner, list | dict) and type(inner) is type(before) is type(now):
        keys = inner if isinstance(inner, dict) else range(len(inner))
        parts = {key: _hidden_again(inner[key], _part(before, key), _part(now, key)) for key in keys}
        kept = {key: part for key, part in parts.items() if part is not ABSENT}
        inner = kept if isinstance(inner, dict) else [*kept.values()]
        return {**tree, "value": inner} if _is_named(tree) else inner
    if before is ABSENT:
        return MASK if isinstance(tree, str) else ABSENT
    # Text may have been masked by a serializer. For other values, a serializer only chooses a format.
    is_text_revealed = (
        isinstance(inner, str)
        and isinstance(before, str)
        and inner == now
        and ":" in (tree["$"] if _is_named(tree) else ":")
    )
    return before if before == MASK or is_text_revealed else tree
