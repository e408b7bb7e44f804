"""One step of a comparison: whether the values of one schema all fit another, one level deep.

The *source* makes the values and the *target* must take them. For readers the new contract is the source;
for callers and paused runs the old one is.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from ..json_schema.keywords import Schema, item_schema
from .changes import PREFIXES, UNJUDGED, Audience
from .limits import unkept_limits
from .shapes import ANYTHING, Shape, Shapes, Union, are_same
from .stored import NOTHING

Thing = TypeVar("Thing")
Pair: TypeAlias = tuple[Schema, Schema] | tuple[Shape, Shape]
"""A source and a target."""

_TEXT: Schema = {"type": ["string"]}
_OPTIONAL_EVENTS = ('"state_changed"', '"output_rejected"')
_MIRRORED = {
    "field-made-optional": "field-made-required",
    "made-nullable": "null-refused",
    "enum-value-added": "enum-value-removed",
    "variant-added": "variant-removed",
    "limit-loosened": "limit-tightened",
}


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    message: str
    step: str = ""


@dataclass(frozen=True, slots=True)
class Demand:
    """One of the candidates must fit. If none does, `otherwise` is reported, or else what ails the first."""

    step: str
    candidates: list[Pair]
    otherwise: Finding | None = None


Verdict: TypeAlias = Iterator[Finding | Demand]


class Judge:
    def __init__(
        self, old: Shapes, new: Shapes, audience: Audience, *, closed: bool = False, grown: bool = False
    ) -> None:
        """With `closed`, an object refuses unknown keys unless it says otherwise, as a tool's arguments do.

        With `grown`, new tools or links have been reported, so new members of their unions are no news.
        """
        self.audience = audience
        self._outward = audience == "readers"
        self.sources, self.targets = self.oriented(old, new)
        self._default_rest = NOTHING if closed else ANYTHING
        self._grown = grown

    def oriented(self, first: Thing, second: Thing) -> tuple[Thing, Thing]:
        """Old and new as source and target, and the other way round."""
        return (second, first) if self._outward else (first, second)

    def _find(self, rule: str, outward: str, inward: str = "", step: str = "") -> Finding:
        """`rule` is named as for readers."""
        if self._outward:
            return Finding(rule, outward, step)
        return Finding(PREFIXES[self.audience] + _MIRRORED.get(rule, rule), inward or outward, step)

    def _changed(self, rule: str, source: str, target: str, what: str = "") -> Finding:
        old, new = self.oriented(source, target)
        return self._find(rule, f"{what}was {old}, and is now {new}")

    def unions(self, source: Schema, target: Schema) -> Verdict:
        ours, theirs = self.sources.union(source), self.targets.union(target)
        tag = theirs.tag or ours.tag
        tagged = self._by_tag(theirs, tag) if tag else {}
        for shape in ours.shapes:
            if tag and tagged and shape.type == "object" and (values := self.sources.tags(shape, tag)):
                for value in values:
                    yield from self._member(shape, tag, value, tagged.get(value))
                continue
            index = theirs.index
            rivals = index.get((shape.family, shape.value)) or index.get((shape.family, None), [])
            if rivals := [each for each in rivals if each.type in (shape.type, "number")]:
                yield self._any_of(shape, rivals, len(ours.index.get((shape.family, None), ())))
            else:
                yield self._misfit(shape, ours, theirs)

    def _by_tag(self, union: Union, tag: str) -> dict[str, Shape]:
        members = [(shape, self.targets.tags(shape, tag)) for shape in union.shapes if shape.type == "object"]
        tagged = {value: shape for shape, values in members for value in values}
        # A tag is of use only if each member has values of its own.
        return tagged if len(tagged) == sum(len(values) or 1 for _, values in members) else {}

    def _member(self, shape: Shape, tag: str, value: str, match: Shape | None) -> Verdict:
        if match:
            is_outcome = tag == "status" and "run_id" in shape.fields
            yield Demand("" if is_outcome else f"[{json.loads(value)}]", [(shape, match)])
        elif self._outward and value in _OPTIONAL_EVENTS and {"run_id", "link_path"} <= shape.fields.keys():
            yield Finding("event-added", "the event is new", f"[{json.loads(value)}]")
        elif not (self._grown and _stands_for_calls(shape, tag, value)):
            member = f"the member whose `{tag}` is {value}"
            yield self._find("variant-added", f"{member} is new", f"{member} is gone")

    def _any_of(self, shape: Shape, rivals: list[Shape], kin: int) -> Demand:
        if len(rivals) > 1:
            names = shape.fields.keys()
            rivals = sorted(
                rivals, key=lambda each: (each.title != shape.title, len(names ^ each.fields.keys()))
            )
        is_stranger = kin > len(rivals) and shape.type == "object" and rivals[0].title != shape.title
        name = shape.title or "an object"
        otherwise = self._find("variant-added", f"may now be {name}", f"can no longer be {name}")
        return Demand("", [(shape, each) for each in rivals], otherwise if is_stranger else None)

    def _misfit(self, shape: Shape, ours: Union, theirs: Union) -> Finding:
        if shape.type == "null" and len(ours.shapes) > 1 and theirs.shapes:
            return self._find("made-nullable", "may now be null", "can no longer be null")
        if shape.family not in theirs.families or (shape.family, None) in theirs.index:
            return self._changed("type-changed", _described(ours), _described(theirs))
        if shape.value and len(ours.shapes) == len(theirs.shapes) == 1:
            return self._changed("constant-changed", shape.value, str(theirs.shapes[0].value))
        value = shape.value or f"any {shape.type}"
        return self._find("enum-value-added", f"may now be {value}", f"can no longer be {value}")

    def shapes(self, source: Shape, target: Shape) -> Verdict:
        """Two shapes of one type."""
        if not self._share_doubts(source, target):
            keywords = sorted({f"`{doubt.keyword}`" for doubt in (*source.doubts, *target.doubts)})
            yield _unjudged(f"a change to a schema that uses {' and '.join(keywords)}")
        ours, theirs = source.keywords, target.keywords
        if source.value and source.value == target.value and _rules_of(ours) == _rules_of(theirs):
            return
        for keyword in unkept_limits(source, target):
            made, taken = (
                json.dumps(side[keyword]) if keyword in side else "unset" for side in (ours, theirs)
            )
            yield self._changed("limit-loosened", made, taken, f"`{keyword}` ")
        if source.type == "array":
            yield from _items(ours, theirs)
        elif source.type == "object":
            yield from self._fields(source, target)
            yield from self._other_keys(source, target)
        elif "format" in theirs and ours.get("format") != theirs["format"]:
            yield self._changed("type-changed", _named(source), _named(target))
        if source.type == "string" and "pattern" in theirs and ours.get("pattern") != theirs["pattern"]:
            if "pattern" in ours or source.value:
                yield _unjudged("which texts a changed `pattern` still matches")
            else:
                yield self._changed("limit-loosened", "unset", json.dumps(theirs["pattern"]), "`pattern` ")

    def _share_doubts(self, source: Shape, target: Shape) -> bool:
        return len(source.doubts) == len(target.doubts) and all(
            self._are_same(ours.around, theirs.around)
            for ours, theirs in zip(source.doubts, target.doubts, strict=True)
        )

    def _are_same(self, source: Schema, target: Schema) -> bool:
        return are_same(source, self.sources, target, self.targets)

    def _rest(self, shape: Shape) -> Schema:
        return shape.keywords.get("additionalProperties", self._default_rest)  # type: ignore[no-any-return]

    def _fields(self, source: Shape, target: Shape) -> Verdict:
        ours, theirs = (dict(sorted(each.fields.items(), key=_nearest_first)) for each in (source, target))
        given, needed = ({*each.keywords.get("required", ())} for each in (source, target))
        extra = [name for name in ours if name not in theirs]
        lacking = [name for name in theirs if name not in ours]
        if len(extra) == len(lacking) == 1 and self._are_same(ours[extra[0]], theirs[lacking[0]]):
            old, new = self.oriented(extra.pop(), lacking.pop())
            yield self._find("field-renamed", f"was renamed to `{new}`", step=field_step(old))
        for name in theirs:
            if name in ours:
                if not _are_plainly_equal(ours[name], theirs[name]):
                    yield Demand(field_step(name), [(ours[name], theirs[name])])
                if name in needed and name not in given:
                    yield self._find(
                        "field-made-optional", "may now be missing", "is now required", field_step(name)
                    )
        for name in lacking:
            if self._outward:
                yield self._find("field-removed", "was removed", step=field_step(name))
            elif name in needed:
                yield self._find("required-field-added", "is new and required", step=field_step(name))
            elif "additionalProperties" in source.keywords:
                yield Demand(field_step(name), [(self._rest(source), theirs[name])])
        for name in extra:
            if self._rest(target) == NOTHING:
                rule = "field-added-to-closed" if self._outward else "field-removed"
                yield self._find(
                    rule, "is new, in an object that forbids other keys", "was removed", field_step(name)
                )
            elif self.audience == "callers" and "additionalProperties" not in target.keywords:
                yield self._find("field-ignored", "was removed, so it is now ignored", step=field_step(name))
            else:
                yield Demand(field_step(name), [(ours[name], self._rest(target))])

    def _other_keys(self, source: Shape, target: Shape) -> Verdict:
        is_open = self._rest(source) != NOTHING
        if is_open and self._rest(target) == NOTHING:
            yield self._find("limit-loosened", "may now have other keys", "can no longer have other keys")
        elif is_open:
            yield Demand(".*", [(self._rest(source), self._rest(target))])
        if "propertyNames" in target.keywords:
            keys = source.keywords.get("propertyNames", _TEXT)
            yield Demand(".(key)", [(keys, target.keywords["propertyNames"])])


def _rules_of(keywords: Schema) -> Schema:
    """What a listed value must meet besides being listed."""
    return {key: value for key, value in keywords.items() if key not in ("type", "enum", "const")}


def _nearest_first(field: tuple[str, Schema]) -> tuple[bool, str]:
    """A change is named by the first path to it, which must not depend on the order of a file's keys."""
    return field[0] not in ("final_output", "tool_responses"), field[0]


def _are_plainly_equal(source: Schema, target: Schema) -> bool:
    """Most fields are, and need no closer look. `==` would take `1` for `true`."""
    text = repr(source)
    return "$ref" not in text and text == repr(target)


def _items(ours: Schema, theirs: Schema) -> Verdict:
    positions = max(len(ours.get("prefixItems", ())), len(theirs.get("prefixItems", ())))
    for index in range(min(positions + 1, ours.get("maxItems", positions + 1))):
        pair = item_schema(ours, index, ANYTHING), item_schema(theirs, index, ANYTHING)
        yield Demand(f"[{index}]" if index < positions else "[]", [pair])


def _stands_for_calls(shape: Shape, tag: str, value: str) -> bool:
    """Whether a member of a union is there for a tool or a link."""
    if tag == "kind":
        return value in ('"tool_call_start"', '"tool_call_end"') and "run_id" in shape.fields
    marks = {"tool_ref", "raw_kwargs"} if tag in ("tool", "tool_ref") else {"link", "call_id"}
    return tag in ("tool", "tool_ref", "link") and marks <= shape.fields.keys()


def field_step(name: str) -> str:
    return f".{name}" if name.isidentifier() else f".{json.dumps(name, ensure_ascii=False)}"


def _unjudged(what: str) -> Finding:
    return Finding(UNJUDGED, f"cannot judge {what}; check it yourself")


def _named(shape: Shape) -> str:
    format = shape.keywords.get("format")
    return f"{shape.type} ({format})" if format else shape.type


def _described(union: Union) -> str:
    if len(union.families) == 6:
        return "any value"
    return " or ".join(dict.fromkeys(map(_named, union.shapes))) or "no value"
