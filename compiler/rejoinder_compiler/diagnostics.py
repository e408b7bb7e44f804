"""Problems in a declaration: built as data, rendered last."""

import linecache
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Location:
    file: str
    line: int


@dataclass(frozen=True, slots=True)
class Diagnostic:
    id: str
    location: Location
    message: str
    fix: str

    def __str__(self) -> str:
        file, line = self.location.file, self.location.line
        source = linecache.getline(file, line).rstrip()
        excerpt = f"{line:>4} | {source}\n" if source else ""
        return f"{file}:{line}: error[{self.id}]: {self.message}\n{excerpt}help: {self.fix}"


class DeclarationError(TypeError):
    """An agent is declared wrongly. `diagnostics` holds every problem found."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))
