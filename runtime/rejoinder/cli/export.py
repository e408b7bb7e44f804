"""`rejoinder export`: an agent's contract, and the exports that the settings ask `rejoinder build` for."""

import argparse
import contextlib
import sys
from pathlib import Path
from typing import Any

from rejoinder_compiler.emit.contracts.document import NOTICE
from rejoinder_compiler.project.files import write_atomically
from rejoinder_compiler.project.settings import Settings

from .._declare.agent import BaseAgent
from ..contracts import FORMATS, export
from . import target
from .errors import UsageError

_KEYS = ("target", "format", "output")
_EXAMPLE = '{ target = "app.agents:Support", format = "typescript", output = "web/support.ts" }'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help=target.HELP)
    parser.add_argument("--format", required=True, choices=FORMATS)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="in place of standard output")


def run(args: argparse.Namespace) -> int:
    text = export(load_quietly(args.target), args.format)
    if args.output is None:
        write_out(text)
        return 0
    _protect_source(args.output)
    try:
        write_atomically(args.output, text.encode())
    except OSError as error:
        raise UsageError(f"cannot write {args.output}: {error.strerror}") from None
    return 0


def configured_exports(settings: Settings) -> dict[Path, str]:
    """The text of each file that `exports` in `[tool.rejoinder]` lists."""
    if not isinstance(settings.exports, list | tuple):
        raise UsageError(f"{settings.file}: `exports` must be a list of tables such as {_EXAMPLE}")
    texts: dict[Path, str] = {}
    for number, entry in enumerate(settings.exports, 1):
        try:
            _check(entry)
            path = (settings.folder / entry["output"]).resolve()
            if path in texts:
                raise UsageError(f"an earlier entry also writes {entry['output']}")
            with contextlib.chdir(settings.folder), _kept_apart(entry["target"]):
                texts[path] = export(load_quietly(entry["target"]), entry["format"])
                _protect_source(path)
        except UsageError as error:
            raise UsageError(f"{settings.file}: entry {number} of `exports`: {error}") from None
    return texts


def _kept_apart(name: str) -> contextlib.AbstractContextManager[None]:
    """Two targets may each be an `agents.py`, in different folders."""
    from .importing import importing  # libcst is slow to import, and only `build` comes here

    file = Path(name.rpartition(":")[0])
    return importing((), [target.module_of(file)[0]] if file.suffix == ".py" and file.is_file() else [])


def _check(entry: Any) -> None:
    is_complete = isinstance(entry, dict) and entry.keys() == {*_KEYS}
    if not (is_complete and all(isinstance(value, str) and value for value in entry.values())):
        raise UsageError(f"it must have just the texts `target`, `format` and `output`, as in {_EXAMPLE}")
    if entry["format"] not in FORMATS:
        raise UsageError(f"there is no format {entry['format']!r}; choose one of: {', '.join(FORMATS)}")


def _protect_source(path: Path) -> None:
    """A slip in the name of the output must not cost the user the agent's own code."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder; name a file to write")
    if path.suffix != ".py" or not path.is_file() or NOTICE.encode() in path.read_bytes():
        return
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    if any(
        file and Path(file).name == path.name and Path(file).resolve() == path.resolve() for file in files
    ):
        raise UsageError(f"{path} is code that the agent imports; choose another file to write")


def load_quietly(name: str) -> type[BaseAgent[Any, Any]]:
    """What a module prints while it is imported must not end up in a contract or a report."""
    with contextlib.redirect_stdout(sys.stderr):
        return target.load_class(name)


def write_out(text: str) -> None:
    """As UTF-8 with line feeds, so that `> FILE` gives what `-o FILE` does on every system."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()
