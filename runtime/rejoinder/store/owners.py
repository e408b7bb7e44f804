"""How the id of a run's owner is stored."""

import hashlib
import json
from typing import Any, TypeAlias
from uuid import UUID

Owner: TypeAlias = str | int | UUID | tuple["Owner", ...] | None


def key(owner: Owner) -> str | None:
    """What owners are compared by. It is a hash, since an id may be a secret."""
    return None if owner is None else hashlib.sha256(json.dumps(_as_text(owner)).encode()).hexdigest()


def dump(owner: Owner) -> str:
    return json.dumps(owner, default=lambda uuid: {"uuid": str(uuid)})


def load(text: str) -> Owner:
    return _from_json(json.loads(text))


def _from_json(data: Any) -> Owner:
    if isinstance(data, list):
        return tuple(map(_from_json, data))
    return UUID(data["uuid"]) if isinstance(data, dict) else data


def _as_text(owner: Owner) -> Any:
    if isinstance(owner, tuple):
        return [_as_text(part) for part in owner]
    if owner is None or isinstance(owner, str):
        return owner
    if isinstance(owner, int | UUID) and not isinstance(owner, bool):
        return str(owner)
    # An object's text may change between requests, or be the same for two users.
    raise TypeError(
        f"an owner is an id (a str, an int, a UUID or a tuple of them), not a {type(owner).__name__}: "
        "give the user's id"
    )
