"""The names that a stub imports, kept apart from every name that it declares."""

import sys
from collections.abc import Iterable

from ...importer.layout import WIDTH


class Imports:
    def __init__(self, package: str, declared: Iterable[str]) -> None:
        """`declared` holds fields too: in a class body, `date: date` would hide the type."""
        self._package = package.split(".") if package else []
        self._taken = set(declared)
        self._local: dict[tuple[str, str], str] = {}

    def name(self, module: str, qualname: str) -> str:
        """How the stub spells something that `module` defines."""
        top, dot, rest = qualname.partition(".")
        if (module, top) not in self._local:
            local = top
            while local in self._taken:
                local += "_"
            self._taken.add(local)
            self._local[module, top] = local
        return self._local[module, top] + dot + rest

    def sections(self) -> list[list[str]]:
        """Import statements: of the standard library, of other packages, and of the stub's own."""
        by_module: dict[str, list[str]] = {}
        for (module, name), local in sorted(self._local.items()):
            if module != "builtins" or local != name:
                spelled = name if local == name else f"{name} as {local}"
                by_module.setdefault(self._relative(module), []).append(spelled)
        sections: list[list[str]] = [[], [], []]
        for module, names in by_module.items():
            top = module.partition(".")[0]
            section = 0 if top in sys.stdlib_module_names else 1 if top else 2
            sections[section].append(import_statement(module, names))
        return [section for section in sections if section]

    def _relative(self, module: str) -> str:
        """Relative imports hold under whatever name a checker knows the package by."""
        parts = module.split(".")
        shared = 0
        while parts[shared : shared + 1] == self._package[shared : shared + 1] != []:
            shared += 1
        return "." * (len(self._package) - shared + 1) + ".".join(parts[shared:]) if shared else module


def import_statement(module: str, names: list[str]) -> str:
    flat = f"from {module} import {', '.join(names)}"
    if len(flat) <= WIDTH:
        return flat
    return "\n".join([f"from {module} import (", *(f"    {name}," for name in names), ")"])
