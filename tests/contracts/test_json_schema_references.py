"""Every stage follows a `$ref` alike, wherever a schema may stand."""

import json

import pytest

from importer.importing import imported, offered, tool
from rejoinder import BaseAgent, DeclarationError
from rejoinder.contracts import export
from rejoinder_compiler.emit.lowering import lower, profiles
from rejoinder_compiler.ir.offer import Offer, ToolSpec

SIZE = {"type": "integer", "maximum": 9}
DEFINITIONS = {"a/b c": SIZE, "Box": {"type": "object", "properties": {"n": SIZE | {"$anchor": "size"}}}}


def answering(schema):
    return type("Sizer", (BaseAgent,), {"output_schema": schema, "__module__": __name__})


@pytest.mark.parametrize("ref", ["#/$defs/a~1b%20c", "#/$defs/Box/properties/n", "#size"])
def test_pointers_and_anchors(tmp_path, ref):
    schema = {"type": "object", "properties": {"x": {"$ref": ref}}, "required": ["x"], "$defs": DEFINITIONS}
    tools = imported(tmp_path, [tool(schema=schema)]).Tools
    assert offered(tools)["t"].parameters["properties"]["x"] == SIZE

    [sent] = lower(Offer((ToolSpec("t", "", schema),)), profiles.OPENAI).tools
    assert sent.schema["properties"]["x"] == SIZE

    definitions = json.loads(export(answering(schema)))["$defs"]
    [pointer] = [
        each["properties"]["x"] for each in definitions.values() if "x" in each.get("properties", ())
    ]
    name = pointer["$ref"].removeprefix("#/$defs/")
    assert definitions[name] == SIZE | {"title": name}


@pytest.mark.parametrize("ref", ["#/$defs/Gone", "#gone", "other.json#/$defs/Box"])
def test_an_answer_may_not_refer_to_nothing(ref):
    with pytest.raises(DeclarationError, match="points to nothing"):
        export(answering({"type": "object", "not": {"$ref": ref}, "$defs": DEFINITIONS}))


def test_definitions_under_a_keyword_of_the_users_own():
    parts = {"Size": SIZE, "Sizes": {"type": "array", "items": {"$ref": "#/components/Size"}}}
    schema = {"type": "object", "properties": {"x": {"$ref": "#/components/Sizes"}}, "components": parts}
    assert "export type Sizer" in (text := export(answering(schema), "typescript"))
    assert "Size[];" in text and "components" not in json.dumps(
        answering(schema).Response.model_json_schema()
    )
