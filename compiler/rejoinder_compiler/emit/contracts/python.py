"""A contract as pydantic models that import neither rejoinder nor the agent's code."""

import ast
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from rejoinder_templates import render

from ...importer import naming, values
from ...importer.layout import call, docstring, literal, statement, union
from ...ir.names import claim, pascal_case
from .document import NOTICE, Contract
from .naming import portable
from .python_types import FROM_TEXT, Type, annotations, is_model, lower
from .schemas import Schema, name_in

_IMPORTS = {
    "dt": "datetime",
    "re": "re",
    **dict.fromkeys(("dict", "list", "tuple"), "builtins"),
    "Decimal": "decimal",
    **dict.fromkeys(("Annotated", "Any", "Literal", "TypeAlias"), "typing"),
    "UUID": "uuid",
    **dict.fromkeys(("BaseModel", "BeforeValidator", "ConfigDict", "Field"), "pydantic"),
    **dict.fromkeys(("StrictBool", "StrictFloat", "StrictInt", "StrictStr"), "pydantic"),
    "TypeAliasType": "typing_extensions",
}


@dataclass(frozen=True, slots=True)
class _Member:
    key: str
    name: str
    type: Type
    description: str
    default: str
    """As it follows the annotation. Empty for a required field."""


def emit(contract: Contract) -> str:
    return _Module(contract).render()


class _Module:
    def __init__(self, contract: Contract) -> None:
        self._definitions = dict(contract.definitions)
        self._taken = {*self._definitions, *_IMPORTS, FROM_TEXT}
        self._base = claim("_Model", self._taken)
        # An import yields to a user's class of the same name.
        self._spellings = {
            name: claim(f"{name}_", self._taken) if name in self._definitions else name for name in _IMPORTS
        }
        self._not_fields = self._taken | (naming.NOT_FIELDS - naming.IN_SCOPE)
        self._used: set[str] = set()
        self._models: dict[str, list[_Member]] = {}
        self._aliases: dict[str, Type] = {}
        self._waiting = list(self._definitions)
        for name in self._waiting:
            schema = self._definitions[name]
            if is_model(schema):
                self._models[name] = list(self._members(name, schema))
            else:
                self._aliases[name] = lower(schema, functools.partial(self._name_model, f"{name}Item"))

    def _name_model(self, hint: str, schema: Schema) -> str:
        name = portable(hint)
        while name in self._not_fields:
            name += "_"
        self._waiting.append(name := claim(name, self._taken))
        self._definitions[name] = schema
        return name

    def _members(self, model: str, schema: Schema) -> Iterator[_Member]:
        required = schema.get("required", ())
        fields = dict.fromkeys(required, True) | schema.get("properties", {})
        keys = list(dict.fromkeys([*schema.get("properties", ()), *required]))
        for key, name in zip(keys, naming.member_names(keys, self._not_fields, "field"), strict=True):
            field: Any = fields[key] if isinstance(fields[key], dict) else {}
            type = lower(field, functools.partial(self._name_model, model + pascal_case(key)))
            default = ""
            if key not in required and _has_plain_default(field, type):
                default = f" = {statement(literal(field['default']), 0)}"
            elif key not in required:
                default = " = None"
                if not values.fits(None, type.schema):
                    type.schema = {"anyOf": [*values.branches_of(type.schema), {"type": "null"}]}
            yield _Member(key, name, type, field.get("description", ""), default)

    def _spell(self, name: str) -> str:
        root, dot, rest = name.partition(".")
        self._used.add(root)
        return self._spellings.get(root, root) + dot + rest

    def _fill(self, slot: Schema) -> ast.expr:
        names = _names_in(slot)
        either = union(map(ast.Name, names))
        if len(names) == 1 or not self._models.keys() >= {*names}:
            return either
        key = slot["discriminator"]["propertyName"]
        tags = {
            each.name for name in names for each in self._models[name] if each.key == key and not each.default
        }
        return self._annotated(either, discriminator=tags.pop()) if len(tags) == 1 else either

    def _annotated(self, annotation: ast.expr, **options: str) -> ast.expr:
        field = call(self._spell("Field"), **{name: literal(value) for name, value in options.items()})
        return ast.Subscript(ast.Name(self._spell("Annotated")), ast.Tuple([annotation, field]))

    def render(self) -> str:
        # A base class must come before its subclasses.
        models = sorted(self._models, key=lambda name: self._base_of(name) != self._base)
        aliases = self._ordered_aliases()
        types = [member.type for name in models for member in self._models[name]]
        written = iter(
            annotations([*types, *map(self._aliases.__getitem__, aliases)], self._fill, self._spell)
        )
        return render(
            "contract.py.j2",
            notice=NOTICE,
            base=self._base,
            base_model=self._spell("BaseModel"),
            config_dict=self._spell("ConfigDict"),
            before_validator=self._spell("BeforeValidator") if FROM_TEXT in self._used else None,
            from_text=FROM_TEXT,
            models=[self._model(name, written) for name in models],
            aliases=[self._alias(name, next(written), is_lazy) for name, is_lazy in aliases.items()],
            imports=list(self._imports()),
        )

    def _base_of(self, name: str) -> str:
        match self._definitions[name].get("allOf"):
            case [{"$ref": ref}] if (
                name_in(ref) in self._models and "allOf" not in self._definitions[name_in(ref)]
            ):
                return name_in(ref)
        return self._base

    def _model(self, name: str, written: Iterator[ast.expr]) -> dict[str, Any]:
        schema = self._definitions[name]
        lines = []
        for member in self._models[name]:
            annotation = next(written)
            if member.name != member.key:
                annotation = self._annotated(annotation, alias=member.key)
            lines += [statement(annotation, 1, f"{member.name}: ", member.default)]
            lines += _documented(member.description, 1)
        return {
            "name": name,
            "base": self._base_of(name),
            "docstring": "".join(_documented(schema.get("description", ""), 1)),
            "keeps_extras": schema.get("additionalProperties", False) is not False,
            "lines": lines,
        }

    def _ordered_aliases(self) -> dict[str, bool]:
        """Each after those that it uses, and whether it is part of a cycle, where that cannot be."""
        ordered: dict[str, bool] = {}
        entered: set[str] = set()

        def visit(name: str) -> None:
            if name not in entered:
                entered.add(name)
                used = [each for slot in self._aliases[name].slots for each in _names_in(slot)]
                used = [each for each in used if each in self._aliases]
                for each in used:
                    visit(each)
                ordered[name] = not ordered.keys() >= {*used}

        for name in self._aliases:
            visit(name)
        return ordered

    def _alias(self, name: str, value: ast.expr, is_lazy: bool) -> list[str]:
        if is_lazy:
            lazy = call(self._spell("TypeAliasType"), literal(name), literal(ast.unparse(value)))
            line = statement(lazy, 0, f"{name} = ")
        else:
            line = statement(value, 0, f"{name}: {self._spell('TypeAlias')} = ")
        return [line, *_documented(self._definitions[name].get("description", ""), 0)]

    def _imports(self) -> Iterator[str]:
        needed = [
            name
            for name, module in _IMPORTS.items()
            if name in self._used and (module != "builtins" or self._spellings[name] != name)
        ]
        for module, names in groupby(needed, _IMPORTS.__getitem__):
            if module in ("datetime", "re"):
                yield f"import {_renamed(module, self._spellings[next(names)])}"
            else:
                listed = ", ".join(_renamed(name, self._spellings[name]) for name in names)
                yield "\n" * (module == "pydantic") + f"from {module} import {listed}"


def _has_plain_default(field: Schema, type: Type) -> bool:
    """Whether the JSON default is also the Python value."""
    return (
        isinstance(field.get("default"), str | int | float)
        and not any("format" in branch for branch in values.branches_of(type.schema))
        and (bool(type.slots) or values.fits(field["default"], type.schema))
    )


def _names_in(slot: Schema) -> list[str]:
    return [name_in(each["$ref"]) for each in ([slot] if "$ref" in slot else slot["oneOf"])]


def _renamed(name: str, spelling: str) -> str:
    return name if name == spelling else f"{name} as {spelling}"


def _documented(text: str, depth: int) -> list[str]:
    return [docstring(text, depth)] if text.strip() else []
