"""The one place that writes files."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old content or the new. The file's mode and any symlink to it survive."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        draft.write_bytes(data)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_together(files: Mapping[Path, bytes | None]) -> None:
    """Write each file, or delete it for `None`. If one fails, those before it are put back."""
    done: dict[Path, bytes | None] = {}
    try:
        for path, data in files.items():
            before = path.read_bytes() if path.exists() else None
            _put(path, data)
            done[path] = before
    except BaseException:
        for path, before in reversed(done.items()):
            _put(path, before)
        raise


def _put(path: Path, data: bytes | None) -> None:
    if data is None:
        path.unlink(missing_ok=True)
    else:
        write_atomically(path, data)
