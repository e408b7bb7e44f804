"""Classes that are imported before their agent is defined, as at the top of its own module.

Such a class is made at once, on its base. Its fields are added when pydantic or a run first needs them.
"""

import sys
from collections.abc import Callable
from typing import Any

from pydantic import create_model

_EARLY = "__rejoinder_early__"
"""In the namespace of an agent's module: its early classes, by name."""
_LATE_ATTRIBUTES = ("model_config", "__pydantic_fields__")


class _Late:
    """Reading it finishes the class, which replaces it."""

    def __init__(self, name: str, finish: Callable[[], type[Any]]) -> None:
        self.name = name
        self.finish = finish

    def __get__(self, instance: object, owner: type) -> Any:
        return vars(self.finish())[self.name]


def early_class(
    namespace: dict[str, Any], name: str, base: type[Any], finish: Callable[[], type[Any]]
) -> type[Any]:
    """`finish` looks `name` up among the agent's models, and raises if the agent is still not defined."""
    classes: dict[str, type[Any]] = namespace.setdefault(_EARLY, {})
    if name not in classes:
        # Subclassing reads these, and a link's base may be early too.
        unfinished = {key: late for key, late in vars(base).items() if isinstance(late, _Late)}
        for key in unfinished:
            delattr(base, key)
        classes[name] = create_model(
            name, __base__=base, __module__=namespace["__name__"], __cls_kwargs__={"defer_build": True}
        )
        for key, late in unfinished.items():
            setattr(base, key, late)
        for key in _LATE_ATTRIBUTES:
            setattr(classes[name], key, _Late(key, finish))
    return classes[name]


def prefer_early_class(model: type[Any]) -> type[Any]:
    """`model`, or the class that was imported under its name, with its fields."""
    early: type[Any] | None = getattr(sys.modules.get(model.__module__), _EARLY, {}).get(model.__name__)
    if early is None:
        return model
    for key in (
        *_LATE_ATTRIBUTES,
        "__doc__",
        "__annotations__",
        "__reduce__",
        "__rejoinder_agent__",
        "__rejoinder_source__",
    ):
        setattr(early, key, getattr(model, key, None))
    return early
