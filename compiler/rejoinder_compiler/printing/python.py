"""Prints a type as a Python annotation, with its limits as pydantic checks them."""

import ast
import re
from collections.abc import Mapping
from typing import Any, ClassVar

from ..json_schema.keywords import json_type
from . import tree
from .checks import constraints
from .imports import Imports
from .layout import call, literal, subscript, union
from .tree import ANYTHING, NOTHING, Named, Type


class PythonPrinter:
    """A subclass says how its kind of file spells scalars, and may give objects classes of their own."""

    scalars: ClassVar[Mapping[str, Type]] = {
        "string": Named("str", "builtins"),
        "integer": Named("int", "builtins"),
        "number": Named("float", "builtins"),
        "boolean": Named("bool", "builtins"),
    }
    """By kind, and by each format that has a class."""

    def __init__(self, imports: Imports) -> None:
        self.imports = imports

    def print(self, type: Type) -> ast.expr:
        return self.annotated(self.bare(type), self.options(type))

    def annotated(self, bare: ast.expr, options: Mapping[str, Any]) -> ast.expr:
        if not options:
            return bare
        keywords = {name: self._option(value) for name, value in options.items()}
        field = call(self.imports.name("pydantic", "Field"), **keywords)
        return subscript(self.imports.name("typing", "Annotated"), bare, field)

    def options(self, type: Type) -> dict[str, Any]:
        """The arguments of its `Field`. A tuple says its own length, and a date has none."""
        has_class = isinstance(type, tree.Scalar) and type.format in self.scalars
        return {} if has_class or _is_tuple(type) else constraints(type)

    def bare(self, type: Type) -> ast.expr:
        match type:
            case Named(name, module, arguments):
                name = self.imports.name(module, name) if module else name
                return subscript(name, *map(self.print, arguments)) if arguments else ast.Name(name)
            case tree.Scalar("null"):
                return ast.Name("None")
            case tree.Scalar(kind, format):
                return self.bare(self.scalars.get(format) or self.scalars[kind])
            case tree.Choice(values):
                return self._choice(values)
            case tree.Array(_, positions) if _is_tuple(type):
                return self.bare(Named("tuple", "builtins", positions))
            case tree.Array(item, positions):
                item = tree.union_of([*positions, item]) if positions else item
                return self.bare(Named("list", "builtins", (item,)))
            case tree.Map(values, keys):
                return self.bare(Named("dict", "builtins", (keys, values)))
            case tree.Object():
                return self.bare(tree.Map(ANYTHING))
            case tree.Union(options) if options:
                return union(map(self.print, options))
            case tree.Intersection(parts):  # Python has none, and any one part admits all its values
                return self.print(parts[0] if isinstance(parts[0], Named) else parts[-1])
        return self.bare(Named("Any", "typing"))

    def _choice(self, values: tuple[Any, ...]) -> ast.expr:
        """`Literal` holds no float, list or object."""
        others = [each for each in values if isinstance(each, float | list | dict)]
        held = [each for each in values if not isinstance(each, float | list | dict)]
        printed = [self.bare(each) if isinstance(each, Named) else literal(each) for each in held]
        listed = [subscript(self.imports.name("typing", "Literal"), *printed)] if printed else []
        return union([*listed, *(self.bare(tree.any_of_kind(json_type(each))) for each in others)])

    def _option(self, value: Any) -> ast.expr:
        if isinstance(value, re.Pattern):
            return call(self.imports.name("re", "compile"), literal(value.pattern))
        return literal(value)


def _is_tuple(type: Type) -> bool:
    count = len(type.positions) if isinstance(type, tree.Array) and type.item == NOTHING else 0
    return 0 < count == type.limits.get("minItems")
