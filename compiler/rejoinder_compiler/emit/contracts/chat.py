"""The three type arguments of the AI SDK's `UIMessage`, for the messages that `POST /ai-sdk` sends."""

from collections.abc import Mapping

from ...compiled import CompiledAgent
from ...ir.names import claim
from ...json_schema.keywords import Schema
from ...json_schema.references import name_in, names_in, reference
from .naming import portable

_STATUSES = ["running", "completed", "paused", "failed", "cancelled"]


def chat_types(top: CompiledAgent, outcome: str, definitions: Mapping[str, Schema]) -> dict[str, Schema]:
    """`outcome` names the definition of the agent's outcomes."""
    agent = top.ir.name
    response = definitions[name_in(definitions[outcome]["discriminator"]["mapping"]["completed"])][
        "properties"
    ]
    data = {"output": response["final_output"]}
    if top.returned.has_public_state:
        data["state"] = response["state"]
    metadata = {"run_id": {"type": "string"}, "status": {"enum": _STATUSES}, "failure": reference("Failure")}
    types = {
        "Metadata": _object(metadata) | {"required": ["run_id", "status"]},
        "Data": _object(data),
        "Tools": _object(_tools(top, definitions)),
    }
    taken = {*definitions}
    return {
        claim(portable(f"{agent}UI{name}"), taken): schema
        | {"description": f"The {name.lower()} argument of the AI SDK's `UIMessage`."}
        for name, schema in types.items()
    }


def _tools(top: CompiledAgent, definitions: Mapping[str, Schema]) -> dict[str, Schema]:
    """A part's input is a record's arguments, as they are dumped but under the names that the model uses."""
    ends = (each for each in definitions.values() if _tag(each, "kind") == "tool_call_end")
    calls = (definitions[name] for each in ends for name in names_in(each["properties"].get("call", {})))
    records = {_tag(each, "tool_ref"): each for each in calls}
    tools = {}
    for tool in (tool for each in top.tree for tool in each.ir.public_tools):
        fields = records[tool.ref]["properties"]
        input = {each.alias: fields[each.field] for each in tool.parameters if each.field in fields}
        part = _object({"input": _object(input), "output": fields["output"]})
        tools[tool.ref.removeprefix(f"{top.ir.name}.")] = part | {"description": tool.description}
    return tools


def _tag(definition: Schema, field: str) -> object:
    return definition.get("properties", {}).get(field, {}).get("const")


def _object(fields: Schema) -> Schema:
    return {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}
