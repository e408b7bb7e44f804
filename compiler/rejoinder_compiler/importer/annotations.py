"""Python types for lowered schemas, from datamodel-code-generator.

The generator sees only neutral names (`Part0` for a model, `f0` for a field), since its own naming rules
do not know the agent class. The real names go back in afterwards.
"""

import ast
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from datamodel_code_generator import DatetimeClassType, InputFileType, LiteralType, PythonVersion, generate

from ..emit.lowering.references import DEFS
from .dialects import Schema
from .layout import annotated, call, literal, split_annotated, substitute
from .values import SHOWN, regex_engine

_OWN_OPTIONS = {"pattern": "pattern", "description": "description", SHOWN: "json_schema_extra"}
_QUALIFIED = {"date": "dt.date", "datetime": "dt.datetime", "time": "dt.time"}


@dataclass(frozen=True, slots=True)
class _Request:
    schema: Schema
    field: str
    """What the generator is asked, as JSON. It is slow, so this is the same for as many schemas as can be."""
    parts: dict[str, "_Request"]
    """What each placeholder in `field` stands for."""


def python_types(schemas: Sequence[Schema], classes: Mapping[str, str]) -> list[ast.expr]:
    """The annotation for each schema. `classes` names the class that each `$ref` stands for."""
    asked: dict[str, Collection[str]] = {}
    requests = [_request(schema, asked) for schema in schemas]
    generated = _generate(asked)

    def answer(request: _Request) -> ast.expr:
        def fill(name: str) -> ast.expr:
            part = request.parts.get(name)
            return answer(part) if part else ast.Name(_QUALIFIED.get(name, name))

        schema = request.schema
        options = {option: literal(schema[key]) for key, option in _OWN_OPTIONS.items() if key in schema}
        # Pydantic runs a compiled pattern with `re`, which has look-around.
        if "pattern" in schema and regex_engine(schema["pattern"]) == "python":
            options["pattern"] = call("re.compile", options["pattern"])
        if "$ref" in schema:
            return annotated(ast.Name(classes[schema["$ref"]]), options)
        bare, limits = split_annotated(substitute(generated[request.field], fill))
        return annotated(bare, limits | options)

    return [*map(answer, requests)]


def _request(schema: Schema, asked: dict[str, Collection[str]]) -> _Request:
    parts: dict[str, _Request] = {}

    def part(inner: Schema) -> Schema:
        # The generator wraps a complex item in a root model or drops its rules, so a placeholder stands in.
        if inner.keys() <= {"type"}:
            return inner
        name = f"Part{len(parts)}"
        parts[name] = _request(inner, asked)
        return {"$ref": DEFS + name}

    field: Schema = {}
    for key, value in schema.items():
        if key in ("items", "additionalProperties"):
            field[key] = part(value)
        elif key in ("anyOf", "prefixItems"):
            field[key] = [*map(part, value)]
        elif key not in _OWN_OPTIONS and key != "$ref":
            field[key] = value
    request = _Request(schema, json.dumps(field), parts)
    asked[request.field] = parts
    return request


def _generate(asked: Mapping[str, Collection[str]]) -> dict[str, ast.expr]:
    """Asks for every type as a field of one model, in one run of the generator."""
    fields = {f"f{index}": json.loads(field) for index, field in enumerate(asked)}
    closed = {"type": "object", "additionalProperties": False}
    placeholders = {name: {**closed, "properties": {}} for names in asked.values() for name in names}
    source = generate(
        {**closed, "properties": fields, "required": list(fields), "$defs": placeholders},
        input_file_type=InputFileType.JsonSchema,
        target_python_version=PythonVersion.PY_311,
        class_name="Fields",
        formatters=[],
        allow_remote_refs=False,
        use_annotated=True,
        use_tuple_for_fixed_items=True,
        field_constraints=True,
        strict_nullable=True,
        enum_field_as_literal=LiteralType.All,
        output_datetime_class=DatetimeClassType.Datetime,
    )
    module = ast.parse(str(source))
    model = next(node for node in module.body if isinstance(node, ast.ClassDef) and node.name == "Fields")
    annotations = [line.annotation for line in model.body if isinstance(line, ast.AnnAssign)]
    return dict(zip(asked, annotations, strict=True))
