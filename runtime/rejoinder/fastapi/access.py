"""The developer's dependencies: which agent runs, whose run it is, and who may decide."""

import inspect
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeAlias, get_args, get_origin, get_type_hints

from fastapi import Depends, params
from typing_extensions import Format, get_annotations

from rejoinder_compiler.api import compiled

from .._declare.agent import BaseAgent
from ..store import RunStore
from .solving import Declared

Dependency: TypeAlias = Callable[..., Any] | params.Depends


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


class Access:
    """What one router was given."""

    def __init__(
        self,
        agent: BaseAgent[Any, Any] | Dependency,
        runs: RunStore,
        owner: Dependency | None,
        approver: Dependency | None,
        name: str | None,
    ) -> None:
        self.agent_class = type(agent) if isinstance(agent, BaseAgent) else class_given_by(agent)
        self.agent_name = compiled(self.agent_class).ir.name
        self.runs = runs
        self.name = name
        self.owner = Declared(constant(None) if owner is None else depends(owner, "owner"))
        self.approver = None if approver is None else Declared(depends(approver, "approver"))
        made = constant(agent) if isinstance(agent, BaseAgent) else depends(agent, "agent")
        self.agent = Declared(made, self.owner.depends)
