"""One request's caller: who it is, which runs it may reach, and what it may decide."""

import inspect
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fastapi import BackgroundTasks, HTTPException, Request, Response

from ..store import Owner, RunNotFound, StoredRun
from . import acting, identity
from .access import Access
from .route import is_handled
from .solving import Solver

_REFUSED = "You may not decide on this run."
_NO_APPROVER = "This server has no approver, so only what a run's owner may do can be done over HTTP."

log = logging.getLogger("rejoinder")


class Caller:
    def __init__(
        self, access: Access, path: str, request: Request, response: Response, tasks: BackgroundTasks
    ) -> None:
        """`path` is the route's own, without the router's prefix."""
        self.request = request
        self.response = response
        self.solver = Solver(request, response, tasks)
        self._access = access
        self._was_asked = False
        self._owner: Owner = None
        self._unknown: Exception | None = None
        mount = request.scope["path"].rsplit("/", path.count("/"))[0]
        # A proxy's prefix is no part of where the router is mounted.
        place = mount.removeprefix(request.scope.get("app_root_path", request.scope.get("root_path", "")))
        tenant = {name: str(value) for name, value in request.path_params.items() if name != "run_id"}
        self.router = json.dumps([place if access.name is None else access.name, tenant], sort_keys=True)

    @property
    def inputs(self) -> dict[str, str]:
        """What its agent would be made from, as a run notes it."""
        return acting.noted_inputs(self.request, self._access.agent.needs(self.request))

    async def owner(self) -> Owner:
        """Raises what the `owner` dependency does."""
        if not await self.is_known():
            raise self._unknown  # type: ignore[misc]
        return self._owner

    async def is_known(self) -> bool:
        if not self._was_asked:
            self._was_asked = True
            try:
                self._owner = await self.solver.solve(self._access.owner)
            except Exception as error:  # a manager need not be a customer
                self._unknown = error
        return self._unknown is None

    async def has_id(self) -> bool:
        """Callers without one cannot be told apart: each owns whatever run it knows the id of."""
        return await self.is_known() and self._owner is not None

    async def owns(self, run: StoredRun) -> bool:
        return await self.is_known() and run.belongs_to(await self.owner())

    async def admit(self, run_id: str | None = None) -> None:
        """Raises unless the approver admits the caller."""
        if (approver := self._access.approver) is None:
            raise HTTPException(403, _NO_APPROVER)
        if (
            run_id
        ):  # otherwise an approver that takes it would get it from the query, which the client chooses
            self.request.scope["path_params"] = {**self.request.path_params, "run_id": run_id}
            self.solver.forget(approver.needs(self.request).from_run_id)
        try:
            is_admitted = await self.solver.solve(approver)
        except Exception as error:
            if is_handled(error, self.request):
                raise
            log.warning("the approver raised, which refuses the caller", exc_info=error)
            is_admitted = False
        if inspect.isawaitable(is_admitted):  # which is true, whatever it would answer
            raise TypeError("the approver returned something that must be awaited: make it an `async def`")
        if is_admitted is None:  # a dependency that only raises would refuse everyone, with no hint of why
            log.warning("the approver returned None, which refuses the caller; to admit one, return True")
        if not is_admitted:
            raise HTTPException(403, _REFUSED)

    async def is_admitted(self, run_id: str | None = None) -> bool:
        try:
            await self.admit(run_id)
        except Exception as error:
            if not is_handled(error, self.request):
                raise
            return False
        return True

    def is_admitted_run_by_run(self) -> bool:
        self.request.scope["path_params"] = {**self.request.path_params, "run_id": ""}
        return bool(self._access.approver and self._access.approver.needs(self.request).from_run_id)

    async def reach(self, run_id: str, *, approver_while: tuple[str, ...] = ("paused",)) -> StoredRun:
        """The run, for its owner, or for an approver while it has one of these statuses."""
        with suppress(RunNotFound):
            run = await self._find(run_id)
            may = await self.owns(run) or (run.status in approver_while and await self.is_admitted())
            if may and not acting.is_other_tenant(run.origin.request_inputs, self.inputs):
                return run
        await self.owner()
        raise RunNotFound

    async def to_decide(self, run_id: str, owner_may: Callable[[StoredRun], bool] | None) -> StoredRun:
        """The run, for an approver, or for its owner if the decisions are the owner's to make."""
        if owner_may:
            with suppress(RunNotFound):
                run = await self._find(run_id)
                if await self.owns(run) and owner_may(run):
                    return run
        try:
            await self.admit(run_id)
        except HTTPException as refusal:
            # An owner whose sign-in has lapsed should hear of that.
            raise (self._unknown if isinstance(self._unknown, HTTPException) else refusal) from None
        return await self._find(run_id)

    async def agent_for(self, run: StoredRun) -> Any:
        access = self._access
        needs = access.agent.needs(self.request)
        reads_caller = bool(needs.inputs or needs.takes_request or identity.variables())
        is_owner = reads_caller and await self.has_id() and await self.owns(run)
        return await acting.agent_for(run, self.solver, access.agent, access.owner, is_owner)

    async def _find(self, run_id: str) -> StoredRun:
        run = await self._access.runs.get(self._access.agent_class, run_id, with_history=False)
        if not run.origin.allows(self.router):
            raise RunNotFound
        return run
