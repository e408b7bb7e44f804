"""A field's default. Instances share no container in it, and share every other object, such as a client."""

import copy
import dataclasses
from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

from pydantic.fields import FieldInfo

from ..ir.declared import REQUIRED, Field
from .declarations import LinkOptions

_CONTAINERS = (list, dict, set, bytearray, deque, defaultdict, OrderedDict, Counter)


def read_field(name: str, default: Any) -> Field:
    factory: Any = None
    if isinstance(default, LinkOptions):
        default = default.default
    elif isinstance(default, FieldInfo):
        default, factory = REQUIRED if default.is_required() else default.default, default.default_factory
    elif isinstance(default, dataclasses.Field):
        factory = None if default.default_factory is dataclasses.MISSING else default.default_factory
        default = REQUIRED if default.default is dataclasses.MISSING else default.default
    if factory is None and (isinstance(default, _CONTAINERS) or type(default) is tuple):
        return Field(name, default, lambda: _copy(default, {}))
    return Field(name, default, factory)


def _copy(container: Any, copies: dict[int, Any]) -> Any:
    def own(item: Any) -> Any:
        # A subclass may be a dependency, such as a cache.
        return _copy(item, copies) if type(item) in (*_CONTAINERS, tuple) else item

    if type(container) is tuple:
        return tuple(map(own, container))
    if id(container) not in copies:
        copies[id(container)] = new = copy.copy(container)
        if isinstance(container, dict | list | deque):
            for key, item in container.items() if isinstance(container, dict) else enumerate(container):
                if (copied := own(item)) is not item:
                    new[key] = copied
    return copies[id(container)]
