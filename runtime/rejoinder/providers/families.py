"""What differs between model families. A model that is newer than the table gets its maker's last row."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import inf
from typing import Any, Literal


@dataclass(kw_only=True, eq=False, repr=False)
class Family:
    """The defaults are for a name that tells nothing: it is sent what the settings say."""

    maker: Literal["anthropic", "openai", "google"] | None = None
    call_id: re.Pattern[str] | None = None
    """The ids that it takes, through any gateway."""
    takes_effort: bool = True
    """Otherwise an effort is sent as a budget."""
    takes_budget: bool = True
    can_stop_thinking: bool = True
    thinking_off: Mapping[str, Any] = field(default_factory=lambda: {"type": "disabled"})
    """How Claude is told to stop."""
    binds_thinking: bool = False
    """Whether it refuses its own thinking once anything before that has changed."""
    encrypts_reasoning: bool = False
    starts_in_thought: bool = False
    """Whether its chat template opens `<think>`, so that a reply only closes it."""
    takes_forced_call: bool = True
    takes_tool_changes: bool = False
    """Whether a message can withdraw a tool, and give it back."""
    takes_deferred_tools: bool = False
    """Whether a tool can be loaded in the middle of a conversation, where a search found it."""
    takes_cache_options: bool = False
    takes_schema_with_tools: bool = True
    takes_media_in_results: bool = True
    signs_calls: bool = True


_CLAUDE_3 = Family(maker="anthropic", call_id=re.compile(r"[A-Za-z0-9_-]+"), takes_effort=False)
_CLAUDE_4_5 = replace(_CLAUDE_3, takes_deferred_tools=True)
_CLAUDE_4_7 = replace(_CLAUDE_4_5, takes_effort=True, takes_budget=False)
_CLAUDE_4_8 = replace(_CLAUDE_4_7, takes_tool_changes=True)
_CLAUDE_5_5 = replace(_CLAUDE_4_8, can_stop_thinking=False, binds_thinking=True, takes_forced_call=False)
_GPT_4 = Family(maker="openai", call_id=re.compile(r".{1,40}"))
_GPT_5 = replace(_GPT_4, encrypts_reasoning=True)
_GEMINI_3 = Family(maker="google")
_GEMINI_2 = replace(
    _GEMINI_3,
    takes_effort=False,
    takes_schema_with_tools=False,
    takes_media_in_results=False,
    signs_calls=False,
)
_GPT = r"gpt-(?!oss)"

# A name, the version from which the row holds, and the row. The last that fits wins.
_TABLE: tuple[tuple[str, tuple[int, int], Family], ...] = (
    (r"deepseek-r1|qwq|thinking", (0, 0), Family(starts_in_thought=True)),
    (r"claude", (0, 0), _CLAUDE_3),
    (r"claude", (4, 5), _CLAUDE_4_5),
    (r"claude", (4, 6), replace(_CLAUDE_4_5, takes_effort=True)),
    (r"claude", (4, 7), _CLAUDE_4_7),
    (r"claude", (4, 8), _CLAUDE_4_8),
    (r"claude-sonnet", (5, 0), _CLAUDE_4_7),
    (r"claude-(fable|mythos)", (5, 0), replace(_CLAUDE_4_8, can_stop_thinking=False)),
    (r"claude-(fable|mythos)", (5, 1), _CLAUDE_5_5),
    (r"claude", (5, 5), _CLAUDE_5_5),
    (r"claude-haiku", (5, 5), replace(_CLAUDE_4_8, binds_thinking=True)),
    (
        r"claude-sonnet",
        (5, 5),
        replace(_CLAUDE_5_5, can_stop_thinking=True, thinking_off={"type": "between_tools"}),
    ),
    (r"claude", (5, 6), _CLAUDE_5_5),
    (_GPT, (0, 0), _GPT_4),
    (_GPT, (5, 0), _GPT_5),
    (_GPT, (5, 4), replace(_GPT_5, takes_deferred_tools=True)),
    (_GPT, (5, 6), replace(_GPT_5, takes_deferred_tools=True, takes_cache_options=True)),
    (r"gpt-35", (0, 0), _GPT_4),
    (r"(^|[/.:])(o\d\b|codex)", (0, 0), _GPT_5),
    (r"gemini", (0, 0), _GEMINI_2),
    (r"gemini", (3, 0), _GEMINI_3),
    (r"gemini", (4, 0), replace(_GEMINI_3, takes_budget=False, can_stop_thinking=False)),
)
_VERSION = re.compile(r"(?:claude(?:-[a-z]+)?|gpt|gemini)-(\d{1,2})(?!\d)(?:[-.](\d{1,2})(?!\d))?")


@lru_cache(maxsize=256)
def family_of(model: str) -> Family:
    """Also for a name as a cloud or a gateway spells it. One with no version is taken for the newest."""
    name = model.lower()
    found = _VERSION.search(name)
    version = (int(found[1]), int(found[2] or 0)) if found else (inf, 0)
    rows = (row for pattern, since, row in reversed(_TABLE) if version >= since and re.search(pattern, name))
    return next(rows, Family())
