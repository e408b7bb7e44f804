"""An agent's contract with its consumers: export it, and find the changes that break them."""

from importlib import import_module
from typing import Any, Literal, TypeAlias, get_args

from rejoinder_compiler.compiled import compiled
from rejoinder_compiler.contracts.document import contract_of

from .agent import BaseAgent

Format: TypeAlias = Literal["json-schema", "openapi", "typescript", "python"]
FORMATS: tuple[Format, ...] = get_args(Format)


def export(agent: type[BaseAgent[Any, Any]] | BaseAgent[Any, Any], format: Format = "json-schema") -> str:
    """The contract of an agent and of all that it links to, as the text of one file."""
    if format not in FORMATS:
        raise ValueError(f"there is no format {format!r}; choose one of: {', '.join(FORMATS)}")
    cls = agent if isinstance(agent, type) else type(agent)
    if BaseAgent not in cls.__mro__[1:]:
        raise TypeError(f"{cls.__name__} is not an agent: it must be a subclass of BaseAgent")
    # Each format stands on its own slow imports.
    module = import_module(f"rejoinder_compiler.contracts.{format.replace('-', '_')}")
    return module.emit(contract_of(compiled(cls)))  # type: ignore[no-any-return]
