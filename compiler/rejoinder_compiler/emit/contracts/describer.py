"""Pydantic's JSON Schemas, put right where they differ from what is really dumped."""

from enum import Flag
from typing import Any

from pydantic.json_schema import JsonSchemaMode
from pydantic_core import MISSING

from ...json_schema.keywords import Schema, choices_of
from ...json_schema.references import name_in
from ...json_schema.walk import rewrite
from ...values.schema_nodes import is_masked
from ...values.value_type import CompactSchema
from .naming import Origin


def _numbered_keys(keys: Any) -> list[str]:
    """The keys as JSON writes them, if they are an enum or a `Literal` with whole numbers."""
    members = keys.get("members") or keys.get("expected") or ()
    values = [getattr(each, "value", each) for each in members if not isinstance(each, Flag)]
    return [*map(str, values)] if {*map(type, values)} in ({int}, {int, str}) else []


class Describer(CompactSchema):
    """Describes many types over one set of definitions, whose keys are unique but not yet readable."""

    _dumps_every_field = True

    def describe(self, core_schema: Any, mode: JsonSchemaMode) -> Schema:
        self._mode = mode
        return self.generate_inner(core_schema)

    def origins(self) -> dict[str, Origin]:
        return {key: Origin(*source) for key, source in self.defs_to_core_refs.items()}

    def tidy(self, schema: Schema) -> Schema:
        return rewrite(schema, self._tidy)  # type: ignore[no-any-return]

    def _tidy(self, node: Schema) -> Schema:
        if "discriminator" in node and not self._has_flat_tag(node):
            # OpenAPI has no nested discriminators, and none on a number or a flag.
            del node["discriminator"]
            if "oneOf" in node:
                node["anyOf"] = node.pop("oneOf")
        if node.get("uniqueItems") and isinstance(node.get("default"), list):
            # A set's order changes from one process to the next.
            node["default"] = sorted(node["default"], key=repr)
        return node

    def _has_flat_tag(self, union: Schema) -> bool:
        discriminator = union["discriminator"]
        mapping = isinstance(discriminator, dict) and discriminator.get("mapping")
        if not mapping or "oneOf" not in union:
            return False
        for tag, ref in mapping.items():
            member = self._definition(ref)
            field = member.get("properties", {}).get(discriminator["propertyName"], {})
            if tag not in (choices_of(self._definition(field.get("$ref")) | field) or ()):
                return False
        return True

    def _definition(self, ref: Any) -> Schema:
        return self.definitions.get(name_in(ref), {}) if isinstance(ref, str) else {}  # type: ignore[call-overload]

    @property
    def _is_dump(self) -> bool:
        return self.mode == "serialization"

    def tagged_union_schema(self, schema: Any) -> Schema:
        union = super().tagged_union_schema(schema)
        # Where a function picks the member, a value may well fit several.
        return union if "discriminator" in union else {"anyOf": union["oneOf"]}

    def generate_inner(self, schema: Any) -> Schema:
        if self._is_dump and is_masked(schema):
            return {"type": "string", "format": "password"}  # its mask, which keeps none of its limits
        if schema["type"] == "dict" and (keys := _numbered_keys(schema.get("keys_schema", {}))):
            described = super().generate_inner(schema)
            is_map = "additionalProperties" in described  # unless a serializer says otherwise
            return described | {"propertyNames": {"enum": keys}} if is_map else described
        if schema["type"] not in ("model", "dataclass"):
            return super().generate_inner(schema)
        outer, self._dumps_every_field = self._dumps_every_field, "serialization" not in schema
        try:
            return super().generate_inner(schema)
        finally:
            self._dumps_every_field = outer

    def field_is_required(self, field: Any, total: bool) -> bool:
        """A field that has a default is dumped like any other."""
        return super().field_is_required(field, total) or (
            self._is_dump
            and self._dumps_every_field
            and field["type"] != "typed-dict-field"
            and field.get("serialization_exclude_if") is None
            and field["schema"].get("default") is not MISSING
        )

    def default_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"]) if self._is_dump else super().default_schema(schema)

    def dict_schema(self, schema: Any) -> Schema:
        described = super().dict_schema(schema)
        for pattern, values in described.pop("patternProperties", {}).items():
            keys = described.get("propertyNames", {}) | {"pattern": pattern}
            described |= {"propertyNames": keys, "additionalProperties": values}
        keys = described.get("propertyNames", {})
        keys = self._definition(keys.get("$ref")) | keys
        if keys.get("type", "string") != "string" or not all(
            isinstance(key, str) for key in choices_of(keys) or ()
        ):
            del described["propertyNames"]  # JSON keys are text, whatever they were in Python
        return described

    def bytes_schema(self, schema: Any) -> Schema:
        # Its limits count bytes, not the characters of their encoding.
        return {"type": "string", "format": "base64url"} if self._is_dump else super().bytes_schema(schema)

    def decimal_schema(self, schema: Any) -> Schema:
        return {"type": "string", "format": "decimal"} if self._is_dump else super().decimal_schema(schema)
