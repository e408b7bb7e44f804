"""Draws an outcome for people."""

import re
from typing import Any

from pydantic_core import to_json
from rich.text import Text
from rich.tree import Tree

from .records import ToolRequest

_COLOURS = {"completed": "green", "paused": "yellow", "failed": "red", "cancelled": "magenta"}
# Controls, and the marks that reorder text: either could disguise what is being approved.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")
_WIDEST_VALUE = 200


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def _line(*parts: str | tuple[str, str]) -> Text:
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((printable(text), style) for text, style in styled))


def _short(text: str) -> str:
    return text if len(text) <= _WIDEST_VALUE else f"{text[:_WIDEST_VALUE]}..."


def signature(call: ToolRequest) -> str:
    """The call with all of its arguments, as they are dumped: secrets are masked."""
    dumped = call.model_dump(mode="json")
    parameters = type(call).__rejoinder_source__.parameters  # type: ignore[attr-defined]
    shown = (
        f"{each.name}={to_json(dumped[each.field]).decode()}" for each in parameters if each.field in dumped
    )
    return printable(f"{call.tool}({', '.join(shown)})")


def outcome_tree(outcome: Any, link: str = "") -> Tree:
    usage = outcome.usage
    figures = [f"{outcome.duration_ms:,.0f} ms"]
    figures += [f"{usage.total_tokens:,} tokens"] if usage.total_tokens is not None else []
    figures += [f"${usage.cost_usd:.6f}"] if usage.cost_usd is not None else []
    title = f"{link}: {outcome.agent}" if link else outcome.agent
    status = (f" {outcome.status}", _COLOURS[outcome.status])
    tree = Tree(_line((title, "bold"), status, (f"  {', '.join(figures)}", "dim")))
    branches: list[tuple[int, Text | Tree]] = []
    for record in outcome.tool_responses:
        branch = Tree(_line((_short(signature(record)), "cyan"), (f"  {record.duration_ms:,.1f} ms", "dim")))
        branch.add(_value("output", record))
        branches.append((record.call_depth, branch))
    for call in outcome.failed_calls:
        branches.append(
            (call.call_depth, _line((f"{call.tool} [{call.kind}] ", "red"), _short(call.message)))
        )
    for _, child in sorted(branches, key=lambda pair: pair[0]):
        tree.add(child)
    for response in outcome.agent_responses:
        tree.add(outcome_tree(response, response.link))
    for unfinished in outcome.unfinished_agents:
        tree.add(outcome_tree(unfinished.outcome, unfinished.link))
    if "state" in type(outcome).model_fields:
        tree.add(_value("state", outcome))
    if outcome.status == "completed":
        tree.add(_value("final_output", outcome))
    elif outcome.status == "failed":
        tree.add(_line((f"[{outcome.failure.kind}] ", "red"), outcome.failure.message))
    elif outcome.status == "paused":
        for waiting in outcome.pending:
            if waiting.tool_ref.startswith(f"{outcome.agent}."):
                tree.add(_line((signature(waiting), "yellow"), f" waits for {waiting.waiting_for}"))
    return tree


def _value(field: str, model: Any) -> Text:
    text = to_json(model.model_dump(mode="json", include={field})[field]).decode()
    return _line(f"{field}: ", (type(getattr(model, field)).__name__, "blue"), f" = {_short(text)}")
