"""The named schemas of an OpenAPI document."""

from collections import defaultdict
from functools import cache

from ..json_schema.keywords import Schema
from ..json_schema.references import reached, references_in, resolve

MAX_CYCLE = 20
"""Pydantic builds every model of a cycle again for each of the others, and for each tool that uses one."""


class Components:
    def __init__(self, document: Schema) -> None:
        self.document = document
        self._onward = cache(lambda ref: references_in(resolve(ref, document)))
        self._cycles: dict[str, frozenset[str]] = {}

    def large_cycle(self, ref: str) -> frozenset[str]:
        """The schemas that `ref` leads to and that lead back to it, if they are too many to type."""
        if ref not in self._cycles:
            backward = defaultdict(list)
            for source, targets in reached([ref], self._onward).items():
                for target in targets:
                    backward[target].append(source)
            cycle = frozenset(reached([ref], backward.__getitem__))
            self._cycles |= dict.fromkeys(cycle, cycle if len(cycle) > MAX_CYCLE else frozenset())
        return self._cycles[ref]
