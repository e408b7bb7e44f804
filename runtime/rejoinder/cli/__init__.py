"""The `rejoinder` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from rejoinder_compiler.diagnostics import DeclarationError
from rejoinder_compiler.project.settings import SettingsError

from .errors import UsageError

_COMMANDS = {
    "build": ("build", "write editor types and bind them to the agents"),
    "show": ("show", "draw an agent's tools, links and types"),
    "export": ("export", "write an agent's contract"),
    "diff": ("diff", "find the changes between two contracts that break someone"),
    "import": ("import_tools", "write typed tools from a tool list, an OpenAPI document or an MCP server"),
    "run": ("run", "run an agent in the terminal"),
    "serve": ("serve", "serve an agent over HTTP"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Exit 0 is success, 1 a finding, 2 a wrong call or unreadable input."""
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal may not be UTF-8
    parser = argparse.ArgumentParser(prog="rejoinder", description="Compile agents into typed responses.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module_name, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        # Commands stand on slow imports, so only the chosen one is loaded.
        if argv and argv[0] == name:
            module = importlib.import_module(f"{__name__}.{module_name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    try:
        return int(args.run(args))
    except (UsageError, SettingsError) as error:
        print(f"error: {error}", file=sys.stderr)
    except DeclarationError as error:
        print(error, file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 2
