"""Where a `$ref` leads. One that leaves its document is never fetched."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import unquote

from .keywords import Schema
from .walk import rewrite, walk

DEFS = "#/$defs/"


def reference(name: str) -> Schema:
    return {"$ref": DEFS + name}


def name_in(ref: str) -> str:
    return ref.removeprefix(DEFS)


def resolve(ref: str, root: Any) -> Any:
    """What a pointer or an anchor names in the document `root`, or `None`."""
    document, *steps = unquote(ref).split("/")
    try:
        if document == "#":
            for step in steps:
                key = step.replace("~1", "/").replace("~0", "~")
                root = root[int(key) if isinstance(root, list) else key]
            return root
        tops = (*root.get("$defs", {}).values(), *root.get("definitions", {}).values(), root)
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
    nodes = (node for top in tops for node in walk(top) if ref.startswith("#"))
    return next((node for node in nodes if ref == node.get("$id") or ref[1:] == node.get("$anchor")), None)


def references_in(schema: Any) -> list[str]:
    return [node["$ref"] for node in walk(schema) if isinstance(node.get("$ref"), str)]


def names_in(schema: Any) -> list[str]:
    """The definitions that it refers to."""
    return [name_in(ref) for ref in references_in(schema) if ref.startswith(DEFS)]


def reached(starts: Iterable[str], onward: Callable[[str], list[str]]) -> dict[str, list[str]]:
    """Each reference that `starts` lead to, nearest first, with those that `onward` gives for it."""
    graph: dict[str, list[str]] = {}
    pending = list(starts)
    for ref in pending:
        if ref not in graph:
            graph[ref] = onward(ref)
            pending += graph[ref]
    return graph


def targets(schema: Any, root: Any) -> dict[str, Any]:
    """What each reference that `schema` leads to points at, nearest first."""
    refs = reached(references_in(schema), lambda ref: references_in(resolve(ref, root)))
    return {ref: resolve(ref, root) for ref in refs}


def reachable(names: Iterable[str], definitions: Mapping[str, Schema]) -> dict[str, Schema]:
    """The definitions that `names` lead to, nearest first."""
    return {name: definitions[name] for name in reached(names, lambda name: names_in(definitions[name]))}


def repoint(schema: Any, target: Callable[[str], str]) -> Any:
    """A copy in which each reference to a definition is `target(its name)`."""

    def change(node: Schema) -> Schema:
        if node.get("$ref", "").startswith(DEFS):
            node["$ref"] = target(name_in(node["$ref"]))
        if "discriminator" in node:
            mapping = {tag: target(name_in(ref)) for tag, ref in node["discriminator"]["mapping"].items()}
            node["discriminator"] = node["discriminator"] | {"mapping": mapping}
        return node

    return rewrite(schema, change)
