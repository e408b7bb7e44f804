"""Finds tools by their names, descriptions and parameters, with the BM25 of SQLite's FTS5."""

import re
import sqlite3
import threading
import weakref
from collections.abc import Container, Iterator, Sequence
from itertools import islice

from rejoinder_compiler.api import ToolSpec, walk

MAX_FOUND = 10

_MAX_QUERY_CHARS = 1000
# Inside a camelCase name, and around each letter of the scripts that put no space between words.
_BETWEEN_WORDS = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[\u3040-\u9fff])|(?=[\u3040-\u9fff])")


class Index:
    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self._names = [tool.name for tool in tools]
        self._lock = threading.Lock()
        self._database = database = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, database.close)
        database.execute("create virtual table tools using fts5(name, about, parameters, tokenize=porter)")
        texts = ((tool.name, tool.description, " ".join(_parameter_texts(tool))) for tool in tools)
        rows = ([" ".join(_words(text)) for text in row] for row in texts)
        database.executemany("insert into tools values (?, ?, ?)", rows)

    def search(self, query: str, among: Container[str]) -> list[str]:
        """Best first. A tool that the query names comes before all others."""
        query = query[:_MAX_QUERY_CHARS]
        words = _words(query)
        # Quoted, so that nothing in a query is an operator. The whole phrase counts too.
        # A longer word also counts as the start of one, so that `repo` finds `repository`.
        quoted = (f'"{term}"' + "*" * (len(term) > 3) for term in dict.fromkeys([*words, " ".join(words)]))
        terms = " OR ".join(quoted)
        with self._lock:
            rows = self._database.execute(
                "select rowid from tools where tools match ? order by bm25(tools, 3, 2, 0.5)", [terms]
            ).fetchall()
        named = [word for word in re.findall(r"[^\s,]+", query) if word == query or not word.isalpha()]
        ranked = dict.fromkeys([*named, *(self._names[row - 1] for (row,) in rows)])
        return [*islice((name for name in ranked if name in among), MAX_FOUND)]


def _words(text: str) -> list[str]:
    """A camelCase word counts whole too, so that `github` finds `GitHub`."""
    words: list[str] = []
    for word in re.findall(r"[^\W_]+", text):
        parts = _BETWEEN_WORDS.sub(" ", word).split()
        words += [word, *parts] if parts[1:] else parts
    return words


def _parameter_texts(tool: ToolSpec) -> Iterator[str]:
    for root in (tool.parameters, *tool.parameters.get("$defs", {}).values()):
        for node in walk(root):
            yield from node.get("properties", ())
            yield node.get("description", "")
            yield from map(str, node.get("enum", ()))
