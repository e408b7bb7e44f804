"""Reading a source schema: where its references lead, and which of them to write out in place."""

from collections import Counter
from functools import cached_property
from typing import Any

from ...json_schema.keywords import Schema
from ...json_schema.references import reached, references_in, resolve

_SMALL = 600


class References:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._recursive: dict[str, bool] = {}

    def target(self, ref: str) -> Schema:
        """What a reference points to. One that leaves the schema is never fetched, and allows anything."""
        node = resolve(ref, self._root)
        return node if isinstance(node, dict) else {}

    def is_recursive(self, ref: str) -> bool:
        if ref not in self._recursive:
            self._recursive[ref] = ref in reached(self._graph[ref], self._graph.__getitem__)
        return self._recursive[ref]

    def is_inlined(self, ref: str) -> bool:
        """Many servers drop references, so one is kept only where writing it out would multiply the text."""
        if self._uses[ref] == 1:
            return not self.is_recursive(ref)
        return not self._graph[ref] and len(repr(self.target(ref))) < _SMALL

    def accepts_null(self, schema: Any, known: dict[str, bool] | None = None) -> bool:
        """`known` holds the answer for each reference met so far, which is no while it is being found."""
        known = {} if known is None else known
        if not isinstance(schema, dict):
            return bool(schema)
        if schema.get("nullable") is True:
            return True
        kind = schema.get("type", "null")
        if kind != "null" and not (isinstance(kind, list) and "null" in kind):
            return False
        if None not in schema.get("enum", [None]) or schema.get("const") is not None:
            return False
        if (ref := schema.get("$ref")) and ref not in known:
            known[ref] = False
            known[ref] = self.accepts_null(self.target(ref), known)
        if ref and not known[ref]:
            return False
        branches = schema.get("anyOf") or schema.get("oneOf") or [True]
        return any(self.accepts_null(branch, known) for branch in branches) and all(
            self.accepts_null(part, known) for part in schema.get("allOf", ())
        )

    @cached_property
    def _graph(self) -> dict[str, list[str]]:
        return reached(["#"], lambda ref: references_in(self.target(ref)))

    @cached_property
    def _uses(self) -> Counter[str]:
        return Counter(ref for refs in self._graph.values() for ref in refs)
