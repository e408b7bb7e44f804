"""Makes the request for a call. No argument can change where it goes, or what the user set."""

import io
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

import aiohttp
from yarl import URL

from .._types.errors import ToolError
from .styles import as_pairs, as_text, escaped, text_of

_SLOT = re.compile(r"\{([^{}]*)\}")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(frozen=True, slots=True)
class Operation:
    route: str
    """The method and the path, as in `GET /pets/{id}`."""
    path: Sequence[str] = ()
    """The arguments that go there. So too the next four."""
    query: Sequence[str] = ()
    header: Sequence[str] = ()
    cookie: Sequence[str] = ()
    body: Sequence[str] = ()
    whole_body: bool = False
    """The one argument in `body` is the body itself, not a field of it."""
    media_type: str = ""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The API's name for each argument that could not keep it."""
    styles: Mapping[str, str] = field(default_factory=dict)
    """By argument, where it is not the default. A star marks one that explodes."""
    form_styles: Mapping[str, str] = field(default_factory=dict)
    """The same, by a form's field."""


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    url: URL
    headers: Mapping[str, str]
    body: Any = None


def request_for(
    operation: Operation,
    arguments: Mapping[str, Any],
    base: URL,
    headers: Mapping[str, str],
    routes: Iterable[str],
) -> Request:
    """`routes` are all that the API has."""

    def given(names: Sequence[str], usual_style: str) -> list[tuple[str, Any, str]]:
        return [
            (operation.renamed.get(name, name), arguments[name], operation.styles.get(name, usual_style))
            for name in names
            if arguments.get(name) is not None
        ]

    method, _, template = operation.route.partition("#")[0].partition(" ")
    slots = {each[0]: as_text(*each, escaped) for each in given(operation.path, "simple")}
    path, _, own_query = _filled(template, slots).partition("?")
    if "%2F" in path:
        _refuse_other_routes(f"{method} {unquote(path)}", operation.route, routes)
    declared = {operation.renamed.get(name, name) for name in (*operation.query, *operation.cookie)}
    query = _joined("&", [base.raw_query_string, own_query], given(operation.query, "form*"), declared)
    url = base.with_path(base.raw_path.rstrip("/") + path, encoded=True)

    sent = {"accept": "application/json, */*;q=0.5"}
    # Many servers read `_` in a header's name as `-`.
    users = {name.lower().replace("_", "-") for name in headers}
    for name, value, style in given(operation.header, "simple"):
        if _CONTROL.search(text := as_text(name, value, style, text_of)):
            raise ToolError(f"{name} is sent as a header, so it cannot hold a line break or control code.")
        if name.lower().replace("_", "-") not in users:
            sent[name.lower()] = text
    sent |= {name.lower(): value for name, value in headers.items()}
    if cookies := given(operation.cookie, "form*"):
        sent["cookie"] = _joined("; ", [sent.get("cookie", "")], cookies, declared)
    if (body := _body(operation, arguments)) is not None:
        sent["content-type"] = body.content_type
    return Request(method, URL(f"{url}?{query}" if query else str(url), encoded=True), sent, body)


def _filled(template: str, slots: Mapping[str, str]) -> str:
    """Escaping is not enough: proxies unescape a path, and then resolve its dots."""
    parts = _SLOT.split(template)
    for name in parts[1::2]:
        steps = {step.partition(";")[0] for step in re.split(r"[/\\]", unquote(slots.get(name, "")))}
        if steps & {".", ".."} or not unquote(slots.get(name, "")).strip("/\\"):
            raise ToolError(f"{name} goes in the path, so it cannot be empty or have '.' or '..' as a part.")
    return "".join(slots[part] if n % 2 else quote(part, "/%?=&:@!$'()*+,;") for n, part in enumerate(parts))


def _refuse_other_routes(unescaped: str, own: str, routes: Iterable[str]) -> None:
    """Many servers, FastAPI's among them, unescape a slash before they choose the route."""
    merged = re.sub("/+", "/", unescaped).rstrip("/")
    for route in (each.rstrip("/") for each in routes):
        if not own.rstrip("/").count("/") < route.count("/") <= merged.count("/"):
            continue
        pattern = "[^/]+".join(map(re.escape, _SLOT.split(route)[::2])) + ".*" * route.endswith("}")
        if merged.startswith(route.partition("{")[0]) and re.fullmatch(pattern, merged):
            raise ToolError("With that slash, the path would be that of another operation.")


def _joined(
    separator: str, fixed: list[str], parameters: list[tuple[str, Any, str]], declared: Collection[str]
) -> str:
    """A model chooses the keys of an exploded object, which must not stand in for other parameters."""
    taken = {unquote(each.partition("=")[0].strip()) for text in fixed for each in text.split(separator[0])}
    written = [*filter(None, fixed)]
    for name, value, style in parameters:
        for key, text in as_pairs(name, value, style):
            if (plain := unquote(key)) != name and (plain in declared or plain == "_method"):
                raise ToolError(f"{name} cannot have the key {plain!r}.")
            if plain not in taken:
                written.append(f"{key}={text}")
    return separator.join(written)


def _body(operation: Operation, arguments: Mapping[str, Any]) -> aiohttp.Payload | None:
    kind = operation.media_type
    value: Any = {
        operation.renamed.get(key, key): arguments[key] for key in operation.body if key in arguments
    }
    if not kind or (operation.whole_body and not value):
        return None
    if operation.whole_body:
        [value] = value.values()
    if kind.endswith("json"):
        text = json.dumps(value, separators=(",", ":"))
    elif kind.startswith("text/"):
        text, kind = value, f"{kind}; charset=utf-8"
    elif kind == "multipart/form-data":
        form = aiohttp.FormData(default_to_multipart=True)
        for key, item in _form_fields(value or {}, operation.form_styles):
            if _CONTROL.search(unquote(key)):
                raise ToolError("The name of a form's field cannot hold a line break or control code.")
            form.add_field(unquote(key), unquote(item))
        return form()
    else:
        text = "&".join(map("=".join, _form_fields(value or {}, operation.form_styles)))
    # aiohttp warns about large bytes, which it cannot write in pieces.
    return aiohttp.BytesIOPayload(io.BytesIO(text.encode()), content_type=kind, disposition=None)


def _form_fields(values: Mapping[str, Any], styles: Mapping[str, str]) -> Iterable[tuple[str, str]]:
    for name, value in values.items():
        if value is not None:
            yield from as_pairs(name, value, styles.get(name, "json" if isinstance(value, dict) else "form*"))
