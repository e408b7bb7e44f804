"""Python names for tools, parameters, fields and models."""

import keyword
import unicodedata
from collections.abc import Collection, Sequence

from pydantic import BaseModel

from ..ir.names import claim, pascal_case

MODEL_MEMBERS = frozenset({*dir(BaseModel), *dir(type(BaseModel)), "Config"})
"""A field of a pydantic model cannot have one of these names."""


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
            text += "_" * (not is_name(text))
            while text in reserved:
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
