"""Reads what `call_tool` returned: an MCP result, as an object or as JSON, or a back end's plain value."""

from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_json, to_jsonable_python

from rejoinder_compiler.values.api import describe

from .._types.errors import ToolError
from .content import Content, TextContent

_RESULT_KEYS = {"content", "structuredContent", "isError", "resultType", "_meta"}
_BLOCK_TYPES = ("text", "image", "audio", "resource_link", "resource")


def read_result(name: str, returned: Any, kind: Any, adapter: TypeAdapter[Any]) -> Any:
    if isinstance(returned, BaseModel) and type(returned) is kind:
        return returned
    value = to_jsonable_python(returned, by_alias=True, bytes_mode="base64")
    try:
        if not _is_mcp_result(value, kind):
            return _as_content(value) if kind is Content else _typed(value, adapter)
        result = Content.model_validate(value)
        if value.get("isError"):
            raise ToolError(result.text or _as_content(result.structured_content).text or f"{name} failed")
        if kind is Content:
            return result
        return _typed(
            result.text if result.structured_content is None else result.structured_content, adapter
        )
    except ValidationError as error:
        raise ToolError(
            f"{name} did run, but its result does not fit its type. {describe(error)}."
        ) from error


def _is_mcp_result(value: Any, kind: Any) -> bool:
    if not isinstance(value, dict) or not value.keys() <= _RESULT_KEYS:
        return False
    if "isError" in value or "structuredContent" in value:
        return True
    # An output schema may itself have a lone property called `content`.
    own = kind is not Content and "content" in getattr(kind, "model_fields", ())
    return not own and (value.get("content") == [] or _are_blocks(value.get("content")))


def _are_blocks(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(block, dict) and block.get("type") in _BLOCK_TYPES for block in value)
    )


def _as_content(value: Any) -> Content:
    if value is None:
        return Content()
    if isinstance(value, str):
        return Content(content=[TextContent(type="text", text=value)])
    if _are_blocks(value):
        try:
            return Content.model_validate({"content": value})
        except ValidationError:
            pass  # Data that only looks like blocks.
    return Content(content=[TextContent(type="text", text=to_json(value).decode())], structured_content=value)


def _typed(value: Any, adapter: TypeAdapter[Any]) -> Any:
    try:
        return adapter.validate_python(value)
    except ValidationError:
        if not isinstance(value, str):
            raise
        # Older servers give structured results only as JSON text.
        return adapter.validate_json(value)
