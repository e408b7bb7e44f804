"""Python types for lowered schemas, from datamodel-code-generator.

The generator sees only neutral names (`M0` for a model, `f0` for a field), since its own naming rules do not
know the agent class. The real names go back in afterwards.
"""

import ast
import json
from collections.abc import Mapping, Sequence
from typing import Any

from datamodel_code_generator import DatetimeClassType, InputFileType, LiteralType, PythonVersion, generate

from .dialects import Schema
from .layout import annotated, call, literal, split_annotated
from .values import SHOWN, regex_engine

_OWN_OPTIONS = {"pattern": "pattern", "description": "description", SHOWN: "json_schema_extra"}
_QUALIFIED = {"date": "dt.date", "datetime": "dt.datetime", "time": "dt.time"}


def python_types(schemas: Sequence[Schema], classes: Mapping[str, str]) -> list[ast.expr]:
    """The annotation for each schema. `classes` names the class of each model that they refer to."""
    types = _Types(classes)
    requests = [*map(types.request, schemas)]
    types.generate()
    return [*map(types.answer, requests)]


class _Types(ast.NodeTransformer):
    """Asks for every distinct type as a field of one model, in one run of the generator."""

    def __init__(self, classes: Mapping[str, str]) -> None:
        self._classes = classes
        self._fields: dict[str, int] = {}
        self._parts: dict[str, tuple[int, Schema]] = {}
        self._generated: list[str] = []

    def request(self, schema: Schema) -> tuple[int, Schema]:
        field: Schema = {}
        for key, value in schema.items():
            if key in ("items", "additionalProperties"):
                field[key] = self._part(value)
            elif key in ("anyOf", "prefixItems"):
                field[key] = [*map(self._part, value)]
            elif key not in _OWN_OPTIONS:
                field[key] = value
        return self._fields.setdefault(json.dumps(field), len(self._fields)), schema

    def _part(self, schema: Schema) -> Schema:
        # The generator wraps a complex item in a root model or drops its rules, so a placeholder stands in.
        if schema.keys() <= {"type", "$ref"}:
            return schema
        request = self.request(schema)
        name = f"Part{len(self._parts)}"
        self._parts[name] = request
        return {"$ref": f"#/$defs/{name}"}

    def generate(self) -> None:
        fields = {f"f{index}": json.loads(field) for field, index in self._fields.items()}
        closed = {"type": "object", "additionalProperties": False}
        placeholders = {name: {**closed, "properties": {}} for name in (*self._classes, *self._parts)}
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
        self._generated = [
            ast.unparse(line.annotation) for line in model.body if isinstance(line, ast.AnnAssign)
        ]

    def answer(self, request: tuple[int, Schema]) -> ast.expr:
        index, schema = request
        options = {option: literal(schema[key]) for key, option in _OWN_OPTIONS.items() if key in schema}
        # Pydantic runs a compiled pattern with `re`, which has look-around.
        if "pattern" in schema and regex_engine(schema["pattern"]) == "python":
            options["pattern"] = call("re.compile", options["pattern"])
        bare, limits = split_annotated(self.visit(ast.parse(self._generated[index], mode="eval").body))
        return annotated(bare, limits | options)

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id in self._parts:
            return self.answer(self._parts[node.id])
        return ast.Name(self._classes.get(node.id) or _QUALIFIED.get(node.id, node.id))
