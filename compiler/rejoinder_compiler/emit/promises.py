"""Classes that were imported before their agent was defined, as at the top of its own module.

The import got an empty class. When the model is made, that very class becomes it.
"""

import sys
from typing import Any

PROMISED = "__rejoinder_promised__"
"""In the namespace of an agent's module: the empty classes, by name."""
LATE_ATTRIBUTES = ("model_config", "__pydantic_fields__")


def keep_promise(made: type[Any]) -> type[Any]:
    """`made`, or the class that was handed out under its name, filled in from it."""
    promised: type[Any] | None = getattr(sys.modules.get(made.__module__), PROMISED, {}).get(made.__name__)
    if promised is None:
        return made
    if made.__base__ and made.__base__.__module__ != "pydantic.main":  # a partial model has another layout
        promised.__bases__ = made.__bases__
    for name in (*LATE_ATTRIBUTES, "__doc__", "__annotations__", "__parameters__"):
        setattr(promised, name, getattr(made, name, ()))
    return promised
