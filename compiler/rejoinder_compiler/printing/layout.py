"""Writes expressions as wrapped Python source. All text reaches a generated module through here."""

import ast
import re
import textwrap
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

WIDTH = 88
_STEP = "    "
_WHOLE_WORDS: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
# Linters take these for look-alikes of ASCII punctuation.
_CONFUSABLE = "\u2018\u2019\u2013\u2010\u2011\u2212\u00d7"


def literal(value: Any) -> ast.expr:
    if isinstance(value, dict):
        return ast.Dict([*map(literal, value)], [*map(literal, value.values())])
    if isinstance(value, list):
        return ast.List([*map(literal, value)])
    return ast.Constant(value)


def call(function: str, /, *arguments: ast.expr, **keywords: ast.expr) -> ast.Call:
    named = [ast.keyword(name, value) for name, value in keywords.items()]
    return ast.Call(ast.Name(function), list(arguments), named)


def subscript(generic: str, *arguments: ast.expr) -> ast.expr:
    return ast.Subscript(ast.Name(generic), ast.Tuple(list(arguments)) if arguments[1:] else arguments[0])


def union(members: Iterable[ast.expr]) -> ast.expr:
    distinct = {_flat(each): each for member in members for each in _alternatives(member)}
    return reduce(lambda left, right: ast.BinOp(left, ast.BitOr(), right), distinct.values())


def statement(node: ast.expr, depth: int, before: str = "", after: str = "") -> str:
    return "\n".join(_lines(node, _STEP * depth, before, after))


def docstring(text: str, depth: int) -> str:
    """Empty, for a blank text."""
    if not text.strip():
        return ""
    indent = _STEP * depth
    lines = [
        piece
        for line in text.strip().expandtabs(4).splitlines()
        for piece in textwrap.wrap(_escape(line), WIDTH - len(indent) - 6, **_WHOLE_WORDS) or [""]
    ]
    # No two bare quotes may touch, here or against the closing three.
    body = re.sub(r'"(?="|\Z)', r'\\"', "\n".join(lines))
    return textwrap.indent(f'"""{body}\n"""' if len(lines) > 1 else f'"""{body}"""', indent)


def _escape(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text.replace("\\", "\\\\")
    return "".join(
        character
        if character.isprintable() and character != "\\" and character not in _CONFUSABLE
        else character.encode("unicode_escape").decode()
        for character in text
    )


def _quote(text: str) -> str:
    quote = "'" if '"' in text and "'" not in text else '"'
    return quote + _escape(text).replace(quote, "\\" + quote) + quote


def _parts(node: ast.expr) -> tuple[str, list[tuple[str, ast.expr]], str] | None:
    """The opening, the labelled items and the closing of a bracketed expression."""
    match node:
        case ast.Call(function, arguments, keywords):
            items = [("", item) for item in arguments] + [(f"{item.arg}=", item.value) for item in keywords]
            return f"{_flat(function)}(", items, ")"
        case ast.Subscript(generic, ast.Tuple(elements)):
            return f"{_flat(generic)}[", [("", item) for item in elements], "]"
        case ast.Subscript(generic, element):
            return f"{_flat(generic)}[", [("", element)], "]"
        case ast.List(elements):
            return "[", [("", item) for item in elements], "]"
        case ast.Dict(keys, entries):
            pairs = zip(keys, entries, strict=True)
            return "{", [(f"{_flat(key)}: ", item) for key, item in pairs if key], "}"
    return None


def _flat(node: ast.expr) -> str:
    match node:
        case ast.Name(name):
            return name
        case ast.Constant(str(text)):
            return _quote(text)
        case ast.BinOp():
            return " | ".join(map(_flat, _alternatives(node)))
    if parts := _parts(node):
        opening, items, closing = parts
        return opening + ", ".join(label + _flat(item) for label, item in items) + closing
    return ast.unparse(node)


def _alternatives(node: ast.expr) -> list[ast.expr]:
    found: list[ast.expr] = []
    while isinstance(node, ast.BinOp):
        found += reversed(_alternatives(node.right))
        node = node.left
    return [node, *reversed(found)]


def _lines(node: ast.expr, indent: str, before: str, after: str) -> Iterator[str]:
    flat = f"{indent}{before}{_flat(node)}{after}"
    inner = indent + _STEP
    if len(flat) <= WIDTH:
        yield flat
    elif parts := _parts(node):
        opening, items, closing = parts
        # A comma after the only item of a subscript would make it a tuple.
        comma = "" if isinstance(node, ast.Subscript) and len(items) == 1 else ","
        yield indent + before + opening
        for label, item in items:
            yield from _lines(item, inner, label, comma)
        yield indent + closing + after
    elif isinstance(node, ast.BinOp):
        yield f"{indent}{before}("
        if len(whole := inner + _flat(node)) <= WIDTH:
            yield whole
        else:
            for position, option in enumerate(_alternatives(node)):
                yield from _lines(option, inner, "| " if position else "", "")
        yield f"{indent}){after}"
    elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value:
        yield f"{indent}{before}("
        yield from (inner + _quote(piece) for piece in _pieces(node.value, max(WIDTH - len(inner) - 6, 30)))
        yield f"{indent}){after}"
    else:
        yield flat


def _pieces(text: str, width: int) -> list[str]:
    """Cuts after line ends and spaces where it can. Joined, the pieces are `text`."""
    most = f"[^\\n]{{0,{width}}}"
    return re.findall(rf"{most}\n|[^\n]{{1,{width}}}\Z|{most} |[^\n]{{1,{width}}}", text)
