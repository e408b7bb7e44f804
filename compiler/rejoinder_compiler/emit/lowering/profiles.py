"""What each provider accepts in a schema, as data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from .size import Size


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """A subset of JSON Schema. A rule that it lacks is told to the model in the description."""

    keywords: frozenset[str] | None = None
    """The rules that it has beyond types, properties, items and `anyOf`. `None` is all of them."""
    formats: frozenset[str] | None = None
    bad_pattern: re.Pattern[str] | None = None
    bad_literal: re.Pattern[str] | None = None
    """What a key or a choice may not hold."""
    largest: Mapping[str, int] = field(default_factory=dict)
    """The largest value that a rule may have."""
    enum_types: tuple[type, ...] | None = None
    closed: bool = False
    """Every value has a declared type, and every object declares all its keys."""
    all_required: bool = False
    required_first: bool = False
    recursion: Literal["yes", "through_optional", "no"] = "yes"


@dataclass(frozen=True, kw_only=True, eq=False)
class Profile:
    strict: Dialect | None = None
    """What the provider can enforce while the model writes."""
    relaxed: Dialect = Dialect()
    relaxed_output: bool = True
    """Whether an output schema that cannot be strict may be sent at all."""
    schema_limits: Size | None = None
    request_limits: Size | None = None
    """What the strict schemas of one request may come to together."""
    tool_name: re.Pattern[str] = re.compile(r"[A-Za-z0-9_-]{1,64}")
    parameter_name: re.Pattern[str] | None = None


_FORMATS = frozenset({"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"})
_BOUNDS = frozenset({"minimum", "maximum", "minItems", "maxItems"})
# Lookaround, named groups, flags, backreferences, word boundaries and escapes that only Python or Rust read.
_BEYOND_PLAIN_REGEX = r"\(\?[^:]|\\[1-9bBkpPAZz]"

_OPENAI_STRICT = Dialect(
    keywords=_BOUNDS | {"exclusiveMinimum", "exclusiveMaximum", "multipleOf", "pattern", "format", "const"},
    formats=_FORMATS,
    bad_pattern=re.compile(_BEYOND_PLAIN_REGEX),
    bad_literal=re.compile(r'["\\\x00-\x1f]'),
    closed=True,
    all_required=True,
)

OPENAI = Profile(
    strict=_OPENAI_STRICT,
    schema_limits=Size(properties=5000, depth=10, enum_values=1000, long_enum=15_000, characters=120_000),
)

ANTHROPIC = Profile(
    strict=Dialect(
        keywords=frozenset({"default", "const", "pattern", "format", "minItems"}),
        formats=_FORMATS | {"uri"},
        bad_pattern=re.compile(_BEYOND_PLAIN_REGEX + r"|\{\d*,?\d{3,}"),
        largest={"minItems": 1},
        closed=True,
        required_first=True,
        recursion="no",
    ),
    relaxed_output=False,
    request_limits=Size(tools=20, optional=24, unions=16),
    tool_name=re.compile(r"[A-Za-z0-9_-]{1,128}"),
    parameter_name=re.compile(r"[A-Za-z0-9_.-]{1,64}"),
)

GEMINI = Profile(
    relaxed=Dialect(
        keywords=_BOUNDS | {"format", "prefixItems"},
        enum_types=(str, int, float),
        recursion="through_optional",
    ),
    tool_name=re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}"),
)

# Local servers build a grammar from the schema. One rule that they cannot translate loses all of it.
_BEYOND_GRAMMARS = re.compile(r"^[^^]|[^$]$|\(\?|\\[^.()\[\]{}|*+?]|[*+?}]\?|\d{3,}\}")
_GRAMMAR_REPEATS = {"minItems": 40, "maxItems": 40}

COMPATIBLE = Profile(
    relaxed=Dialect(
        keywords=_BOUNDS
        | {"exclusiveMinimum", "exclusiveMaximum", "pattern", "format", "const", "default", "prefixItems"},
        formats=_FORMATS,
        bad_pattern=_BEYOND_GRAMMARS,
        largest=_GRAMMAR_REPEATS,
    )
)

UNKNOWN_SERVER = replace(
    OPENAI,
    strict=replace(_OPENAI_STRICT, bad_pattern=_BEYOND_GRAMMARS, largest=_GRAMMAR_REPEATS),
    relaxed=COMPATIBLE.relaxed,
)
"""It may be a gateway to OpenAI or a local server, so it gets what both accept."""
