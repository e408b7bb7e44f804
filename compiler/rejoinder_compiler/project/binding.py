"""Which base class binds each agent, and whether its source says so already."""

import ast
from collections.abc import Iterable, Mapping

from ..emit.stubs.naming import MIXIN
from ..ir.names import claim
from .discovery import classes_in
from .sources import Module, Source


def _own_names(source: Source) -> set[str]:
    """What the top level defines or imports, but for its imports from the generated module."""
    names: set[str] = set()
    for node in source.statements:
        match node:
            case ast.ClassDef(name) | ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                names.add(name)
            case ast.Assign() | ast.AnnAssign():
                targets = (each for each in ast.walk(node) if isinstance(each, ast.Name))
                names.update(each.id for each in targets if isinstance(each.ctx, ast.Store))
            case ast.Import(aliases) | ast.ImportFrom(_, aliases) if node not in source.bindings:
                names.update(alias.asname or alias.name for alias in aliases)
    return names


def choose_mixins(source: Source, agents: Iterable[str]) -> dict[str, str]:
    """For each qualified name, a name that the source does not use for anything else."""
    taken = _own_names(source)
    return {agent: claim(f"{agent.rpartition('.')[2]}Types", taken) for agent in agents}


def spelling(node: ast.ImportFrom) -> str:
    return "." * node.level + (node.module or "")


def imported_mixins(source: Source) -> set[str]:
    return {alias.name for node in source.bindings for alias in node.names if MIXIN.fullmatch(alias.name)}


def stray_mixins(source: Source) -> set[str]:
    """Those that are inherited but not imported: an agent was pasted here, or the import was deleted."""
    own = _own_names(source)
    firsts = (node.bases[0] for _, node in classes_in(source.statements) if node.bases[1:])
    mixins = {each.id for each in firsts if isinstance(each, ast.Name) and MIXIN.fullmatch(each.id)}
    return set() if "*" in own else mixins - own - imported_mixins(source)


def bind(module: Module, mixins: Mapping[str, str]) -> bytes:
    """The source with these mixins, and no others, imported and inherited."""
    source, imported = module.source, imported_mixins(module.source)
    bound = imported | stray_mixins(source)
    spellings = {
        spelling(node) for node in source.bindings if any(alias.name in bound for alias in node.names)
    }
    is_bound = imported == {*mixins.values()} and spellings <= {module.types_import}
    assert isinstance(source.parsed, ast.Module)
    for name, node in classes_in(source.parsed.body):
        wanted = [(0, mixins[name])] if name in mixins else []
        bases = enumerate(getattr(base, "id", None) for base in node.bases)
        is_bound = is_bound and [pair for pair in bases if pair[1] in bound] == wanted
    if is_bound:
        return source.data
    from .rewriting import rewrite  # libcst takes longer to import than a build takes

    return rewrite(module, mixins, bound, spellings)
