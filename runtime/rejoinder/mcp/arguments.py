"""Turns a method's typed arguments back into the JSON that the imported tool expects."""

import datetime as dt
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any
from uuid import UUID

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from rejoinder_compiler.values.api import NoneMeansAbsent


def original_name(name: str, field: FieldInfo) -> str:
    return name if field.alias is None else field.alias


def json_object(values: Mapping[str, Any], fields: Mapping[str, FieldInfo], sent: Any) -> dict[str, Any]:
    """`sent` is what a model wrote for these values, if one did."""
    sent = sent if isinstance(sent, dict) else {}
    result = {}
    for name, value in values.items():
        field = fields[name]
        if value is not None or NoneMeansAbsent not in field.metadata:
            key = original_name(name, field)
            result[key] = _json_value(value, sent.get(key))
    return result


def _json_value(value: Any, sent: Any) -> Any:
    """Keeps the model's spelling (`5`, not `5.0`) where it is of the right kind and means `value`."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        given = {name: item for name, item in vars(value).items() if name in value.model_fields_set}
        return _json_value(value.model_extra or {}, sent) | json_object(given, fields, sent)
    if isinstance(value, dict):
        sent = sent if isinstance(sent, dict) else {}
        return {key: _json_value(item, sent.get(key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        sent = sent if isinstance(sent, list) and len(sent) == len(value) else [None] * len(value)
        return [*map(_json_value, value, sent)]
    if type(value) is float and type(sent) is int and float(sent) == value:
        return sent
    if isinstance(value, dt.date | dt.time | UUID) and isinstance(sent, str):
        with suppress(ValidationError):
            if _adapter(type(value)).validate_python(sent) == value:
                return sent
    return to_jsonable_python(value)


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)
