"""The router's share of an app's OpenAPI: its schemas' names and its operation ids.

When two schemas want one name, FastAPI renames both. So the router's types are described apart, and then
added under names that the app's own do not have.
"""

import re
from contextlib import suppress
from functools import cache
from typing import Annotated, Any

from fastapi import Body
from fastapi.routing import APIRoute
from pydantic import BaseModel, GetJsonSchemaHandler, GetPydanticSchema, TypeAdapter
from pydantic.errors import PydanticUndefinedAnnotation, PydanticUserError
from pydantic.json_schema import CoreModeRef, DefsRef, GenerateJsonSchema, JsonSchemaMode
from pydantic_core import core_schema

from rejoinder_compiler.api import CompiledAgent, names_in, repoint

_PREFIXES = {"rejoinder": "Rejoinder", "ag_ui": "AgUi"}
# Pydantic's key for a class is `shop.Page:4711[shop.Order:4712]`.
_CLASS_NAME = re.compile(r"[^.:\[]+(?=[:\[]|$)")


def operation_id(path: str, route: APIRoute) -> str:
    """`start_run`, or under a prefix `billing_start_run`. `path` is the route's own."""
    return "_".join([*re.findall(r"\w+", route.path_format.removesuffix(path)), route.name])


class _Definitions(GenerateJsonSchema):
    """Definitions under pydantic's own keys, which stand for one class each."""

    def __init__(self, mode: JsonSchemaMode) -> None:
        super().__init__()
        self._wanted_mode = mode
        self.models: list[type[BaseModel]] = []

    @property
    def mode(self) -> JsonSchemaMode:
        return self._wanted_mode

    def get_defs_ref(self, core_mode_ref: CoreModeRef) -> DefsRef:
        return DefsRef(core_mode_ref[0])

    def model_schema(self, schema: core_schema.ModelSchema) -> dict[str, Any]:
        self.models.append(schema["cls"])
        return super().model_schema(schema)


class _AnyDefinitions(_Definitions):
    """For comparing only: a class may have no schema in a mode in which nobody uses it."""

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {"not": {}}


class Schemas:
    """Annotations for one agent's routes."""

    def __init__(self, agent: CompiledAgent) -> None:
        self._agent = agent
        self._ours: dict[str, _Definitions] = {}
        self._apps = (_AnyDefinitions("validation"), _AnyDefinitions("serialization"))
        self._describe = cache(self._describe_once)
        self._keys: dict[tuple[str, str], str] = {}

    def of(self, type: Any) -> Any:
        """It hides the type from FastAPI, which would add each model in it under that model's own name."""

        def read(*_: Any) -> core_schema.CoreSchema:
            return core_schema.no_info_plain_validator_function(lambda data: type.model_validate(data))

        return Annotated[Any, GetPydanticSchema(read, lambda _, handler: self._add(type, handler))]

    def body(self, model: type[BaseModel], example: Any = None) -> Any:
        return Annotated[self.of(model), Body(openapi_examples=example and {"start": {"value": example}})]

    def _add(self, type: Any, handler: GetJsonSchemaHandler) -> Any:
        """The type's schema. The definitions that it needs are added to the app's."""
        mode = handler.mode
        root, wanted = self._describe(type, mode), []

        def pointer(key: str) -> str:
            # The handler gives only an inner schema a place among the definitions.
            empty = core_schema.any_schema(ref=self._keys[key, mode])
            wanted.append((key, reference := handler(core_schema.chain_schema([empty]))))
            return reference["$ref"]  # type: ignore[no-any-return]

        root = repoint(root, pointer)
        for key, reference in wanted:
            if not (definition := handler.resolve_ref_schema(reference)):  # else another route has added it
                definition |= repoint(self._ours[mode].definitions[DefsRef(key)], pointer)
                if self._keys[key, mode] != key:
                    definition["title"] = _name_in(self._keys[key, mode])
        return root

    def _describe_once(self, type: Any, mode: JsonSchemaMode) -> Any:
        ours = self._ours.setdefault(mode, _Definitions(mode))
        schema = TypeAdapter(type).core_schema
        root = ours.generate_inner(schema)
        generated = {name for each in self._agent.tree for name in each.returned.classes}
        generated |= {self._agent.ir.name + each for each in ("RunBody", "Running", "StreamEvent")}
        models = [each for each in ours.models if each.__name__ not in generated]
        for theirs in self._apps:
            for each in (*(model.__pydantic_core_schema__ for model in models), schema):
                with suppress(PydanticUserError, PydanticUndefinedAnnotation):
                    theirs.generate_inner(each)
        ours.models.clear()
        unlike = self._unlike_the_apps(ours.definitions)
        for key in ours.definitions:
            prefix = _PREFIXES.get(key.partition(".")[0], self._agent.ir.name if key in unlike else "")
            prefix = "" if _name_in(key) in generated else prefix
            self._keys[key, mode] = _CLASS_NAME.sub(lambda name: prefix + name[0], key, count=1)  # noqa: B023
        return root

    def _unlike_the_apps(self, definitions: dict[Any, Any]) -> set[str]:
        """Were the app to use one of these classes too, it would become `Order-Input` and `Order-Output`."""
        unlike = {
            key
            for key, schema in definitions.items()
            if any(theirs.definitions.get(key) != schema for theirs in self._apps)
        }
        uses = {key: set(names_in(schema)) for key, schema in definitions.items()}
        while users := {key for key in uses.keys() - unlike if uses[key] & unlike}:
            unlike |= users
        return unlike


def _name_in(key: str) -> str:
    return _CLASS_NAME.findall(key)[0]  # type: ignore[no-any-return]
