"""`output_schema`: a JSON Schema, as an annotation that pydantic validates and publishes."""

from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import unquote

import jsonschema
from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import CoreSchema, InitErrorDetails, PydanticCustomError, ValidationError, core_schema

from ..ir.names import claim, pascal_case

_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas")
_DATA = ("const", "default", "enum", "examples")
_DROPPED = ("$defs", "definitions", "$schema", "$id")


class OutputSchema:
    def __init__(self, name: str, schema: Any) -> None:
        """Raises `ValueError` for a schema that cannot be used."""
        self.schema = schema
        try:
            jsonschema.Draft202012Validator.check_schema(schema)
        except jsonschema.SchemaError as error:
            raise ValueError(f"{error.json_path}: {error.message}") from None
        if not isinstance(schema, dict) or schema.get("type", "object") != "object":
            raise ValueError("it must describe an object")
        self._names = {"#": name}
        self._name_references("#", {name})
        self._validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())

    def _name_references(self, pointer: str, taken: set[str]) -> None:
        def note(reference: str) -> str:
            if reference not in self._names:
                self._names[reference] = claim(
                    self._names["#"] + pascal_case(reference.split("/")[-1]), taken
                )
                self._name_references(reference, taken)
            return reference

        _map_references(self._resolve(pointer), note)

    def _resolve(self, pointer: str) -> Any:
        root, *steps = unquote(pointer).split("/")
        try:
            target = {"#": self.schema}[root]
            for step in steps:
                key = step.replace("~1", "/").replace("~0", "~")
                target = target[int(key) if isinstance(target, list) else key]
        except (LookupError, TypeError, ValueError):
            raise ValueError(f"`$ref` {pointer!r} points to nothing inside the schema") from None
        return target

    def _check(self, value: Any) -> Any:
        errors = [
            InitErrorDetails(
                type=PydanticCustomError("json_schema", "{message}", {"message": error.message}),
                loc=tuple(error.absolute_path),
                input=error.instance,
            )
            for error in self._validator.iter_errors(value)
        ]
        if errors:
            raise ValidationError.from_exception_data(self._names["#"], errors)
        return value

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._check, handler(source))

    def __get_pydantic_json_schema__(self, _: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        """Each target of a `$ref` becomes a definition, so that it resolves inside any larger document."""

        def reference(pointer: str) -> Any:
            return core_schema.definition_reference_schema(f"{self._names[pointer]}:{id(self)}")

        def describe(pointer: str, _: CoreSchema, inner: GetJsonSchemaHandler) -> Any:
            return _map_references(self._resolve(pointer), lambda target: inner(reference(target))["$ref"])

        definitions: list[CoreSchema] = [
            core_schema.any_schema(
                ref=reference(pointer)["schema_ref"],
                metadata={"pydantic_js_functions": [partial(describe, pointer)]},
            )
            for pointer in self._names
        ]
        return handler(core_schema.definitions_schema(reference("#"), definitions))


def _map_references(schema: Any, change: Callable[[str], str]) -> Any:
    if isinstance(schema, list):
        return [_map_references(item, change) for item in schema]
    if not isinstance(schema, dict):
        return schema

    def visit(key: str, value: Any) -> Any:
        if key == "$ref":
            return change(value)
        if key in _SCHEMA_MAPS:
            return {name: _map_references(inner, change) for name, inner in value.items()}
        return value if key in _DATA else _map_references(value, change)

    return {key: visit(key, value) for key, value in schema.items() if key not in _DROPPED}
