"""The names that a generated file imports, kept apart from every name that it declares."""

import sys
from collections.abc import Iterable, Mapping
from itertools import takewhile

from .layout import WIDTH


class Imports:
    def __init__(self, package: str, declared: Iterable[str], whole: Mapping[str, str] = {}) -> None:
        """`declared` holds fields too: in a class body, `date: date` would hide the type.

        `whole` has the modules to import as modules, each with the name to give it.
        """
        self._whole = whole
        self._package = package
        self._taken = set(declared)
        self._local: dict[tuple[str, str], str] = {}

    def name(self, module: str, qualname: str) -> str:
        """How the file spells something that `module` defines."""
        top, dot, rest = ("", ".", qualname) if module in self._whole else qualname.partition(".")
        if (module, top) not in self._local:
            local = top or self._whole[module]
            while local in self._taken:
                local += "_"
            self._taken.add(local)
            self._local[module, top] = local
        return self._local[module, top] + dot + rest

    def sections(self) -> list[list[str]]:
        """Import statements: of the standard library, of other packages, and of the file's own."""
        by_module: dict[str, list[str]] = {}
        for (module, name), local in sorted(self._local.items(), key=lambda each: (bool(each[0][1]), each)):
            if module != "builtins" or local != name:
                spelled = local if local == (name or module) else f"{name or module} as {local}"
                by_module.setdefault(relative(module, self._package), []).append(spelled)
        sections: list[list[str]] = [[], [], []]
        for module, names in by_module.items():
            top = module.partition(".")[0]
            line = f"import {names[0]}" if module in self._whole else import_statement(module, names)
            sections[0 if top in sys.stdlib_module_names else 1 if top else 2].append(line)
        return [section for section in sections if section]


def relative(module: str, package: str) -> str:
    """A relative import holds under whatever name a program or a checker knows the package by."""
    here, there = package.split("."), module.split(".")
    shared = len([*takewhile(lambda pair: pair[0] == pair[1], zip(here, there, strict=False))])
    return "." * (len(here) - shared + 1) + ".".join(there[shared:]) if shared else module


def import_statement(module: str, names: list[str]) -> str:
    flat = f"from {module} import {', '.join(names)}"
    if len(flat) <= WIDTH:
        return flat
    return "\n".join([f"from {module} import (", *(f"    {name}," for name in names), ")"])
