"""Which status says what, on the wire and in OpenAPI."""

from typing import Any

from fastapi import Response

from rejoinder_compiler.api import Models

from .bodies import InvalidRunRequest, RunProblem
from .openapi import Schemas

# Clients and proxies retry a 5xx, so what would only fail again is a 422.
_BY_FAILURE: dict[int, tuple[str, ...]] = {
    422: (
        *("refused", "filtered", "context_length", "blocked"),
        *("turn_limit", "link_depth", "token_limit", "cost_limit", "call_limit"),
    ),
    500: ("exception", "abandoned", "diverged"),
    503: ("rate_limit", "quota", "overloaded"),
    504: ("timeout", "model_timeout"),
}
_STATUS_OF = {kind: status for status, kinds in _BY_FAILURE.items() for kind in kinds}

_REFUSALS = {
    400: "The body was cut off.",
    401: "A dependency does not know the caller.",
    403: "The caller is not allowed.",
    404: "There is no such run, or it has another owner.",
    409: "The run is not in a state that allows this.",
    413: "The body is too large.",
    422: "The request is malformed.",
    500: "An internal error.",
    503: "The run store is unavailable.",
}
_FAILURES = {
    409: "Another request cancelled the run.",
    422: "The model or a hook refused, or the run reached a limit.",
    500: "The run failed on the server.",
    502: "The model could not be reached, or gave no usable answer.",
    503: "The model is overloaded or over its quota.",
    504: "The run or the model timed out.",
}


def status_of(outcome: Any) -> int:
    if outcome.status == "failed":
        return _STATUS_OF.get(outcome.failure.kind, 502)
    return {"paused": 202, "cancelled": 409}.get(outcome.status, 200)


def json_response(body: Any, status: int = 200) -> Response:
    """Of a model, or of its JSON."""
    content = body if isinstance(body, str) else body.model_dump_json(by_alias=True)
    return Response(content, status, {"Cache-Control": "no-store"}, "application/json")


def _problem(status: int) -> Any:
    return InvalidRunRequest if status == 422 else RunProblem


def refusals(*, has_body: bool = True) -> dict[int | str, dict[str, Any]]:
    """As references: FastAPI would put a model under the route's own media type, even a stream's."""
    return {
        status: {
            "description": description,
            "content": {
                "application/json": {
                    "schema": {"$ref": f"#/components/schemas/Rejoinder{_problem(status).__name__}"}
                }
            },
        }
        for status, description in _REFUSALS.items()
        if has_body or status not in (400, 413)
    }


def outcomes_and_refusals(schemas: Schemas, models: Models, running: Any) -> dict[int | str, dict[str, Any]]:
    _, paused, failed, cancelled = models.outcomes
    responses: dict[int | str, dict[str, Any]] = {
        202: {
            "model": paused | running,
            "description": "The run waits for decisions, or goes on in the background.",
        }
    }
    for status in sorted({*_REFUSALS, *_FAILURES}):
        ended = cancelled if status == 409 else failed
        if status not in _FAILURES:
            responses[status] = {"model": _problem(status), "description": _REFUSALS[status]}
        elif status not in _REFUSALS:
            responses[status] = {"model": ended, "description": _FAILURES[status]}
        else:
            either = f"{_FAILURES[status]} Or, with `detail`: {_REFUSALS[status].lower()}"
            responses[status] = {"model": ended | _problem(status), "description": either}
    return {status: each | {"model": schemas.of(each["model"])} for status, each in responses.items()}
