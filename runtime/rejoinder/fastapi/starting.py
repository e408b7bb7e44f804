"""Starts a run for a request, once, however often the request is repeated with its `Idempotency-Key`."""

import hashlib
import json
from typing import Any

from ..store import HeldRun, Owner, RunConflict, RunNotFound, StoredRun, owners
from ..store.stored import Origin
from .access import Access
from .acting import is_other_caller, is_other_tenant, tenant_of
from .caller import Caller
from .route import invalid
from .solving import Needs

MAX_KEY_LENGTH = 255
KEY_HEADER = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat with this key gets the first run, and starts none. With another body, 422.",
    "schema": {"type": "string", "minLength": 1, "maxLength": MAX_KEY_LENGTH},
}

_WHERE = ("header", "idempotency-key")


async def start(access: Access, caller: Caller, body: Any, agent: Any, owner: Owner) -> HeldRun | StoredRun:
    """The new run, or the one that this request started before."""
    needs = access.agent.needs(caller.request)
    inputs = caller.inputs
    key, hashed_body = await _key_and_body(access, caller, owner, tenant_of(inputs))
    origin = Origin(caller.router, key, hashed_body, json.dumps(inputs) if inputs else None)
    if key and (first := await _first_run(access, origin, needs, inputs)):
        return first
    if body.previous_run_id and tenant_of(inputs):
        previous = await access.runs.get(access.agent_class, body.previous_run_id, with_history=False)
        if is_other_tenant(previous.origin.request_inputs, inputs, if_unnamed=True):
            raise RunNotFound
    try:
        return await access.runs.start(
            agent,
            body.input,
            previous_run_id=body.previous_run_id,
            owner=owner,
            keep_owner=bool(needs.from_owner),
            agent_class=access.agent_class,
            origin=origin,
        )
    except RunConflict:
        if first := await _first_run(access, origin, needs, inputs):  # a repeat came at the same moment
            return first
        raise


async def _key_and_body(
    access: Access, caller: Caller, owner: Owner, tenant: dict[str, str]
) -> tuple[str | None, str | None]:
    """As hashes: the body may hold input that must never be stored. Guessing it would take the key."""
    if (key := caller.request.headers.get("idempotency-key")) is None:
        return None, None
    if not 0 < len(key) <= MAX_KEY_LENGTH:
        raise invalid(_WHERE, "string_length", f"The key must have 1 to {MAX_KEY_LENGTH} characters")
    body = {name: value for name, value in (await caller.request.json()).items() if value is not None}
    return _hash(key, access.agent_name, caller.router, owners.key(owner), *sorted(tenant.items())), _hash(
        key, body
    )


def _hash(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


async def _first_run(
    access: Access, origin: Origin, needs: Needs, inputs: dict[str, str]
) -> StoredRun | None:
    if not (run_id := origin.request_key and await access.runs.id_for_key(origin.request_key)):
        return None
    run = await access.runs.get(access.agent_class, run_id, with_history=False)
    if run.origin.request_body != origin.request_body:
        raise invalid(_WHERE, "idempotency_key_reused", "This key was used before, with another body")
    if run.belongs_to(None) and is_other_caller(run.origin.request_inputs, inputs, needs):
        raise invalid(_WHERE, "idempotency_key_reused", "This key was used before, by another request")
    return run
