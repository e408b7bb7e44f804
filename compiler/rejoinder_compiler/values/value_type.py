"""A user's type, with every way that a value of it is checked, dumped and loaded."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from operator import is_
from typing import TYPE_CHECKING, Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, GetCoreSchemaHandler, GetJsonSchemaHandler, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import (
    CoreSchema,
    SchemaSerializer,
    SchemaValidator,
    ValidationError,
    core_schema,
    from_json,
    to_json,
)
from typing_inspection.introspection import is_union_origin

from . import core_schemas, internals
from . import recorded_schemas as recorded
from .annotations import Parts, identity_of
from .core_schemas import validator_of
from .enums import meanings_of
from .formatters import only_formats
from .model_text import MAX_NESTING, holds_huge_number, holds_nan, nests_too_deep
from .omittable import is_omittable
from .schema_nodes import Node, has_own_serializer, is_hidden, keeps_extras, nodes
from .snapshots import NanRemover, Replacer, ResultReader, Unrecordable, snapshot
from .unions import look_alikes

if TYPE_CHECKING:
    from .saved import Saver

_SAVED = "$rejoinder.value"
_SCALARS = (str, int, bool, float, type(None))
_DUMP_OPTIONS = """
    include exclude context exclude_unset exclude_defaults exclude_none exclude_computed_fields round_trip
    """.split()  # noqa: SIM905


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


class _SchemaForModel(CompactSchema):
    def generate_inner(self, schema: Any) -> dict[str, Any]:
        described = super().generate_inner(schema)
        if schema["type"] in ("enum", "literal") and self.mode == "validation":
            target, meanings = self.resolve_ref_schema(described), meanings_of(schema)
            if meanings not in (before := target.get("description", "")):
                target["description"] = f"{before}\n{meanings}".strip()
        return described


def json_schema_of(schema: Any, mode: JsonSchemaMode = "validation") -> dict[str, Any]:
    return _SchemaForModel().generate(schema, mode)


def _loader_of(schema: Node) -> SchemaValidator:
    return validator_of(recorded.for_dump(recorded.for_load(schema)))


def _with_iterators_listed(hint: Any) -> Any:
    """pydantic has no schema for `Iterator`. It means here what `Iterable` does."""
    origin, given = get_origin(hint), get_args(hint)
    if Iterator in (hint, origin):
        return Iterable[_with_iterators_listed(given[0]) if given else Any]  # type: ignore[misc]
    changed = tuple(map(_with_iterators_listed, given))
    if all(map(is_, changed, given)):
        return hint
    return (Union if is_union_origin(origin) else origin)[changed]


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
        self.annotation = annotation = _with_iterators_listed(annotation)
        adapter = TypeAdapter[Any](annotation, module=__name__)
        self.local_names = {} if adapter.pydantic_complete else dict(local_names or {})
        """Kept only for a type whose own fields name local types."""
        adapter.rebuild(_types_namespace=self.local_names)
        self._declared_schema: Node = dict(adapter.core_schema)
        self.schema = core_schemas.normalised(
            self._declared_schema, lambda each: self._parts.is_validator(each)
        )
        self._nodes = list(nodes(self.schema))
        self._kinds = {node["type"] for node in self._nodes}
        self._has_instances = not self._kinds.isdisjoint(("model", "dataclass"))
        self._has_own_code = any(
            "function" in node or "serialization" in node or node["type"] == "is-instance"
            for node in self._nodes
        )
        self.obstacle = next(filter(None, map(_obstacle, self._nodes)), None)

    def __repr__(self) -> str:
        return f"ValueType({self.annotation!r})"

    @cached_property
    def _parts(self) -> Parts:
        known = [node["cls"] for node in nodes(self._declared_schema) if isinstance(node.get("cls"), type)]
        return Parts(self.annotation, known, self.local_names)

    @cached_property
    def has_secrets(self) -> bool:
        """Whether it has secrets or excluded fields."""
        return any(map(is_hidden, self._nodes)) or (self._has_own_code and self._parts.has_secrets)

    @cached_property
    def is_sensitive(self) -> bool:
        """Whether a dump may hide something. A user's serializer may, unless it plainly only formats."""
        if self.has_secrets or not self._has_own_code:
            return self.has_secrets
        seen = [identity_of(node["serialization"].get("function")) for node in self._serialized]
        are_all_seen = all(identity_of(each) in seen for each in self._parts.serializers)
        return not (are_all_seen and all(map(only_formats, self._serialized)))

    @cached_property
    def _serialized(self) -> list[Node]:
        """The nodes that a serializer of the user's writes."""
        if not self._has_own_code:
            return []
        known = [*map(identity_of, self._parts.serializers)]
        may_have_others = self._parts.has_own_schemas or not self._parts.is_complete
        return [
            node
            for node in self._nodes
            if identity_of(node.get("serialization", {}).get("function")) in known
            or (may_have_others and has_own_serializer(node))
        ]

    @cached_property
    def json_schema(self) -> dict[str, Any]:
        """What a model may write for it."""
        return json_schema_of(self.schema)

    @cached_property
    def dumped_schema(self) -> dict[str, Any]:
        return json_schema_of(self._recorded, "serialization")

    @cached_property
    def look_alikes(self) -> tuple[str, str] | None:
        """Two members of a union that a model has no way to tell apart."""
        return look_alikes(self.schema) if "union" in self._kinds else None

    @property
    def has_validators(self) -> bool:
        return self._parts.has_validators

    def check(self, value: Any) -> Any:
        """A validated copy of a value that Python code made. Raises `ValidationError` or `Unrecordable`."""
        if type(value) is self.annotation and (
            type(value) in (int, bool) or (type(value) is str and value.isascii())
        ):
            return value
        reader = ResultReader(self._parts.classes, self._reads_objects)
        value = reader.copy(value)
        try:
            value = self._validated_or_without_nan(value)
        except ValidationError:
            if not reader.labelled:
                raise
            value = self._validated_or_without_nan(Replacer(reader.labelled).copy(value))
        may_be_shared = reader.shares_objects or self._parts.has_validators or self._reads_objects
        return snapshot(value) if may_be_shared else value

    def _validated_or_without_nan(self, value: Any) -> Any:
        """pandas marks whatever is missing with NaN, text too."""
        try:
            return self._validated(value)
        except ValidationError:
            remover = NanRemover()
            value = remover.copy(value)
            if not remover.has_removed:
                raise
            return self._validated(value)

    def _validated(self, value: Any) -> Any:
        value = self._checker.validate_python(value, by_name=True)
        if self._has_instances:
            coerced = self._recheck(value)
            if "dataclass" in self._kinds and not self._dumps_cleanly(value):
                return coerced  # nothing has given a plain dataclass's fields their types
        return value

    def _recheck(self, value: Any, *, strict: bool | None = None) -> Any:
        return self._rechecker.validate_python(
            value, strict=strict, by_name=True, by_alias=False, extra="ignore"
        )

    @cached_property
    def _reads_objects(self) -> bool:
        return any(map(_takes_any_object, self._nodes))

    def check_json(self, data: Any) -> Any:
        return self._checker.validate_json(to_json(data))

    def publish(self, value: Any) -> tuple[Any, str]:
        """The value to record, and its public JSON. Raises `ValidationError` or `Unrecordable`."""
        text = self._public_json(value)
        if (b"NaN" in text or b"Infinity" in text) and holds_nan(text.decode()):
            value = NanRemover().copy(value)
            self._recheck(value)
            text = to_json(from_json(text), inf_nan_mode="null")
        if holds_huge_number(text):
            raise Unrecordable("It holds a number with more digits than JSON parsers read")
        published = text.decode()
        if type(value) is not str and nests_too_deep(published):
            raise Unrecordable(f"It is nested deeper than the limit of {MAX_NESTING} levels")
        return value, published

    def _public_json(self, value: Any) -> bytes:
        try:
            return self._dumper.to_json(value, by_alias=True, warnings="error")
        except ValueError as error:
            raise Unrecordable(self._why_not_json(value)) from error

    def _why_not_json(self, value: Any) -> str:
        """pydantic's own message may quote the value."""
        unknown: list[Any] = []
        try:
            self._dumper.to_json(value, warnings=False, fallback=unknown.append)
        except ValueError as error:
            if "Circular reference" in str(error):
                return f"It holds itself, or is nested deeper than the limit of {MAX_NESTING} levels"
            if "surrogates" in str(error):
                return "It holds text that is not valid Unicode"
        if unknown:
            return f"It holds a `{type(unknown[0]).__name__}`, which has no JSON form"
        return "It could not be dumped as its type"

    def dump_json(self, value: Any) -> str:
        return self.publish(value)[1]

    def save(self, value: Any) -> Any:
        """JSON data that holds all of a published value, secrets included."""
        if type(value) is self.annotation and type(value) in _SCALARS:
            return value
        return {_SAVED: self._saver.save(value)}

    def fingerprint(self, value: Any) -> str:
        """Text that is the same for the same value in any process, and tells secrets apart."""
        return self._saver.fingerprint(value)

    def restore(self, data: Any) -> Any:
        """What `save` was given, as the type is now. Raises `ValidationError` if that cannot hold it."""
        if isinstance(data, dict) and data.keys() == {_SAVED}:
            return self._saver.restore(data[_SAVED])
        return self.restore_version_1(data)

    def restore_version_1(self, data: Any) -> Any:
        """From plain JSON, which is all that a checkpoint of version 1 holds."""
        return self._restorer.validate_json(to_json(data))

    @cached_property
    def _saver(self) -> "Saver":
        # Most runs save nothing.
        from .saved import Saver
        from .saved_classes import Classes

        def show(value: Any) -> Any:
            return from_json(self._dumper.to_json(value, by_alias=False, warnings=False))

        def recheck(value: Any) -> None:
            self._recheck(value, strict=True)
            self._public_json(value)

        def convert(data: Any) -> Any:
            return self._restorer.validate_json(to_json(data), by_name=True, by_alias=False)

        return Saver(Classes(self._parts.classes), self.is_sensitive, show, recheck, convert)

    def coerce(self, value: Any) -> Any:
        """Give a default its declared type. As in pydantic, the user's validators do not run on it."""
        return self._restorer.validate_python(value, by_name=True)

    @cached_property
    def field_annotation(self) -> Any:
        """For a field that records it. Most types load and dump rightly as they are, and so at full speed."""
        is_plain = self.annotation in _SCALARS or (
            not (self.local_names or self.has_secrets or self._serialized)
            and "any" not in self._kinds
            and not any("serialization_alias" in node or keeps_extras(node) for node in self._nodes)
            and self._kinds.isdisjoint(recorded.SETS)
            and all(map(core_schemas.reads_as_declared, self._nodes))
            and recorded.for_load(self._recorded) == self._declared_schema
        )
        return self.annotation if is_plain else Annotated[self.annotation, self]

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        # `serialize_as_any` skips every serializer but a field's.
        dump = core_schema.plain_serializer_function_ser_schema(
            self._dump_field, is_field_serializer=True, info_arg=True
        )
        return core_schema.with_info_plain_validator_function(self._load_field, serialization=dump)

    def __get_pydantic_json_schema__(self, _: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        # The handler gives only an inner schema its own hooks and its place in `$defs`.
        return handler(core_schema.chain_schema([self._recorded]))

    def _load_field(self, value: Any, info: core_schema.ValidationInfo) -> Any:
        if info.mode == "json":
            return self._loader.validate_json(to_json(value))
        return self._loader.validate_python(value)

    def _dump_field(self, _: Any, value: Any, info: Any) -> Any:
        options = {name: getattr(info, name) for name in _DUMP_OPTIONS}
        # `serialize_as_any` is for subclasses. Passed on as it is, it would also skip serializers that mask.
        options["polymorphic_serialization"] = info.serialize_as_any or info.polymorphic_serialization
        return self._dumper.to_python(value, mode=info.mode, by_alias=True, **options)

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
        return internals.build_serializer(recorded.for_dump(self._recorded), recorded.DUMP_CONFIG)

    @cached_property
    def _loader(self) -> SchemaValidator:
        return _loader_of(self._recorded)

    @cached_property
    def _restorer(self) -> SchemaValidator:
        return _loader_of(recorded.for_checkpoint(self._recorded))


def _takes_any_object(node: Node) -> bool:
    sees_input = node["type"] in ("function-before", "function-wrap", "function-plain")
    return sees_input and not internals.from_pydantic(node["function"]["function"])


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
