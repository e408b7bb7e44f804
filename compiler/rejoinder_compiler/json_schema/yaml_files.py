"""Reads YAML as the JSON that it stands for: keys, dates, `on` and `no` are all text."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from .files import SourceError, check_size

MAX_DEPTH = 200
MAX_REPEATED = 1_000_000
"""How many values all of a file's aliases may stand for."""

_CHARACTERS_IN_A_VALUE = 64
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_WORDS |= {spell(word): value for word, value in _WORDS.items() for spell in (str.title, str.upper)}
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


def parse_yaml(data: bytes, origin: str) -> Any:
    check_size(data, origin)
    reader = _Reader(yaml.parse(data, yaml.CBaseLoader))
    try:
        documents = [each for each in reader.documents() if each is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else reader.line
        raise SourceError(f"{origin}:{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise SourceError(f"{origin} is not UTF-8, or holds a control character; save it as UTF-8") from None
    except ValueError as error:
        raise SourceError(f"{origin}:{reader.line}: {error}") from None
    if len(documents) != 1:
        raise SourceError(f"{origin} holds {len(documents)} YAML documents, and must hold one")
    return documents[0]


class _Reader:
    """Works from events, since PyYAML's loaders have no limits, and guess types as YAML 1.1 did."""

    def __init__(self, events: Iterator[Any]) -> None:
        self.line = 1
        self._events = events
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = self._repeated = 0

    def documents(self) -> list[Any]:
        return [self._value(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent)]

    def _inside(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _value(self, event: Any, depth: int) -> Any:
        self.line, before = event.start_mark.line + 1, self._size
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            return self._repeat(str(event.anchor))
        self._size += 1
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value) // _CHARACTERS_IN_A_VALUE
            is_text = event.style or event.tag in ("!", "tag:yaml.org,2002:str")
            value = event.value if is_text else _plain(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(each, depth + 1) for each in self._inside()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _repeat(self, anchor: str) -> Any:
        if anchor not in self._anchors:
            raise ValueError(f"the alias *{anchor} must come after the whole of what it names")
        value, size = self._anchors[anchor]
        self._size += size
        self._repeated += size
        if self._repeated > MAX_REPEATED:
            raise ValueError(f"its aliases repeat more than the limit of {MAX_REPEATED:,} values")
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self._inside():
            key = self._value(event, depth)
            if isinstance(key, list | dict):
                raise ValueError("a key must be text")
            if (key := getattr(event, "value", str(key))) in own:
                raise ValueError(f"the key {key!r:.60} is there twice")
            value = self._value(next(self._events), depth)
            if key != "<<" or getattr(event, "style", None):
                own[key] = value
                continue
            for each in value if isinstance(value, list) else [value]:
                if not isinstance(each, dict):
                    raise ValueError("`<<` merges only mappings")
                merged |= {name: item for name, item in each.items() if name not in merged}
        return merged | own


def _plain(text: str) -> Any:
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return _WORDS.get(text, text)
