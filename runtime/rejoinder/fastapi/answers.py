"""The answer to a request about a run, which is either this worker's to drive or in the store."""

from fastapi import Response

from ..store import HeldRun, StoredRun
from .access import Access
from .background import AnswerThenRun, is_preferred
from .bodies import Bodies
from .caller import Caller
from .statuses import json_response, status_of
from .streams import FollowedEvents, Projection, RunEvents, TypedEvents


class Answers:
    def __init__(self, access: Access, bodies: Bodies) -> None:
        self._access = access
        self._bodies = bodies

    async def outcome(self, caller: Caller, run: HeldRun | StoredRun) -> Response:
        """Once the run pauses or ends, unless the caller prefers not to wait."""
        runs, waits = self._access.runs, not is_preferred(caller.request.scope)
        if isinstance(run, HeldRun):
            if waits:
                status = status_of(await run.finish())
                return keep_headers(caller, json_response(run.outcome_json, status))
            return AnswerThenRun(self._accepted(caller, run), run)
        while run.status == "running":
            if not waits:
                return self._accepted(caller, run)
            await runs.wait(run.run_id)
            run = await runs.get(run.agent_class, run.run_id, with_history=False)
        outcome = run.public_outcome
        return keep_headers(caller, json_response(outcome, status_of(outcome)))

    def run(self, caller: Caller, run: StoredRun) -> Response:
        body = self._running(run) if run.status == "running" else run.public_outcome
        return keep_headers(caller, json_response(body))

    def events(
        self, caller: Caller, run: HeldRun | StoredRun, projection: Projection | None = None, after: int = 0
    ) -> Response:
        projection = projection or TypedEvents()
        if isinstance(run, HeldRun):
            return keep_headers(caller, RunEvents(run, projection))
        if run.status != "running":
            _ = (
                run.public_outcome
            )  # if it cannot be read, that is said while there is a status to say it with
        return keep_headers(caller, FollowedEvents(self._access.runs.follow(run), projection, after))

    def _running(self, run: HeldRun | StoredRun) -> object:
        ids = {"run_id": run.run_id, "session_id": run.session_id}
        return self._bodies.running(status="running", agent=self._access.agent_name, **ids)

    def _accepted(self, caller: Caller, run: HeldRun | StoredRun) -> Response:
        response = json_response(self._running(run), 202)
        response.headers["Preference-Applied"] = "respond-async"
        return keep_headers(caller, response)


def keep_headers(caller: Caller, response: Response) -> Response:
    """FastAPI drops the cookies that dependencies set when an endpoint makes its own response."""
    response.raw_headers += caller.response.headers.raw
    return response
