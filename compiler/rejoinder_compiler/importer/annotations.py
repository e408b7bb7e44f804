"""Python types for lowered schemas, from datamodel-code-generator.

The generator sees only neutral names (`M0` for a model, `A0` for an annotated part, `f0` for a field), since
its own naming rules do not know the agent class. The real names go back in afterwards.
"""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

from datamodel_code_generator import DatetimeClassType, InputFileType, LiteralType, PythonVersion, generate

from .dialects import Schema
from .layout import call, literal
from .values import SHOWN, regex_engine

_FIELD = "x-field"
_STRUCTURE = {"type", "enum", "anyOf", "$ref", "items", "prefixItems", "additionalProperties", "format"}
_QUALIFIED = {"date": "dt.date", "datetime": "dt.datetime", "time": "dt.time"}


def annotate(groups: Mapping[str, Sequence[Schema]], names: Mapping[str, str]) -> dict[str, list[ast.expr]]:
    """Types each group of schemas as the fields of one model. `names` gives each model its class."""
    definitions: dict[str, Schema] = {}
    for group, schemas in groups.items():
        fields = {f"f{index}": _prepare(schema, definitions) for index, schema in enumerate(schemas)}
        definitions[group] = {
            "type": "object",
            "properties": fields,
            "required": list(fields),
            "additionalProperties": False,
        }
    source = generate(
        {"$defs": definitions},
        input_file_type=InputFileType.JsonSchema,
        target_python_version=PythonVersion.PY_311,
        formatters=[],
        allow_remote_refs=False,
        skip_root_model=True,
        use_annotated=True,
        use_type_alias=True,
        use_tuple_for_fixed_items=True,
        field_constraints=True,
        field_extra_keys={_FIELD},
        strict_nullable=True,
        enum_field_as_literal=LiteralType.All,
        output_datetime_class=DatetimeClassType.Datetime,
    )
    module = ast.parse(str(source))
    finish = _Finish(module, names)
    return {
        node.name: [finish.visit(line.annotation) for line in node.body if isinstance(line, ast.AnnAssign)]
        for node in module.body
        if isinstance(node, ast.ClassDef)
    }


def _prepare(schema: Schema, definitions: dict[str, Schema]) -> Schema:
    def part(child: Schema) -> Schema:
        prepared = _prepare(child, definitions)
        if prepared.keys() <= _STRUCTURE:
            return prepared
        # The generator keeps all that is said about an item only if the item has a name.
        name = f"A{len(definitions)}"
        definitions[name] = prepared
        return {"$ref": f"#/$defs/{name}"}

    prepared: Schema = {}
    options: dict[str, Any] = {}
    for key, value in schema.items():
        if key in ("items", "additionalProperties"):
            prepared[key] = part(value)
        elif key in ("anyOf", "prefixItems"):
            prepared[key] = [*map(part, value)]
        elif key in ("pattern", SHOWN, "description"):
            options["json_schema_extra" if key == SHOWN else key] = value
        else:
            prepared[key] = value
    return prepared | {_FIELD: options} if options else prepared


class _Finish(ast.NodeTransformer):
    """Writes aliases out in place, names the models and unpacks the options that `_prepare` put aside."""

    def __init__(self, module: ast.Module, names: Mapping[str, str]) -> None:
        self._names = {**_QUALIFIED, **names}
        self._aliases: dict[str, ast.expr] = {}
        for node in module.body:
            match node:
                case ast.Assign([ast.Name(name)], ast.Call(ast.Name("TypeAliasType"), [_, value])):
                    self._aliases[name] = value

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id in self._aliases:
            return self.visit(self._aliases[node.id])
        return ast.Name(self._names.get(node.id, node.id))

    def visit_Call(self, node: ast.Call) -> ast.Call:
        options = {str(keyword.arg): keyword.value for keyword in node.keywords}
        aside = (
            ast.literal_eval(options.pop("json_schema_extra"))[_FIELD]
            if "json_schema_extra" in options
            else {}
        )
        for key, value in aside.items():
            options[key] = literal(value)
            # Pydantic runs a compiled pattern with `re`, which has look-around.
            if key == "pattern" and regex_engine(value) == "python":
                options[key] = call("re.compile", options[key])
        return call("Field", **options)
