"""Who a request is for, where the path and `owner` do not say: in a header, or in a context variable.

Only a name can tell these from a choice of model or a request's id, which may differ from run to run.
"""

import re
from contextvars import ContextVar, copy_context
from typing import Any
from uuid import UUID

_TENANT = "tenant|org|organi[sz]ation|workspace"
_NAMES_A_TENANT = re.compile(
    rf"(header|query|context) (.*[-_.])?({_TENANT})[-_]?(id|name|slug)?([-_].*)?", re.I
)
_IDENTITY_VARIABLE = re.compile(
    rf"_?((current|request|active)_)?({_TENANT}|user|customer|account|principal)(_?(id|name|slug))?"
    r"(_(var|ctx|context))*",
    re.I,
)


def names_a_tenant(input: str) -> bool:
    return bool(_NAMES_A_TENANT.fullmatch(input))


def variables() -> dict[str, ContextVar[Any]]:
    """Those that are set, and named after a user or a tenant."""
    return {
        f"context {each.name}": each for each in copy_context() if _IDENTITY_VARIABLE.fullmatch(each.name)
    }


def is_id(value: Any) -> bool:
    return value is None or type(value) in (str, int, UUID)
