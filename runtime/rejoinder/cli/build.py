"""`rejoinder build`: plans every file first, then writes all of them or none."""

import argparse
import dataclasses
import difflib
import os
import subprocess
import sys
from pathlib import Path

from rejoinder_compiler.diagnostics import DeclarationError, Diagnostic, Location
from rejoinder_compiler.emit.stubs.naming import is_generated
from rejoinder_compiler.project.files import write_together
from rejoinder_compiler.project.plan import Plan
from rejoinder_compiler.project.settings import load_settings
from rejoinder_compiler.project.sources import Project

from .errors import UsageError
from .planning import plan_build


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        type=Path,
        metavar="PATH",
        help="files or folders; by default `paths` in [tool.rejoinder], or else this folder",
    )
    parser.add_argument("--check", action="store_true", help="write nothing; show a diff and exit 1 on drift")
    parser.add_argument("--watch", action="store_true", help="build again on each save")


def run(args: argparse.Namespace) -> int:
    projects = _projects(args.paths)
    if args.watch:
        return _watch(projects, [*(["--check"] if args.check else []), "--", *map(str, args.paths)])
    try:
        planned = _plan(projects)
        changes = {file: data for file, data in planned.items() if not _holds(file, data)}
        if args.check:
            sys.stdout.buffer.write(b"".join(_diff(file, data) for file, data in changes.items()))
        else:
            # A source must never import a generated module that is not there.
            write_together(dict(sorted(changes.items(), key=lambda each: each[1] is None)))
    except OSError as error:
        raise UsageError(f"{error}; no file was changed") from None
    if args.check and changes:
        print(f"out of date: {', '.join(map(_shown, changes))}; run `rejoinder build`", file=sys.stderr)
        return 1
    for file, data in changes.items():
        _say(f"{'removed' if data is None else 'wrote'} {_shown(file)}")
    if not changes:
        _say("up to date" if any(file.suffix == ".pyi" for file in planned) else "found no agents")
    return 0


def _projects(paths: list[Path]) -> list[Project]:
    if not paths:
        settings = load_settings()
        paths = [settings.folder / each for each in settings.paths] or [Path()]
    for path in paths:
        if not (path.is_dir() or (path.is_file() and path.suffix == ".py")):
            raise UsageError(f"{path} is not a folder or a Python file")
    return [Project(path.resolve(), load_settings(path)) for path in paths]


def _plan(projects: list[Project]) -> Plan:
    try:
        plan, modules = plan_build(projects)
    except DeclarationError as error:
        raise DeclarationError(dict.fromkeys(map(_with_short_path, error.diagnostics))) from None
    for source in (module.source for module in modules):
        if source.file.read_bytes() != source.data:
            raise UsageError(f"{_shown(source.file)} was saved during the build; no file was changed")
    return plan


def _with_short_path(problem: Diagnostic) -> Diagnostic:
    place = Location(_shown(Path(problem.location.file)), problem.location.line)
    return dataclasses.replace(problem, location=place)


def _shown(file: Path) -> str:
    return (file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file).as_posix()


def _say(text: str) -> None:
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding), flush=True)


def _lines(data: bytes | None) -> list[bytes]:
    """Git may have checked a generated file out with other line ends."""
    return (data or b"").replace(b"\r\n", b"\n").splitlines(keepends=True)


def _holds(file: Path, data: bytes | None) -> bool:
    return _lines(file.read_bytes()) == _lines(data) if file.exists() else data is None


def _diff(file: Path, data: bytes | None) -> bytes:
    name, before = os.fsencode(_shown(file)), file.read_bytes() if file.exists() else None
    lines = difflib.diff_bytes(difflib.unified_diff, _lines(before), _lines(data), b"a/" + name, b"b/" + name)
    return b"".join(line.removesuffix(b"\n") + b"\n" for line in lines)


def _watch(projects: list[Project], arguments: list[str]) -> int:
    """Each build has its own process, so that it sees every edit and no edit can bring the watcher down."""
    from watchfiles import Change, PythonFilter, watch

    is_python = PythonFilter(extra_extensions=[".pyi", ".toml"])

    def matters(change: Change, path: str) -> bool:
        try:
            return is_python(change, path) and not is_generated(Path(path))
        except OSError:  # it went while it was read
            return True

    # An agent's types may come from anywhere in its project.
    folders = {each.folder for each in projects}
    saves = watch(*folders, watch_filter=matters, yield_on_timeout=True, rust_timeout=200)
    for number, saved in enumerate(saves):
        if saved or number == 0:  # the first build starts once no save can be missed
            subprocess.run([sys.executable, "-P", "-m", "rejoinder", "build", *arguments], check=False)
            _say("watching for changes")
    return 0
