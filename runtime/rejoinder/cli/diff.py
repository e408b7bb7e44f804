"""`rejoinder diff`: the changes between two contracts, and whom they break."""

import argparse
import os
import re
from pathlib import Path

from rejoinder_compiler.project.settings import Settings, load_settings

from .._types.display import printable
from ..contracts import ContractError, diff, known_rules
from . import target
from .errors import UsageError
from .export import load_quietly, write_out


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("old", type=Path, metavar="OLD", help="a json-schema export")
    add("new", metavar="NEW", help=f"a json-schema export, or {target.HELP}")
    add("--strict", action=argparse.BooleanOptionalAction, help="fail on a notice too, such as a new tool")
    add("--ignore", action="append", default=[], metavar="RULE", help="let a rule pass; may be repeated")
    add("--format", choices=("text", "json"), default="text")
    add("--json", dest="format", action="store_const", const="json", help="short for --format json")


def run(args: argparse.Namespace) -> int:
    ignore, strict = _configured(load_settings())
    ignore |= _rules(args.ignore, "--ignore")
    if _is_target(str(args.old)):
        raise UsageError(
            f"OLD must be a file; write one with `rejoinder export {args.old} --format json-schema`"
        )
    new = load_quietly(args.new) if _is_target(args.new) else Path(args.new)
    try:
        report = diff(args.old, new, ignore=ignore, strict=strict if args.strict is None else args.strict)
    except ContractError as error:
        raise UsageError(printable(str(error))) from None
    write_out(report.to_json() if args.format == "json" else f"{printable(str(report))}\n")
    return 0 if report.ok else 1


def _is_target(text: str) -> bool:
    return bool(re.search(r".:[\w.]+\Z", text)) and not os.path.exists(text)


def _configured(settings: Settings) -> tuple[set[str], bool]:
    where = f"{settings.file}: [tool.rejoinder.diff]"
    table = {} if settings.diff is None else settings.diff
    if isinstance(table, dict) and table.keys() <= {"ignore", "strict"}:
        ignore, strict = table.get("ignore", []), table.get("strict", False)
        if (
            isinstance(ignore, list)
            and all(isinstance(each, str) for each in ignore)
            and isinstance(strict, bool)
        ):
            return _rules(ignore, where), strict
    raise UsageError(f"{where} takes only `ignore`, a list of rule ids, and `strict`, true or false")


def _rules(rules: list[str], where: str) -> set[str]:
    try:
        return known_rules(rules)
    except ValueError as error:
        raise UsageError(f"{where}: {error}") from None
