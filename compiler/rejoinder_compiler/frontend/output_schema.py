"""`output_schema`: a JSON Schema, as an annotation that pydantic validates and publishes."""

from functools import partial
from typing import Any

import jsonschema
from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import CoreSchema, InitErrorDetails, PydanticCustomError, ValidationError, core_schema

from ..ir.names import claim, pascal_case
from ..json_schema.keywords import DOCUMENT, MEANINGFUL, NOTES, Schema
from ..json_schema.references import resolve, targets
from ..json_schema.walk import rewrite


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
        taken = {name}
        for ref, target in targets(schema, schema).items():
            if target is None:
                raise ValueError(f"`$ref` {ref!r} points to nothing inside the schema")
            if ref != "#":
                self._names[ref] = claim(name + pascal_case(ref.split("/")[-1]), taken)
        self._validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())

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
            def publish(node: Schema) -> Schema:
                kept = {keyword: value for keyword, value in node.items() if not _is_layout(keyword, value)}
                return kept | inner(reference(node["$ref"])) if "$ref" in node else kept

            return rewrite(resolve(pointer, self.schema), publish)

        definitions: list[CoreSchema] = [
            core_schema.any_schema(
                ref=reference(pointer)["schema_ref"],
                metadata={"pydantic_js_functions": [partial(describe, pointer)]},
            )
            for pointer in self._names
        ]
        return handler(core_schema.definitions_schema(reference("#"), definitions))


def _is_layout(keyword: str, value: Any) -> bool:
    """Also a keyword of the user's own that holds definitions, as OpenAPI's `components` does."""
    return keyword in DOCUMENT or (keyword not in MEANINGFUL | NOTES and "'$ref'" in repr(value))
