"""All that relies on more of pydantic than it documents. `tests/core/test_internals.py` checks each part."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import is_dataclass
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, EncodedBytes, Secret, SecretStr, TypeAdapter
from pydantic_core import SchemaSerializer, SchemaValidator
from typing_extensions import is_typeddict

Model = TypeVar("Model", bound=BaseModel)

CHILD_KEYS = frozenset(
    """
    schema items_schema keys_schema values_schema choices steps lax_schema strict_schema json_schema
    python_schema fields definitions extras_schema extras_keys_schema arguments_schema computed_fields
    return_schema var_args_schema var_kwargs_schema
    """.split()  # noqa: SIM905
)
"""The keys of a core schema that hold other schemas."""

JSON_SCHEMA_EXTRA = "pydantic_js_extra"
JSON_SCHEMA_FUNCTIONS = "pydantic_js_functions"
JSON_SCHEMA_UPDATES = "pydantic_js_updates"


def build_validator(schema: Any, config: Any) -> SchemaValidator:
    # A model's prebuilt validator or serializer would take the place of our variant of it.
    return SchemaValidator(schema, config, _use_prebuilt=False)


def build_serializer(schema: Any, config: Any) -> SchemaSerializer:
    return SchemaSerializer(schema, config, _use_prebuilt=False)


def from_pydantic(function: Any) -> bool:
    """Whether pydantic itself defines this function or class."""
    function = getattr(function, "func", function)
    return str(getattr(function, "__module__", "")).partition(".")[0] in ("pydantic", "pydantic_core")


@cache
def secret_serializers() -> tuple[Any, Any]:
    """The functions that mask `SecretStr` and `SecretBytes`, and `Secret`."""
    text: Any = TypeAdapter(SecretStr).core_schema
    other: Any = TypeAdapter(Secret[int]).core_schema
    return text["lax_schema"]["serialization"]["function"], other["serialization"]["function"]


def encodes_bytes(function: Any) -> bool:
    """Whether it is the validator of `Base64Bytes` or one of its kin."""
    return isinstance(getattr(function, "__self__", None), EncodedBytes)


def type_behind(plain_validator: dict[str, Any]) -> Any:
    """`PlainValidator` keeps the declared type's schema, to dump by."""
    serializer = plain_validator.get("serialization", {})
    return serializer.get("schema") if from_pydantic(serializer.get("function")) else None


def _decorators(cls: type, kinds: tuple[str, ...]) -> Iterator[tuple[Any, Any]]:
    if decorators := getattr(cls, "__pydantic_decorators__", None):
        for kind in kinds:
            yield from ((each.func, each.info) for each in getattr(decorators, kind).values())
    elif is_dataclass(cls) or is_typeddict(cls):  # pydantic leaves their decorators as they were written
        for member in (each for owner in cls.__mro__ for each in vars(owner).values()):
            info = getattr(member, "decorator_info", None) if from_pydantic(type(member)) else None
            if info and f"{info.decorator_repr.removeprefix('@')}s" in kinds:
                yield member.wrapped, info


def decorated(cls: type, *kinds: str) -> list[Callable[..., Any]]:
    """The class's functions of these kinds, such as `field_validators` and `model_serializers`."""
    return [function for function, _ in _decorators(cls, kinds)]


def serialized_fields(cls: type) -> set[str]:
    """The fields that the class's own serializers write. `*` stands for all."""
    found = _decorators(cls, ("field_serializers", "model_serializers"))
    return {name for _, info in found for name in getattr(info, "fields", "*")}


_slots = vars(BaseModel)
_set_dict = _slots["__dict__"].__set__
_set_fields_set = _slots["__pydantic_fields_set__"].__set__
_set_extra = _slots["__pydantic_extra__"].__set__
_set_private = _slots["__pydantic_private__"].__set__


def new_model(
    cls: type[Model], fields: dict[str, Any], given: Iterable[str], extra: Any = None, private: Any = None
) -> Model:
    """`model_construct` for fields that are complete and in order. It runs no hook, so it is cheap."""
    model = object.__new__(cls)
    _set_dict(model, fields)
    _set_fields_set(model, {*given})
    _set_extra(model, extra)
    _set_private(model, private)
    return model
