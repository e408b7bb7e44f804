"""Python names for tools, parameters, fields and models."""

import keyword
import unicodedata
from collections.abc import Collection, Sequence

from pydantic import BaseModel

from ..ir.names import claim, pascal_case

IMPORTS = {
    "dt": "import datetime as dt",
    "re": "import re",
    **dict.fromkeys(("Annotated", "Any", "Literal"), "typing"),
    "UUID": "uuid",
    **dict.fromkeys(("ConfigDict", "Field"), "pydantic"),
    "tool": "rejoinder",
    **dict.fromkeys(("Content", "ImportedModel", "ImportedTools", "Omittable", "forwarded"), "rejoinder.mcp"),
}
# A method or a field with one of these names would hide it from the rest of the class body.
IN_SCOPE = frozenset(
    {*IMPORTS, "bool", "dict", "float", "int", "list", "str", "tuple", "NotImplementedError"}
)
NOT_FIELDS = IN_SCOPE | {*dir(BaseModel), *dir(type(BaseModel)), "Config"}


def is_name(text: str) -> bool:
    # Python normalises identifiers, so two different texts could otherwise be one name.
    return text.isidentifier() and not keyword.iskeyword(text) and unicodedata.is_normalized("NFKC", text)


def member_names(originals: Sequence[str], reserved: Collection[str], filler: str) -> list[str]:
    """A name that Python can take is kept, and never yields to one that had to change."""
    kept = {text for text in originals if is_name(text) and text[0] != "_" and text not in reserved}
    taken = {*kept}
    names = []
    for text in originals:
        if text not in kept:
            text = "_".join(_words(text)).strip("_")
            if not text[:1].isidentifier():
                text = f"{filler}_{text}".rstrip("_")
            if not is_name(text) or text in reserved:
                text += "_"
            text = claim(text, taken)
        names.append(text)
    return names


def class_name(hint: str, taken: set[str]) -> str:
    name = unicodedata.normalize("NFKC", pascal_case(" ".join(_words(hint)))[:60])
    return claim(name if is_name(name) else f"Model{name}", taken)


def _words(text: str) -> list[str]:
    letters = unicodedata.normalize("NFKC", text)
    return "".join(letter if f"a{letter}".isidentifier() else " " for letter in letters).split()
