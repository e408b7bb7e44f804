"""Tool definitions, from any of the shapes in which they are published."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

from ..json_schema.files import SourceError

MAX_TOOLS = 5_000

_INPUT_KEYS = ("inputSchema", "input_schema", "parameters", "parametersJsonSchema", "parameters_json_schema")
_OUTPUT_KEYS = ("outputSchema", "output_schema")
_LIST_KEYS = ("result", "tools", "functions", "functionDeclarations", "function_declarations")
_OTHER_KEYS = {"name", "title", "description", "type", "annotations", "strict", "cache_control"}
_OTHER_KEYS |= {"icons", "execution", "_meta", *_OUTPUT_KEYS}


@dataclass(frozen=True, slots=True)
class Definition:
    name: str
    description: str = ""
    input_schema: Any = None
    output_schema: Any = None
    harmless: bool = False
    read_only: bool = False
    problem: str | None = None
    """Why it cannot be imported. It counts only if the tool is chosen."""
    skipped: str | None = None
    """Why it is left out, though the source is right."""
    notes: tuple[str, ...] = ()
    route: str = ""
    """The method and the path, if it is an operation of an HTTP API."""
    request: dict[str, Any] = field(default_factory=dict)
    """Where in that request each argument goes."""


def read_definitions(document: Any) -> list[Definition]:
    while isinstance(document, dict) and (key := _first_key(document, _LIST_KEYS)):
        if document.get("nextCursor"):
            raise SourceError(
                "the source is one page of a longer list (it has a `nextCursor`); "
                "import from the server, or join the pages"
            )
        document = document[key]
    if isinstance(document, dict) and _first_key(document, (*_INPUT_KEYS, "function")):
        document = [document]
    if not isinstance(document, list):
        raise SourceError('the source holds no tools: give a list of them, {"tools": [...]} or OpenAPI')
    return [_definition(entry, number) for number, entry in enumerate(document, 1)]


def choose(tools: Sequence[Definition], only: Collection[str], exclude: Collection[str]) -> list[Definition]:
    """Each entry of `only` and `exclude` is a name, or holds shell-style patterns between commas."""
    names = {tool.name for tool in tools}

    def matching(patterns: Collection[str]) -> set[str]:
        found: set[str] = set()
        for pattern in (
            part for entry in patterns for part in ([entry] if entry in names else entry.split(","))
        ):
            matches = {pattern} & names or {name for name in names if fnmatchcase(name, pattern)}
            if not matches:
                close = get_close_matches(pattern, names, n=1)
                hint = f"; did you mean {close[0]!r}?" if close else ""
                raise SourceError(f"the source has no tool {pattern!r}{hint}")
            found |= matches
        return found

    wanted = (matching(only) if only else names) - matching(exclude)
    chosen = [tool for tool in tools if tool.name in wanted]
    if not chosen:
        raise SourceError("--only and --exclude leave no tools" if tools else "the source lists no tools")
    if len(chosen) > MAX_TOOLS:
        raise SourceError(
            f"{len(chosen):,} tools are more than the limit of {MAX_TOOLS:,} for one class; "
            "choose some with --only or --exclude"
        )
    return chosen


def _definition(entry: Any, number: int) -> Definition:
    if isinstance(entry, dict) and isinstance(entry.get("function"), dict):
        entry = entry["function"]
    name = entry.get("name") if isinstance(entry, dict) else None
    if not isinstance(name, str) or not name.strip():
        return Definition(f"#{number}", problem=f"entry {number} of the list is not a tool with a name")
    input_key, output_key = _first_key(entry, _INPUT_KEYS), _first_key(entry, _OUTPUT_KEYS)
    if input_key is None:
        if entry.get("type") not in (None, "function", "custom"):
            return Definition(name, problem="it is built into a provider, and has no input schema")
        # A misspelt key must not turn into a tool that takes nothing.
        if strays := [key for key, value in entry.items() if key not in _OTHER_KEYS and value]:
            return Definition(name, problem=f"it has no `inputSchema`, but it has {strays[0]!r}")
    if isinstance(execution := entry.get("execution"), dict) and execution.get("taskSupport") == "required":
        return Definition(name, skipped="it can be called only as an MCP task")
    hints = entry.get("annotations")
    hints = hints if isinstance(hints, dict) else {}
    texts = (entry.get("description"), entry.get("title"), hints.get("title"))
    return Definition(
        name,
        description=next((text for text in texts if text and isinstance(text, str)), ""),
        input_schema=entry[input_key] if input_key else {},
        output_schema=entry[output_key] if output_key else None,
        harmless=hints.get("readOnlyHint") is True or hints.get("destructiveHint") is False,
        read_only=hints.get("readOnlyHint") is True,
    )


def _first_key(mapping: dict[str, Any], keys: Sequence[str]) -> str | None:
    return next((key for key in keys if mapping.get(key) is not None), None)
