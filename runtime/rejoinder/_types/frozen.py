"""The base of every public model."""

from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict

from rejoinder_compiler.api import compiled, deeper_stack
from rejoinder_compiler.values.api import new_model

Model = TypeVar("Model", bound=BaseModel)


class FrozenModel(BaseModel):
    # Not a pydantic private attribute: those count in `==`, and cost time on every instance.
    __slots__ = ("_unpublished",)

    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        protected_namespaces=(),
    )

    @classmethod
    def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """The schema of what is dumped, unless another `mode` is asked for."""
        agent = getattr(cls, "__rejoinder_agent__", None)
        links = sum(len(each.ir.links) for each in compiled(agent).tree) if agent else 0
        with deeper_stack(100 * links):  # pydantic follows references by recursion
            return super().model_json_schema(*args, **{"mode": "serialization", **kwargs})

    def __copy__(self) -> Self:
        return keep(super().__copy__(), unpublished(self))

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return keep(super().__deepcopy__(memo), unpublished(self))

    def __getstate__(self) -> dict[Any, Any]:
        for name in type(self).model_computed_fields:  # a cost is worked out here, at today's prices
            getattr(self, name)
        hidden = unpublished(self)
        # An exception stays in the process that raised it.
        return super().__getstate__() | {"unpublished": None if isinstance(hidden, BaseException) else hidden}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(state)
        keep(self, state["unpublished"])


_set_unpublished = vars(FrozenModel)["_unpublished"].__set__


def fill(model: type[Model], values: dict[str, Any], hidden: Any = None) -> Model:
    """An instance of values that are validated, complete and in field order."""
    instance = new_model(model, values, values)
    _set_unpublished(instance, hidden)
    return instance


def unpublished(instance: FrozenModel) -> Any:
    """What the runtime keeps beside the fields. `None` on an instance that was loaded from JSON."""
    return getattr(instance, "_unpublished", None)


def keep(instance: Model, hidden: Any) -> Model:
    _set_unpublished(instance, hidden)
    return instance
