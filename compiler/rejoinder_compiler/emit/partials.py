"""An output that is still being written: the same shape, with every field optional."""

import dataclasses
import functools
import operator
import re
from collections import abc
from typing import Annotated, Any, ForwardRef, Optional, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, OnErrorOmit, RootModel, TypeAdapter, create_model
from pydantic.fields import FieldInfo
from pydantic_core import from_json
from typing_extensions import is_typeddict
from typing_inspection.introspection import is_union_origin
from typing_inspection.typing_objects import is_typealiastype

from ..ir.names import claim, pascal_case, record_fields
from ..values.value_type import ValueType
from .promises import keep_promise

_CONFIG = ConfigDict(
    frozen=True,
    protected_namespaces=(),
    validate_by_name=True,
    ser_json_bytes="base64",
    val_json_bytes="base64",
    arbitrary_types_allowed=True,
    defer_build=True,
)
_JSON_START = re.compile(r"[{\[]")
_LISTS = (list, set, frozenset, abc.Sequence, abc.Iterable, abc.Set)


class Partials:
    def __init__(self, output: ValueType, prefix: str, module: str) -> None:
        self.prefix = prefix
        self.module = module
        self.models: dict[str, type[BaseModel]] = {}
        self._names: dict[Any, str] = {}
        self._local_names = output.local_names
        self._aliases: list[Any] = []
        annotation = self._partial(output.annotation)
        for model in self.models.values():
            model.model_rebuild(_types_namespace=self.models)
        holder = type("Holder", (), {"__annotations__": {"root": annotation}})
        self.annotation = get_type_hints(holder, {}, self.models, include_extras=True)["root"]
        self._adapter = TypeAdapter[Any](self.annotation)

    def parse(self, text: str) -> Any:
        """The value so far, or `None` while there is nothing that fits."""
        start = _JSON_START.search(text)
        if start is None:
            return None
        try:
            data = from_json(
                text[start.start() :].rstrip("`"), allow_partial="trailing-strings", allow_inf_nan=False
            )
            return self._adapter.validate_python(data)
        except Exception:  # the user's validators have never met half a value
            return None

    def _partial(self, hint: Any) -> Any:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Annotated:
            # Half a text or container cannot meet the rules of the whole. Other values need theirs.
            partial = self._partial(arguments[0])
            return hint if partial is arguments[0] and partial is not str else partial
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
            return ForwardRef(self._names.get(hint) or self._model(hint, fields))
        return Any if isinstance(hint, str | ForwardRef) else hint

    def _model(self, source: type, fields: dict[str, FieldInfo]) -> str:
        taken = {f"{self.prefix}PartialOutput", *self._names.values()}
        name = claim(f"{self.prefix}Partial{pascal_case(source.__name__)}", taken)
        self._names[source] = name
        safe = record_fields(name for name in fields if name.startswith("_") or hasattr(BaseModel, name))
        optional: Any = {
            safe.get(field, field): (
                Annotated[Optional[self._partial(info.rebuild_annotation())], _NoneOnError],  # noqa: UP045
                Field(None, validation_alias=info.validation_alias or field, description=info.description),
            )
            for field, info in fields.items()
            if not (info.exclude or info.exclude_if)
        }
        self.models[name] = keep_promise(
            create_model(name, __config__=_CONFIG, __module__=self.module, **optional)
        )
        return name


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
