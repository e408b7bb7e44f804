"""`rejoinder import`: typed tools from a tool list, an OpenAPI document or an MCP server."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rejoinder_compiler.importer.changes import describe_changes
from rejoinder_compiler.importer.module import IN_SCOPE, MARK, emit_module
from rejoinder_compiler.importer.openapi import is_api, read_operations, routes_near
from rejoinder_compiler.importer.plan import Plan, make_plan
from rejoinder_compiler.importer.source import choose, read_definitions
from rejoinder_compiler.json_schema.files import SourceError
from rejoinder_compiler.printing.names import is_name
from rejoinder_compiler.project.files import write_atomically

from .._types.display import printable
from ..mcp import ImportedTools
from .errors import UsageError
from .import_sources import fetch, read_file

_MANY_TOOLS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    sources = "a JSON or YAML file, a URL, or an MCP server's command (in quotes, or last and after --)"
    add("source", nargs="*", metavar="SOURCE", help=sources)
    add("--class", dest="class_name", required=True, metavar="NAME", help="the agent class to write")
    add("-o", "--output", required=True, type=Path, metavar="FILE", help="the module to write")
    add("--server", metavar="NAME", help="the server to import, if SOURCE is an `mcpServers` file")
    names: dict[str, Any] = {"action": "extend", "nargs": "+", "default": [], "metavar": "TOOL"}
    add("--only", **names, help="import just these tools; patterns such as 'list_*' work")
    add("--exclude", **names, help="leave out these tools")
    add("--no-approval", action="store_true", help="let tools that may be destructive run unapproved")
    add("--check", action="store_true", help="write nothing; exit 1 if FILE no longer matches SOURCE")
    add("--output-schema", type=Path, metavar="FILE", help="a JSON Schema for the agent's typed `Output`")
    add("--env", action="append", default=[], metavar="NAME[=VALUE]", help="a variable for the command")
    add("--header", action="append", default=[], metavar="'NAME: VALUE'", help="a header for the URL")
    add(
        "--timeout", type=float, default=60, metavar="SECONDS", help="how long a server may take (default 60)"
    )


def run(args: argparse.Namespace) -> int:
    name, path = args.class_name, args.output
    if not is_name(name) or name in (*IN_SCOPE, "ApiTools", "operation"):
        raise UsageError(f"--class {name!r} is not a Python name that the module can use; choose another")
    try:
        plan = _plan(args)
    except SourceError as error:
        raise UsageError("\n  ".join(map(_printable, error.args))) from None
    source = emit_module(plan, name, _members_of_base(plan), approval=not args.no_approval)
    try:
        previous = path.read_text("utf-8-sig", "replace") if path.exists() else ""
        changes = describe_changes(previous, source) if previous else [f"{path} does not exist"]
        if args.check:
            _say(
                [f"{path} no longer matches its source:", *changes] if changes else [f"{path} is up to date"]
            )
            return 1 if changes else 0
        if previous.strip() and MARK not in previous:
            raise UsageError(
                f"{path} was not written by `rejoinder import`; remove it, or choose another file"
            )
        # A file that still matches keeps what `rejoinder build` added to it.
        if changes:
            write_atomically(path, source.encode())
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    _say(f"note: {note}" for note in plan.notes)
    _say(f"skipped: {reason}" for reason in plan.skipped)
    _say([f"{'Wrote' if changes else 'Kept'} {path}: {name} has {_counts(plan, args.no_approval)}."])
    if len(plan.tools) > _MANY_TOOLS:
        modes = 'set tool_mode="search" or tool_mode="code" on the agent, or import fewer with --only'
        _say([f"Every request will carry all their schemas. To send less, {modes}."])
    if changes:
        _say(["Run `rejoinder build` to bring its editor types up to date."])
    return 0


def _plan(args: argparse.Namespace) -> Plan:
    if not args.source and args.output_schema is None:
        raise UsageError("give a SOURCE (before any --only or --exclude), or --output-schema, or both")
    output_schema = read_file(args.output_schema) if args.output_schema else None
    if args.output_schema and not isinstance(output_schema, dict):
        raise UsageError(f"{args.output_schema} does not hold a JSON Schema object")
    if not args.source:
        return make_plan([], output_schema)
    document = fetch(args)
    if not is_api(document):
        return make_plan(choose(read_definitions(document), args.only, args.exclude), output_schema)
    operations = read_operations(document)
    chosen = choose(operations, args.only, args.exclude)
    plan = make_plan(chosen, output_schema, document)
    plan.other_routes = routes_near(chosen, operations)
    return plan


def _members_of_base(plan: Plan) -> set[str]:
    members = {*dir(ImportedTools), *dir(type(ImportedTools))}
    if plan.models.api is None:
        return members
    from ..openapi import ApiTools  # aiohttp is slow to import

    return {*members, *dir(ApiTools), "base_url"}


def _counts(plan: Plan, no_approval: bool) -> str:
    total = f"{len(plan.tools)} {'tool' if len(plan.tools) == 1 else 'tools'}"
    total += f" ({len(plan.skipped)} skipped)" if plan.skipped else ""
    risky = sum(not tool.definition.harmless for tool in plan.tools)
    if no_approval:
        return f"{total}, 0 gated by approval (--no-approval; {risky} may be destructive)"
    return f"{total}, {risky} gated by approval"


def _printable(text: str) -> str:
    """A server's text must not drive the terminal, nor start a line of its own."""
    return printable(text).replace("\n", "\\n")


def _say(lines: Iterable[str]) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        print(_printable(line).encode(encoding, "backslashreplace").decode(encoding))
