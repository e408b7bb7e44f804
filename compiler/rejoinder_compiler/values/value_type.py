"""A user's type, with every way that a value of it is checked, dumped and loaded."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, GetCoreSchemaHandler, GetJsonSchemaHandler, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import CoreSchema, SchemaSerializer, SchemaValidator, core_schema, from_json, to_json

from . import core_schemas
from . import recorded_schemas as recorded
from .core_schemas import BASE64
from .model_text import MAX_NESTING, holds_nan, nests_too_deep
from .omittable import is_omittable
from .schema_nodes import Node, is_hidden, keeps_extras, nodes

_SCALARS = (str, int, bool, float, type(None))


class _MethodsOnDemand:
    """Listing a method for every kind of schema costs more than describing a small type."""

    def __init__(self, generator: GenerateJsonSchema) -> None:
        self._generator = generator

    def __getitem__(self, kind: str) -> Any:
        return getattr(self._generator, f"{kind.replace('-', '_')}_schema")


class CompactSchema(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def build_schema_type_to_method(self) -> Any:
        return _MethodsOnDemand(self)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        if self.mode == "validation" and is_omittable(schema):
            return self.generate_inner(schema["schema"])
        return super().nullable_schema(schema)

    def default_schema(self, schema: Any) -> dict[str, Any]:
        if self.mode == "validation" and is_omittable(schema) and schema.get("default") is None:
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)


def json_schema_of(schema: Any, mode: JsonSchemaMode = "validation") -> dict[str, Any]:
    return CompactSchema().generate(schema, mode)


def validator_of(schema: Any) -> SchemaValidator:
    # A model's prebuilt validator or serializer would take the place of our variant of it.
    return SchemaValidator(schema, BASE64, _use_prebuilt=False)


def _serializer_of(schema: Node) -> SchemaSerializer:
    dumped: Any = recorded.for_dump(schema)
    return SchemaSerializer(dumped, recorded.DUMP_CONFIG, _use_prebuilt=False)


def _loader_of(schema: Node) -> SchemaValidator:
    return validator_of(recorded.for_dump(recorded.for_load(schema)))


def _obstacle(node: Node) -> str | None:
    """Why values would not survive JSON, in the cases where pydantic does not object."""
    if node["type"] in ("is-subclass", "callable"):
        return "it holds a class or a function"
    if node.get("cls") is BaseModel:
        return "`BaseModel` itself has no fields"
    if node.get("keys_schema", {}).get("type") in ("tuple", "frozenset", "model", "dataclass"):
        return "the keys of a JSON object are strings"
    return None


class ValueType:
    def __init__(self, annotation: Any, local_names: Mapping[str, Any] | None = None) -> None:
        """Raises `NameError` while the type refers to one that is not defined yet."""
        self.annotation = annotation
        adapter = TypeAdapter[Any](annotation, module=__name__)
        self.local_names = {} if adapter.pydantic_complete else dict(local_names or {})
        """Kept only for a type whose own fields name local types."""
        adapter.rebuild(_types_namespace=self.local_names)
        self._declared_schema: Node = dict(adapter.core_schema)
        self.schema = core_schemas.normalised(self._declared_schema)
        self._nodes = list(nodes(self.schema))
        self._kinds = {node["type"] for node in self._nodes}
        self._has_instances = not self._kinds.isdisjoint(("model", "dataclass"))
        self.is_sensitive = any(map(is_hidden, self._nodes))
        self.obstacle = next(filter(None, map(_obstacle, self._nodes)), None)

    def __repr__(self) -> str:
        return f"ValueType({self.annotation!r})"

    @cached_property
    def json_schema(self) -> dict[str, Any]:
        """What a model may write for it."""
        return json_schema_of(self.schema)

    @cached_property
    def dumped_schema(self) -> dict[str, Any]:
        return json_schema_of(self._recorded, "serialization")

    @property
    def has_default_factories(self) -> bool:
        return any("default_factory" in node for node in self._nodes)

    def check(self, value: Any) -> Any:
        """Validate a value that Python code made."""
        value = self._checker.validate_python(value, by_name=True)
        if self._has_instances:
            coerced = self._rechecker.validate_python(value, by_name=True, by_alias=False, extra="ignore")
            if "dataclass" in self._kinds and not self._dumps_cleanly(value):
                return coerced  # nothing has given a plain dataclass's fields their types
        return value

    def check_json(self, data: Any) -> Any:
        return self._checker.validate_json(to_json(data))

    def publish(self, value: Any) -> tuple[Any, str]:
        """The value to record, and its public JSON. Raises `ValueError` if it has none."""
        text = self._dumper.to_json(value, by_alias=True, warnings="error")
        if (b"NaN" in text or b"Infinity" in text) and holds_nan(text.decode()):
            value = self._restorer.validate_json(_without_nan(to_json(self.save(value))))
            text = _without_nan(text)
        published = text.decode()
        if type(value) is not str and nests_too_deep(published):
            raise ValueError(f"it is nested deeper than the limit of {MAX_NESTING} levels")
        return value, published

    def dump_json(self, value: Any) -> str:
        return self.publish(value)[1]

    def save(self, value: Any) -> Any:
        """JSON data that holds all of it, secrets included."""
        return from_json(self._saver.to_json(value, by_alias=True, warnings=False))

    def restore(self, data: Any) -> Any:
        return self._restorer.validate_json(to_json(data))

    def coerce(self, value: Any) -> Any:
        """Give a default its declared type. As in pydantic, the user's validators do not run on it."""
        return self._restorer.validate_python(value, by_name=True)

    @cached_property
    def field_annotation(self) -> Any:
        """For a field that records it. Most types load and dump rightly as they are, and so at full speed."""
        is_plain = self.annotation in _SCALARS or (
            not self.local_names
            and "any" not in self._kinds
            and not any("serialization_alias" in node or keeps_extras(node) for node in self._nodes)
            and recorded.for_load(self._recorded) == self._declared_schema
        )
        return self.annotation if is_plain else Annotated[self.annotation, self]

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        dump = core_schema.plain_serializer_function_ser_schema(self._dump_field, info_arg=True)
        return core_schema.with_info_plain_validator_function(self._load_field, serialization=dump)

    def __get_pydantic_json_schema__(self, _: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        # The handler gives only an inner schema its own hooks and its place in `$defs`.
        return handler(core_schema.chain_schema([self._recorded]))

    def _load_field(self, value: Any, info: core_schema.ValidationInfo) -> Any:
        if info.mode == "json":
            return self._loader.validate_json(to_json(value))
        return self._loader.validate_python(value)

    def _dump_field(self, value: Any, info: Any) -> Any:
        return self._dumper.to_python(
            value,
            mode=info.mode,
            by_alias=True,
            include=info.include,
            exclude=info.exclude,
            exclude_none=info.exclude_none,
            context=info.context,
        )

    def _dumps_cleanly(self, value: Any) -> bool:
        try:
            self._dumper.to_json(value, warnings="error")
        except ValueError:
            return False
        return True

    @cached_property
    def _recorded(self) -> Node:
        return recorded.for_record(self.schema)

    @cached_property
    def _checker(self) -> SchemaValidator:
        return validator_of(core_schemas.for_results(self.schema))

    @cached_property
    def _rechecker(self) -> SchemaValidator:
        return validator_of(recorded.for_recheck(self._recorded))

    @cached_property
    def _dumper(self) -> SchemaSerializer:
        return _serializer_of(self._recorded)

    @cached_property
    def _loader(self) -> SchemaValidator:
        return _loader_of(self._recorded)

    @cached_property
    def _saver(self) -> SchemaSerializer:
        return _serializer_of(recorded.for_checkpoint(self._recorded))

    @cached_property
    def _restorer(self) -> SchemaValidator:
        return _loader_of(recorded.for_checkpoint(self._recorded))


def _without_nan(text: bytes) -> bytes:
    return to_json(from_json(text), inf_nan_mode="null")


def value_type(annotation: Any, local_names: Mapping[str, Any] | None = None) -> ValueType:
    """The same few types recur in most signatures, so each is compiled once."""
    try:
        # Unions that differ only in order are equal, yet give different schemas.
        return _shared(annotation, "" if isinstance(annotation, type) else repr(annotation))
    except (TypeError, NameError):  # unhashable, or it refers to local names
        return ValueType(annotation, local_names)


@lru_cache(maxsize=4096)
def _shared(annotation: Any, spelling: str) -> ValueType:
    return ValueType(annotation)
