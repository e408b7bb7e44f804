"""Takes images and files out of a result's text, so that the model is shown them and not their base64."""

import dataclasses
import re
from collections import deque
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from ..messages import Media

# A model's alias generator renames the fields of a `Media` inside it, so it is known by its values.
_DUMPED = re.compile(r'\{"[mM]edia[-_]?[tT]ype":(?:"(?:[^"\\]++|\\.)*+"|[^"{}\[])*+\}')


def split_media(output: Any, public_json: str) -> tuple[str, tuple[Media, ...]]:
    """What the model is told and shown. A `Media` that the public JSON leaves out stays hidden."""
    # MCP content, for one, reads better as its own text than as JSON that quotes it.
    if own_text := getattr(type(output), "__rejoinder_text__", None):
        return own_text(output), getattr(output, "__rejoinder_media__", tuple)()
    if not _DUMPED.search(public_json):
        return public_json, ()
    # Data that only looks like a `Media` must not make the provider fetch a URL.
    known = {_values(to_json(media, bytes_mode="base64")): media for media in _media_in(output)}
    shown: list[Media] = []

    def mention(dumped: re.Match[str]) -> str:
        if (media := known.get(_values(dumped[0]))) is None:
            return dumped[0]
        if media.data is not None and media.media_type.startswith("text/"):
            about: dict[str, Any] = {"text": media.data.decode(errors="replace")}
        else:
            shown.append(media)
            about = {"attachment": len(shown)}
        about |= {"media_type": media.media_type, "name": media.name, "url": media.url}
        return to_json({key: value for key, value in about.items() if value is not None}).decode()

    return _DUMPED.sub(mention, public_json), tuple(shown)


def _values(dumped: str | bytes) -> tuple[Any, ...]:
    return tuple(from_json(dumped).values())


def _media_in(output: Any) -> Iterator[Media]:
    pending, seen = [output], set()
    for value in pending:
        if id(value) in seen:  # a hidden field may lead back to its owner
            continue
        seen.add(id(value))
        if isinstance(value, Media):
            yield value
        elif isinstance(value, BaseModel):
            pending += [each for _, each in value]
            pending += [getattr(value, name) for name in type(value).model_computed_fields]
        elif isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list | tuple | set | frozenset | deque):
            pending += value
        elif dataclasses.is_dataclass(value):
            pending += [getattr(value, field.name, None) for field in dataclasses.fields(value)]
