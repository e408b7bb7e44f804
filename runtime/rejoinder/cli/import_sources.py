"""Gets what `rejoinder import` reads: from a file, a URL or an MCP server."""

import argparse
import asyncio
import os
import shutil
from contextlib import chdir
from pathlib import Path
from typing import Any

from rejoinder_compiler.importer.source import MAX_TOOLS
from rejoinder_compiler.json_schema.files import MAX_BYTES, SourceError, parse_json

from .._types.errors import ToolError
from ..mcp.client import cause_of, is_url, list_tools, split_command
from .errors import UsageError
from .server_files import Launch, read_server, servers_in, without

# `--only` can choose a few tools from a server that has too many.
_MAX_LISTED = 10 * MAX_TOOLS
_YAML = (".yaml", ".yml")
_DOCUMENTS = (".json", *_YAML)


def fetch(args: argparse.Namespace) -> Any:
    document = _fetch(args)
    if (servers := servers_in(document)) is None:
        if args.server:
            raise UsageError("--server needs a SOURCE that is a file with `mcpServers`")
        return document
    if is_url(args.source[0]):
        raise UsageError("an `mcpServers` file names commands to run; save it and read it first")
    launch = read_server(servers, args.server)
    try:
        return without(launch.secrets(), _ask_server(launch, args))
    except SourceError as error:
        raise SourceError(*without(launch.secrets(), [*error.args], is_text=True)) from None


def read_file(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return _parse(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _parse(data: bytes, origin: str) -> Any:
    if not origin.lower().endswith(_YAML):
        return parse_json(data, origin)
    from rejoinder_compiler.json_schema.yaml_files import parse_yaml

    return parse_yaml(data, origin)


def _fetch(args: argparse.Namespace) -> Any:
    first, *rest = args.source
    if rest and shutil.which(first):
        return _ask_server(Launch(args.source), args)
    if rest:
        raise UsageError(f"there is no command {first!r}; give one SOURCE, in quotes if it has spaces")
    if is_url(first) and first.partition("?")[0].lower().endswith(_DOCUMENTS):
        return _download(first, args)
    if is_url(first) or _is_command(first):
        return _ask_server(Launch(first), args)
    if not os.path.exists(first):
        raise UsageError(f"there is no file or command {first!r}; check its path, or install the server")
    try:
        return read_file(Path(first))
    except SourceError as error:
        hint = 'Correct the file; or, for a server, give its whole command, as in "python server.py".'
        raise SourceError(*error.args, hint) from None


def _is_command(source: str) -> bool:
    # Files on a shared drive are often all marked executable.
    if source.lower().endswith(_DOCUMENTS) and os.path.exists(source):
        return False
    try:
        return any(map(shutil.which, split_command(source)[:1]))
    except ValueError:
        return False


def _headers(args: argparse.Namespace) -> dict[str, str]:
    if not all(":" in header for header in args.header):
        raise UsageError("write a header as 'NAME: VALUE'")
    return {name.strip(): value.strip() for name, value in (entry.split(":", 1) for entry in args.header)}


def _download(address: str, args: argparse.Namespace) -> Any:
    from yarl import URL

    from ..openapi.replies import send  # aiohttp is slow to import
    from ..openapi.requests import Request

    try:
        request = Request("GET", URL(address), _headers(args))
        reply = asyncio.run(send(request, timeout=args.timeout, max_bytes=MAX_BYTES))
    except (ToolError, ValueError) as error:
        raise SourceError(f"cannot fetch the document: {error}") from None
    if reply.status != 200:
        raise SourceError(f"cannot fetch the document: HTTP {reply.status}; check its URL and headers")
    return _parse(reply.body, request.url.path)


def _ask_server(launch: Launch, args: argparse.Namespace) -> list[Any]:
    env = dict(launch.env)
    for name, given, value in (entry.partition("=") for entry in args.env):
        if not given and name not in os.environ:
            raise UsageError(f"--env {name}: the variable is not set")
        env[name] = value if given else os.environ[name]
    headers = {name.lower(): value for name, value in (launch.headers | _headers(args)).items()}
    try:
        with chdir(launch.cwd):
            listing = list_tools(launch.source, limit=_MAX_LISTED, env=env, headers=headers)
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
