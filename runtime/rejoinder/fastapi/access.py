"""The developer's dependencies: which agent runs, whose run it is, and who may decide."""

import inspect
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, TypeAlias, get_args, get_origin, get_type_hints

from fastapi import Depends, HTTPException, Request, Response, params
from fastapi.routing import APIRoute
from typing_extensions import Format, get_annotations

from .._declare.agent import BaseAgent
from ..store import Owner, RunNotFound, StoredRun
from .route import ASKING_APPROVER, REFUSED, is_handled

Dependency: TypeAlias = Callable[..., Any] | params.Depends

log = logging.getLogger("rejoinder")


def depends(dependency: Dependency, argument: str) -> Any:
    if isinstance(dependency, params.Depends):
        return dependency
    if not callable(dependency):
        raise TypeError(
            f"agent_router's `{argument}` is worked out for each request: "
            f"pass a function that returns it, not a {type(dependency).__name__}"
        )
    return Depends(dependency)


def constant(value: Any) -> Any:
    async def give() -> Any:
        return value

    return Depends(give)


def class_given_by(dependency: Dependency) -> type[BaseAgent[Any, Any]]:
    """The routes' schemas are needed before any request, so the class is read from the annotation."""
    function: Any = dependency.dependency if isinstance(dependency, params.Depends) else dependency
    if isinstance(function, type):
        raise TypeError(f"pass an instance, `{function.__name__}(...)`, or a function that returns one")
    while isinstance(function, partial):
        function = function.func
    function = inspect.unwrap(function)
    function = function if inspect.isroutine(function) else type(function).__call__
    function = getattr(function, "__func__", function)
    hint = _return_type(function) if inspect.isfunction(function) else None
    if get_origin(hint) and get_origin(hint).__module__ == "collections.abc":  # a dependency that yields
        hint = get_args(hint)[0]
    if isinstance(hint, type) and BaseAgent in hint.__mro__[1:]:
        return hint
    raise TypeError(
        "`agent` must be an agent, or a dependency that names the agent's class as its return type: "
        "`def get_agent() -> Support`"
    )


def _return_type(function: Any) -> Any:
    # Only this hint is resolved: a parameter's may be visible to a type checker alone.
    written = get_annotations(function, format=Format.FORWARDREF).get("return")
    returns = SimpleNamespace(__annotations__={"return": written})
    try:
        return get_type_hints(returns, function.__globals__, inspect.getclosurevars(function).nonlocals)[
            "return"
        ]
    except NameError as error:
        raise TypeError(
            f"the return type of `{function.__name__}` gives the routes their schemas, but {error}: "
            "import or define it at the top level of that module"
        ) from None


def _admission(approver: Dependency | None) -> Any:
    """A dependency that raises unless the approver admits the caller."""

    async def nobody() -> None:
        raise HTTPException(403, "This server has no approver, so nobody can resume a run over HTTP.")

    if approver is None:
        return Depends(nobody)

    async def ask(request: Request) -> None:
        request.scope[ASKING_APPROVER] = True

    async def admit(
        request: Request,
        _: Annotated[None, Depends(ask)],
        is_admitted: Annotated[Any, depends(approver, "approver")],
    ) -> None:
        del request.scope[ASKING_APPROVER]
        if inspect.isawaitable(is_admitted):  # which is true, whatever it would answer
            raise TypeError("the approver returned something that must be awaited: make it an `async def`")
        if is_admitted is None:  # a dependency that only raises would refuse everyone, with no hint of why
            log.warning("the approver returned None, which refuses the caller; to admit one, return True")
        if not is_admitted:
            raise HTTPException(403, REFUSED)

    return Depends(admit)


class _OnDemand:
    """Solves a dependency inside an endpoint. Declared on the route, its refusal would end the request."""

    def __init__(self, dependency: Any, replaced: dict[Any, Any] | None = None) -> None:
        async def solve(request: Request, value: Annotated[Any, dependency]) -> Response:
            request.scope["rejoinder.solved"] = value
            return Response()

        self._solve = solve
        self._replaced = replaced or {}
        self._handlers: dict[tuple[Any, str], Callable[[Request], Any]] = {}

    async def __call__(self, request: Request) -> Any:
        # The path tells FastAPI which parameters come from it, and the app has the overrides.
        key = app, path = request.app, "".join(f"/{{{name}}}" for name in request.path_params) or "/"
        if key not in self._handlers:
            route = APIRoute(path, self._solve, dependency_overrides_provider=_Overrides(app, self._replaced))
            self._handlers[key] = route.get_route_handler()
        await self._handlers[key](request)
        return request.scope.pop("rejoinder.solved")

    def uses(self, dependency: Any) -> bool:
        def within(dependant: Any) -> bool:
            return dependant.call == dependency.dependency or any(map(within, dependant.dependencies))

        return within(APIRoute("/", self._solve).dependant)


@dataclass
class _Overrides:
    app: Any
    replaced: dict[Any, Any]

    @property
    def dependency_overrides(self) -> dict[Any, Any]:
        return {**self.app.dependency_overrides, **self.replaced}


async def _owner_of_run(request: Request) -> Any:
    return request.scope["rejoinder.owner"]


class Access:
    def __init__(
        self, agent: BaseAgent[Any, Any] | Dependency, owner: Dependency | None, approver: Dependency | None
    ) -> None:
        self.agent = constant(agent) if isinstance(agent, BaseAgent) else depends(agent, "agent")
        self.owner = constant(None) if owner is None else depends(owner, "owner")
        self.admission = _admission(approver)
        self.identify = _OnDemand(self.owner)
        self.admit = _OnDemand(self.admission)
        self._make_agent = _OnDemand(self.agent, {self.owner.dependency: _owner_of_run})
        self.acts_for_owner = self._make_agent.uses(self.owner)
        self.ownerless_agent = constant(None) if self.acts_for_owner else self.agent
        """The agent, or `None` if it is made from `owner`, and so must wait for `agent_for`."""

    async def agent_for(self, request: Request, owner: Owner) -> Any:
        """The agent of a run's owner, whoever calls. Otherwise an approved refund would go to the manager."""
        request.scope["rejoinder.owner"] = owner
        return await self._make_agent(request)

    async def readable(self, request: Request, read: Callable[[], Awaitable[StoredRun]]) -> StoredRun:
        """The run, for its owner, or for an approver while it is paused."""
        refusal: Exception | None = None
        try:
            owner = await self.identify(request)
        except Exception as error:  # a manager need not be a customer
            refusal = error
        with suppress(RunNotFound):
            run = await read()
            if not refusal and run.belongs_to(owner):
                return run
            if run.status == "paused" and await self._admits(request):
                return run
        raise refusal or RunNotFound

    async def _admits(self, request: Request) -> bool:
        try:
            await self.admit(request)
        except Exception as error:
            request.scope.pop(ASKING_APPROVER, None)
            if not is_handled(error, request):
                log.warning("the approver raised, which refuses the caller", exc_info=error)
            return False
        return True
