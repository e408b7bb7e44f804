"""Optional values that a model may leave out, but is not invited to send as `null`."""

from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema

_Value = TypeVar("_Value")
_MARK = "rejoinder_none_means_absent"


class NoneMeansAbsent:
    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        schema: Any = handler(source)
        schema.setdefault("metadata", {})[_MARK] = True
        return schema  # type: ignore[no-any-return]


Omittable: TypeAlias = Annotated[_Value | None, NoneMeansAbsent]
"""`T | None` in Python and in contracts, where `None` stands for "left out". A model is offered `T`."""


def is_omittable(schema: Any) -> bool:
    """Whether a core schema is that of an `Omittable`."""
    while _MARK not in schema.get("metadata", ()):
        if schema["type"] not in ("definitions", "default", "nullable"):
            return False
        schema = schema["schema"]
    return True
