"""The routes."""

from functools import partial
from typing import Annotated, Any

from ag_ui.core import RunAgentInput
from fastapi import APIRouter, Request, Response

from rejoinder_compiler.api import compiled

from .._declare.agent import BaseAgent
from .._types.records import Decision
from ..store import DEFAULT_URL, HeldRun, RunStore, StoredRun
from . import ag_ui
from .access import Access, Dependency, class_given_by
from .bodies import ResumeBody, bodies_of
from .decisions import Pause
from .route import route_class
from .statuses import json_response, outcomes_and_refusals, refusals, status_of
from .streams import EventStream, RunEvents, TypedEvents

MAX_BODY_BYTES = 1024 * 1024


def agent_router(
    agent: BaseAgent[Any, Any] | Dependency,
    *,
    store: str | RunStore = DEFAULT_URL,
    owner: Dependency | None = None,
    approver: Dependency | None = None,
    max_body_bytes: int = MAX_BODY_BYTES,
) -> APIRouter:
    """Routes that start, stream, read and resume an agent's runs.

    Args:
        agent: An instance, or a dependency whose return annotation is the agent's class. If it depends
            on `owner`, it gets the run's owner also when someone else resumes the run.
        store: Where runs are kept: `sqlite:///PATH`, `postgresql://...` or a `RunStore`.
        owner: A dependency that gives the caller's id. Another owner's run is a 404.
        approver: A dependency that admits a caller by returning a true value. Those it admits may read and
            resume any paused run. Without it nobody can resume.
        max_body_bytes: A larger body gets 413.
    """
    cls = type(agent) if isinstance(agent, BaseAgent) else class_given_by(agent)
    declared = compiled(cls)
    bodies = bodies_of(declared)
    runs = store if isinstance(store, RunStore) else RunStore(store)
    access = Access(agent, owner, approver)

    async def start(body: Any, agent: Any, owner: Any) -> HeldRun:
        return await runs.start(
            agent,
            body.input,
            previous_run_id=body.previous_run_id,
            owner=owner,
            keep_owner=access.acts_for_owner,
            agent_class=cls,
        )

    async def take(request: Request, run: StoredRun, decisions: list[Decision], agent: Any) -> HeldRun:
        if agent is None:
            agent = await access.agent_for(request, run.owner)
        return await runs.take(agent, run, decisions)

    async def resume(request: Request, run_id: str, body: ResumeBody, agent: Any) -> HeldRun:
        run = await runs.get(cls, run_id)
        return await take(request, run, Pause(run.pause).decide_all(body.decisions), agent)

    async def finish(held: HeldRun, response: Response) -> Response:
        outcome = await held.finish()
        return _keep_headers(response, json_response(outcome, status_of(outcome)))

    def stream(held: HeldRun, response: Response, projection: Any = None) -> Response:
        return _keep_headers(response, RunEvents(held, projection or TypedEvents()))

    start_body: Any = bodies.start
    router = APIRouter(route_class=route_class(max_body_bytes))
    as_json: dict[str, Any] = {
        "response_model": declared.models.outcomes[0],
        "response_description": "The run completed.",
        "responses": outcomes_and_refusals(declared.models),
    }
    as_events: dict[str, Any] = {
        "response_class": EventStream,
        "response_model": bodies.server_sent_event,
        "response_description": "The run's events, and then its outcome.",
        "responses": refusals(),
    }

    @router.post("/runs", **as_json)
    async def start_run(
        body: start_body,
        owner: Annotated[Any, access.owner],
        agent: Annotated[Any, access.agent],
        response: Response,
    ) -> Response:
        """Run the agent until it completes, pauses or fails."""
        return await finish(await start(body, agent, owner), response)

    @router.post("/runs/stream", **as_events)
    async def stream_run(
        body: start_body,
        owner: Annotated[Any, access.owner],
        agent: Annotated[Any, access.agent],
        response: Response,
    ) -> Response:
        """Run the agent, with server-sent events. A disconnect cancels the run."""
        return stream(await start(body, agent, owner), response)

    @router.post("/runs/{run_id}/resume", dependencies=[access.admission], **as_json)
    async def resume_run(
        run_id: str,
        body: ResumeBody,
        request: Request,
        agent: Annotated[Any, access.ownerless_agent],
        response: Response,
    ) -> Response:
        """Decide on pending calls, and go on. One request takes a pause; any other gets 409."""
        return await finish(await resume(request, run_id, body, agent), response)

    @router.post("/runs/{run_id}/resume/stream", dependencies=[access.admission], **as_events)
    async def stream_resumed_run(
        run_id: str,
        body: ResumeBody,
        request: Request,
        agent: Annotated[Any, access.ownerless_agent],
        response: Response,
    ) -> Response:
        """Resume, with server-sent events. A disconnect cancels the run."""
        return stream(await resume(request, run_id, body, agent), response)

    async def get_run(run_id: str, request: Request, response: Response) -> Response:
        """The run's outcome, or that it is still running."""
        run = await access.readable(request, partial(runs.get, cls, run_id))
        ids = {"agent": declared.ir.name, "run_id": run.run_id, "session_id": run.session_id}
        body = bodies.running(status="running", **ids) if run.status == "running" else run.outcome
        return _keep_headers(response, json_response(body))

    async def run_ag_ui(
        body: RunAgentInput,
        request: Request,
        agent: Annotated[Any, access.ownerless_agent],
        response: Response,
    ) -> Response:
        """Start or resume a run for an AG-UI front end."""
        paused = None
        if body.resume:
            run_id = ag_ui.interrupted_run(body.resume)
            # An approver that takes `run_id` would otherwise get it from the query, which the client chooses.
            request.scope["path_params"] = {**request.path_params, "run_id": run_id}
            await access.admit(request)
            run = await runs.get(cls, run_id)
            paused = run.pause
            held = await take(request, run, [*ag_ui.decisions_of(body.resume, paused)], agent)
        else:
            owner = await access.identify(request)
            if agent is None:
                agent = await access.agent_for(request, owner)
            held = await start(ag_ui.start_of(body, bodies), agent, owner)
        return stream(held, response, ag_ui.AgUiEvents(body, held.run_id, paused))

    def add_for_owner_or_approver(path: str, endpoint: Any, method: str, **documented: Any) -> None:
        # The first route answers. The second is never reached: it shows OpenAPI what `owner` asks for.
        router.add_api_route(path, endpoint, methods=[method], include_in_schema=False)
        router.add_api_route(path, endpoint, methods=[method], dependencies=[access.owner], **documented)

    add_for_owner_or_approver(
        "/runs/{run_id}",
        get_run,
        "GET",
        response_model=bodies.any_run,
        response_description="The run, whatever its status.",
        responses=refusals(has_body=False),
    )
    add_for_owner_or_approver(
        "/ag-ui",
        run_ag_ui,
        "POST",
        response_class=EventStream,
        response_description="AG-UI events.",
        responses=refusals(),
    )
    return router


def _keep_headers(of_dependencies: Response, response: Response) -> Response:
    """FastAPI drops the cookies that dependencies set when an endpoint makes its own response."""
    response.raw_headers += of_dependencies.headers.raw
    return response
