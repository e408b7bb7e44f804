"""Stub, live model, JSON Schema and TypeScript say the same of every field, for each golden agent."""

import copy
import json

import pytest

from building.projects import SAMPLES, copy_built, python, write

# Holds each stub to the live models, then prints their own schemas and each agent's exports.
STUBS_AND_MODELS = """
import ast, importlib, json, pathlib, sys
from pydantic import BaseModel
from rejoinder import AgentOutcome
from rejoinder.contracts import export
from rejoinder.generated import AgentState
from rejoinder_compiler.emit.stubs.printing import readable
sys.path[:0] = ["src", "vendor"]
models, exports = {}, {}
EMPTY = ("NoItems", "NoState")
for stub in pathlib.Path().rglob("*.pyi"):
    module = importlib.import_module(".".join(stub.with_suffix("").parts).removeprefix("src."))
    nodes = ast.parse(stub.read_bytes()).body
    classes = {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}
    for name, node in [*classes.items()]:
        classes |= {name.split("Types")[0] + n.name: n for n in node.body if isinstance(n, ast.ClassDef)}
    imported = {a.asname: a.name for n in nodes if isinstance(n, ast.ImportFrom) for a in n.names if a.asname}
    def own(node):
        found = {}
        for base in node.bases:
            found |= own(classes[base.id]) if getattr(base, "id", "").endswith("Run") else {}
        return found | {n.target.id: n.annotation for n in node.body if isinstance(n, ast.AnnAssign)}
    for name, node in classes.items():
        live = None if name.startswith("_") else getattr(module, name)
        if live and issubclass(live, BaseModel):
            fields = {key: hint for key, hint in own(node).items() if ast.unparse(hint) not in EMPTY}
            if isinstance(agent := getattr(live, "__rejoinder_agent__", None), type):
                states = agent.__rejoinder__.ir.states
                if issubclass(live, AgentState):  # a private one is typed, and is no field
                    for each in (each for each in states if not each.public):
                        assert ast.unparse(fields.pop(each.name)) == readable(each.type.annotation)
                elif states and issubclass(live, AgentOutcome) and not any(each.public for each in states):
                    fields.pop("state", None)
            inherited = getattr(live.__base__, "__pydantic_fields__", {})
            assert {*fields, *inherited} == {*live.model_fields}, name
            for key, info in live.model_fields.items():
                if key not in fields:
                    assert readable(info.annotation) == readable(inherited[key].annotation), (name, key)
                    continue
                for each in ast.walk(fields[key]):
                    if isinstance(each, ast.Name):
                        each.id = imported.get(each.id, each.id)
                written = ast.unparse(fields[key]).replace("Sequence[", "list[").replace("Order.Line", "Line")
                assert written == readable(info.annotation), (name, key, written, info.annotation)
            models[name] = live.model_json_schema(mode="serialization")
            if agent := getattr(getattr(live, "__rejoinder_source__", None), "cls", None):
                exports[agent.__name__] = agent
exports = {name: [json.loads(export(cls)), export(cls, "typescript")] for name, cls in exports.items()}
print(json.dumps([models, exports]))
"""

# `shape` below, as the TypeScript compiler sees each exported type.
TYPESCRIPT_SHAPES = """
const [library, ...files] = process.argv.slice(2);
const ts = require(library);
const program = ts.createProgram(files, { strict: true, lib: ["lib.es5.d.ts"], types: [] });
const checker = program.getTypeChecker();
const shape = (type, depth) => (type.isUnion() ? type.types : [type]).flatMap((each) => {
  if (each.flags & ts.TypeFlags.Undefined) return [];
  if (checker.typeToString(each) === "string & {}") return ["string"];
  if (each.isLiteral()) return [JSON.stringify(each.value)];
  if (each.flags & ts.TypeFlags.BooleanLiteral) return [checker.typeToString(each)];
  if (checker.isArrayType(each)) return [shape(checker.getTypeArguments(each)[0], depth)];
  if (!(each.flags & ts.TypeFlags.StructuredType)) return [checker.typeToString(each)];
  const fields = depth ? each.getProperties() : [];
  return [Object.fromEntries(fields.map((field) => [
    field.name + (depth === 2 && field.flags & ts.SymbolFlags.Optional ? "?" : ""),
    shape(checker.getTypeOfSymbol(field), depth - 1),
  ]))];
});
console.log(JSON.stringify(files.map((file) => Object.fromEntries(
  checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)))
    .map((each) => [each.name, shape(checker.getDeclaredTypeOfSymbol(each), 2)]),
))));
"""

HOOKED = {"Counting", "Shop", "Outlet", "Drafting", "Article"}
PRIVATE = {
    "SupportAuditCall",
    "SeniorAuditCall",
    "CountingState",
    "CriticState",
    "DraftingState",
    "ArticleState",
}


def shape(schema, definitions, depth=2):
    """What a value can be. Two levels of objects reach the tags of the classes that a field holds."""
    if "$ref" in schema:
        return shape(definitions[schema["$ref"].rpartition("/")[2]], definitions, depth)
    if members := schema.get("oneOf") or schema.get("anyOf"):
        return [option for each in members for option in shape(each, definitions, depth)]
    if "const" in schema or "enum" in schema:
        return [json.dumps(each) for each in schema.get("enum") or [schema["const"]]]
    kind = schema.get("type", "unknown")
    if kind == "array":
        return [shape(schema["items"], definitions, depth)]
    if kind != "object":
        return {"integer": ["number"], "boolean": ["true", "false"]}.get(kind, [kind])
    fields = {}
    for base in schema.get("allOf", ()):
        fields |= shape(base, definitions, depth)[0]
    for name, field in schema.get("properties", {}).items() if depth else ():
        is_optional = depth == 2 and name not in schema.get("required", ())
        fields[name + "?" * is_optional] = shape(field, definitions, depth - 1)
    return [fields]


def with_open_kinds(definitions, agents):
    """The intended difference: an export takes any kind of failure, and lists a feature's if it is used."""
    is_used = {
        "blocked": not HOOKED.isdisjoint(agents),
        "diverged": any(each.get("is_workflow") for each in agents.values()),
    }
    definitions = copy.deepcopy(definitions)
    for name in definitions.keys() & {"Failure", "FailedCall"}:
        fields = definitions[name]["properties"]
        listed = [kind for kind in fields["kind"]["enum"] if is_used.get(kind, True)]
        fields["kind"] = {"anyOf": [{"enum": listed}, {"type": "string"}]}
    return definitions


def unordered(value):
    if isinstance(value, dict):
        return tuple(sorted((name, unordered(each)) for name, each in value.items()))
    return frozenset(map(unordered, value)) if isinstance(value, list) else value


def fields_of(options):
    [fields] = options
    return {name: unordered(field) for name, field in fields.items()}


@pytest.mark.parametrize("case", SAMPLES)
def test_every_field_of_every_class(case, tmp_path, node_tools):
    done = python(copy_built(case, tmp_path), "-c", STUBS_AND_MODELS)
    assert done.returncode == 0, done.stderr
    models, exports = json.loads(done.stdout)
    files = [write(tmp_path / f"{name}.ts", text) for name, (_, text) in exports.items()]
    script = write(tmp_path / "shapes.cjs", TYPESCRIPT_SHAPES)
    done = node_tools.run("node", script, node_tools.folder / "node_modules/typescript", *files)
    assert done.returncode == 0, done.stderr

    compared = set()
    for (contract, _), typescript in zip(exports.values(), json.loads(done.stdout), strict=True):
        definitions = contract["$defs"]
        agents = json.loads(contract["$comment"])["x-rejoinder"]["agents"]
        for name in models.keys() & definitions:
            live = fields_of(shape(models[name], with_open_kinds(models[name].get("$defs", {}), agents)))
            # A field with a default is dumped like any other.
            live = {key.removesuffix("?"): field for key, field in live.items()}
            assert fields_of(shape(definitions[name], definitions)) == live, name
            assert fields_of(typescript[name]) == live, name
            compared.add(name)
    assert compared == models.keys() - PRIVATE != set()
