"""Reads a schema from the wild as a type that pydantic can check, with each object as a named model."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ..json_schema.keywords import Schema, pick, types_of, whole
from ..json_schema.references import targets
from ..printing import tree
from ..printing.checks import fits
from ..printing.tree import ANYTHING, NOTHING, Field, Type
from . import values
from .components import Components
from .dialects import SchemaError, flatten, merge, step_counter

MAX_DEPTH = 40
# Pydantic takes about 30 stack frames for each, so a module with many more would not load.
MAX_OBJECT_DEPTH = 20

Side = Literal["arguments", "result", "answer"]

_ANNOTATIONS = ("description", "default", "examples", "deprecated", "title", "nullable", "$refs")
_UNCHECKED = (
    *("not", "if", "then", "else", "contains", "uniqueItems", "propertyNames", "minProperties"),
    *("maxProperties", "dependentRequired", "dependentSchemas", "dependencies"),
)


@dataclass(eq=False, slots=True)
class Model:
    key: str
    """What types call it until it has a name."""
    hint: str
    """The words from which its name is made."""
    description: str
    extra: Literal["allow", "forbid"] | None
    fields: list[Field] = field(default_factory=list)


@dataclass(slots=True)
class Models:
    """The models of one module. `finished` has each after those it uses, unless they form a cycle."""

    known: dict[tuple[str, ...], Model] = field(default_factory=dict)
    finished: list[Model] = field(default_factory=list)
    recursive: bool = False
    api: Components | None = None
    """What all the schemas refer to, if they come from an OpenAPI document."""


@dataclass(frozen=True, slots=True)
class _Place:
    path: str
    hint: str
    depth: int = 0
    inlining: tuple[str, ...] = ()
    """The references followed since the nearest model. Only a model can close a cycle."""
    cycle: frozenset[str] = frozenset()
    """The large cycle of which the nearest model is part."""

    def into(self, step: str = "", word: str = "") -> "_Place":
        return replace(self, path=self.path + step, hint=f"{self.hint} {word}", depth=self.depth + 1)


class SchemaReader:
    """Reads one schema document. `notes` says what was loosened, and where."""

    def __init__(self, root: Any, hint: str, side: Side, models: Models) -> None:
        self.notes: dict[str, None] = {}
        self._root, self._side, self._models = root, side, models
        self._api = None if side == "answer" else models.api
        self._document = self._api.document if self._api else root
        self._top = self._place = _Place(side, hint)
        self._parameters: Schema | None = None
        self._open: set[Model] = set()
        self._step = step_counter()

    @property
    def path(self) -> str:
        """Where in the schema it is reading."""
        return self._place.path

    def parameters(self) -> list[Field]:
        node = self._parameters = self._one_object(self._root)
        if _map_values(node) is not False and node.keys() & {"additionalProperties", "patternProperties"}:
            self._note("it allows arguments that it does not name, and those are refused")
        self._unchecked(node)
        return self._fields(node, self._top)

    def value(self) -> Type:
        if (type := self._read(self._root, self._top)) == NOTHING:
            raise SchemaError("no value fits it")
        return tree.Named(type.name) if isinstance(type, tree.Named) else type

    def _note(self, message: str) -> None:
        self.notes[f"{self.path}: {message}"] = None

    def _flatten(self, raw: Any) -> Schema:
        return flatten(raw, self._document, self._note, self._step)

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

    def _fields(self, node: Schema, place: _Place) -> list[Field]:
        required = set(node.get("required", ()))
        properties = dict(node.get("properties", {}))
        for name in node.get("required", ()):
            if name not in properties:
                self._place = place
                self._note(f"{name!r} is required but not described, so any value is accepted")
                properties[name] = {}
        fields = []
        for name, raw in properties.items():
            self._place = inside = replace(place.into(f".{name}", name), inlining=())
            described = self._flatten(raw)
            one_way = "writeOnly" if self._side == "result" else "readOnly"
            if self._api and described.get(one_way) is True and node is not self._parameters:
                continue
            type = self._read_flat(described, inside)
            self._place = inside
            if type == NOTHING and name in required:
                raise SchemaError("it is required, and no value fits it")
            if type == NOTHING:
                self._note("no value fits it, so it is left out")
            elif name in required or "default" not in described:
                fields.append(Field(name, type, name in required))
            else:
                fields.append(self._with_default(name, type, described["default"]))
        return fields

    def _with_default(self, name: str, type: Type, default: Any) -> Field:
        if isinstance(default, float) and abs(default) < 2**53:
            default = whole(default)
        if isinstance(default, str) and not fits(default, type):
            meant = values.unquoted(default)
            if meant is not None and fits(meant, type):
                self._note(f"the default {default!r:.40} is read as {meant!r}")
                default = meant
        if not fits(default, type):
            if default is not None:
                self._note(f"the default {default!r:.40} does not fit its type and is dropped")
            return Field(name, type, False)
        if isinstance(default, list | dict) or (
            isinstance(default, str) and tree.has_format(type, values.TYPED_FORMATS)
        ):
            return Field(name, type.noting({"default": default}), False)
        return Field(name, type, False, default)

    def _read(self, raw: Any, place: _Place) -> Type:
        self._place = place
        return self._read_flat(self._flatten(raw), place)

    def _read_flat(self, node: Schema, place: _Place) -> Type:
        if place.depth > MAX_DEPTH:
            raise SchemaError(f"the schema is nested deeper than the limit of {MAX_DEPTH} levels")
        refs = node.get("$refs", ())
        if refs and refs[0] in place.inlining and "properties" not in node:
            self._note("it contains itself without being an object, so any value is accepted here")
            return ANYTHING
        branches = self._branches(node, replace(place, inlining=(*place.inlining, *refs)))
        type = tree.union_of([*branches, tree.NULL] if node.get("nullable") is True else branches)
        if type == NOTHING:
            return type
        self._place = place
        return type.noting(pick(node, "examples", "deprecated", "description") | self._unchecked(node))

    def _unchecked(self, node: Schema) -> Schema:
        """Notes the rules that only the server checks, and returns those to tell the model."""
        rules = {key: rule for key, rule in pick(node, *_UNCHECKED).items() if rule not in (False, 0)}
        # Every JSON key is a string, so this rule, which generators love, says nothing.
        if rules.get("propertyNames") == {"type": "string"}:
            del rules["propertyNames"]
        if rules:
            self._note(f"{', '.join(f'`{key}`' for key in rules)}: left to the server to check")
        return pick(rules, "uniqueItems", "minProperties", "maxProperties")

    def _branches(self, node: Schema, place: _Place) -> list[Type]:
        if node.get("type") == []:
            return []
        if "anyOf" in node:
            shared = {key: rule for key, rule in node.items() if key not in ("anyOf", *_ANNOTATIONS)}
            options = [self._flatten(branch) for branch in node["anyOf"]]
            if "properties" in node and all(option.keys() <= {"required"} for option in options):
                self._note("which of its properties go together is left to the server to check")
                return self._branches(shared | pick(node, "$refs"), place)
            if self._api and isinstance(discriminator := shared.pop("discriminator", None), dict):
                options = [self._tagged(option, discriminator) for option in options]
            return [self._read_flat(merge(option, shared), place.into()) for option in options]
        if "enum" in node:
            if node.get("type") != ["array"] or any(isinstance(value, list) for value in node["enum"]):
                return values.choices(node, self._note)
            self._note("its `enum` is read as the choices for its items")
            node = merge(node, {"items": {"enum": node["enum"]}})
        return [self._typed(node, kind, place) for kind in types_of(node)] or [ANYTHING]

    def _tagged(self, option: Schema, discriminator: Schema) -> Schema:
        """Gives a union's member the tags that pick it. Otherwise a dog with no bark could be a cat."""
        key, mapping = str(discriminator.get("propertyName")), discriminator.get("mapping")
        properties, ref = option.get("properties", {}), option.get("$refs", [""])[0]
        if not ref or key not in properties or "enum" in self._flatten(properties[key]):
            return option
        name = ref.rpartition("/")[2]
        tags = [tag for tag in mapping if mapping[tag] in (ref, name)] if isinstance(mapping, dict) else []
        return merge(option, {"properties": {key: {"enum": tags or [name]}}})

    def _typed(self, node: Schema, kind: str, place: _Place) -> Type:
        self._place = place
        if kind == "array":
            return self._array(node, place)
        if kind != "object":
            return values.scalar(node, kind, self._note)
        if node.get("properties") or node.get("required") or _map_values(node) is False:
            return self._model(node, place)
        return tree.Map(self._read(_map_values(node), place.into(".*", "value")))

    def _array(self, node: Schema, place: _Place) -> Type:
        limits, inside = pick(node, "minItems", "maxItems"), place.into("[]", "item")
        items = node.get("items", {})
        if positions := node.get("prefixItems"):
            count = len(positions)
            if limits.get("minItems") == count and (items is False or limits.get("maxItems") == count):
                fixed = tuple(self._read(position, inside) for position in positions)
                return tree.Array(NOTHING, fixed, limits={"minItems": count, "maxItems": count})
            self._note("its length may vary, so the order of its item types is left to the server to check")
            items = {"anyOf": [*positions, node.get("items", False)]}
        item = self._read(items, inside)
        return tree.Array(item, limits={"maxItems": 0} if item == NOTHING else limits)

    def _name(self, node: Schema) -> str:
        """The source's own name for an object, if it has one."""
        first, *more = node.get("$refs", [""])
        name: str = first.rpartition("/")[2]
        if not self._api:
            return name if not more and re.match(r"#/(\$defs|defin)", first) else ""
        if first != f"#/components/schemas/{name}":
            return ""
        if self._flatten({"$ref": first}).get("properties", {}).keys() != node.get("properties", {}).keys():
            return ""
        return name if self._side == "result" else f"{name} input"

    def _model(self, node: Schema, place: _Place) -> Type:
        named, entries = self._name(node), _map_values(node)
        if self._api and (refs := node.get("$refs")):
            if not place.cycle.isdisjoint(refs):
                self._note("it leads back here through too many schemas, so any object is accepted")
                return tree.Map(ANYTHING)
            place = replace(place, cycle=self._api.large_cycle(refs[0]) or place.cycle)
        shape = pick(node, "properties", "required") | {"additionalProperties": entries}
        # Tools share a model only where the source names it, and all that it refers to is the same.
        referred = None if self._api else targets(shape, self._root)
        key = (self._side, named or self._top.hint, json.dumps([shape, referred]))
        if model := self._models.known.get(key):
            self._models.recursive |= model in self._open
            return tree.Named(model.key)
        if self._api and (len(self._open) >= MAX_OBJECT_DEPTH or place.depth > MAX_DEPTH - 8):
            self._note("it is nested too deeply, so any object is accepted here")
            return tree.Map(ANYTHING)
        if len(self._open) >= MAX_OBJECT_DEPTH:
            raise SchemaError(f"its objects are nested deeper than the limit of {MAX_OBJECT_DEPTH} levels")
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
        model = Model(f"M{len(self._models.known)}", named or place.hint, description, extra)
        self._models.known[key] = model
        self._open.add(model)
        model.fields = self._fields(node, replace(place, hint=model.hint))
        self._open.remove(model)
        self._models.finished.append(model)
        return tree.Named(model.key)


def _map_values(node: Schema) -> Any:
    """The schema of the properties that an object does not name."""
    rest = node.get("additionalProperties", node.get("unevaluatedProperties", True))
    patterns = list(node.get("patternProperties", {}).values())
    return {"anyOf": [*patterns, rest]} if patterns else rest


def _stray_properties(node: Schema) -> Iterator[str]:
    keywords = ("additionalProperties", "unevaluatedProperties", *_UNCHECKED)
    for key, value in node.items():
        if key not in keywords and isinstance(value, dict) and isinstance(value.get("type"), str):
            yield key
