"""The base class of imported agents, and the decorator that gives their methods a body."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, cast, get_type_hints

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo
from typing_extensions import TypeVar

from .._declare.agent import BaseAgent
from .._engine.user_code import current_context
from .._types.errors import ToolError
from .arguments import json_object, original_name
from .client import Server
from .connection import Connection
from .results import read_result

_Output = TypeVar("_Output", default=str)
_Input = TypeVar("_Input", default=str)
_Method = TypeVar("_Method", bound=Callable[..., Awaitable[Any]])

_INVALID_PARAMS = -32602


class ImportedTools(BaseAgent[_Output, _Input]):
    server: Server | None = None

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> Any:
        """Run the tool with this original name. Override it for a back end other than `server`.

        Return an MCP result or a plain value, or raise `ToolError`.
        """
        if self.server is None:
            raise RuntimeError(
                f"{type(self).__name__} has nowhere to send {name!r}: "
                "pass `server=` (see rejoinder.mcp.connect), or override `call_tool`"
            )
        try:
            return await self.server.call_tool(name, arguments)
        except Exception as error:
            # Older servers refuse arguments with a protocol error, which the model can act on.
            if getattr(error, "code", None) == _INVALID_PARAMS:
                raise ToolError(str(error)) from error
            if isinstance(self.server, Connection) and isinstance(error, self.server.lost):
                raise ToolError(
                    f"The connection to the server was lost, so {name} may or may not have run."
                ) from error
            raise


def forwarded(name: str) -> Callable[[_Method], _Method]:
    """Make a method send its arguments to `self.call_tool` as the tool `name`.

    A body could not do this itself, since it cannot tell an argument that was left out from its default.
    """

    def decorate(method: _Method) -> _Method:
        declared = _Declared(method)

        @functools.wraps(method)
        async def forward(self: ImportedTools[Any, Any], /, **given: Any) -> Any:
            declared.signature.bind(self, **given)
            fields, context, sent = declared.fields, current_context(), None
            if context is not None and context.tool == name:
                # The loop fills in defaults, and an override passes them on.
                sent = context.arguments
                given = {
                    key: value
                    for key, value in given.items()
                    if original_name(key, fields[key]) in sent or value != fields[key].default
                }
            returned = await self.call_tool(name, json_object(given, fields, sent))
            return read_result(name, returned, declared.hints["return"], declared.result)

        return cast(_Method, forward)

    return decorate


class _Declared:
    """A method's types, read on its first call: most imported tools are never called."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self._method)

    @functools.cached_property
    def hints(self) -> dict[str, Any]:
        return get_type_hints(self._method, include_extras=True)

    @functools.cached_property
    def fields(self) -> dict[str, FieldInfo]:
        return {
            name: FieldInfo.from_annotated_attribute(self.hints[name], parameter.default)
            for name, parameter in self.signature.parameters.items()
            if name in self.hints
        }

    @functools.cached_property
    def result(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.hints["return"])
