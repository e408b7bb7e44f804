"""An agent's contract with its consumers: export it, and find the changes that break them."""

import os
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeAlias, get_args

from pydantic_core import to_json

from rejoinder_compiler.api import compiled
from rejoinder_compiler.contracts import (
    RULES,
    Change,
    ContractError,
    Format,
    Report,
    Stored,
    find_changes,
    read_contract,
    text_of,
)

from ._declare.agent import BaseAgent

__all__ = ["FORMATS", "RULES", "Change", "ContractError", "Format", "Report", "diff", "export"]

FORMATS: tuple[Format, ...] = get_args(Format)

_Agent: TypeAlias = type[BaseAgent[Any, Any]] | BaseAgent[Any, Any]
_Contract: TypeAlias = _Agent | os.PathLike[str] | str | bytes | Mapping[str, Any]


def export(agent: _Agent, format: Format = "json-schema") -> str:
    """The contract of an agent and of all that it links to, as the text of one file."""
    if format not in FORMATS:
        raise ValueError(f"there is no format {format!r}; choose one of: {', '.join(FORMATS)}")
    cls = agent if isinstance(agent, type) else type(agent)
    if BaseAgent not in cls.__mro__[1:]:
        raise TypeError(f"{cls.__name__} is not an agent: it must be a subclass of BaseAgent")
    return text_of(compiled(cls), format)


def diff(old: _Contract, new: _Contract, *, ignore: Iterable[str] = (), strict: bool = False) -> Report:
    """What changed, and whom it breaks. Raises `ContractError`.

    Each side is an agent, or a `json-schema` export: its `Path`, its text or its parsed data.
    `ignore` takes rule ids. With `strict`, a notice also makes `ok` false.
    """
    ignored = known_rules(ignore)
    changes = find_changes(_read(old, "the old contract"), _read(new, "the new contract"))
    return Report(
        tuple(change for change in changes if change.rule not in ignored),
        tuple(change for change in changes if change.rule in ignored),
        strict,
    )


def known_rules(rules: Iterable[str]) -> set[str]:
    """A misspelt rule would ignore nothing, so it is a `ValueError`."""
    wanted = {rules} if isinstance(rules, str) else set(rules)
    if unknown := sorted(wanted - RULES.keys()):
        closest = get_close_matches(unknown[0], RULES, n=1, cutoff=0)[0]
        raise ValueError(f"there is no rule {unknown[0]!r}; the closest is {closest!r}")
    return wanted


def _read(source: _Contract, origin: str) -> Stored:
    if isinstance(source, os.PathLike):
        return read_contract(Path(source), os.fspath(source))
    if isinstance(source, Mapping):
        source = to_json(dict(source))
    elif not isinstance(source, str | bytes):
        source = export(source)
    return read_contract(source.encode() if isinstance(source, str) else source, origin)
