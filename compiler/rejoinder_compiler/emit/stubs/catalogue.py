"""An agent's classes and unions, by the names that they have in stubs and contracts."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ...compiled import CompiledAgent

STATUSES = {"Response": "completed", "Paused": "paused", "Failed": "failed", "Cancelled": "cancelled"}


def catalogue(agent: CompiledAgent) -> dict[str, Callable[[], Any]]:
    """What makes each one. Classes are slow to make, and an import wants just one."""
    name, models = agent.ir.name, agent.models

    def spelled_out(make: Callable[[], Any], group: str = "outcomes") -> Callable[[], Any]:
        return lambda: getattr(models, group) and make()

    makers = {name + suffix: spelled_out(partial(getattr, models, suffix.lower())) for suffix in STATUSES}
    makers[f"{name}Outcome"] = lambda: models.outcome_union
    makers[f"{name}Event"] = lambda: models.event_union
    for tool in agent.ir.tools:
        makers[f"{tool.stem}Call"] = partial(models.record, tool)
        if not tool.private:
            makers[f"{tool.stem}Request"] = partial(models.request, tool)
        if tool.can_pause:
            makers[f"{tool.stem}Pending"] = partial(models.pending, tool)
    for link in agent.ir.links:
        makers[f"{link.stem}Link"] = spelled_out(partial(models.linked, link))
        makers[f"{link.stem}Unfinished"] = spelled_out(partial(models.unfinished, link))
    if any(each.has_public_tools for each in agent.tree):
        makers[f"{name}ToolCallStart"] = spelled_out(lambda: models.tool_call_start, "events")
        makers[f"{name}ToolCallEnd"] = spelled_out(lambda: models.tool_call_end, "events")
    if models.partials:
        makers |= {key: partial(models.partials.models.get, key) for key in models.partials.models}
        makers[f"{name}PartialOutput"] = lambda: models.partial_output
    return makers
