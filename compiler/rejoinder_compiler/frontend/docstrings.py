"""Descriptions from Google, NumPy and Sphinx docstrings."""

import ast
import inspect
import re
import sys
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, get_args

from .scopes import own_annotations

STRIPPED = sys.flags.optimize > 1
_LIBRARIES = {*sys.stdlib_module_names, "pydantic", "pydantic_core"}
_STYLE = re.compile(r"^\s*(?:(?P<numpy>---+\s*$)|(?P<sphinx>:\w[^:\n]*:(?!`)))", re.MULTILINE)
_GOOGLE_SECTION = re.compile(
    r"^(?:(?:Keyword )?Arg(?:ument)?s|Param(?:eter)?s|Returns|Yields|Raises|Examples?): *\n(?:\n| .*\n?)*",
    re.MULTILINE,
)


@cache
def _parser(style: str | None) -> Callable[[str], Any]:
    """Left to detect the style, the library builds and runs every parser on every docstring."""
    from docstring_parser import google, numpydoc, rest

    if style == "sphinx":
        return rest.parse
    if style == "numpy":
        return numpydoc.NumpydocParser().parse
    keywords = [
        google.Section(title, "param", google.SectionType.MULTIPLE)
        for title in ("Keyword Args", "Keyword Arguments")
    ]
    return google.GoogleParser([*google.DEFAULT_SECTIONS, *keywords]).parse


def of(definition: Any) -> str | None:
    """The docstring of a function or class. Under `python -OO` it is read from the source."""
    if definition.__doc__ or not STRIPPED:
        return definition.__doc__  # type: ignore[no-any-return]
    try:
        source = inspect.getsource(definition)
    except (OSError, TypeError):
        _warn(definition, "there is no source to read it from")
        return None
    # `textwrap.dedent` would change a string that spans lines.
    nodes = ast.walk(ast.parse(f"if True:\n{source}" if source[0].isspace() else source))
    node = next(
        (n for n in nodes if isinstance(n, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)), None
    )
    return ast.get_docstring(node, clean=False) if node else None


def warn_of_stripped(hints: list[Any]) -> None:
    """pydantic describes these types, and those in their fields, by a `__doc__` that is gone."""
    for hint in hints:
        inner = [*get_args(hint), getattr(hint, "__value__", None)]
        if isinstance(hint, type) and hint.__module__.partition(".")[0] not in _LIBRARIES:
            if of(hint) != hint.__doc__:
                _warn(hint, "pydantic needs it for the schema")
            fields = getattr(hint, "__pydantic_fields__", {}).values()
            inner += [each.annotation for each in fields] or own_annotations(hint).values()
        hints += (each for each in inner if not any(each is seen for seen in hints))


def _warn(definition: Any, reason: str) -> None:
    name = getattr(definition, "__qualname__", definition)
    message = f"`python -OO` strips the docstring of `{name}`, and {reason}: the model is not sent it"
    warnings.warn(f"{message}. Use -O, or PYTHONOPTIMIZE=1", RuntimeWarning, stacklevel=1)


def parse(docstring: str | None) -> tuple[str, dict[str, str]]:
    """The description, and that of each parameter."""
    if not docstring or (":" not in docstring and "---" not in docstring):
        return inspect.cleandoc(docstring or ""), {}
    style = _STYLE.search(docstring)
    try:
        parsed = _parser(style and style.lastgroup)(docstring)
    except RuntimeError:  # the library's ParseError: a section that it cannot read is still worth showing
        return inspect.cleandoc(docstring), {}
    parameters = {
        name.strip(): " ".join(parameter.description.split())
        for parameter in parsed.params
        if parameter.description
        for name in parameter.arg_name.split(",")
    }
    # A warning after the parameters matters as much as one before them, and the library drops it.
    notes = [meta.description for meta in parsed.meta if meta.args[0] in ("notes", "warnings")]
    description = parsed.description if style else _GOOGLE_SECTION.sub("", inspect.cleandoc(docstring))
    return "\n\n".join(filter(None, [(description or "").strip(), *notes])), parameters
