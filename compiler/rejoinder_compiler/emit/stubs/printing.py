"""Prints a live annotation as the expression that means the same to a type checker."""

import ast
import collections
import enum
import functools
import keyword
import re
import sys
from collections import abc
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ForwardRef, TypeVar, get_args, get_origin

from typing_extensions import NoDefault
from typing_inspection import typing_objects
from typing_inspection.introspection import is_union_origin

from ...importer.layout import alternatives
from .imports import Imports

# Strict checkers refuse a bare generic, and these do not say how many arguments they take.
_ARITY: dict[Any, int] = {
    **dict.fromkeys((list, set, frozenset, collections.deque, collections.Counter, re.Pattern), 1),
    **dict.fromkeys((abc.Iterable, abc.Sequence, abc.MutableSequence, abc.Set, abc.MutableSet), 1),
    **dict.fromkeys((dict, collections.OrderedDict, collections.defaultdict), 2),
    **dict.fromkeys((abc.Mapping, abc.MutableMapping), 2),
}


class Unimportable(Exception):
    """A type that no other file can name."""


def subscript(generic: str, *arguments: ast.expr) -> ast.expr:
    return ast.Subscript(ast.Name(generic), ast.Tuple(list(arguments)) if arguments[1:] else arguments[0])


def union(members: Iterable[ast.expr]) -> ast.expr:
    distinct = {ast.dump(each): each for member in members for each in alternatives(member)}
    return functools.reduce(lambda left, right: ast.BinOp(left, ast.BitOr(), right), distinct.values())


def address(value: Any, scopes: Iterable[Mapping[str, Any]] = ()) -> tuple[str, str]:
    """The module and qualified name by which `value` is imported. Raises `Unimportable`."""
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", repr(value))
    module = getattr(value, "__module__", None) or ""
    # Libraries move private modules between versions: `pathlib._local.Path` is `pathlib.Path`.
    public = module.partition("._")[0]
    places = [(public, name)] if _is_library(module) else []
    if module.startswith("rejoinder."):  # only the packages' own names are documented
        places += [("rejoinder", name), (module.rpartition(".")[0], name)]
    places.append((module, name))
    for module, qualname in places:
        found = sys.modules.get(module)
        for part in qualname.split("."):
            found = getattr(found, part, None)
        if found is value and is_module_name(module):
            return module, qualname
    for scope in scopes:  # made by a call, and kept under another name
        for key, found in scope.items():
            if found is value and is_module_name(scope["__name__"]):
                return scope["__name__"], key
    raise Unimportable(name)


def is_module_name(name: str) -> bool:
    return all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split("."))


def _is_library(module: str) -> bool:
    top = module.partition(".")[0]
    return top in sys.stdlib_module_names or top in ("pydantic", "pydantic_core")


class Printer:
    def __init__(
        self, imports: Imports, scopes: Iterable[Mapping[str, Any]], declared: Mapping[Any, str]
    ) -> None:
        """`scopes` are the modules where the annotations were written. The stub defines `declared` itself."""
        self._declared = declared
        self._imports = imports
        self._scopes = tuple(scopes)
        self._expanding: list[Any] = []

    def print(self, hint: Any) -> ast.expr:
        """Raises `Unimportable`."""
        origin, arguments = get_origin(hint), get_args(hint)
        if hint is None or hint is type(None):
            return ast.Name("None")
        if hint is ...:
            return ast.Name("...")
        if typing_objects.is_any(hint):
            return ast.Name(self._imports.name("typing", "Any"))
        if typing_objects.is_literalstring(hint):
            return self.print(str)
        if origin is Annotated or typing_objects.is_final(origin):
            return self.print(arguments[0])
        if is_union_origin(origin) or typing_objects.is_literal(origin):
            return self._union(hint)
        if isinstance(hint, TypeVar):
            return self._unfilled(hint)
        if isinstance(hint, str | ForwardRef):
            return self._recursive_alias(hint if isinstance(hint, str) else hint.__forward_arg__)
        if (generic := getattr(hint, "__pydantic_generic_metadata__", None)) and generic["origin"]:
            origin, arguments = generic["origin"], generic["args"]
        if origin is tuple and getattr(hint, "__args__", None) == ():
            return subscript(self._name(tuple), ast.Name("()"))
        return self._applied(origin or hint, arguments)

    def _applied(self, generic: Any, arguments: tuple[Any, ...]) -> ast.expr:
        is_alias = typing_objects.is_typealiastype(generic)
        variables = getattr(generic, "__type_params__" if is_alias else "__parameters__", ())
        if not arguments:
            arguments = (Any, ...) if generic is tuple else variables or (Any,) * _ARITY.get(generic, 0)
        try:
            name = self._name(generic)
        except Unimportable:
            if not is_alias or generic in self._expanding:
                raise
            self._expanding.append(generic)
            try:
                return self.print(generic.__value__[arguments] if variables else generic.__value__)
            finally:
                self._expanding.pop()
        return subscript(name, *map(self.print, arguments)) if arguments else ast.Name(name)

    def _name(self, value: Any) -> str:
        return self._declared.get(value) or self._imports.name(*address(value, self._scopes))

    def _unfilled(self, variable: Any) -> ast.expr:
        """What checkers make of a type variable that was given no argument."""
        default = getattr(variable, "__default__", NoDefault)
        return self.print(Any if default is NoDefault or default is None else default)

    def _recursive_alias(self, text: str) -> ast.expr:
        """Evaluation leaves a name in place only where an alias refers to itself."""
        for scope in self._scopes:
            if text in scope and isinstance(scope[text], type):
                return self.print(scope[text])
            if text in scope and is_module_name(scope["__name__"]):
                return ast.Name(self._imports.name(scope["__name__"], text))
        raise Unimportable(text)

    def _union(self, hint: Any) -> ast.expr:
        """One `Literal` for all the values, and `None` last, as linters want them."""
        values: list[Any] = []
        types: list[Any] = []
        for member in get_args(hint) if is_union_origin(get_origin(hint)) else (hint,):
            if typing_objects.is_literal(get_origin(member)):
                values += get_args(member)
            elif member is type(None):
                values.append(None)
            else:
                types.append(member)
        literals = [value for value in values if value is not None]
        # The typing standard has no literal floats.
        types += [type(value) for value in literals if not isinstance(value, str | bytes | int | enum.Enum)]
        printed = [self._value(each) for each in literals if isinstance(each, str | bytes | int | enum.Enum)]
        members = [subscript(self._imports.name("typing", "Literal"), *printed)] if printed else []
        return union([*members, *map(self.print, types), *([ast.Name("None")] if None in values else [])])

    def _value(self, value: Any) -> ast.expr:
        if not isinstance(value, enum.Enum):
            return ast.Constant(value)
        if not is_module_name(value.name):  # such as a combination of flags
            raise Unimportable(repr(value))
        return ast.Name(f"{self._name(type(value))}.{value.name}")


class _ForPeople(Printer):
    def _name(self, value: Any) -> str:
        return str(getattr(value, "__name__", value))

    def _recursive_alias(self, text: str) -> ast.expr:
        return ast.Name(text)


def readable(hint: Any) -> str:
    """The type by its short names, whether or not they can be imported."""
    return ast.unparse(_ForPeople(Imports("", ()), (), {}).print(hint))
