"""Descriptions from Google, NumPy and Sphinx docstrings."""

import inspect
import re
from collections.abc import Callable
from functools import cache
from typing import Any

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
