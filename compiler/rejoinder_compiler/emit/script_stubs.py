"""An agent's tools and links as the typed Python functions that a model's script calls, on JSON data."""

import ast
import builtins
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..ir.names import pascal_case
from ..json_schema.keywords import Schema
from ..json_schema.references import reachable, reached
from ..printing import tree
from ..printing.from_schema import read_type
from ..printing.imports import Imports
from ..printing.layout import call, docstring, literal, subscript
from ..printing.names import class_name, is_name, member_names
from ..printing.python import PythonPrinter
from ..printing.tree import Named, Type

_FROM_TYPING = ("Any", "Literal", "NotRequired", "TypedDict")
_IN_SCOPE = frozenset({*dir(builtins), *_FROM_TYPING, "asyncio"})


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    """In a script. It is the tool's own, if Python can take that."""
    parameters: dict[str, str]
    """In order, each with the key that it has in the tool's arguments."""


class ScriptStubs(PythonPrinter):
    imports_line = f"from typing import {', '.join(_FROM_TYPING)}"

    def __init__(self, tools: Mapping[str, tuple[str, Schema, Schema]]) -> None:
        """Each tool has a description, and the schemas of its arguments and of its result."""
        super().__init__(Imports("", ()))
        names = member_names([*tools], _IN_SCOPE, "tool")
        self._taken = {*_IN_SCOPE, *names}
        self._declarations: dict[str, str] = {}
        self._uses: dict[str, list[str]] = {}
        self._classes: dict[str, str] = {}
        """By shape, so that a type that many tools share is declared once."""
        self._definitions: Mapping[str, Schema] = {}
        self._declaring = self._hint = ""
        self.functions = {
            tool: self._function(name, *tools[tool]) for tool, name in zip(tools, names, strict=True)
        }
        self.class_names = {*self._classes.values()}

    def source(self, names: Iterable[str]) -> str:
        """The functions and classes of these names, after the classes that they use."""
        wanted = [name for name in names if name in self._declarations]
        used = [*reached(wanted, self._uses.__getitem__)][len(wanted) :]
        return "\n\n".join(self._declarations[name] for name in (*reversed(used), *wanted))

    def _function(self, name: str, description: str, arguments: Schema, result: Schema) -> Function:
        self._declaring, self._uses[name] = name, []
        self._definitions = arguments.get("$defs", {})
        taken = read_type(arguments, self._definitions)
        fields = sorted(getattr(taken, "fields", ()), key=lambda field: not field.required)
        spelled = dict(zip(member_names([each.name for each in fields], (), "arg"), fields, strict=True))
        parameters = []
        for parameter, field in spelled.items():
            self._hint = pascal_case(f"{name} {field.name}")
            default = "" if field.required else f" = {_default(field.default)}"
            parameters.append(f"{parameter}: {ast.unparse(self.print(field.type))}{default}")
        self._definitions, self._hint = result.get("$defs", {}), result.get("title") or f"{name} result"
        returns = ast.unparse(self.print(read_type(result, self._definitions)))
        body = docstring("\n".join([description, *_notes(spelled.items())]), 1) or "    ..."
        self._declarations[name] = f"async def {name}({', '.join(parameters)}) -> {returns}:\n{body}"
        return Function(name, {parameter: field.name for parameter, field in spelled.items()})

    def options(self, type: Type) -> dict[str, Any]:
        return {}  # a checker ignores limits, so they are told in the docstring

    def bare(self, type: Type) -> ast.expr:
        match type:
            case Named(name, ""):
                shape = reachable([name], self._definitions)
                return self._class(name, repr(shape), read_type(shape[name], self._definitions))
            case tree.Object(fields) if fields:
                # The names in it may stand for other definitions in another tool.
                return self._class(self._hint, repr((type, self._definitions)), type)
            case tree.Array(item, positions) if positions:  # JSON has no tuples
                items = tree.union_of([*positions, item])
                return super().bare(tree.Array(items if items == positions[0] else tree.ANYTHING))
        return super().bare(type)

    def _class(self, hint: str, shape: str, type: Type) -> ast.expr:
        if shape not in self._classes:
            name = self._classes[shape] = class_name(hint, self._taken)
            outer = self._declaring, self._hint
            self._declaring, self._uses[name] = name, []
            self._declarations[name] = self._declare(name, type)
            self._declaring, self._hint = outer
        self._uses[self._declaring].append(self._classes[shape])
        return ast.Name(self._classes[shape])

    def _declare(self, name: str, type: Type) -> str:
        about = type.notes.get("description", "")
        if not (isinstance(type, tree.Object) and type.fields):
            self._hint = f"{name}Item"
            return f"type {name} = {ast.unparse(self.print(type))}\n{docstring(about, 0)}".rstrip()
        keys = {}
        for field in type.fields:
            self._hint = name + pascal_case(field.name)
            printed = self.print(field.type)
            keys[field.name] = printed if field.required else subscript("NotRequired", printed)
        about = "\n".join([about, *_notes((field.name, field) for field in type.fields)])
        if all(is_name(key) and not key.startswith("__") for key in keys):
            lines = [f"    {key}: {ast.unparse(printed)}" for key, printed in keys.items()]
            return "\n".join(filter(None, [f"class {name}(TypedDict):", docstring(about, 1), *lines]))
        members = ast.Dict([*map(literal, keys)], [literal(ast.unparse(each)) for each in keys.values()])
        made = ast.unparse(call("TypedDict", literal(name), members))
        return f"{name} = {made}\n{docstring(about, 0)}".rstrip()


def _default(value: Any) -> str:
    return repr(value) if isinstance(value, str | int | float | None) else "..."


def _notes(fields: Iterable[tuple[str, tree.Field]]) -> Iterable[str]:
    """What an annotation does not say."""
    for name, field in fields:
        rules: Schema = {}
        for option in (field.type, *tree.options_of(field.type)):
            rules |= option.limits | ({"format": option.notes["format"]} if "format" in option.notes else {})
        said = [field.type.notes.get("description"), json.dumps(rules) if rules else ""]
        if any(said):
            yield f"{name}: {' '.join(filter(None, said))}"
