"""A user's type, with every way that a value of it is checked, dumped and loaded."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Annotated, Any

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import CoreSchema, SchemaSerializer, SchemaValidator, core_schema, from_json, to_json

from . import core_schemas
from .core_schemas import BASE64, Node
from .omittable import is_omittable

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
    dumped: Any = core_schemas.for_dump(schema)
    return SchemaSerializer(dumped, core_schemas.DUMP_CONFIG, _use_prebuilt=False)


def _with_base64(schema: Node) -> Node:
    return core_schemas.for_dump(core_schemas.for_load(schema))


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
        every = list(core_schemas.nodes(self.schema))
        self._kinds = {node["type"] for node in every}
        self.is_sensitive = any(core_schemas.is_secret(n) or n.get("serialization_exclude") for n in every)

    def __repr__(self) -> str:
        return f"ValueType({self.annotation!r})"

    @cached_property
    def json_schema(self) -> dict[str, Any]:
        """What a model may write for it."""
        return json_schema_of(self.schema)

    @cached_property
    def dumped_schema(self) -> dict[str, Any]:
        return json_schema_of(self.schema, "serialization")

    @property
    def holds_code(self) -> bool:
        return not self._kinds.isdisjoint(("is-subclass", "callable"))

    def check(self, value: Any) -> Any:
        """Validate a value that Python code made."""
        return self._checker.validate_python(value, by_name=True)

    def check_json(self, data: Any) -> Any:
        return self._checker.validate_json(to_json(data))

    def dump_json(self, value: Any) -> str:
        """Its public JSON. Raises if it has none that would load again."""
        text = self._dumper.to_json(value, by_alias=True, warnings="error")
        if b"NaN" in text or b"Infinity" in text:
            text = to_json(from_json(text), inf_nan_mode="null")
            self.restore(from_json(to_json(self.save(value), inf_nan_mode="null")))
        return text.decode()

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
            and not any("serialization_alias" in node for node in core_schemas.nodes(self.schema))
            and core_schemas.for_load(self.schema) == self._declared_schema
        )
        return self.annotation if is_plain else Annotated[self.annotation, self]

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        dump = core_schema.plain_serializer_function_ser_schema(self._dump_field, info_arg=True)
        return core_schema.with_info_plain_validator_function(self._load_field, serialization=dump)

    def __get_pydantic_json_schema__(self, _: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        # The handler gives only an inner schema its own hooks and its place in `$defs`.
        return handler(core_schema.chain_schema([self.schema]))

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

    @cached_property
    def _checker(self) -> SchemaValidator:
        return validator_of(core_schemas.for_results(self.schema))

    @cached_property
    def _dumper(self) -> SchemaSerializer:
        return _serializer_of(self.schema)

    @cached_property
    def _loader(self) -> SchemaValidator:
        return validator_of(_with_base64(self.schema))

    @cached_property
    def _saver(self) -> SchemaSerializer:
        return _serializer_of(core_schemas.for_checkpoint(self.schema))

    @cached_property
    def _restorer(self) -> SchemaValidator:
        return validator_of(_with_base64(core_schemas.for_checkpoint(self.schema)))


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
