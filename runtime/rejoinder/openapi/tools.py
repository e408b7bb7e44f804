"""The base class of agents imported from OpenAPI, and the decorator that gives their methods a body."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from inspect import isfunction
from itertools import chain
from typing import Any, ClassVar

from typing_extensions import TypeVar
from yarl import URL

from ..mcp import ImportedTools, forwarded
from .replies import result_of, send
from .requests import Operation, request_for

_Output = TypeVar("_Output", default=str)
_Input = TypeVar("_Input", default=str)
_Method = TypeVar("_Method", bound=Callable[..., Awaitable[Any]])

_MARK = "__rejoinder_operation__"


class ApiTools(ImportedTools[_Output, _Input]):
    base_url: str
    """What each operation's path is added to. Its query goes with every request."""
    headers: Mapping[str, str] | None = None
    """They go with every request, and no argument replaces one."""
    request_timeout: float | None = 60
    """Seconds for a request and the whole of its reply."""
    max_reply_bytes: int = 10 * 2**20

    _operations: ClassVar[Mapping[str, Operation]] = {}
    _other_routes: ClassVar[Sequence[str]] = ()
    """Those that were not imported, and that a slash in an argument could reach."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        members = (each for owner in reversed(cls.__mro__) for each in vars(owner).values())
        cls._operations = dict(
            vars(each)[_MARK] for each in filter(isfunction, members) if _MARK in vars(each)
        )
        super().__init_subclass__(**kwargs)

    def __post_init__(self) -> None:
        self._base()
        for name, value in (self.headers or {}).items():
            if not (isinstance(value, str) and (name + value).isprintable()):
                raise ValueError(f"{type(self).__name__}: the header {name!r} must be one line of text")

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> Any:
        """Send the operation with this name. An error reply raises `ToolError`."""
        if name not in self._operations:
            return await super().call_tool(name, arguments)
        base, headers, operations = self._base(), self.headers or {}, self._operations
        routes = chain((each.route for each in operations.values()), self._other_routes)
        request = request_for(operations[name], arguments, base, headers, routes)
        reply = await send(request, timeout=self.request_timeout, max_bytes=self.max_reply_bytes)
        return result_of(reply, request.url.path, _secrets(base, headers))

    def _base(self) -> URL:
        base = URL(str(self.base_url))
        if base.scheme not in ("http", "https") or not base.host:
            raise ValueError(f"{type(self).__name__}.base_url must start with http:// or https:// and a host")
        return base


def operation(name: str, route: str, **request: Any) -> Callable[[_Method], _Method]:
    """Make a method send its arguments to `route`. The keywords say which goes where, and how."""

    def decorate(method: _Method) -> _Method:
        setattr(method, _MARK, (name, Operation(route, **request)))
        return forwarded(name)(method)

    return decorate


def _secrets(base: URL, headers: Mapping[str, str]) -> list[str]:
    """What an error reply might repeat: each value, the token after `Bearer`, and each cookie."""
    values = [*headers.values(), *base.query.values(), base.password or ""]
    words = [word.strip(";") for value in values for word in value.split()[-1:] + value.split("; ")]
    return [*values, *words, *(word.partition("=")[2] for word in words)]
