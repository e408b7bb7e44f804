"""A class of a stub, laid out as ruff would."""

import ast
from dataclasses import dataclass, field

from ...printing.layout import WIDTH, docstring, statement


@dataclass(slots=True)
class StubClass:
    name: str
    bases: list[ast.expr]
    description: str = ""
    members: list[str] = field(default_factory=list)
    depth: int = 0

    @property
    def header(self) -> str:
        return statement(ast.Call(ast.Name(self.name), self.bases, []), self.depth, "class ", ":")

    @property
    def docstring(self) -> str:
        return docstring(self.description, self.depth + 1) if self.description.strip() else ""

    def add(self, name: str, annotation: ast.expr, description: str | None = None) -> None:
        self.members.append(statement(annotation, self.depth + 1, f"{name}: "))
        if description and description.strip():
            self.members.append(docstring(description, self.depth + 1))

    def define(self, opening: str, parameters: list[str], result: ast.expr, doc: str | None = None) -> None:
        start, end = f"{opening}({', '.join(parameters)}) -> ", ":" if doc else ": ..."
        text = statement(result, 1, start, end)
        if len(text) > WIDTH:
            lines = [f"    {opening}(", *(f"        {each}," for each in parameters)]
            text = "\n".join([*lines, statement(result, 1, ") -> ", end)])
        self.members += [text, docstring(doc, 2)] if doc else [text]


def argument(name: str, annotation: ast.expr) -> str:
    return statement(annotation, 2, f"{name}: ").lstrip()
