"""`rejoinder export`: an agent's contract, and the exports that the settings ask `rejoinder build` for."""

import argparse
import contextlib
import sys
from collections.abc import Container, Iterator
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from rejoinder_compiler.emit.contracts.document import NOTICE
from rejoinder_compiler.project.files import write_atomically
from rejoinder_compiler.project.settings import Settings
from rejoinder_compiler.project.sources import Project

from .._declare.agent import BaseAgent
from ..contracts import FORMATS, Format, export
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


@dataclass(frozen=True, slots=True)
class ConfiguredExport:
    """An entry of `exports` in `[tool.rejoinder]`."""

    number: int
    target: str
    format: Format
    output: Path
    root: Path
    """The folder that its module is imported from."""
    module: str

    def text(self, settings: Settings) -> str:
        """In a build's child process, where the module is usually imported already."""
        with _in_entry(self.number, settings), contextlib.chdir(settings.folder):
            module = target.import_named(self.module, target.source_of(self.target), settings)
            agent = target.agent_in(module, self.target)
            _protect_source(self.output)
            return export(agent, self.format)


def configured_exports(project: Project, sources: Container[Path]) -> list[ConfiguredExport]:
    """Nothing is imported. `sources` are the agents' files, which no export may replace."""
    settings = project.settings
    if not isinstance(settings.exports, list | tuple):
        raise UsageError(f"{settings.file}: `exports` must be a list of tables such as {_EXAMPLE}")
    exports: dict[Path, ConfiguredExport] = {}
    for number, entry in enumerate(settings.exports, 1):
        with _in_entry(number, settings):
            _check(entry)
            output = (settings.folder / entry["output"]).resolve()
            if output in exports:
                raise UsageError(f"an earlier entry also writes {entry['output']}")
            if output in sources:
                raise UsageError(f"{output} defines agents; choose another file to write")
            root, module = _locate(target.source_of(entry["target"]), project)
            exports[output] = ConfiguredExport(number, entry["target"], entry["format"], output, root, module)
    return [*exports.values()]


def _locate(source: str, project: Project) -> tuple[Path, str]:
    """The folder to import a target's file or module from, and its name there."""
    if source.endswith(".py"):
        if not (file := project.folder / source).is_file():
            raise UsageError(f"there is no file {source}")
        module = project.module(file.resolve())
        return module.root, module.name
    top = source.partition(".")[0]
    roots = project.search_path(project.folder)
    return next((each for each in roots if PathFinder.find_spec(top, [str(each)])), project.folder), source


@contextlib.contextmanager
def _in_entry(number: int, settings: Settings) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{settings.file}: entry {number} of `exports`: {error}") from None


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
