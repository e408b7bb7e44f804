"""Lowers an offer to what one provider accepts: strict where it can be, relaxed for one tool where not."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...ir.offer import Offer, ToolSpec
from .decoder import Decoder
from .names import legal_name, wire_names
from .profiles import OPENAI, Dialect, Profile
from .schema import NotStrict, SchemaLowering
from .size import excess, measure

__all__ = ["WRAPPER", "Lowered", "LoweredOffer", "Profile", "lower"]

WRAPPER = "value"
"""The key that holds an answer whose own type is not an object."""


@dataclass(slots=True, eq=False, repr=False)
class Lowered:
    """One tool, or the output, as it goes on the wire."""

    name: str
    wire_name: str
    description: str
    schema: dict[str, Any]
    strict: bool
    relaxed_because: str | None
    notes: tuple[str, ...]
    decoder: Decoder
    deferred: bool = False


class LoweredOffer:
    def __init__(self, profile: Profile, tools: list[Lowered], output: Lowered | None) -> None:
        self.profile = profile
        self.tools = tools
        self.output = output
        self._wire_names = {tool.name: tool.wire_name for tool in tools}
        self._by_wire_name = {tool.name: tool for tool in tools} | {tool.wire_name: tool for tool in tools}

    def tool_called(self, wire_name: str) -> Lowered | None:
        return self._by_wire_name.get(wire_name)

    def deferred(self, names: Iterable[str]) -> list[Lowered]:
        """Those of these tools that a search has to load."""
        return [tool for name in names if (tool := self.tool_called(name)) and tool.deferred]

    def wire_name(self, name: str) -> str:
        """Also for a name that the model made up, since the call is replayed."""
        return self._wire_names.get(name) or legal_name(name, self.profile.tool_name)


def lower(offer: Offer, profile: Profile) -> LoweredOffer:
    spent: Counter[str] = Counter()
    output = None
    # The answer has first claim on the request's limits.
    if offer.output_schema is not None:
        spec = ToolSpec(offer.output_name, "", offer.output_schema)
        output = _lower(spec, legal_name(spec.name, OPENAI.tool_name), profile, spent, is_tool=False)
    names = wire_names([tool.name for tool in offer.tools], profile.tool_name)
    tools = [_lower(tool, names[tool.name], profile, spent, is_tool=True) for tool in offer.tools]
    return LoweredOffer(profile, tools, output)


def _lower(spec: ToolSpec, wire_name: str, profile: Profile, spent: Counter[str], is_tool: bool) -> Lowered:
    def attempt(dialect: Dialect, relaxed_because: str | None) -> Lowered:
        lowering = SchemaLowering(spec.parameters, dialect)
        schema, wrapped = (lowering.parameters(), False) if is_tool else lowering.output(WRAPPER)
        source_names = _rename_parameters(schema, lowering, profile) if is_tool else {}
        decoder = Decoder(schema, lowering.null_omits, source_names, WRAPPER if wrapped else None)
        notes = tuple(dict.fromkeys(lowering.notes))
        return Lowered(
            spec.name,
            wire_name,
            spec.description,
            schema,
            dialect.closed,
            relaxed_because,
            notes,
            decoder,
            spec.deferred,
        )

    if profile.strict is None:
        return attempt(profile.relaxed, None)
    try:
        lowered = attempt(profile.strict, None)
        _spend(measure(lowered.schema) | {"tools": is_tool}, profile, spent)
    except NotStrict as reason:
        return attempt(profile.relaxed, str(reason))
    return lowered


def _spend(size: dict[str, int], profile: Profile, spent: Counter[str]) -> None:
    if profile.schema_limits and (over := excess(size, profile.schema_limits)):
        raise NotStrict(f"it has {over}")
    if profile.request_limits:
        if over := excess(size, profile.request_limits, spent):
            raise NotStrict(f"the request would have {over}")
        spent.update(size)


def _rename_parameters(schema: dict[str, Any], lowering: SchemaLowering, profile: Profile) -> dict[str, str]:
    """Gives the parameters legal names in place, and returns the way back."""
    if profile.parameter_name is None:
        return {}
    properties = schema["properties"]
    names = wire_names(properties, profile.parameter_name)
    source_names = {wire: name for name, wire in names.items() if wire != name}
    if source_names:
        for name in list(properties):
            properties[names[name]] = properties.pop(name)
        schema["required"] = [names.get(name, name) for name in schema.get("required", ())]
        omits = lowering.null_omits.get(id(properties), ())
        lowering.null_omits[id(properties)] = frozenset(names[name] for name in omits)
        lowering.notes += [f"$.{name}: sent as `{wire}`" for wire, name in source_names.items()]
    return source_names
