"""Makes the agent that a run goes on with: for the user and tenant that it began with, or not at all.

The resuming request may be an approver's. So the agent's dependencies get the run's owner in place of the
caller, and may read of the request only what is the same as when the run began, which is known by its hashes.
"""

import hashlib
import json
import logging
import re
from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from fastapi import Depends, HTTPException, Request
from starlette.datastructures import Headers

from ..store import RunConflict, StoredRun, owners
from . import identity
from .access import constant
from .solving import Declared, Needs, Solver

_CREDENTIALS = {"header authorization", "header cookie"}
_SAYS_NOTHING_OF_THE_CALLER = re.compile(
    r"path .*|header (accept(-.+)?|content-.+|user-agent|prefer|idempotency-key|traceparent|tracestate"
    r"|baggage|(x-)?(request|correlation|trace)-id|x-forwarded-(for|proto)|x-real-ip)"
)
# Where middleware leaves the caller: in the scope, and by custom in its `state`.
_SCOPE_OF_THE_CALLER = ("user", "auth", "session")
_STATE_OF_THE_CALLER = re.compile(
    "user|auth|principal|claims|identity|token|account|customer|tenant|org", re.I
)

log = logging.getLogger("rejoinder")


def hashed_inputs(request: Request, needs: Needs) -> dict[str, str]:
    """Of all that these dependencies could read."""
    if not (needs.inputs or needs.takes_request):
        return {}
    values: dict[str, list[str]] = {name: [] for name in needs.inputs}
    places = {"header": request.headers.items(), "query": request.query_params.multi_items()}
    for place, items in {**places, "cookie": [*request.cookies.items()]}.items():
        for name, value in items:
            if needs.takes_request or f"{place} {name}" in values:
                values.setdefault(f"{place} {name}", []).append(value)
    return {
        name: _hash(name, value)
        for name, value in values.items()
        if not _SAYS_NOTHING_OF_THE_CALLER.fullmatch(name)
    }


def noted_inputs(request: Request, needs: Needs) -> dict[str, str]:
    """What a run keeps of the request that began it. An id in a context variable is kept, to be set again."""
    values = {name: variable.get() for name, variable in identity.variables().items()}
    ids = {name: owners.dump(value) if identity.is_id(value) else "" for name, value in values.items()}
    return hashed_inputs(request, needs) | ids


def tenant_of(inputs: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in inputs.items() if identity.names_a_tenant(name)}


def is_other_tenant(noted: str | None, now: dict[str, str], *, if_unnamed: bool = False) -> bool:
    """`if_unnamed` is the answer for a request that leaves out the tenant which its agent is made from."""
    return any(
        name in now and now[name] != value and (if_unnamed or now[name] != _hash(name, []))
        for name, value in tenant_of(json.loads(noted or "{}")).items()
    )


def is_other_caller(noted: str | None, now: dict[str, str], needs: Needs) -> bool:
    """For want of an `owner`, by the credentials and all else that the agent is known to be made from."""
    then = json.loads(noted or "{}")
    names = {*needs.inputs, "header authorization", *identity.variables()}
    return any(then[name] != now.get(name) for name in names if name in then)


def _hash(name: str, values: list[str]) -> str:
    return hashlib.sha256(json.dumps([name, values]).encode()).hexdigest()[:16]


async def agent_for(run: StoredRun, solver: Solver, agent: Declared, owner: Declared, is_owner: bool) -> Any:
    request, needs = solver.request, agent.needs(solver.request)
    changed = _changed_inputs(run, request, needs, owner.needs(request).inputs | _CREDENTIALS, is_owner)
    if declared := changed & needs.inputs:
        raise _refusal(f"the {min(declared)}")
    await _restore_variables(run, solver, needs, is_owner)
    replaced = {}
    if not is_owner:
        solver.forget(needs.from_owner | needs.from_request)
        if needs.from_owner:
            replaced[owner.depends.dependency] = constant(run.owner).dependency
    if not needs.takes_request:
        return await solver.solve(agent, replaced=replaced)
    # With no `owner` to ask, a request that is the same in every way is from the same caller.
    is_same_caller = is_owner or bool(_hashes_of(run) and run.belongs_to(None) and not changed)
    try:
        return await solver.solve(agent, _AsItBegan(request, changed, is_same_caller), replaced)
    except (HTTPException, AttributeError, KeyError, AssertionError) as error:
        if is_owner or (isinstance(error, HTTPException) and error.status_code not in (401, 403)):
            raise
        raise _refusal("the signed-in user", error) from None


async def _restore_variables(run: StoredRun, solver: Solver, needs: Needs, is_owner: bool) -> None:
    """Tools can read these too, so they matter even to an agent that has no dependency."""
    then, values = json.loads(run.origin.request_inputs or "{}"), {}
    for name, variable in identity.variables().items():
        if name not in then:
            continue
        if not then[name]:  # an object, which cannot be kept
            if not (is_owner or needs.from_owner):
                raise _refusal(f"the context variable {variable.name}")
        elif (value := owners.load(then[name])) != variable.get():
            if identity.names_a_tenant(name):
                raise _refusal(f"the context variable {variable.name}")
            values[variable] = value

    async def as_it_began() -> AsyncIterator[None]:
        # What runs once this has closed, such as an access log, sees the caller again.
        tokens = [variable.set(value) for variable, value in values.items()]
        try:
            yield
        finally:
            for token in tokens:
                token.var.reset(token)

    if values:
        await solver.solve(Declared(Depends(as_it_began)))


def _hashes_of(run: StoredRun) -> dict[str, str]:
    noted = json.loads(run.origin.request_inputs or "{}")
    return {name: value for name, value in noted.items() if not name.startswith("context ")}


def _changed_inputs(
    run: StoredRun, request: Request, needs: Needs, of_owner: set[str], is_owner: bool
) -> set[str]:
    then, now = _hashes_of(run), hashed_inputs(request, needs)
    # An input may not have been noted: the run is older than this agent's code, or began in the store.
    unnoted = {name for name in now if name not in then and (name in needs.inputs or not then)} - of_owner
    changed = {name for name in {*now, *then} if now.get(name) != then.get(name)} - unnoted
    # The owner's own token may have been renewed.
    return changed - of_owner if is_owner else changed


def _refusal(what: str, cause: Exception | None = None) -> RunConflict:
    log.warning(
        "a resume was refused: the agent's dependency reads %s from the resuming request. If that says who "
        "the run is for, make it part of what `owner` gives, and have the agent depend on `owner`",
        what,
        exc_info=cause,
    )
    return RunConflict(
        f"The agent is made from {what}, which is not what the run began with, so it would not act for the "
        "run's owner. The run is still paused."
    )


class _AsItBegan(Request):
    def __init__(self, request: Request, changed: set[str], is_same_caller: bool) -> None:
        scope = {**request.scope}
        self._unchanged_cookies = request.cookies
        if not is_same_caller:
            scope = {key: value for key, value in scope.items() if key not in _SCOPE_OF_THE_CALLER}
            state = scope.get("state", {}).items()
            scope["state"] = {key: value for key, value in state if not _STATE_OF_THE_CALLER.search(key)}
            query = [each for each in request.query_params.multi_items() if f"query {each[0]}" not in changed]
            scope["query_string"] = urlencode(query).encode()
            cookies = request.cookies.items()
            self._unchanged_cookies = {
                name: value for name, value in cookies if f"cookie {name}" not in changed
            }
        super().__init__(scope, request.receive)
        self._changed = changed

    @cached_property
    def headers(self) -> Headers:
        headers = _UnchangedHeaders(scope=self.scope)
        headers.changed = self._changed
        return headers

    @property
    def cookies(self) -> dict[str, str]:
        return self._unchanged_cookies


class _UnchangedHeaders(Headers):
    changed: set[str]

    def __getitem__(self, name: str) -> str:
        self._check(name)
        return super().__getitem__(name)

    def getlist(self, name: str) -> list[str]:
        self._check(name)
        return super().getlist(name)

    def _check(self, name: str) -> None:
        if (input := f"header {name.lower()}") in self.changed:
            raise _refusal(f"the {input}")
