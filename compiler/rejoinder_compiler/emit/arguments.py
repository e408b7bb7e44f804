"""The arguments of a tool or link: their schema, their parser, and what may be shown of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from pydantic_core import from_json, to_json

from ..frontend.agents import object_root
from ..ir import declared as ir
from ..values.enums import meanings_of
from ..values.omittable import is_omittable
from ..values.parsing import Parser
from ..values.recorded_schemas import MASK
from ..values.schema_nodes import Node
from ..values.value_type import ValueType, json_schema_of, value_type


class Arguments:
    """Named parameters. Parsing gives a dictionary of those that the model sent."""

    def __init__(self, parameters: Sequence[ir.Parameter]) -> None:
        self.parameters = parameters
        self.is_sensitive = any(each.type.is_sensitive or each.excluded for each in parameters)

    @cached_property
    def parser(self) -> Parser:
        return Parser(_object_of(self.parameters), closed=True)

    @cached_property
    def json_schema(self) -> dict[str, Any]:
        # Types that need definitions are described together, so that two classes of one name stay apart.
        named = [each for each in self.parameters if _has_definitions(each.type)]
        together = json_schema_of(_object_of(named)) if named else {"properties": {}}
        properties = {
            each.alias: _property(each, together["properties"].get(each.alias, each.type.json_schema))
            for each in self.parameters
        }
        required = [each.alias for each in self.parameters if each.required]
        schema = {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": False,
        }
        return schema | {"$defs": together["$defs"]} if "$defs" in together else schema

    def as_input(self, parsed: Any) -> Any:
        """For a link: the input of the linked run."""
        return parsed.get("prompt", "")

    def masked(self, text: str) -> str:
        """The model's text without secrets. In broken JSON or under an unknown key, one could be anywhere."""
        if not self.is_sensitive:
            return text
        try:
            sent = from_json(text or "{}")
            return to_json({key: sent[key] if key in self._shown else MASK for key in sent.keys()}).decode()  # noqa: SIM118
        except (ValueError, TypeError, AttributeError):
            return MASK

    @cached_property
    def _shown(self) -> set[str]:
        return {each.alias for each in self.parameters if not (each.type.is_sensitive or each.excluded)}


class InputArguments(Arguments):
    """The fields of an agent's `Input` model. Parsing gives the model."""

    def __init__(self, input: ValueType) -> None:
        super().__init__(())
        self.input = input
        self.is_sensitive = input.is_sensitive

    @cached_property
    def parser(self) -> Parser:
        return Parser(self.input.schema, closed=True)

    @cached_property
    def json_schema(self) -> dict[str, Any]:
        return object_root(self.input.json_schema)

    def as_input(self, parsed: Any) -> Any:
        return parsed


def link_arguments(input: ValueType, handoff: bool) -> Arguments:
    if input.annotation not in (str, Any):
        return InputArguments(input)
    prompt = ir.Parameter("prompt", "prompt", "prompt", value_type(str), "The task, with all that it needs.")
    if handoff:
        prompt = replace(prompt, description="A note for it. It is given the conversation too.", default="")
    return Arguments([prompt])


def text_argument(name: str) -> Arguments:
    return Arguments([ir.Parameter(name, name, name, value_type(str))])


def _has_definitions(value: ValueType) -> bool:
    return "$defs" in value.json_schema


def _property(parameter: ir.Parameter, schema: dict[str, Any]) -> dict[str, Any]:
    if description := parameter.description:
        if meanings := meanings_of(parameter.type.schema):
            description += f"\n{meanings}"
        schema = {**schema, "description": description}
    if parameter.default is None and is_omittable(parameter.type.schema):
        return schema
    if parameter.default is not ir.REQUIRED and not (parameter.type.has_secrets or parameter.excluded):
        default = parameter.default
        is_json = default is None or type(default) in (str, int, bool)
        schema = {**schema, "default": default if is_json else from_json(parameter.type.dump_json(default))}
    return schema


def _object_of(parameters: Sequence[ir.Parameter]) -> Node:
    fields: dict[str, Node] = {}
    definitions: dict[str, Node] = {}
    for parameter in parameters:
        schema = parameter.type.schema
        if schema["type"] == "definitions":
            definitions |= {definition["ref"]: definition for definition in schema["definitions"]}
            schema = schema["schema"]
        fields[parameter.alias] = {
            "type": "typed-dict-field",
            "schema": schema,
            "required": parameter.required,
        }
    root = {"type": "typed-dict", "fields": fields, "extra_behavior": "forbid"}
    return (
        {"type": "definitions", "schema": root, "definitions": [*definitions.values()]}
        if definitions
        else root
    )
