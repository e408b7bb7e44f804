"""Reads one server from an `mcpServers` file, and keeps its secrets out of what is imported."""

import os
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel, ConfigDict, ValidationError

from rejoinder_compiler.json_schema.files import SourceError

from ..mcp.client import is_url

_VARIABLE = re.compile(r"\$\{(?:env:)?([^}]+?)(?::-([^}]*))?\}")
_SECRET_NAME = r"(?:key|token|secret|pass|password|pwd|pat|auth|authorization|credentials?|cookie|sig)"
_TOKEN = re.compile(r"(?<![\w-])((?=[\w-]*\d)[\w-]{20,})", re.ASCII)
_SECRETS = (
    re.compile(rf"(?i){_SECRET_NAME}[=: ]+(?:bearer |basic |token )?([^\s&;]{{4,}})"),
    re.compile(r"://[^/@:\s]*:([^/@\s]{4,})@"),
    _TOKEN,
)
"""A value whose name says so, the password in a URL, and what looks like a token."""
_LONG_VALUE = 16
_HOLD_TEXT = ("description", "title")
_HOLD_VALUES = ("default", "const", "enum", "examples", "pattern")


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: str = ""
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = "."
    url: str = ""
    headers: dict[str, str] = {}


@dataclass(frozen=True, slots=True)
class Launch:
    """How to reach a server."""

    source: str | list[str]
    env: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    cwd: str = "."

    def secrets(self) -> list[str]:
        """Longest first. Short plain settings, such as `LOG_LEVEL=info`, are not among them."""
        named = [*self.env.items(), *self.headers.items()]
        texts = [self.source if isinstance(self.source, str) else " ".join(self.source)]
        texts += (f"{name}={value}" for name, value in named)
        found = {each for text in texts for pattern in _SECRETS for each in pattern.findall(text)}
        found |= {value for _, value in named if len(value) >= _LONG_VALUE}
        return sorted({*found, *map(unquote, found)}, key=len, reverse=True)


def servers_in(document: Any) -> dict[str, Any] | None:
    found = document.get("mcpServers", document.get("servers")) if isinstance(document, dict) else None
    return found if isinstance(found, dict) else None


def read_server(servers: dict[str, Any], name: str | None) -> Launch:
    """Even a lone server must be named, so that importing a file never runs a command by surprise."""
    if name not in servers:
        start = f"the file has no server {name!r}" if name else "the file lists MCP servers"
        raise SourceError(f"{start}; choose one with --server: {', '.join(servers) or 'there are none'}")
    try:
        entry = _Entry.model_validate(_expanded(servers[name]))
    except ValidationError as error:
        first = error.errors()[0]  # whose `input` may be a secret
        raise SourceError(f"{'.'.join(map(str, (name, *first['loc'])))}: {first['msg']}") from None
    if entry.type == "sse":
        raise SourceError(f"{name} uses the SSE transport; give its streamable HTTP URL")
    if is_url(entry.url):
        return Launch(entry.url, headers=entry.headers)
    if not entry.command.strip():
        raise SourceError(f"{name} needs a `command`, or a `url` that starts with http:// or https://")
    is_line = not entry.args and not os.path.exists(entry.command)
    command = entry.command if is_line else [entry.command, *entry.args]
    return Launch(command, env=entry.env, cwd=entry.cwd)


def without(secrets: list[str], value: Any, *, is_text: bool = False) -> Any:
    """A server may repeat its settings in its tools. Text is masked, and a default or the like dropped."""
    if isinstance(value, str):
        # A password such as `postgres` is in a name only by chance, and the name must go on working.
        for secret in secrets if is_text else filter(_TOKEN.search, secrets):
            value = value.replace(secret, "***")
    elif isinstance(value, list):
        return [without(secrets, each, is_text=is_text) for each in value]
    elif isinstance(value, dict):
        kept = {}
        for key, item in value.items():
            is_keyword = not (isinstance(item, dict) and "type" in item)  # and not a property of that name
            holds_text = is_text or (is_keyword and key in (*_HOLD_TEXT, *_HOLD_VALUES))
            clean = without(secrets, item, is_text=holds_text)
            if clean == item or not (is_keyword and key in _HOLD_VALUES):
                kept[without(secrets, key)] = clean
        return kept
    return value


def _expanded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expanded(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [*map(_expanded, value)]
    if isinstance(value, bool):
        return str(value).lower()
    return _VARIABLE.sub(_variable, value) if isinstance(value, str) else value


def _variable(match: re.Match[str]) -> str:
    name, default = match.groups()
    if (value := os.environ.get(name, default)) is None:
        raise SourceError(f"the server needs the environment variable {name}, which is not set")
    return str(value or default or "")
