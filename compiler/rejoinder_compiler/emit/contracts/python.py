"""A contract as pydantic models that import neither rejoinder nor the agent's code."""

import ast
from collections.abc import Mapping
from typing import Any

from rejoinder_templates import render

from ...ir.names import claim, pascal_case
from ...json_schema.keywords import Schema
from ...printing import names, tree
from ...printing.checks import fits
from ...printing.from_schema import read_type
from ...printing.imports import Imports
from ...printing.layout import call, docstring, literal, statement
from ...printing.python import PythonPrinter
from ...printing.tree import Named, Type
from .document import NOTICE
from .naming import portable

_FROM_TEXT = Named("_from_text")
"""The module's own validator, which refuses a number where the contract has text."""
_IN_SCOPE = frozenset(
    {"dt", "re", "dict", "list", "tuple", "Decimal", "UUID", "Annotated", "Any", "Literal", "TypeAlias"}
    | {"TypeAliasType", "BaseModel", "BeforeValidator", "ConfigDict", "Field", _FROM_TEXT.name}
    | {"StrictBool", "StrictFloat", "StrictInt", "StrictStr"}
)


def _from_text(name: str, module: str = "datetime") -> Type:
    return Named("Annotated", "typing", (Named(name, module), _FROM_TEXT))


class Module(PythonPrinter):
    # The formats agree on what is valid only if "3" is not taken for 3.
    scalars = {
        "string": Named("StrictStr", "pydantic"),
        "integer": Named("StrictInt", "pydantic"),
        "number": Named("StrictFloat", "pydantic"),
        "boolean": Named("StrictBool", "pydantic"),
        "date": _from_text("date"),
        **dict.fromkeys(("date-time", "date-time-local"), _from_text("datetime")),
        **dict.fromkeys(("time", "time-local"), _from_text("time")),
        "duration": _from_text("timedelta"),
        "decimal": _from_text("Decimal", "decimal"),
        **{f"uuid{version}": Named("UUID", "uuid") for version in ("", *"12345678")},
    }

    def __init__(self, definitions: Mapping[str, Schema]) -> None:
        # An import yields to a user's class of the same name, and a field yields to both.
        super().__init__(Imports("", definitions, whole={"datetime": "dt", "re": "re"}))
        self._taken = {*definitions, *_IN_SCOPE, *(f"{name}_" for name in _IN_SCOPE & definitions.keys())}
        self._base = claim("_Model", self._taken)
        self._not_fields = self._taken | names.MODEL_MEMBERS
        self._types = {name: read_type(each, definitions) for name, each in definitions.items()}
        self._unwritten = list(self._types)
        self._hint = ""
        """What to call an object that has no name of its own, in the type that is being printed."""
        self._reads_text = False

    def render(self) -> str:
        models, aliases = [], {}
        for name in self._unwritten:
            if model := _object_of(self._types[name]):
                models.append(self._model(name, model))
            else:
                self._hint = f"{name}Item"
                aliases[name] = self.print(self._types[name])
        return render(
            "contract.py.j2",
            notice=NOTICE,
            base=self._base,
            base_model=self.imports.name("pydantic", "BaseModel"),
            config_dict=self.imports.name("pydantic", "ConfigDict"),
            before_validator=self._reads_text and self.imports.name("pydantic", "BeforeValidator"),
            from_text=_FROM_TEXT.name,
            # A base class must come before its subclasses.
            models=sorted(models, key=lambda model: model["base"] != self._base),
            aliases=[
                self._alias(name, aliases[name], is_lazy) for name, is_lazy in _ordered(aliases).items()
            ],
            imports=self.imports.sections(),
        )

    def bare(self, type: Type) -> ast.expr:
        self._reads_text |= type is _FROM_TEXT
        if not _object_of(type):
            return super().bare(type)
        self._unwritten.append(name := claim(portable(self._hint), self._taken))
        self._types[name] = type
        return ast.Name(name)

    def options(self, type: Type) -> dict[str, Any]:
        if isinstance(type, tree.Union) and type.tag:
            tags = {self._tag_field(option, type.tag) for option in type.options}
            if len(tags) == 1 and None not in tags:
                return {"discriminator": tags.pop()}
        return super().options(type)

    def _tag_field(self, member: Type, tag: str) -> str | None:
        model = _object_of(self._types[member.name]) if isinstance(member, Named) else None
        fields = self._fields(model).items() if model else ()
        return next((name for name, field in fields if field.name == tag and field.required), None)

    def _fields(self, model: tree.Object) -> dict[str, tree.Field]:
        spelled = names.member_names([field.name for field in model.fields], self._not_fields, "field")
        return dict(zip(spelled, model.fields, strict=True))

    def _model(self, name: str, model: tree.Object) -> dict[str, Any]:
        base, lines = self._base, []
        match self._types[name]:
            case tree.Intersection((Named(parent), _)) if isinstance(self._types[parent], tree.Object):
                base = parent
        for spelled, field in self._fields(model).items():
            self._hint = name + pascal_case(field.name)
            type, after = field.type, ""
            if not field.required:
                default = field.default if _has_plain_default(field) else None
                type = tree.union_of([type, tree.NULL]) if default is None else type
                after = f" = {statement(literal(default), 0)}"
            alias = {} if spelled == field.name else {"alias": field.name}
            annotation = self.annotated(self.bare(type), self.options(type) | alias)
            lines += [statement(annotation, 1, f"{spelled}: ", after), _documented(field.type, 1)]
        return {
            "name": name,
            "base": base,
            "docstring": _documented(self._types[name], 1),
            "keeps_extras": model.others not in (None, tree.NOTHING),
            "lines": [*filter(None, lines)],
        }

    def _alias(self, name: str, value: ast.expr, is_lazy: bool) -> str:
        if is_lazy:
            lazy = self.imports.name("typing_extensions", "TypeAliasType")
            line = statement(call(lazy, literal(name), literal(ast.unparse(value))), 0, f"{name} = ")
        else:
            line = statement(value, 0, f"{name}: {self.imports.name('typing', 'TypeAlias')} = ")
        return f"{line}\n{_documented(self._types[name], 0)}".rstrip()


def _object_of(type: Type) -> tree.Object | None:
    own = type.parts[-1] if isinstance(type, tree.Intersection) else type
    return own if isinstance(own, tree.Object) else None


def _ordered(aliases: Mapping[str, ast.expr]) -> dict[str, bool]:
    """Each after those that it uses, and whether it is part of a cycle, where that cannot be."""
    ordered: dict[str, bool] = {}
    entered: set[str] = set()

    def visit(name: str) -> None:
        if name in aliases and name not in entered:
            entered.add(name)
            used = [node.id for node in ast.walk(aliases[name]) if isinstance(node, ast.Name)]
            for each in used:
                visit(each)
            ordered[name] = any(each in aliases and each not in ordered for each in used)

    for name in aliases:
        visit(name)
    return ordered


def _has_plain_default(field: tree.Field) -> bool:
    """Whether the JSON default is also the Python value."""
    is_plain = isinstance(field.default, str | int | float) and not tree.has_format(
        field.type, Module.scalars
    )
    is_named = any(isinstance(option, Named) for option in tree.options_of(field.type))
    return is_plain and (is_named or fits(field.default, field.type))


def _documented(type: Type, depth: int) -> str:
    return docstring(type.notes.get("description", ""), depth)
