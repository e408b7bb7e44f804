"""An output that is still being written: the same shape, with every field optional."""

import dataclasses
import functools
import operator
from collections import abc
from typing import Annotated, Any, ForwardRef, Optional, get_args, get_origin, get_type_hints

from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    BaseModel,
    ConfigDict,
    OnErrorOmit,
    PlainSerializer,
    RootModel,
    WrapSerializer,
)
from pydantic import Field as PydanticField
from pydantic.fields import FieldInfo
from typing_extensions import is_typeddict
from typing_inspection.introspection import is_union_origin
from typing_inspection.typing_objects import is_typealiastype

from ..values.internals import serialized_fields
from .classes import Class, Field
from .declared import Agent
from .names import claim, pascal_case, record_fields

_CONFIG = ConfigDict(
    frozen=True,
    protected_namespaces=(),
    validate_by_name=True,
    serialize_by_alias=True,
    ser_json_bytes="base64",
    val_json_bytes="base64",
    arbitrary_types_allowed=True,
    defer_build=True,
)
_LISTS = (list, set, frozenset, abc.Sequence, abc.Iterable, abc.Set)


def _withhold(value: Any) -> Any:
    raise ValueError("the user's serializer may mask it, and has never met half a value")


_WITHHELD = AfterValidator(_withhold)


class PartialAnswer:
    def __init__(self, agent: Agent, taken: set[str]) -> None:
        """`taken` are the names of the agent's other classes."""
        self.classes: list[Class] = []
        self._agent = agent
        self._taken = taken
        self._names: dict[Any, str] = {}
        self._local_names = agent.output.local_names
        self._aliases: list[Any] = []
        self.annotation = self._partial(agent.output.annotation)
        """It refers to `classes` by their names, as their fields do."""

    def _partial(self, hint: Any) -> Any:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Annotated:
            # Half a text or container cannot meet the rules of the whole. Other values need theirs.
            partial = self._partial(arguments[0])
            if partial is arguments[0] and partial is not str:
                return hint
            is_serialized = any(isinstance(each, PlainSerializer | WrapSerializer) for each in arguments)
            return Annotated[partial, _WITHHELD] if is_serialized else partial
        if is_typealiastype(hint) and hint not in self._aliases:
            self._aliases.append(hint)
            partial = self._partial(hint.__value__)
            self._aliases.pop()
            return partial
        if is_union_origin(origin):
            return functools.reduce(operator.or_, (Optional[self._partial(each)] for each in arguments))  # noqa: UP045
        if arguments and (origin in _LISTS or (origin is tuple and arguments[1:] == (...,))):
            return list[OnErrorOmit[self._partial(arguments[0])]]  # type: ignore[misc]
        if arguments and origin in (dict, abc.Mapping):
            return dict[arguments[0], OnErrorOmit[self._partial(arguments[1])]]  # type: ignore[valid-type,misc]
        if isinstance(hint, type) and issubclass(hint, RootModel):
            return self._partial(hint.model_fields["root"].annotation)
        if isinstance(hint, type) and (fields := _fields_of(hint, self._local_names)) is not None:
            return ForwardRef(self._names.get(hint) or self._class(hint, fields))
        return Any if isinstance(hint, str | ForwardRef) else hint

    def _class(self, source: type, fields: dict[str, FieldInfo]) -> str:
        name = claim(f"{self._agent.name}Partial{pascal_case(source.__name__)}", self._taken)
        self._names[source] = name
        safe = record_fields(name for name in fields if name.startswith("_") or hasattr(BaseModel, name))
        serialized = serialized_fields(source)
        optional = [
            Field(
                safe.get(key, key),
                self._optional(key, info, bool({key, "*"} & serialized)),
                info.description or "",
            )
            for key, info in fields.items()
            if not (info.exclude or info.exclude_if)
        ]
        self.classes.append(
            Class(name, "Partial", self._agent, BaseModel, "", lambda: optional, None, _CONFIG)
        )
        return name

    def _optional(self, key: str, info: FieldInfo, is_serialized: bool) -> Any:
        options = PydanticField(
            None, validation_alias=_names_of(key, info), serialization_alias=info.serialization_alias or key
        )
        partial = self._partial(info.rebuild_annotation())
        partial = Annotated[partial, _WITHHELD] if is_serialized else partial
        return Annotated[Optional[partial], _NoneOnError, options]  # noqa: UP045


def _names_of(field: str, info: FieldInfo) -> str | AliasPath | AliasChoices:
    """The name that a model writes, and the name in a dump, so that a dump loads again."""
    written, dumped = info.validation_alias or field, info.serialization_alias or field
    if written == dumped:
        return written
    return AliasChoices(*(written.choices if isinstance(written, AliasChoices) else [written]), dumped)


class _NoneOnError:
    @staticmethod
    def __get_pydantic_core_schema__(source: Any, handler: Any) -> Any:
        return {"type": "default", "schema": handler(source), "default": None, "on_error": "default"}


def _fields_of(cls: type, local_names: dict[str, Any]) -> dict[str, FieldInfo] | None:
    if issubclass(cls, BaseModel):
        return cls.model_fields
    if not (dataclasses.is_dataclass(cls) or is_typeddict(cls)):
        return None
    hints = get_type_hints(cls, localns={**local_names, cls.__name__: cls}, include_extras=True)
    return {name: FieldInfo.from_annotation(hint) for name, hint in hints.items()}
