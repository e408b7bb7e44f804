"""Reads and writes the JSON files that hold schemas."""

import json
from pathlib import Path
from typing import Any

from pydantic_core import to_json

MAX_BYTES = 64 * 2**20


class SourceError(ValueError):
    """A source cannot be used. `args` are lines that say where, why and what to do."""

    def __str__(self) -> str:
        return "\n  ".join(self.args)


def read_json(path: Path) -> Any:
    """Raises `OSError` and `SourceError`."""
    with path.open("rb") as file:
        return parse_json(file.read(MAX_BYTES + 1), str(path))


def check_size(data: bytes, origin: str) -> None:
    if len(data) > MAX_BYTES:
        raise SourceError(f"{origin} is larger than the limit of {MAX_BYTES // 2**20} MiB; split it")


def parse_json(data: bytes, origin: str) -> Any:
    check_size(data, origin)
    try:
        return json.loads(data)
    except UnicodeDecodeError as error:
        raise SourceError(f"{origin}: byte {error.start} is not UTF-8; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        raise SourceError(f"{origin}:{error.lineno}:{error.colno}: not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise SourceError(f"{origin}: its JSON is nested too deeply or holds too long a number") from None


def json_text(document: Any) -> str:
    return to_json(document, indent=2, inf_nan_mode="null").decode() + "\n"
