"""OpenAPI's ways to write a value in a path, a query, a header or a form."""

import json
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

_SEPARATORS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def escaped(value: Any) -> str:
    return quote(text_of(value), safe="")


def as_text(name: str, value: Any, style: str, write: Callable[[Any], str]) -> str:
    """For a path or a header. `write` spells each name and item."""
    if style == "json":
        return write(json.dumps(value))
    if style.startswith("matrix"):
        return "".join(f";{key}={text}" for key, text in as_pairs(name, value, style))
    explodes, start = style.endswith("*"), "." * style.startswith("label")
    if explodes and isinstance(value, dict):
        items = [f"{write(key)}={write(item)}" for key, item in value.items() if item is not None]
    else:
        items = [*map(write, _items(value))]
    return start + (start if start and explodes else ",").join(items)


def as_pairs(name: str, value: Any, style: str) -> list[tuple[str, str]]:
    """For a query, a cookie or a form. Both halves of a pair are escaped."""
    pairs: Any
    if style == "json":
        pairs = [(name, json.dumps(value))]
    elif style.startswith("deepObject"):
        pairs = _nested(name, value)
    elif not style.endswith("*"):
        return [(escaped(name), _SEPARATORS.get(style, ",").join(map(escaped, _items(value))))]
    else:
        pairs = value.items() if isinstance(value, dict) else [(name, item) for item in _items(value)]
    return [(escaped(key), escaped(item)) for key, item in pairs if item is not None]


def _items(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [each for pair in value.items() if pair[1] is not None for each in pair]
    return [each for each in value if each is not None] if isinstance(value, list) else [value]


def _nested(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict | list):
        yield name, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _nested(f"{name}[{key}]", item)
