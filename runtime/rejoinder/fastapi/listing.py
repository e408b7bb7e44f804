"""The list of paused runs."""

from typing import Literal

from fastapi import HTTPException
from pydantic import BaseModel, Field

from ..store import owners
from .access import Access
from .acting import is_other_tenant
from .caller import Caller

CURSOR = r"^[0-9]{1,12}\.[0-9]{1,20}-[0-9a-f]{8}$"
MOST_ASKED_ABOUT = 500
"""How many runs one request puts to an approver that decides run by run."""


class ListedRun(BaseModel):
    """A run that waits for decisions. Read it for its pending calls."""

    status: Literal["paused"]
    run_id: str
    session_id: str


class RunList(BaseModel):
    """A page of runs, with the one that has waited longest first."""

    runs: list[ListedRun]
    next: str | None = Field(description="The `cursor` of the next page, or null if this is the last.")


async def paused_runs(access: Access, caller: Caller, cursor: str | None, limit: int) -> RunList:
    is_owner = await caller.has_id()
    own = owners.key(await caller.owner()) if is_owner else None
    run_by_run = caller.is_admitted_run_by_run()
    only = {} if run_by_run or await caller.is_admitted() else {"owner": own}
    if only and not is_owner:
        await caller.owner()
        raise HTTPException(403, "Only an approver, or an owner who is signed in, may list runs.")
    time, _, tie = (cursor or "-1.0-").rpartition("-")
    most = MOST_ASKED_ABOUT if run_by_run else limit
    rows = await access.runs.paused(access.agent_name, caller.router, (float(time), tie), most + 1, **only)
    listed, last, inputs = [], None, caller.inputs
    for last in rows[:most]:
        if is_other_tenant(last.request_inputs, inputs):
            continue
        if not run_by_run or (is_owner and last.owner == own) or await caller.is_admitted(last.run_id):
            listed.append(ListedRun(status="paused", run_id=last.run_id, session_id=last.session_id))
            if len(listed) == limit:
                break
    is_last = last is None or last is rows[-1]
    return RunList(runs=listed, next=None if is_last else f"{last.updated_at:.9f}-{last.tie}")  # type: ignore[union-attr]
