"""Sample projects, and the command that builds them."""

import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

GOLDEN = Path(__file__).parents[1] / "golden"
CASES = sorted(case.name for case in GOLDEN.iterdir() if (case / "project").is_dir())
SAMPLES = [case for case in CASES if case != "problems"]
AGENT = """\
from rejoinder import BaseAgent, tool


class Clerk(BaseAgent):
    @tool
    def count(self, shelf: str) -> int:
        return 3
"""


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return file


def python(folder, *arguments):
    command = [sys.executable, "-B", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False)


def rejoinder(folder, *arguments):
    return python(folder, "-m", "rejoinder", *arguments)


def write_all(folder, files):
    for name, text in files.items():
        write(folder / name, textwrap.dedent(text).lstrip())


def read_tree(folder):
    files = (file for file in sorted(folder.rglob("*")) if file.is_file() and "__pycache__" not in file.parts)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def copy_built(case, folder):
    """The golden test holds `expected` equal to what a build writes."""
    for part in ("project", "expected"):
        shutil.copytree(GOLDEN / case / part, folder, dirs_exist_ok=True)
    return folder


def many_tools(agents, tools):
    lines = ["from rejoinder import BaseAgent, tool"]
    for agent in range(agents):
        lines.append(f"class Agent{agent}(BaseAgent):")
        lines += (
            f"    @tool\n    def t{n}(self, p{n}: int) -> list[str]:\n        return []" for n in range(tools)
        )
    return "\n".join(lines) + "\n"
