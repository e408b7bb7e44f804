"""The routes."""

import inspect
from collections.abc import Callable, Collection
from functools import partial
from importlib import import_module
from typing import Annotated, Any, Final, Literal

from fastapi import APIRouter, BackgroundTasks, Depends, Header, Query, Request, Response

from rejoinder_compiler.api import compiled

from .._declare.agent import BaseAgent
from ..store import DEFAULT_URL, HeldRun, RunStore, StoredRun
from .access import Access, Dependency
from .answers import Answers, keep_headers
from .background import PREFER_HEADER, BackgroundRequests
from .bodies import ResumeBody, bodies_of
from .caller import Caller
from .chat import Chat
from .decisions import Pause, owners_right
from .listing import CURSOR, RunList, paused_runs
from .openapi import Schemas, operation_id
from .route import route_class
from .starting import KEY_HEADER, start
from .statuses import json_response, outcomes_and_refusals, refusals
from .streams import EventStream

MAX_BODY_BYTES = 1024 * 1024
CHAT_PROTOCOLS: Final = ("ag-ui", "ai-sdk")


def agent_router(
    agent: BaseAgent[Any, Any] | Dependency,
    *,
    store: str | RunStore = DEFAULT_URL,
    owner: Dependency | None = None,
    approver: Dependency | None = None,
    name: str | None = None,
    max_body_bytes: int = MAX_BODY_BYTES,
    chat: Collection[Literal["ag-ui", "ai-sdk"]] = CHAT_PROTOCOLS,
) -> APIRouter:
    """Routes that start, stream, read, list, resume and cancel an agent's runs.

    Args:
        agent: An instance, or a dependency whose return annotation is the agent's class. If it depends
            on `owner`, it gets the run's owner also when someone else resumes the run.
        store: Where runs are kept: `sqlite:///PATH`, `postgresql://...` or a `RunStore`.
        owner: A dependency that gives the caller's id. Another owner's run is a 404.
        approver: A dependency that admits a caller by returning a true value. Those it admits may read and
            decide any paused run of this router. Without it nobody can approve.
        name: What its runs belong to, in place of the path at which it is mounted.
        max_body_bytes: A larger body gets 413.
        chat: The protocols of chat front ends to serve, each at the path of its name.
    """
    if not set(chat) <= set(CHAT_PROTOCOLS):
        raise ValueError(f"agent_router's `chat` is a list of some of {CHAT_PROTOCOLS}, not {chat!r}")
    runs = store if isinstance(store, RunStore) else RunStore(store)
    access = Access(agent, runs, owner, approver, name)
    declared = compiled(access.agent_class)
    bodies = bodies_of(declared)
    answers = Answers(access, bodies)
    schemas = Schemas(declared)
    instance = agent if isinstance(agent, BaseAgent) else None
    background = BackgroundRequests()
    router = APIRouter(route_class=route_class(max_body_bytes, background), lifespan=background.lifespan)

    def caller_of(path: str) -> Any:
        async def caller(request: Request, response: Response, tasks: BackgroundTasks) -> Caller:
            return Caller(access, path, request, response, tasks)

        return Depends(caller)

    def route(method: str, path: str, **documented: Any) -> Callable[[Any], Any]:
        ids = partial(operation_id, path)
        return router.api_route(path, methods=[method], generate_unique_id_function=ids, **documented)

    def shared(method: str, path: str, solves: list[Any], **documented: Any) -> Callable[[Any], None]:
        """A route for owners and approvers alike, whose endpoint solves their dependencies."""

        def add(endpoint: Any) -> None:
            # The first route answers. The second is never reached: it shows OpenAPI what those ask for.
            route(method, path, name=documented.get("name"), include_in_schema=False)(endpoint)
            route(method, path, dependencies=solves, **documented)(endpoint)

        return add

    def without_constants(endpoint: Any) -> Any:
        """Solving a dependency takes time, so one that never changes is left to its default."""
        is_constant = {"owner": owner is None, "agent": instance is not None}
        parameters = inspect.signature(endpoint).parameters.values()
        endpoint.__signature__ = inspect.Signature([p for p in parameters if not is_constant.get(p.name)])
        return endpoint

    async def resume(caller: Caller, run_id: str, body: ResumeBody) -> HeldRun | StoredRun:
        run = await caller.to_decide(run_id, owners_right(body.decisions))
        decisions = Pause(run.pause).decide_all(body.decisions)
        return await runs.take(await caller.agent_for(run), run, decisions)

    start_body: Any = schemas.body(bodies.start)
    resume_body: Any = schemas.body(ResumeBody)
    any_run, run_list = schemas.of(bodies.any_run), schemas.of(RunList)
    of_owner = [access.owner.depends]
    of_resume = [(access.approver or access.owner).depends, access.agent.depends]
    as_json: dict[str, Any] = {
        "response_model": schemas.of(declared.models.outcomes[0]),
        "response_description": "The run completed.",
        "responses": outcomes_and_refusals(schemas, declared.models, bodies.running),
    }
    as_events: dict[str, Any] = {
        "response_class": EventStream,
        "response_model": schemas.of(bodies.stream_event),
        "response_description": "The data of each event. The last is the outcome, which has no `kind`.",
    }

    @route("POST", "/runs", **as_json, **_headers(KEY_HEADER, PREFER_HEADER))
    @without_constants
    async def start_run(
        body: start_body,
        request: Request,
        response: Response,
        tasks: BackgroundTasks,
        owner: Annotated[Any, access.owner.depends] = None,
        agent: Annotated[Any, access.agent.depends] = instance,
    ) -> Response:
        """Run the agent until it completes, pauses or fails."""
        caller = Caller(access, "/runs", request, response, tasks)
        return await answers.outcome(caller, await start(access, caller, body, agent, owner))

    @route("POST", "/runs/stream", **as_events, responses=refusals(), **_headers(KEY_HEADER))
    @without_constants
    async def stream_run(
        body: start_body,
        request: Request,
        response: Response,
        tasks: BackgroundTasks,
        owner: Annotated[Any, access.owner.depends] = None,
        agent: Annotated[Any, access.agent.depends] = instance,
    ) -> Response:
        """Run the agent, with server-sent events. A disconnect cancels it, once running tools finish."""
        caller = Caller(access, "/runs/stream", request, response, tasks)
        return answers.events(caller, await start(access, caller, body, agent, owner))

    @shared("POST", path := "/runs/{run_id}/resume", of_resume, **as_json, **_headers(PREFER_HEADER))
    async def resume_run(
        run_id: str, body: resume_body, caller: Annotated[Caller, caller_of(path)]
    ) -> Response:
        """Decide on pending calls, and go on. One request takes a pause; any other gets 409."""
        return await answers.outcome(caller, await resume(caller, run_id, body))

    @shared("POST", path := "/runs/{run_id}/resume/stream", of_resume, **as_events, responses=refusals())
    async def stream_resumed_run(
        run_id: str, body: resume_body, caller: Annotated[Caller, caller_of(path)]
    ) -> Response:
        """Resume, with server-sent events. A disconnect cancels the run, once running tools finish."""
        return answers.events(caller, await resume(caller, run_id, body))

    @shared("GET", path := "/runs/{run_id}", of_owner, **_json(any_run, "The run, whatever its status."))
    async def get_run(run_id: str, caller: Annotated[Caller, caller_of(path)]) -> Response:
        """The run's outcome, or that it is still running."""
        return answers.run(caller, await caller.reach(run_id))

    @shared("GET", path := "/runs/{run_id}/stream", of_owner, **as_events, responses=refusals(has_body=False))
    async def follow_run(
        run_id: str,
        caller: Annotated[Caller, caller_of(path)],
        last_event_id: Annotated[int, Header(ge=0, description="Only later events are sent.")] = 0,
    ) -> Response:
        """The run's steps so far, then those that follow, then its outcome. A disconnect changes nothing."""
        return answers.events(caller, await caller.reach(run_id), after=last_event_id)

    @shared("POST", path := "/runs/{run_id}/cancel", of_owner, **_json(any_run, "The run, now ended."))
    async def cancel_run(run_id: str, caller: Annotated[Caller, caller_of(path)]) -> Response:
        """End a run that is running or paused. Tools that are running are cut off."""
        run = await caller.reach(run_id, approver_while=("running", "paused"))
        return answers.run(caller, await runs.cancel(run))

    @shared(
        "GET", path := "/runs", of_owner if owner else of_resume[:1], **_json(run_list, "A page of runs.")
    )
    async def list_runs(
        caller: Annotated[Caller, caller_of(path)],
        status: Literal["paused"] = "paused",
        cursor: Annotated[str | None, Query(pattern=CURSOR, description="The last page's `next`.")] = None,
        limit: Annotated[int, Query(ge=1, le=500)] = 100,
    ) -> Response:
        """The caller's own paused runs, and for an approver those that it may decide."""
        return keep_headers(caller, json_response(await paused_runs(access, caller, cursor, limit)))

    def add_chat(path: str, module: str) -> None:
        protocol = import_module(f".{module}", __package__)  # one that is left out is never imported
        chat_body: Any = schemas.body(protocol.Body, protocol.EXAMPLE)

        @shared(
            "POST",
            path,
            [*of_owner, access.agent.depends],
            name=f"run_{module}",
            description=f"Start or resume a run for {protocol.FRONT_END}.",
            response_class=EventStream,
            response_description="The protocol's events.",
            responses=refusals(),
            **_headers(KEY_HEADER),
        )
        async def run_chat(body: chat_body, caller: Annotated[Caller, caller_of(path)]) -> Response:
            return await protocol.answer(Chat(access, bodies, answers, caller), body)  # type: ignore[no-any-return]

    for each in dict.fromkeys(chat):
        add_chat(f"/{each}", each.replace("-", "_"))
    return router


def _headers(*headers: dict[str, Any]) -> dict[str, Any]:
    return {"openapi_extra": {"parameters": [*headers]}}


def _json(model: Any, description: str) -> dict[str, Any]:
    return {
        "response_model": model,
        "response_description": description,
        "responses": refusals(has_body=False),
    }
