"""Reads every chosen tool, and reports all that cannot be imported at once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ..json_schema.files import SourceError
from ..printing.tree import Anything, Field, Type
from .components import Components
from .dialects import SchemaError, strict_json
from .shapes import Models, SchemaReader, Side
from .source import Definition


@dataclass(frozen=True, slots=True)
class PlannedTool:
    definition: Definition
    parameters: list[Field]
    result: Type | None


@dataclass(slots=True)
class Plan:
    tools: list[PlannedTool] = field(default_factory=list)
    models: Models = field(default_factory=Models)
    answer: Type | None = None
    notes: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    other_routes: list[str] = field(default_factory=list)


def make_plan(definitions: Sequence[Definition], output_schema: Any = None, api: Any = None) -> Plan:
    """`api` is the OpenAPI document that the definitions come from, if one."""
    plan = Plan(models=Models(api=api and Components(api)))
    if output_schema is not None:
        try:
            with _reading(plan, "--output-schema", output_schema, "Output", "answer") as reader:
                plan.answer = reader.value()
        except SchemaError as error:
            raise SourceError(f"the output schema cannot be imported: {error}") from None
    seen: dict[str, Definition] = {}
    noted: dict[str, list[str]] = {}
    problems = []
    for definition in definitions:
        if definition.skipped:
            plan.skipped.append(f"{definition.name}: {definition.skipped}")
            continue
        for note in definition.notes:
            noted.setdefault(note, []).append(definition.name)
        if seen.get(definition.name) == definition:
            plan.notes.append(f"{definition.name}: it is listed twice, and is imported once")
            continue
        try:
            if seen.setdefault(definition.name, definition) is not definition:
                raise SchemaError("a different tool has the same name")
            plan.tools.append(_plan_tool(plan, definition))
        except SchemaError as error:
            problems.append(f"{definition.name}: {error}")
    if problems:
        raise SourceError(
            f"{len(problems)} of {len(definitions)} tools cannot be imported:",
            *problems,
            "Fix the source, or leave them out with --exclude NAME.",
        )
    for note, (first, *others) in noted.items():
        plan.notes.append(f"{first}{f' and {len(others)} more' if others else ''}: {note}")
    if definitions and not plan.tools:
        raise SourceError("every tool is skipped:", *plan.skipped)
    return plan


def _plan_tool(plan: Plan, definition: Definition) -> PlannedTool:
    name = definition.name
    if definition.problem:
        raise SchemaError(definition.problem)
    strict_json([name, definition.description])
    with _reading(plan, name, definition.input_schema, name, "arguments") as reader:
        parameters = reader.parameters()
    with _reading(plan, name, definition.output_schema, f"{name} result", "result") as reader:
        result = reader.value()
    return PlannedTool(definition, parameters, None if isinstance(result, Anything) else result)


@contextmanager
def _reading(plan: Plan, label: str, schema: Any, hint: str, side: Side) -> Iterator[SchemaReader]:
    try:
        reader = SchemaReader(strict_json(schema), hint, side, plan.models)
        try:
            yield reader
        except SchemaError as error:
            raise SchemaError(f"{reader.path}: {error}") from None
    except RecursionError:
        raise SchemaError(f"{side}: the schema is nested too deeply, or contains itself") from None
    plan.notes += (f"{label}: {note}" for note in reader.notes)
