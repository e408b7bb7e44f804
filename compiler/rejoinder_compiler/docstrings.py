"""Descriptions from Google, NumPy, Sphinx and Epydoc docstrings."""

import inspect


def parse(docstring: str | None) -> tuple[str, dict[str, str]]:
    """The description, and that of each parameter."""
    text = inspect.cleandoc(docstring or "")
    if "\n" not in text and not text.startswith((":", "@")):
        return text, {}
    import docstring_parser  # slow to import, and one-line docstrings do not need it

    try:
        # Not `text`: cleaning it twice would unindent the entries under a first-line heading.
        parsed = docstring_parser.parse(docstring or "")
    except docstring_parser.ParseError:
        return text, {}
    parameters = {
        name.strip(): " ".join(parameter.description.split())
        for parameter in parsed.params
        if parameter.description
        for name in parameter.arg_name.split(",")
    }
    return (parsed.description or "").strip(), parameters
