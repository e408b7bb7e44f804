"""The operations of an OpenAPI 3.0 or 3.1 document, as tool definitions."""

import re
from collections.abc import Iterator
from typing import Any

from ..ir.names import claim
from ..json_schema.files import SourceError
from ..json_schema.keywords import Schema, pick, types_of
from ..json_schema.references import resolve
from .dialects import SchemaError, flatten, step_counter, strict_json
from .source import Definition

_METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")
_STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
    "cookie": ("form",),
}
"""By a parameter's place, with the default first."""
_NOT_FOR_A_MODEL = re.compile(
    r"accept(-encoding)?|authorization|connection|content-(type|length|encoding)|cookie|expect|forwarded|host"
    r"|proxy-.*|te|transfer-encoding|upgrade|x-(forwarded-.*|http-method.*|method-override|\w+-(url|host))"
)
"""Headers that frame a request, say who sends it, or could make it another one."""
_JSON = re.compile(r"application/(.*\+)?json|text/json|(application|\*)/\*")
_FORM = re.compile(r"application/x-www-form-urlencoded|multipart/form-data")
_TEXT = re.compile(r"text/[\w.+-]+")
_SLOT = re.compile(r"\{([^{}]*)\}")


class _Unsupported(Exception):
    """The operation is valid, but no tool can stand for it."""


def is_api(document: Any) -> bool:
    return isinstance(document, dict) and ("openapi" in document or "swagger" in document)


def read_operations(document: dict[str, Any]) -> list[Definition]:
    version = str(document.get("openapi", document.get("swagger")))
    if not re.match(r"3\.[01](\.|$)", version):
        raise SourceError(f"the source is OpenAPI {version:.20}; convert it to 3.0 or 3.1")
    try:
        document |= strict_json(document)  # in place, since the schemas refer into it
        found = list(_operations_in(document))
    except (SchemaError, RecursionError) as error:
        raise SourceError(f"the document cannot be imported: {error}") from None
    given = [str(operation.get("operationId") or "").strip() for _, _, operation, _ in found]
    taken, used, definitions = set(given), set(), []
    for name, (method, path, operation, item) in zip(given, found, strict=True):
        if not name or name in used:
            words = re.findall(r"\w+", f"{method} " + _SLOT.sub(r" by \1", path))
            name = claim(name or "_".join(words), taken)
        used.add(name)
        definitions.append(_Reader(document, f"{method.upper()} {path}").read(name, operation, item))
    return definitions


def routes_near(chosen: list[Definition], operations: list[Definition]) -> list[str]:
    """The routes that are not imported, but that a slash in the path of one that is could lead to."""
    imported = {each.route for each in chosen if not each.skipped}
    starts = tuple({route.partition("{")[0] for route in imported if "{" in route})
    return [each.route for each in operations if each.route not in imported and each.route.startswith(starts)]


def _operations_in(document: Schema) -> Iterator[tuple[str, str, Schema, Schema]]:
    for path, raw in _part(document, "paths", dict).items():
        if not path.startswith("x-"):
            try:
                item = _follow(raw, document)
            except _Unsupported as error:
                raise SchemaError(f"{path}: {error}") from None
            yield from ((key, path, _part(item, key, dict), item) for key in item if key in _METHODS)


class _Reader:
    """Reads one operation. `_request` gathers the keywords of its `@operation`."""

    def __init__(self, document: Schema, route: str) -> None:
        self._document, self._route = document, route
        self._request: dict[str, Any] = {}
        self._properties: Schema = {}
        self._required: list[str] = []
        self._notes: list[str] = []
        self._step = step_counter()

    def read(self, name: str, operation: Schema, item: Schema) -> Definition:
        method, _, path = self._route.partition(" ")
        try:
            if not path.startswith("/"):
                raise SchemaError("its path must start with /")
            self._add_parameters(path, _part(item, "parameters", list) + _part(operation, "parameters", list))
            self._add_body(_follow(operation.get("requestBody"), self._document))
            result = self._result(_part(operation, "responses", dict))
        except _Unsupported as error:
            return Definition(name, route=self._route, skipped=str(error))
        except (SchemaError, RecursionError) as error:
            return Definition(name, route=self._route, problem=str(error))
        if operation.get("servers") or item.get("servers"):
            self._notes.append("it names a server of its own, but is sent to `base_url`")
        texts = [str(operation.get(key) or "").strip() for key in ("summary", "description")]
        texts = ["Deprecated."] * (operation.get("deprecated") is True) + texts
        return Definition(
            name,
            description="\n\n".join(dict.fromkeys(filter(None, texts))) or self._route,
            input_schema={"properties": self._properties, "required": self._required},
            output_schema=None if method == "HEAD" else result,
            harmless=method in ("GET", "HEAD"),
            read_only=method in ("GET", "HEAD"),
            route=self._route,
            request=self._request,
            notes=tuple(self._notes),
        )

    def _add(self, place: str, name: str, schema: Any, required: bool) -> str:
        """Returns the argument's name. Of two that clash, the later is named after its place."""
        argument = name
        if name in self._properties:
            argument = claim(f"{place}_{name}", set(self._properties))
            self._request.setdefault("renamed", {})[argument] = name
        self._request.setdefault(place, []).append(argument)
        self._properties[argument] = schema
        self._required += [argument] * required
        return argument

    def _add_parameters(self, path: str, listed: list[Any]) -> None:
        slots = _SLOT.findall(path.partition("#")[0])
        found: dict[tuple[str, str], Schema] = {("path", name): {"type": "string"} for name in slots}
        for each in (_follow(raw, self._document) for raw in listed):
            if str(each.get("in")) not in _STYLES or not each.get("name"):
                raise SchemaError(f"a parameter needs a `name`, and `in` one of: {', '.join(_STYLES)}")
            if each["in"] != "path" or each["name"] in slots:
                found[each["in"], str(each["name"])] = each
        schemes = _part(_part(self._document, "components", dict), "securitySchemes", dict).values()
        keys = [(each.get("in"), str(each.get("name")).lower()) for each in schemes if isinstance(each, dict)]
        for (place, name), parameter in found.items():
            is_reserved = place == "header" and _NOT_FOR_A_MODEL.fullmatch(name.lower().replace("_", "-"))
            if is_reserved or (place, name.lower()) in keys:
                field = "base_url" if place == "query" else "headers"
                self._notes.append(f"the {place} parameter {name!r} is not the model's to set; see `{field}`")
                continue
            media_type, media = next(iter(_content(parameter).items()), ("", parameter))
            schema = {"allOf": [media.get("schema", pick(parameter, "type"))]}
            schema |= pick(parameter, "description", "deprecated")
            argument = self._add(place, name, schema, place == "path" or parameter.get("required") is True)
            if style := "json" if _JSON.fullmatch(media_type) else _style(parameter, place):
                self._request.setdefault("styles", {})[argument] = style

    def _add_body(self, body: Schema) -> None:
        if not (content := _content(body)):
            return
        kinds = (each for kind in (_JSON, _FORM, _TEXT) for each in content if kind.fullmatch(each))
        if not (media_type := next(kinds, "")):
            raise _Unsupported(f"its body is {' or '.join(content)}, and not JSON, a form or text")
        media, required = content[media_type], body.get("required") is True
        schema = {"type": "string"} if _TEXT.fullmatch(media_type) and "json" not in media_type else None
        node = self._flatten(schema := schema or media.get("schema"))
        if _is_file(node):
            raise _Unsupported("its body is a file")
        if _FORM.fullmatch(media_type):
            schema = node = self._form(node, _part(media, "encoding", dict))
        self._request["media_type"] = "application/json" if "*" in media_type else media_type
        is_open = node.get("additionalProperties", False) is not False or "patternProperties" in node
        needed = node.get("required", ())
        # A signature cannot say "one of these groups", "any other key", or "all of these or none".
        if not node.get("properties") or "anyOf" in node or is_open or (needed and not required):
            self._add("body", "body", {"allOf": [schema], **pick(body, "description")}, required)
            self._request["whole_body"] = True
            return
        for name, member in (dict.fromkeys(needed) | node["properties"]).items():
            if self._flatten(member).get("readOnly") is not True:
                self._add("body", name, member, name in needed)

    def _form(self, node: Schema, encoding: Schema) -> Schema:
        if "object" not in node.get("type", ["object"]):
            raise _Unsupported("its body is a form with no fields")
        properties = dict(node.get("properties", {}))
        for name, member in list(properties.items()):
            member = self._flatten(member)
            inside = (*member.get("anyOf", ()), member.get("items"))
            if any(map(_is_file, (member, *map(self._flatten, inside)))):
                if name in node.get("required", ()) or len(properties) == 1:
                    raise _Unsupported(f"it uploads a file, as {name!r}")
                self._notes.append(f"the file {name!r} is left out of its form")
                del properties[name]
            elif style := _style(_part(encoding, name, dict), "query"):
                self._request.setdefault("form_styles", {})[name] = style
        return node | {"properties": properties}

    def _result(self, responses: Schema) -> Any:
        """`None` if a successful reply may be anything."""
        options: list[Any] = []
        statuses = [each for each in responses if each.startswith("2")] or [*pick(responses, "default")]
        for status in statuses:
            content = {} if status == "204" else _content(_follow(responses[status], self._document))
            described = (media.get("schema") for kind, media in content.items() if _JSON.fullmatch(kind))
            if (schema := next(filter(None, described), None)) and not _is_file(self._flatten(schema)):
                options.append(schema)
            elif content:
                return None
            else:
                options.append({"type": "null"})
        # Many documents do not describe a body that is there all the same.
        if statuses != ["204"] and all(each == {"type": "null"} for each in options):
            return None
        return {"anyOf": options} if options[1:] else options[0]

    def _flatten(self, schema: Any) -> Schema:
        return flatten(schema, self._document, lambda _: None, self._step)


def _style(parameter: Schema, place: str) -> str:
    """Empty for the default. As in URI templates, a star marks one that explodes."""
    usual = _STYLES[place][0]
    if (style := parameter.get("style") or usual) not in _STYLES[place]:
        raise _Unsupported(f"{style!r:.40} is not a style for a {place} parameter")
    explodes = parameter.get("explode", style == "form") is True
    return "" if (style, explodes) == (usual, usual == "form") else style + "*" * explodes


def _is_file(node: Schema) -> bool:
    is_bytes = node.get("format") == "binary" or node.get("contentMediaType") == "application/octet-stream"
    return is_bytes and "contentEncoding" not in node and types_of(node) in ([], ["string"])


def _content(holder: Schema) -> dict[str, Schema]:
    content = _part(holder, "content", dict)
    return {kind.partition(";")[0].strip().lower(): _part(content, kind, dict) for kind in content}


def _part(holder: Schema, key: str, form: type) -> Any:
    if not isinstance(part := holder.get(key) or form(), form):
        raise SchemaError(f"`{key}` must be {'a list' if form is list else 'an object'}")
    return part


def _follow(node: Any, document: Schema) -> Schema:
    """What a parameter, a body, a reply or a path refers to."""
    followed = set()
    while isinstance(node, dict) and isinstance(ref := node.get("$ref"), str):
        if not ref.startswith("#"):
            raise _Unsupported(f"{ref!r} is in another file, which is not read; bundle the document first")
        if ref in followed or not isinstance(target := resolve(ref, document), dict):
            raise SchemaError(f"the reference {ref!r} points to nothing")
        followed.add(ref)
        node = target | {key: value for key, value in node.items() if key != "$ref"}
    if not isinstance(node or {}, dict):
        raise SchemaError(f"an object is needed in place of {node!r:.40}")
    return node or {}
