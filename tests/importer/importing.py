"""Imports tools the way a user does, and plays calls through the real loop."""

import importlib.util
import itertools
import json
import sys

from rejoinder.cli import main
from rejoinder.testing import ScriptedModel, call
from rejoinder_compiler.compiled import compiled

_numbers = itertools.count()


def tool(name="t", /, *, required=(), schema=None, output=None, **properties):
    """A read-only MCP tool. `schema` adds keywords to its input schema."""
    inputs = {"type": "object", "properties": properties, "required": list(required), **(schema or {})}
    definition = {"name": name, "inputSchema": inputs, "annotations": {"readOnlyHint": True}}
    return definition if output is None else definition | {"outputSchema": output}


def command(folder, source, *options):
    """Runs the command, with `folder/tools.py` as its output. A source that is not text is saved as JSON."""
    if not isinstance(source, str):
        (folder / "tools.json").write_text(json.dumps(source), encoding="utf-8")
        source = str(folder / "tools.json")
    return main(["import", source, "--class", "Tools", "-o", str(folder / "tools.py"), *options])


def load(path):
    spec = importlib.util.spec_from_file_location(f"imported_{next(_numbers)}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def imported(folder, source, *options):
    assert command(folder, source, *options) == 0
    return load(folder / "tools.py")


def recording(base, result="ok"):
    """A subclass that answers every call with `result`, and keeps what reached `call_tool`."""

    class Recording(base):
        async def call_tool(self, name, arguments):
            seen.append((name, arguments))
            return result

    seen = []
    return Recording, seen


def script(*calls):
    return ScriptedModel([[call(name, **arguments) for name, arguments in calls], "done"])


async def play(base, *calls, result="ok"):
    agent, seen = recording(base, result)
    outcome = await agent(model=script(*calls)).run("go")
    assert outcome.status != "failed"
    return outcome, seen


def offered(agent):
    return {spec.name: spec for spec in compiled(agent).offer().tools}


def exactly(value):
    """Compares as JSON text does: 5 is not 5.0, and 1 is not true."""
    return json.dumps(value, sort_keys=True)
