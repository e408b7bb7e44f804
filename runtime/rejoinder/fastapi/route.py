"""What every route of the router shares: a limit on bodies, and errors that show no internals."""

import logging
from codecs import BOM_UTF8
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeAlias

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic_core import ValidationError, from_json
from starlette.exceptions import HTTPException as StarletteException
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from rejoinder_compiler.values.api import rule_of

from .._types.errors import CheckpointError, ResumeError
from ..store import RunNotFound, StoreUnavailable
from .background import BackgroundRequests, is_preferred

Location: TypeAlias = tuple[str | int, ...]

MOST_PROBLEMS = 20

log = logging.getLogger("rejoinder")


class _Invalid(RequestValidationError):
    """Problems whose messages are safe as they are."""


def invalid(where: Location, kind: str, message: str) -> RequestValidationError:
    return _Invalid([{"loc": where, "msg": message, "type": kind}])


def invalid_value(where: Location, error: ValidationError) -> RequestValidationError:
    return _without_values(error.errors(include_url=False), where)


def _without_values(problems: Sequence[Any], where: Location = ()) -> RequestValidationError:
    """FastAPI would repeat the input, which may be a secret, a megabyte long, or not encodable at all."""
    return _Invalid(
        [
            {
                "loc": (*where, *(step[:80] if isinstance(step, str) else step for step in each["loc"])),
                "msg": _rule(each),
                "type": each["type"],
            }
            for each in problems[:MOST_PROBLEMS]
        ]
    )


def _rule(problem: Any) -> str:
    if problem["type"] == "union_tag_invalid" and (context := problem.get("ctx")):
        return f"{context['discriminator']} should be one of {context['expected_tags']}"
    return rule_of(problem, quoting=False)


def is_handled(error: Exception, request: Request) -> bool:
    """Whether the application has an answer of its own for this error."""
    handlers = getattr(request.scope.get("app"), "exception_handlers", {})
    is_http = isinstance(error, StarletteException | RequestValidationError)
    return is_http or any(cls in handlers for cls in type(error).__mro__)


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise HTTPException(413, f"The body is larger than the limit of {max_bytes:,} bytes.")


class _JsonRequest(Request):
    """A request with a limit on its body, whose JSON is read strictly."""

    def __init__(self, original: Request, max_bytes: int) -> None:
        received = 0

        async def receive() -> Message:  # as a method it would make a cycle, which outlives the request
            nonlocal received
            message = await original.receive()
            received += len(message.get("body", b""))
            _check_size(received, max_bytes)
            return message

        super().__init__(original.scope, receive)
        self._max_bytes = max_bytes
        self._data: Any = None

    async def read(self) -> None:
        declared = self.headers.get("content-length", "")
        _check_size(int(declared) if declared.isdecimal() and len(declared) < 30 else 0, self._max_bytes)
        body = await self.body()
        # A page on another site can post other types with the user's cookies, and without asking.
        media_type = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type != "application/json" and not media_type.endswith("+json"):
            raise invalid(("header", "content-type"), "content_type", "The body must be application/json")
        try:
            # Unlike `json.loads`, this refuses what could not be stored: NaN, half a character, deep nesting.
            self._data = from_json(body.removeprefix(BOM_UTF8), allow_inf_nan=False)
        except ValueError as error:
            raise invalid(("body",), "json_invalid", f"The body is not JSON: {error}") from None

    async def json(self) -> Any:
        return self._data


def route_class(max_body_bytes: int, background: BackgroundRequests) -> type[APIRoute]:
    class AgentRoute(APIRoute):
        async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
            handling = super().handle(scope, receive, send)
            await (background.until_answered(scope, handling) if is_preferred(scope) else handling)

        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guarded(original: Request) -> Response:
                request = _JsonRequest(original, max_body_bytes)
                try:
                    if self.body_field:
                        await request.read()
                    return await handle(request)
                except Exception as error:
                    if public := _public_error(error, request):
                        raise public from None
                    raise

            return guarded

    return AgentRoute


def _public_error(error: Exception, request: Request) -> Exception | None:
    match error:
        case _Invalid():
            return None
        case RequestValidationError():
            return _without_values(error.errors())
        case ClientDisconnect():
            return HTTPException(400, "The body was cut off.")
        case RunNotFound():
            return HTTPException(404, str(error))
        case ResumeError():
            return HTTPException(409, str(error))
        case CheckpointError():
            log.error("a stored run cannot be read: %s", error)
            return HTTPException(409, "The stored run no longer fits this agent. Start a new run.")
        case StoreUnavailable():
            log.error("%s", error)
            return HTTPException(503, "The run store is unavailable. Try again.", {"Retry-After": "1"})
    if is_handled(error, request):
        return None
    log.error("%s %s failed", request.method, request.scope["route"].path, exc_info=error)
    return HTTPException(500, "The server failed with an internal error, which was logged.")
