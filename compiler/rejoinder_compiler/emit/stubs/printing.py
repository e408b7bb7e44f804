"""Reads a live annotation as the type that means the same to a type checker."""

import ast
import collections
import enum
import keyword
import re
import sys
from collections import abc
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ForwardRef, TypeVar, get_args, get_origin

from typing_extensions import NoDefault
from typing_inspection import typing_objects
from typing_inspection.introspection import is_union_origin

from ...printing.imports import Imports
from ...printing.python import PythonPrinter
from ...printing.tree import NULL, Choice, Named, Type, union_of

# Strict checkers refuse a bare generic, and these do not say how many arguments they take.
_ARITY: dict[Any, int] = {
    **dict.fromkeys((list, set, frozenset, collections.deque, collections.Counter, re.Pattern), 1),
    **dict.fromkeys((abc.Iterable, abc.Sequence, abc.MutableSequence, abc.Set, abc.MutableSet), 1),
    **dict.fromkeys((dict, collections.OrderedDict, collections.defaultdict), 2),
    **dict.fromkeys((abc.Mapping, abc.MutableMapping), 2),
}


class Unimportable(Exception):
    """A type that no other file can name."""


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
        self._printer = PythonPrinter(imports)
        self._scopes = tuple(scopes)
        self._expanding: list[Any] = []

    def print(self, hint: Any) -> ast.expr:
        """Raises `Unimportable`."""
        return self._printer.print(self._read(hint))

    def _read(self, hint: Any) -> Type:
        origin, arguments = get_origin(hint), get_args(hint)
        if hint is None or hint is type(None):
            return NULL
        if hint is ...:
            return Named("...")
        if typing_objects.is_any(hint):
            return Named("Any", "typing")
        if typing_objects.is_literalstring(hint):
            return self._read(str)
        if origin is Annotated or typing_objects.is_final(origin):
            return self._read(arguments[0])
        if is_union_origin(origin) or typing_objects.is_literal(origin):
            return self._union(hint)
        if isinstance(hint, TypeVar):
            return self._unfilled(hint)
        if isinstance(hint, str | ForwardRef):
            return self._recursive_alias(hint if isinstance(hint, str) else hint.__forward_arg__)
        if (generic := getattr(hint, "__pydantic_generic_metadata__", None)) and generic["origin"]:
            origin, arguments = generic["origin"], generic["args"]
        if origin is tuple and getattr(hint, "__args__", None) == ():
            return Named("tuple", "builtins", (Named("()"),))
        return self._applied(origin or hint, arguments)

    def _applied(self, generic: Any, arguments: tuple[Any, ...]) -> Type:
        is_alias = typing_objects.is_typealiastype(generic)
        variables = getattr(generic, "__type_params__" if is_alias else "__parameters__", ())
        if not arguments:
            arguments = (Any, ...) if generic is tuple else variables or (Any,) * _ARITY.get(generic, 0)
        try:
            name, module = self._name(generic)
        except Unimportable:
            if not is_alias or generic in self._expanding:
                raise
            self._expanding.append(generic)
            try:
                return self._read(generic.__value__[arguments] if variables else generic.__value__)
            finally:
                self._expanding.pop()
        return Named(name, module, tuple(map(self._read, arguments)))

    def _name(self, value: Any) -> tuple[str, str]:
        """Its name, and the module to import it from."""
        return (self._declared[value], "") if value in self._declared else address(value, self._scopes)[::-1]

    def _unfilled(self, variable: Any) -> Type:
        """What checkers make of a type variable that was given no argument."""
        default = getattr(variable, "__default__", NoDefault)
        return self._read(Any if default is NoDefault or default is None else default)

    def _recursive_alias(self, text: str) -> Type:
        """Evaluation leaves a name in place only where an alias refers to itself."""
        for scope in self._scopes:
            if text in scope and isinstance(scope[text], type):
                return self._read(scope[text])
            if text in scope and is_module_name(scope["__name__"]):
                return Named(text, scope["__name__"])
        raise Unimportable(text)

    def _union(self, hint: Any) -> Type:
        values: list[Any] = []
        types: list[Any] = []
        for member in get_args(hint) if is_union_origin(get_origin(hint)) else (hint,):
            if typing_objects.is_literal(get_origin(member)):
                values += get_args(member)
            else:
                types.append(member)
        # The typing standard has no literal floats.
        types += [type(each) for each in values if not isinstance(each, str | bytes | int | enum.Enum)]
        held = tuple(self._value(each) for each in values if isinstance(each, str | bytes | int | enum.Enum))
        return union_of([*([Choice(held)] if held else []), *map(self._read, types)])

    def _value(self, value: Any) -> Any:
        if not isinstance(value, enum.Enum):
            return value
        if not is_module_name(value.name):  # such as a combination of flags
            raise Unimportable(repr(value))
        name, module = self._name(type(value))
        return Named(f"{name}.{value.name}", module)


class _ForPeople(Printer):
    def _name(self, value: Any) -> tuple[str, str]:
        return str(getattr(value, "__name__", value)), ""

    def _recursive_alias(self, text: str) -> Type:
        return Named(text)


def readable(hint: Any) -> str:
    """The type by its short names, whether or not they can be imported."""
    return ast.unparse(_ForPeople(Imports("", ()), (), {}).print(hint))
