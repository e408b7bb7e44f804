"""Edits a user's source with libcst: one import, and one base class for each agent."""

import difflib
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import libcst as cst
from libcst.helpers import get_full_name_for_node

from ..diagnostics import DeclarationError, Diagnostic, Location
from ..emit.stubs.naming import types_stem
from ..printing.imports import import_statement
from .sources import Module

_FUTURE, _STANDARD, _THIRD_PARTY, _FIRST_PARTY, _RELATIVE = range(5)


def rewrite(module: Module, mixins: Mapping[str, str], bound: set[str], origins: set[str]) -> bytes:
    """`bound` are the mixins that the source imports now, and `origins` where it imports them from."""
    data = module.source.data
    try:
        tree = cst.parse_module(data)
    except cst.ParserSyntaxError:
        tree = None
    if tree is None or len(tree.bytes.splitlines()) != len(data.splitlines()):
        message = "this file cannot be edited without changing its other lines"
        bases = ", ".join(f"`{mixin}` of `{agent}`" for agent, mixin in mixins.items())
        fix = f"import from `{module.types_import}` by hand, and make these the first bases: {bases}"
        raise DeclarationError(
            [Diagnostic("uneditable-source", Location(str(module.source.file), 1), message, fix)]
        )
    binder = _Binder(module, mixins, bound, origins, tree.config_for_parsing)
    unedited, tree = tree.bytes, tree.visit(binder)
    if binder.missing:
        tree = tree.with_changes(
            body=_with_import(tree.body, binder.statement(binder.missing), module, mixins)
        )
    return tree.bytes if unedited == data else _apply_edit(unedited, tree.bytes, data)


def _apply_edit(before: bytes, after: bytes, original: bytes) -> bytes:
    """libcst tidies a few things, such as `except Error :`. Only the lines that were edited come from it."""
    old, new, kept = (each.splitlines(keepends=True) for each in (before, after, original))
    blocks = difflib.SequenceMatcher(None, old, new).get_opcodes()
    return b"".join(b"".join(kept[i:j] if tag == "equal" else new[k:m]) for tag, i, j, k, m in blocks)


class _Binder(cst.CSTTransformer):
    def __init__(
        self, module: Module, mixins: Mapping[str, str], bound: set[str], origins: set[str], config: Any
    ) -> None:
        self.module = module
        self.mixins = mixins
        self.bound = bound
        self.origins = origins
        self.config = config
        self.missing = sorted(mixins.values())
        self.classes: list[str] = []
        self.depth = 0
        self.met_an_agent = False

    def statement(self, names: list[str], origin: str = "") -> Any:
        text = import_statement(origin or self.module.types_import, sorted(names, key=str.lower))
        newline = self.config.default_newline
        return cst.parse_statement(text.replace("\n", newline), self.config)

    def on_visit(self, node: cst.CSTNode) -> bool:
        super().on_visit(node)
        return not isinstance(node, cst.FunctionDef | cst.BaseExpression | cst.SimpleStatementLine)

    def visit_IndentedBlock(self, node: cst.IndentedBlock) -> None:
        self.depth += 1

    def leave_IndentedBlock(self, original_node: Any, updated_node: Any) -> Any:
        self.depth -= 1
        return updated_node

    def visit_ClassDef(self, node: cst.ClassDef) -> None:
        self.classes.append(node.name.value)

    def leave_ClassDef(self, original_node: cst.ClassDef, updated_node: cst.ClassDef) -> cst.ClassDef:
        mixin = self.mixins.get(".".join(self.classes))
        self.classes.pop()
        bases = [each for each in updated_node.bases if getattr(each.value, "value", None) not in self.bound]
        if mixin:
            self.met_an_agent = True
            # Bases that stand one to a line stay so.
            space = (
                updated_node.lpar.whitespace_after if isinstance(updated_node.lpar, cst.LeftParen) else None
            )
            if isinstance(space, cst.ParenthesizedWhitespace):
                space = cst.ParenthesizedWhitespace(indent=space.indent, last_line=space.last_line)
            else:
                space = cst.SimpleWhitespace(" ")
            first = updated_node.bases[0]
            fresh = (
                first if first not in bases else cst.Arg(first.value, comma=cst.Comma(whitespace_after=space))
            )
            bases.insert(0, fresh.with_changes(value=cst.Name(mixin)))
        if updated_node.bases and not (bases or updated_node.keywords):
            absent = cst.MaybeSentinel.DEFAULT
            return updated_node.with_changes(bases=[], lpar=absent, rpar=absent)
        return updated_node.with_changes(bases=bases)

    def leave_SimpleStatementLine(self, original_node: Any, updated_node: Any) -> Any:
        body = map(self._import, updated_node.body)
        if kept := [each for each in body if each]:
            return updated_node.with_changes(body=kept)
        comments = [line for line in updated_node.leading_lines if line.comment]
        return cst.FlattenSentinel(comments) if comments else cst.RemoveFromParent()

    def _import(self, node: Any) -> Any:
        """An import from the generated module: the first takes the mixins, and any other loses them."""
        origin = _name(node)
        is_own = origin.rpartition(".")[2] == types_stem(self.module.source.file)
        if not (isinstance(node, cst.ImportFrom) and (is_own or origin in self.origins)) or isinstance(
            node.names, cst.ImportStar
        ):
            return node
        before = [
            each.evaluated_name + (f" as {each.evaluated_alias}" if each.asname else "")
            for each in node.names
        ]
        names = [name for name in before if name not in self.bound]
        origin = "" if is_own or not names else origin
        if not (self.met_an_agent or origin) and (self.depth == 0 or names != before):
            names, self.missing = [*names, *self.missing], []
        if names == before and not self.bound.intersection(names):
            return node
        return self.statement(names, origin).body[0].with_changes(semicolon=node.semicolon) if names else None


def _name(node: cst.CSTNode) -> str:
    """What a statement imports from. Empty if it is no import."""
    if isinstance(node, cst.ImportFrom):
        return "." * len(node.relative) + ((node.module and get_full_name_for_node(node.module)) or "")
    return node.names[0].evaluated_name if isinstance(node, cst.Import) else ""


def _order(statement: Any, project: Path) -> tuple[int, bool, int, str]:
    """The place that import sorters give it: its section first."""
    name = _name(statement.body[0])
    top = name.partition(".")[0]
    stems = [f"{top}.py", top]
    if not top:
        section = _RELATIVE
    elif top in sys.stdlib_module_names:
        section = _FUTURE if top == "__future__" else _STANDARD
    else:
        is_own = any((folder / stem).exists() for folder in (project, project / "src") for stem in stems)
        section = _FIRST_PARTY if is_own else _THIRD_PARTY
    bare = name.lstrip(".")
    return section, isinstance(statement.body[0], cst.ImportFrom), len(bare) - len(name), bare.lower()


def _defines(node: cst.CSTNode, agents: Iterable[str]) -> bool:
    if isinstance(node, cst.ClassDef):
        return any(each.partition(".")[0] == node.name.value for each in agents)
    is_leaf = isinstance(node, cst.FunctionDef | cst.SimpleStatementLine | cst.BaseExpression)
    return not is_leaf and any(_defines(each, agents) for each in node.children)


def _with_import(body: Sequence[Any], new: Any, module: Module, agents: Iterable[str]) -> list[Any]:
    """Puts `new` where a sorter would, in the last imports before the agents.

    By then the file has made any change to `sys.path`, and has imported `rejoinder`, which adds the finder.
    """
    first = next(index for index, each in enumerate(body) if _defines(each, agents))
    is_import = [
        isinstance(each, cst.SimpleStatementLine) and bool(_name(each.body[0])) for each in body[:first]
    ]
    end = max((index + 1 for index, found in enumerate(is_import) if found), default=0)
    if not end:
        start = int(cst.Module(body).get_docstring() is not None)
        return [*body[:start], new, *body[start:]]
    start = max((index + 1 for index, found in enumerate(is_import[:end]) if not found), default=0)
    order = {index: _order(body[index], module.project) for index in range(start, end)}
    section, *rest = _order(new, module.project)
    ours: Any = (max(section, _FIRST_PARTY), *rest)
    at = max((index + 1 for index, theirs in order.items() if theirs < ours), default=start)
    after = list(body[at:])
    if at in order and (at == start or order[at][0] == ours[0] != order[at - 1][0]):
        # It now opens the section: it takes the blank lines, and comments stay with their own import.
        lines = after[0].leading_lines
        blanks = max((index + 1 for index, line in enumerate(lines) if not line.comment), default=0)
        gap = [cst.EmptyLine()] if order[at][0] != ours[0] else []
        new = new.with_changes(leading_lines=lines[:blanks])
        after[0] = after[0].with_changes(leading_lines=[*gap, *lines[blanks:]])
    elif order[at - 1][0] != ours[0]:
        new = new.with_changes(leading_lines=[cst.EmptyLine()])
    return [*body[:at], new, *after]
