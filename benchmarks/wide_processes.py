"""The rows of wide.py that start a process, in a plain install of Rejoinder. Each takes a number of tools."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import workload
from environments import BENCHMARKS, REJOINDER, VARIABLES, compile_bytecode
from model_server import ModelServer
from worker import MODEL_NAME, expect

_TARGET = "agents.py:Support"
_EXPORT = ["export", _TARGET, "--format"]
COMMANDS = {
    "build": ["build", "agents.py"],
    "show": ["show", _TARGET],
    **{f"export-{name}": [*_EXPORT, name] for name in ("json-schema", "openapi", "typescript", "python")},
    "diff": ["diff", "old.json", _TARGET],
    "import": ["import", "tools.json", "--class", "Tools", "-o", "imported.py"],
    "run": ["run", _TARGET, "{prompt}", "--model", f"openai-chat:{MODEL_NAME}"],
}
# `ru_maxrss` would not do: a child starts with its parent's peak.
_PEAK_MEMORY = f"""
import pathlib, re, sys
from agents import Support

response = Support(model="openai-chat:{MODEL_NAME}").run_sync(sys.argv[1])
response.raise_for_status()
if sys.argv[2] == "dump":
    assert '"cost_usd":0.' in response.model_dump_json(), "the run was not priced"
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""
HAS_PEAK_MEMORY = sys.platform == "linux"


class Project:
    def __init__(self, server: ModelServer, folder: Path, count: int) -> None:
        self.server, self.folder = server, folder
        tools = workload.make_tools(count, seed=4)
        self.prompt = server.prompt_for(workload.short_run(tools))
        self.last_tool = tools[-1].name
        listed = json.dumps([{"type": "function", "function": workload.schema(tool)} for tool in tools])
        (folder / "tools.json").write_text(listed, encoding="utf-8")
        (folder / "agents.py").write_text(workload.as_agent_class(tools), encoding="utf-8")
        compile_bytecode(folder)

    def python(self, *arguments: str) -> str:
        variables = {"PYTHONPATH": str(BENCHMARKS), "PYTHONUTF8": "1", "OPENAI_BASE_URL": self.server.url}
        return subprocess.run(
            [REJOINDER.python, *arguments],
            cwd=self.folder,
            env=VARIABLES | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            check=True,
        ).stdout

    def seconds(self, *arguments: str) -> tuple[float, str]:
        start = time.perf_counter()
        output = self.python("-m", "rejoinder", *arguments)
        return time.perf_counter() - start, output


@contextmanager
def _project(server: ModelServer, count: int) -> Iterator[Project]:
    with tempfile.TemporaryDirectory() as folder:
        yield Project(server, Path(folder), count)


def start_up_ms(server: ModelServer, command: str) -> float:
    with _project(server, 3) as project:
        return project.seconds(command, "--help")[0] * 1000


def command_ms(server: ModelServer, count: int, command: str) -> float:
    with _project(server, count) as project:
        if command == "diff":
            project.seconds(*COMMANDS["export-json-schema"], "-o", "old.json")
        given = set(project.folder.rglob("*"))
        seconds, output = project.seconds(*(word.format(prompt=project.prompt) for word in COMMANDS[command]))
        written = [path for path in set(project.folder.rglob("*.py*")) - given if path.suffix != ".pyc"]
        output += "".join(path.read_text(encoding="utf-8") for path in written)
        # For these two, the exit status says that nothing broke, or that the run completed.
        if command not in ("diff", "run"):
            expect(f"whether `{command}` wrote the last tool", project.last_tool in output, True)
        return seconds * 1000


def peak_megabytes(server: ModelServer, count: int, until: str) -> float:
    with _project(server, count) as project:
        return int(project.python("-c", _PEAK_MEMORY, project.prompt, until)) * 1024 / 1e6
