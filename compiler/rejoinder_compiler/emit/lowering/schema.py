"""Rewrites one JSON Schema into a dialect. The source is never changed, and still judges every value."""

import json
import re
from collections.abc import Iterable
from typing import Any

from ...json_schema import keywords
from ...json_schema.keywords import NOTES, SCHEMA_LIST, SCHEMA_MAP, Schema, has_type, json_type
from ...json_schema.references import reference
from .names import legal_name
from .profiles import Dialect
from .references import References

_RULES = keywords.LIMITS | {"default", "examples", "deprecated"}
_APPLICATORS = keywords.APPLICATORS - {"properties", "additionalProperties", "items"}
# Lowering widens a schema, which under a condition would refuse valid values.
_CONDITIONS = ("not", "if", "then", "else")
_NOT_AT_ROOT = ("anyOf", "oneOf", "allOf", "enum", "const")
_DEF_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class NotStrict(Exception):
    """The schema means something that a closed dialect cannot say."""


class SchemaLowering:
    def __init__(self, source: Schema, dialect: Dialect) -> None:
        self.notes: list[str] = []
        self.null_omits: dict[int, frozenset[str]] = {}
        """For each lowered `properties`, by identity: the keys whose null stands for "left out"."""
        self._source = source
        self._dialect = dialect
        self._references = References(source)
        self._def_names: dict[str, str] = {}
        self._unwritten: list[tuple[str, str]] = []
        self._in_cycle = False
        self._cycle_uses = 0

    def parameters(self) -> Schema:
        """A tool's parameters: every provider wants a plain object here, strict or not."""
        source = {"properties": {}, **self._flatten(self._source, root=True), "type": "object"}
        if not source["properties"] and not source.get("required"):
            source.setdefault("additionalProperties", not source.keys().isdisjoint(_APPLICATORS))
        root = self._node(source, "$")
        for keyword in _NOT_AT_ROOT:
            if keyword in root:
                rule = root.pop(keyword)
                for branch in rule if keyword in SCHEMA_LIST else ():
                    for name, child in branch.get("properties", {}).items():
                        root["properties"].setdefault(name, child)
                self._describe(root, {keyword: rule}, "$")
        return self._finish(root)

    def output(self, wrapper: str) -> tuple[Schema, bool]:
        """An answer's schema, and whether it had to be put in an object under the key `wrapper`."""
        source = self._flatten(self._source, root=True)
        if source.get("type") == "object" and source.keys().isdisjoint(_NOT_AT_ROOT):
            return self._finish(self._node(source, "$")), False
        self.notes.append(f"$: not an object, so it is sent as the property `{wrapper}` and unwrapped")
        properties = {wrapper: self._node(source, "$")}
        root = {
            "type": "object",
            "properties": properties,
            "required": [wrapper],
            "additionalProperties": False,
        }
        return self._finish(root), True

    def _finish(self, root: Schema) -> Schema:
        root.pop("title", None)
        # The list grows as it is read. Recursion would overflow on a long chain of definitions.
        for ref, path in self._unwritten:
            self._in_cycle = self._references.is_recursive(ref)
            root.setdefault("$defs", {})[self._def_names[ref]] = self._node(
                self._references.target(ref), path
            )
        return root

    def _node(self, source: Any, path: str) -> Schema:
        if not isinstance(source, dict):
            source = {} if source else {"not": {}}
        if "$ref" in source or "allOf" in source:
            source = self._flatten(source)
        node: Schema = {}
        unsaid: Schema = {}
        for keyword, value in source.items():
            if keyword == "type" or keyword == "description":
                node[keyword] = value
            elif keyword in _RULES:
                if self._has_rule(keyword, value, source):
                    node[keyword] = value
                elif value is not None:
                    unsaid[keyword] = value
            elif keyword in _APPLICATORS:
                self._applicator(keyword, source, node, unsaid, path)
        if "enum" in source or "const" in source:
            self._choices(source, node, unsaid, path)
        kind = node.get("type", ())
        if "anyOf" not in node or not self._dialect.closed:
            if "properties" in source or "required" in source or "object" in kind:
                self._object(source, node, path)
            if "items" in source or "array" in kind:
                self._array(source, node, path)
        if self._dialect.closed and "anyOf" in node:
            node.pop("type", None)
        if "$ref" in source:
            node = self._reference(source["$ref"], node, unsaid, path)
        elif self._dialect.closed and "type" not in node and "anyOf" not in node:
            raise NotStrict(f"{path} accepts any value")
        if unsaid:
            self._describe(node, unsaid, path)
        return _or_null(node) if source.get("nullable") is True else node

    def _flatten(self, source: Schema, root: bool = False) -> Schema:
        """Writes out a reference and merges `allOf`, where that keeps the meaning."""
        ref = source.get("$ref")
        if ref is not None and (root or self._references.is_inlined(ref)):
            rest = {key: value for key, value in source.items() if key != "$ref"}
            target = self._flatten(self._references.target(ref))
            if (inlined := _merge(rest, target)) is None:
                return {**rest, "allOf": [*rest.get("allOf", ()), target]}
            source = inlined
        merged: Schema | None = {key: value for key, value in source.items() if key != "allOf"}
        for part in source.get("allOf", ()):
            if merged is not None and part is not True:
                merged = _merge(merged, self._flatten(part, root)) if part is not False else None
        return source if merged is None else merged

    def _has_rule(self, keyword: str, value: Any, source: Schema) -> bool:
        dialect = self._dialect
        if dialect.keywords is None:
            return True
        if keyword not in dialect.keywords:
            return False
        if keyword == "default":
            return not dialect.closed or has_type(value, source)
        if dialect.closed and ("anyOf" in source or "oneOf" in source):
            return False
        if keyword == "format":
            return dialect.formats is None or value in dialect.formats
        if keyword == "pattern":
            return not (dialect.bad_pattern and dialect.bad_pattern.search(value))
        if keyword in dialect.largest:
            return bool(value <= dialect.largest[keyword])
        # Draft 4 wrote an exclusive bound as a flag.
        return not isinstance(value, bool)

    def _applicator(self, keyword: str, source: Schema, node: Schema, unsaid: Schema, path: str) -> None:
        dialect, value = self._dialect, source[keyword]
        if keyword == "anyOf" or (keyword == "oneOf" and "anyOf" not in source):
            if keyword == "oneOf":
                self.notes.append(f"{path}: `oneOf` is sent as `anyOf`")
            if dialect.closed:
                if not source.keys().isdisjoint(("properties", "items", "required", "enum", "const")):
                    raise NotStrict(f"{path} has `{keyword}` beside other structure")
                if "type" in source:
                    value = [_with_type(branch, source["type"]) for branch in value]
            node["anyOf"] = [self._node(branch, path) for branch in value]
            return
        if dialect.closed and keyword != "contentSchema":
            what = {"prefixItems": "is a fixed tuple", "patternProperties": "allows arbitrary keys"}
            what["propertyNames"] = what["patternProperties"]
            raise NotStrict(f"{path} {what.get(keyword, f'uses `{keyword}`')}")
        lowered: Any
        if keyword in SCHEMA_LIST:
            lowered = [self._node(child, f"{path}[{index}]") for index, child in enumerate(value)]
        elif keyword in SCHEMA_MAP:
            lowered = {name: self._node(child, f"{path}.*") for name, child in value.items()}
        else:
            lowered = value if isinstance(value, bool) or dialect.closed else self._node(value, path)
        sent = keyword not in _CONDITIONS and (dialect.keywords is None or keyword in dialect.keywords)
        (node if sent else unsaid)[keyword] = lowered

    def _choices(self, source: Schema, node: Schema, unsaid: Schema, path: str) -> None:
        dialect = self._dialect
        values = [source["const"]] if "const" in source else list(source["enum"])
        if "type" not in node and values:
            kinds = list(dict.fromkeys(map(json_type, values)))
            node["type"] = kinds[0] if len(kinds) == 1 else kinds
        if dialect.closed and not (
            values and all(has_type(value, node) and not isinstance(value, dict | list) for value in values)
        ):
            raise NotStrict(f"{path} has choices that are not plain values of its type")
        self._check_literals(values, path)
        if dialect.enum_types and any(type(value) not in dialect.enum_types for value in values):
            unsaid["enum"] = values
        elif "const" in source and (dialect.keywords is None or "const" in dialect.keywords):
            node["const"] = values[0]
        else:
            node["enum"] = values

    def _check_literals(self, literals: Iterable[Any], path: str) -> None:
        if self._dialect.bad_literal and self._dialect.bad_literal.search("".join(map(str, literals))):
            raise NotStrict(f"{path} has a key or a choice with a quote, a backslash or a line break")

    def _object(self, source: Schema, node: Schema, path: str) -> None:
        dialect = self._dialect
        declared = source.get("properties", {})
        required = dict.fromkeys(source["required"] if isinstance(source.get("required"), list) else ())
        extra = source.get("additionalProperties")
        if dialect.closed:
            if extra is not False and (extra is not None or not declared):
                raise NotStrict(f"{path} allows arbitrary keys")
            if not declared.keys() >= required.keys():
                raise NotStrict(f"{path} requires a key that it does not describe")
            node.setdefault("type", "object")
            self._check_literals(declared, path)
            extra = False
        else:
            # Gemini refuses a required key that is not among the properties.
            declared = declared | {name: extra or {} for name in required if name not in declared}
        properties: Schema = {}
        omits = []
        # Models write properties in order, and Claude skips an optional one that precedes a required one.
        for name in sorted(declared, key=lambda n: n not in required) if dialect.required_first else declared:
            child, child_path, cycle_uses = declared[name], f"{path}.{name}", self._cycle_uses
            properties[name] = self._node(child, child_path)
            if name in required:
                if self._cycle_uses > cycle_uses and self._in_cycle and dialect.recursion != "yes":
                    del required[name]
                    self._describe(properties[name], {"required": True}, child_path)
            elif not self._references.accepts_null(child):
                omits.append(name)
                if dialect.all_required:
                    properties[name] = _or_null(properties[name])
                    self.notes.append(f"{child_path}: optional, so null is read as left out")
            elif dialect.all_required and not (isinstance(child, dict) and "default" in child):
                raise NotStrict(f"{child_path} means one thing when left out and another when null")
        if omits:
            self.null_omits[id(properties)] = frozenset(omits)
        if properties or "properties" in source or dialect.closed:
            node["properties"] = properties
        if dialect.all_required:
            node["required"] = list(properties)
        elif required:
            node["required"] = list(required)
        if extra is not None:
            node["additionalProperties"] = (
                extra if isinstance(extra, bool) else self._node(extra, f"{path}.*")
            )
        if properties and isinstance(source.get("title"), str):
            node["title"] = source["title"]

    def _array(self, source: Schema, node: Schema, path: str) -> None:
        items = source.get("items", {})
        if isinstance(items, list):
            self._applicator("prefixItems", {"prefixItems": items}, node, {}, path)
            items = {}
        prefix = node.get("prefixItems")
        if prefix and (items is False or source.get("maxItems") == len(prefix)):
            # OpenAI refuses an array with no `items`, and llama.cpp reads `items` ahead of `prefixItems`.
            node["items"] = {"anyOf": prefix}
            node["maxItems"] = min(source.get("maxItems", len(prefix)), len(prefix))
        else:
            node["items"] = self._node(items, f"{path}[]")

    def _reference(self, ref: str, siblings: Schema, unsaid: Schema, path: str) -> Schema:
        recursive = self._references.is_recursive(ref)
        if recursive and self._dialect.recursion == "no":
            raise NotStrict(f"{path} is recursive")
        if self._dialect.closed and not siblings.keys().isdisjoint(("properties", "items", "anyOf")):
            raise NotStrict(f"{path} has `$ref` beside other structure")
        if ref not in self._def_names:
            name = legal_name(
                ref.rpartition("/")[2].strip("#") or "Root", _DEF_NAME, self._def_names.values()
            )
            self._def_names[ref] = name
            self._unwritten.append((ref, path))
        self._cycle_uses += recursive
        node = reference(self._def_names[ref])
        if self._dialect.closed or "anyOf" in siblings:
            unsaid |= {key: siblings.pop(key) for key in list(siblings) if key != "description"}
        # Most providers refuse any key beside `$ref`.
        return {"anyOf": [node], **siblings} if siblings else node

    def _describe(self, node: Schema, rules: Schema, path: str) -> None:
        if "$ref" in node:
            node["anyOf"] = [{"$ref": node.pop("$ref")}]
        words = ", ".join(
            f"{keyword}: {json.dumps(value, ensure_ascii=False, default=str)}"
            for keyword, value in rules.items()
        )
        node["description"] = f"{node['description']} ({words})" if node.get("description") else f"({words})"
        if checked := [f"`{keyword}`" for keyword in rules if keyword not in NOTES]:
            self.notes.append(f"{path}: {', '.join(checked)} moved to the description")


def _with_type(branch: Any, kind: Any) -> Any:
    return {"type": kind, **branch} if isinstance(branch, dict) and "$ref" not in branch else branch


def _or_null(node: Schema) -> Schema:
    description = {"description": node.pop("description")} if "description" in node else {}
    branches = node["anyOf"] if node.keys() == {"anyOf"} else [node]
    return {"anyOf": [*branches, {"type": "null"}], **description}


def _merge(outer: Schema, inner: Schema) -> Schema | None:
    """One schema that says what both say, or `None` where they set the same rule differently."""
    merged = inner | outer
    for keyword in inner.keys() & outer.keys() - NOTES - keywords.DOCUMENT:
        ours, theirs = outer[keyword], inner[keyword]
        if keyword == "required" and isinstance(ours, list) and isinstance(theirs, list):
            merged[keyword] = theirs + ours
        elif keyword == "properties" and all(ours[name] == theirs[name] for name in ours.keys() & theirs):
            merged[keyword] = theirs | ours
        elif ours != theirs:
            return None
    return merged
