"""`rejoinder import`: typed tools from a JSON tool list or an MCP server."""

import argparse
import asyncio
import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rejoinder_compiler.importer.changes import describe_changes
from rejoinder_compiler.importer.module import IN_SCOPE, MARK, emit_module
from rejoinder_compiler.importer.plan import Plan, make_plan
from rejoinder_compiler.importer.source import MAX_TOOLS, choose, read_definitions
from rejoinder_compiler.json_schema.files import SourceError, read_json
from rejoinder_compiler.printing.names import is_name
from rejoinder_compiler.project.files import write_atomically

from .._types.display import printable
from ..mcp import ImportedTools
from ..mcp.client import cause_of, is_url, list_tools, split_command
from .errors import UsageError

# `--only` can choose a few tools from a server that has too many.
_MAX_LISTED = 10 * MAX_TOOLS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    sources = "a JSON file, an MCP server's URL, or its command (in quotes, or last and after --)"
    add("source", nargs="*", metavar="SOURCE", help=sources)
    add("--class", dest="class_name", required=True, metavar="NAME", help="the agent class to write")
    add("-o", "--output", required=True, type=Path, metavar="FILE", help="the module to write")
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
    if not is_name(name) or name in IN_SCOPE:
        raise UsageError(f"--class {name!r} is not a Python name that the module can use; choose another")
    try:
        plan = _plan(args)
    except SourceError as error:
        raise UsageError("\n  ".join(map(_printable, error.args))) from None
    reserved = {*dir(ImportedTools), *dir(type(ImportedTools)), "call_tool", "server"}
    source = emit_module(plan, name, reserved, approval=not args.no_approval)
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
    _say([f"{'Wrote' if changes else 'Kept'} {path}: {name} has {_counts(plan, args.no_approval)}."])
    if changes:
        _say(["Run `rejoinder build` to bring its editor types up to date."])
    return 0


def _plan(args: argparse.Namespace) -> Plan:
    if not args.source and args.output_schema is None:
        raise UsageError("give a SOURCE (before any --only or --exclude), or --output-schema, or both")
    output_schema = _read(args.output_schema) if args.output_schema else None
    if args.output_schema and not isinstance(output_schema, dict):
        raise UsageError(f"{args.output_schema} does not hold a JSON Schema object")
    if not args.source:
        return make_plan([], output_schema)
    definitions = read_definitions(_fetch(args))
    return make_plan(choose(definitions, args.only, args.exclude), output_schema)


def _fetch(args: argparse.Namespace) -> Any:
    first, *rest = args.source
    if rest and shutil.which(first):
        return _ask_server(args.source, args)
    if rest:
        raise UsageError(f"there is no command {first!r}; give one SOURCE, in quotes if it has spaces")
    if is_url(first) or _is_command(first):
        return _ask_server(first, args)
    if not os.path.exists(first):
        raise UsageError(f"there is no file or command {first!r}; check its path, or install the server")
    try:
        return _read(Path(first))
    except SourceError as error:
        hint = 'Correct the file; or, for a server, give its whole command, as in "python server.py".'
        raise SourceError(*error.args, hint) from None


def _is_command(source: str) -> bool:
    # Files on a shared drive are often all marked executable.
    if source.lower().endswith(".json") and os.path.exists(source):
        return False
    try:
        return any(map(shutil.which, split_command(source)[:1]))
    except ValueError:
        return False


def _read(path: Path) -> Any:
    try:
        return read_json(path)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _ask_server(source: str | list[str], args: argparse.Namespace) -> list[Any]:
    env = {}
    for name, given, value in (entry.partition("=") for entry in args.env):
        if not given and name not in os.environ:
            raise UsageError(f"--env {name}: the variable is not set")
        env[name] = value if given else os.environ[name]
    if not all(":" in header for header in args.header):
        raise UsageError("write a header as 'NAME: VALUE'")
    headers = {name.strip(): value.strip() for name, value in (entry.split(":", 1) for entry in args.header)}
    listing = list_tools(source, limit=_MAX_LISTED, env=env, headers=headers)
    try:
        tools = asyncio.run(asyncio.wait_for(listing, args.timeout))
    except TimeoutError:
        raise UsageError(f"the server did not list its tools in {args.timeout:g} s; see --timeout") from None
    except (ConnectionError, ModuleNotFoundError) as error:
        raise SourceError(str(error)) from None
    except Exception as error:
        raise SourceError(f"cannot list the server's tools: {cause_of(error)}") from None
    if len(tools) > _MAX_LISTED:
        raise UsageError(f"the server lists more than the limit of {_MAX_LISTED:,} tools")
    return tools


def _counts(plan: Plan, no_approval: bool) -> str:
    total = f"{len(plan.tools)} {'tool' if len(plan.tools) == 1 else 'tools'}"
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
