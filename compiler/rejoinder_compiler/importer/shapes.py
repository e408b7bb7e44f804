"""Lowers a schema to the subset that has one exact Python type, with each object as a named model.

A lowered schema is `{}`, an `enum`, an `anyOf`, a `$ref` to a model, or one `type` with its limits.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from . import values
from .dialects import Schema, flatten, merge, resolve
from .errors import SchemaError
from .values import branches_of, is_any, pick, show

MAX_DEPTH = 40
# Pydantic takes about 30 stack frames for each, so a module with many more would not load.
MAX_OBJECT_DEPTH = 20
MAX_NODES = 50_000

Side = Literal["arguments", "result", "answer"]
NO_DEFAULT: Any = object()

_ANNOTATIONS = ("description", "default", "examples", "deprecated", "title", "nullable", "$refs")
_UNCHECKED = (
    *("not", "if", "then", "else", "contains", "uniqueItems", "propertyNames", "minProperties"),
    *("maxProperties", "dependentRequired", "dependentSchemas", "dependencies"),
)
_REFERENCE = re.compile(r'"\$ref": ("#(?:[^"\\]|\\.)*")')


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    schema: Schema
    required: bool
    default: Any = NO_DEFAULT


@dataclass(eq=False, slots=True)
class Model:
    ref: str
    hint: str
    """The words from which its name is made."""
    description: str
    extra: Literal["allow", "forbid"] | None
    members: list[Member] = field(default_factory=list)


@dataclass(slots=True)
class Models:
    """The models of one module. `finished` has each after those it uses, unless they form a cycle."""

    known: dict[tuple[str, ...], Model] = field(default_factory=dict)
    finished: list[Model] = field(default_factory=list)
    recursive: bool = False


@dataclass(frozen=True, slots=True)
class _Place:
    path: str
    hint: str
    depth: int = 0
    inlining: tuple[str, ...] = ()
    """The references followed since the nearest model. Only a model can close a cycle."""

    def into(self, step: str = "", word: str = "") -> "_Place":
        return _Place(self.path + step, f"{self.hint} {word}", self.depth + 1, self.inlining)


class Lowering:
    """Lowers one schema document. `notes` says what was loosened, and where."""

    def __init__(self, root: Any, hint: str, side: Side, models: Models) -> None:
        self.notes: dict[str, None] = {}
        self._root, self._side, self._models = root, side, models
        self._top = self._place = _Place(side, hint)
        self._open: set[Model] = set()
        self._steps = 0

    def parameters(self) -> list[Member]:
        try:
            node = self._one_object(self._root)
            if _map_values(node) is not False and node.keys() & {"additionalProperties", "patternProperties"}:
                self._note("it allows arguments that it does not name, and those are refused")
            self._unchecked(node, {})
            return self._members(node, self._top)
        except SchemaError as error:
            raise SchemaError(f"{self._place.path}: {error}") from None

    def value(self) -> Schema:
        try:
            if (schema := self._lower(self._root, self._top)) is None:
                raise SchemaError("no value fits it")
        except SchemaError as error:
            raise SchemaError(f"{self._place.path}: {error}") from None
        return pick(schema, "$ref") or schema

    def _note(self, message: str) -> None:
        self.notes[f"{self._place.path}: {message}"] = None

    def _flatten(self, raw: Any) -> Schema:
        return flatten(raw, self._root, self._note, self._step)

    def _step(self) -> None:
        self._steps += 1
        if self._steps > MAX_NODES:
            raise SchemaError(f"the schema expands to more than the limit of {MAX_NODES:,} parts")

    def _one_object(self, raw: Any) -> Schema:
        """A signature cannot be a union, so alternatives pool their properties."""
        node = self._flatten(raw)
        if "object" not in node.get("type", ["object"]):
            raise SchemaError("the schema must describe an object, whose properties are the parameters")
        if "properties" not in node and (strays := list(_stray_properties(node))):
            raise SchemaError(f"{strays[0]!r} looks like a parameter, but is not under `properties`")
        if "anyOf" not in node:
            return node
        options = [self._one_object(branch) for branch in node.pop("anyOf")]
        self._note("its alternatives are pooled, and the server checks which combinations are allowed")
        pooled: dict[str, list[Any]] = {}
        for option in options:
            for name, member in option.get("properties", {}).items():
                pooled.setdefault(name, []).append(member)
        always = [
            name
            for name in options[0].get("required", ())
            if all(name in option.get("required", ()) for option in options)
        ]
        # What the object itself says of a property holds in every alternative.
        own = node.get("properties", {})
        properties = {name: {"anyOf": members} for name, members in pooled.items() if name not in own}
        return merge(node, {"properties": properties, "required": always})

    def _members(self, node: Schema, place: _Place) -> list[Member]:
        required = set(node.get("required", ()))
        properties = dict(node.get("properties", {}))
        for name in node.get("required", ()):
            if name not in properties:
                self._place = place
                self._note(f"{name!r} is required but not described, so any value is accepted")
                properties[name] = {}
        members = []
        for name, raw in properties.items():
            self._place = inside = replace(place.into(f".{name}", name), inlining=())
            described = self._flatten(raw)
            schema = self._lower_flat(described, inside)
            self._place = inside
            if schema is None and name in required:
                raise SchemaError("it is required, and no value fits it")
            if schema is None:
                self._note("no value fits it, so it is left out")
            elif name in required or "default" not in described:
                members.append(Member(name, schema, name in required))
            else:
                members.append(self._with_default(name, schema, described["default"]))
        return members

    def _with_default(self, name: str, schema: Schema, default: Any) -> Member:
        if isinstance(default, float) and default.is_integer() and abs(default) < 2**53:
            default = int(default)
        if isinstance(default, str) and not values.fits(default, schema):
            meant = values.unquoted(default)
            if meant is not None and values.fits(meant, schema):
                self._note(f"the default {default!r:.40} is read as {meant!r}")
                default = meant
        if not values.fits(default, schema):
            if default is not None:
                self._note(f"the default {default!r:.40} does not fit its type and is dropped")
            return Member(name, schema, False)
        parsed = isinstance(default, str) and any("format" in branch for branch in branches_of(schema))
        if parsed or isinstance(default, list | dict):
            return Member(name, show(schema, {"default": default}), False)
        return Member(name, schema, False, default)

    def _lower(self, raw: Any, place: _Place) -> Schema | None:
        """`None` means that no value fits."""
        self._place = place
        return self._lower_flat(self._flatten(raw), place)

    def _lower_flat(self, node: Schema, place: _Place) -> Schema | None:
        if place.depth > MAX_DEPTH:
            raise SchemaError(f"the schema is nested deeper than the limit of {MAX_DEPTH} levels")
        refs = node.get("$refs", ())
        if refs and refs[0] in place.inlining and "properties" not in node:
            self._note("it contains itself without being an object, so any value is accepted here")
            return {}
        branches = self._branches(node, replace(place, inlining=(*place.inlining, *refs)))
        if node.get("nullable") is True:
            branches.append({"type": "null"})
        schema = _union(branches)
        if schema is None:
            return None
        self._place = place
        schema = self._unchecked(node, show(schema, pick(node, "examples", "deprecated")))
        return schema | pick(node, "description")

    def _unchecked(self, node: Schema, schema: Schema) -> Schema:
        rules = {key: rule for key, rule in pick(node, *_UNCHECKED).items() if rule not in (False, 0)}
        # Every JSON key is a string, so this rule, which generators love, says nothing.
        if rules.get("propertyNames") == {"type": "string"}:
            del rules["propertyNames"]
        if rules:
            self._note(f"{', '.join(f'`{key}`' for key in rules)}: left to the server to check")
        return show(schema, pick(rules, "uniqueItems", "minProperties", "maxProperties"))

    def _branches(self, node: Schema, place: _Place) -> list[Schema | None]:
        if node.get("type") == []:
            return []
        if "anyOf" in node:
            shared = {key: rule for key, rule in node.items() if key not in ("anyOf", *_ANNOTATIONS)}
            options = [self._flatten(branch) for branch in node["anyOf"]]
            if "properties" in node and all(option.keys() <= {"required"} for option in options):
                self._note("which of its properties go together is left to the server to check")
                return self._branches(shared | pick(node, "$refs"), place)
            return [self._lower_flat(merge(option, shared), place.into()) for option in options]
        if "enum" in node:
            if node.get("type") != ["array"] or any(isinstance(value, list) for value in node["enum"]):
                return [*values.choices(node, self._note)]
            self._note("its `enum` is read as the choices for its items")
            node = merge(node, {"items": {"enum": node["enum"]}})
        return [self._typed(node, kind, place) for kind in node.get("type") or _implied_types(node)]

    def _typed(self, node: Schema, kind: str, place: _Place) -> Schema:
        self._place = place
        match kind:
            case "string":
                return values.string(node, self._note)
            case "integer" | "number":
                return values.number(node, kind, self._note)
            case "array":
                return self._array(node, place)
            case "object" if node.get("properties") or node.get("required") or _map_values(node) is False:
                return {"$ref": self._model(node, place).ref}
            case "object":
                entries = self._lower(_map_values(node), place.into(".*", "value"))
                return {"type": "object", "additionalProperties": entries or {}}
            case "any":
                return {}
        return {"type": kind}

    def _array(self, node: Schema, place: _Place) -> Schema:
        limits, inside = pick(node, "minItems", "maxItems"), place.into("[]", "item")
        items = node.get("items", {})
        if positions := node.get("prefixItems"):
            count = len(positions)
            if limits.get("minItems") == count and (items is False or limits.get("maxItems") == count):
                fixed = [self._lower(position, inside) or {} for position in positions]
                return {"type": "array", "prefixItems": fixed, "minItems": count, "maxItems": count}
            self._note("its length may vary, so the order of its item types is left to the server to check")
            items = {"anyOf": [*positions, node.get("items", False)]}
        if (lowered := self._lower(items, inside)) is None:
            return {"type": "array", "items": {}, "maxItems": 0}
        return {"type": "array", "items": lowered, **limits}

    def _model(self, node: Schema, place: _Place) -> Model:
        refs = node.get("$refs", ())
        named = (
            refs[0].rpartition("/")[2] if len(refs) == 1 and re.match(r"#/(\$defs|defin)", refs[0]) else ""
        )
        shape = json.dumps([node.get("properties"), node.get("required"), _map_values(node)])
        # Tools share a model only where the source names it, and all that it refers to is the same.
        key = (self._side, named or self._top.hint, shape, *self._referred(shape))
        if model := self._models.known.get(key):
            self._models.recursive |= model in self._open
            return model
        if len(self._open) >= MAX_OBJECT_DEPTH:
            raise SchemaError(f"its objects are nested deeper than the limit of {MAX_OBJECT_DEPTH} levels")
        entries = _map_values(node)
        extra: Literal["allow", "forbid"] | None = None
        if entries is False:
            extra = "forbid"
        elif self._side == "result" or node.keys() & {"additionalProperties", "patternProperties"}:
            extra = "allow"
            if entries not in (True, {}):
                self._note("the types of properties that it does not name are left to the server to check")
        elif not node.get("properties"):
            extra = "allow"
        # Elsewhere the description stands on the field that holds the model.
        description = node.get("description", "") if place.depth == 0 else ""
        model = Model(f"#/$defs/M{len(self._models.known)}", named or place.hint, description, extra)
        self._models.known[key] = model
        self._open.add(model)
        model.members = self._members(node, replace(place, hint=model.hint))
        self._open.remove(model)
        self._models.finished.append(model)
        return model

    def _referred(self, shape: str) -> list[str]:
        texts = {"": shape}
        queue = [shape]
        while queue:
            for ref in map(json.loads, _REFERENCE.findall(queue.pop())):
                if ref not in texts:
                    try:
                        texts[ref] = json.dumps(resolve(ref, self._root))
                    except SchemaError:  # Reported where it is used, unless it is only an example's text.
                        texts[ref] = ""
                    queue.append(texts[ref])
        return list(texts.values())[1:]


def _map_values(node: Schema) -> Any:
    """The schema of the properties that an object does not name."""
    rest = node.get("additionalProperties", node.get("unevaluatedProperties", True))
    patterns = list(node.get("patternProperties", {}).values())
    return {"anyOf": [*patterns, rest]} if patterns else rest


def _implied_types(node: Schema) -> list[str]:
    if node.keys() & {"properties", "additionalProperties", "patternProperties"}:
        return ["object"]
    return ["array" if node.keys() & {"items", "prefixItems"} else "any"]


def _stray_properties(node: Schema) -> Iterator[str]:
    keywords = ("additionalProperties", "unevaluatedProperties", *_UNCHECKED)
    for key, value in node.items():
        if key not in keywords and isinstance(value, dict) and isinstance(value.get("type"), str):
            yield key


def _union(branches: list[Schema | None]) -> Schema | None:
    distinct: dict[str, Schema] = {}
    for branch in filter(lambda branch: branch is not None, branches):
        for option in branches_of(branch or {}):
            if is_any(option):
                return {}
            if option.get("type") == "null":
                option = {"type": "null"}
            distinct[json.dumps(option)] = option
    options = sorted(distinct.values(), key=lambda option: option.get("type") == "null")
    plain = [option for option in options if option.keys() == {"enum"}]
    if len(plain) > 1:
        joined = {"enum": [value for option in plain for value in option["enum"]]}
        options = [joined, *(option for option in options if option.keys() != {"enum"})]
    if len(options) > 1:
        return {"anyOf": options}
    return options[0] if options else None
