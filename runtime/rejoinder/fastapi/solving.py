"""Solves dependencies inside an endpoint, with FastAPI's own solver.

Declared on a route, a dependency's refusal would end the request, though a manager need not be a customer nor
a customer a manager. These share one cache, one response and one list of background tasks, as a route's do.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAlias

from fastapi import BackgroundTasks, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.dependencies.utils import get_dependant, solve_dependencies
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel

Function: TypeAlias = Callable[..., Any]


@dataclass
class Needs:
    """What a dependency takes from a request, at any depth."""

    dependant: Dependant
    inputs: set[str] = field(default_factory=set)
    """Such as `header x-user`, `query page` and `path run_id`."""
    takes_request: bool = False
    from_owner: set[Any] = field(default_factory=set)
    """The functions whose values come from `owner`, and `owner` itself. What that needs is left out."""
    from_run_id: set[Any] = field(default_factory=set)
    from_request: set[Any] = field(default_factory=set)
    """Those whose values come from the whole `Request`. One that yields is a resource, and not counted."""


class Declared:
    """One of the developer's dependencies."""

    def __init__(self, depends: Any, owner: Any = None) -> None:
        def give(value: Annotated[Any, depends]) -> None: ...

        self.depends = depends
        self._give = give
        self._owner = owner and owner.dependency
        self._needs: dict[str, Needs] = {}

    def needs(self, request: Request) -> Needs:
        # The path tells FastAPI which parameters come from it.
        path = "".join(f"/{{{name}}}" for name in request.path_params)
        if overrides := request.app.dependency_overrides:
            return self._find_needs(path, overrides)
        if path not in self._needs:
            self._needs[path] = self._find_needs(path, {})
        return self._needs[path]

    def _find_needs(self, path: str, overrides: dict[Any, Function]) -> Needs:
        needs = Needs(get_dependant(path=path, call=self._give))

        def visit(node: Dependant) -> None:
            if (function := node.call) == self._owner:
                needs.from_owner.add(function)
                return
            if function in overrides:
                node = get_dependant(path=path, call=overrides[function])
            inputs = {*_inputs_of(node)}
            needs.inputs |= inputs
            if "path run_id" in inputs:
                needs.from_run_id.add(function)
            if node.request_param_name or node.http_connection_param_name:
                needs.takes_request = True
                if not (inspect.isgeneratorfunction(node.call) or inspect.isasyncgenfunction(node.call)):
                    needs.from_request.add(function)
            for below in node.dependencies:
                visit(below)
                for functions in (needs.from_owner, needs.from_run_id, needs.from_request):
                    if below.call in functions:
                        functions.add(function)

        visit(needs.dependant)
        return needs


def _inputs_of(node: Dependant) -> Iterator[str]:
    places = {"header": node.header_params, "query": node.query_params, "cookie": node.cookie_params}
    for place, parameters in {**places, "path": node.path_params}.items():
        for parameter in parameters:
            names, model = [parameter.alias], parameter.field_info.annotation
            if isinstance(model, type) and issubclass(model, BaseModel):
                names = [each.alias or name for name, each in model.model_fields.items()]
            for name in names:
                yield f"{place} {name}"
                if place == "header":
                    yield f"header {name.lower().replace('_', '-')}"


@dataclass
class _Overrides:
    dependency_overrides: dict[Any, Function]


class Solver:
    def __init__(self, request: Request, response: Response, tasks: BackgroundTasks) -> None:
        self.request = request
        self.response = response
        self._tasks = tasks
        self._cache: dict[Any, Any] = {}

    def forget(self, functions: set[Any]) -> None:
        self._cache = {key: value for key, value in self._cache.items() if key[0] not in functions}

    async def solve(
        self, declared: Declared, request: Request | None = None, replaced: dict[Any, Function] | None = None
    ) -> Any:
        request = request or self.request
        solved = await solve_dependencies(
            request=request,
            dependant=declared.needs(request).dependant,
            response=self.response,
            background_tasks=self._tasks,
            dependency_overrides_provider=_Overrides(
                {**request.app.dependency_overrides, **(replaced or {})}
            ),
            dependency_cache=self._cache,
            async_exit_stack=AsyncExitStack(),  # a request brings its own
            embed_body_fields=False,
        )
        if solved.errors:
            raise RequestValidationError(solved.errors)
        return solved.values["value"]
