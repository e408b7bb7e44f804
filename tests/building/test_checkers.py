"""Four type checkers report each line that is marked as a mistake, and no other."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from building.projects import SAMPLES, copy_built, many_tools, python

PLACE = re.compile(r"([\w/\\.:-]+\.pyi?):(\d+)")
COMMANDS = {
    "basedpyright": ["--pythonpath", sys.executable],
    "mypy": ["--strict", "--explicit-package-bases", "--cache-dir", ".mypy_cache", "."],
    "ty": ["check", "--python", sys.prefix, "--output-format", "concise"],
    "pyrefly": ["check", "--python-interpreter-path", sys.executable, "--output-format", "min-text"],
}
WIDE_USE = """
from typing import assert_type
from wide import Agent0
async def check(agent: Agent0) -> None:
    response = await agent("hello")
    assert_type(response.calls("t199")[0].p199, int)
    for call in response.tool_responses:
        if call.tool == "t150":
            assert_type(call.p150, int)
            print(call.p151)  # mistake
    async with agent.stream("hello") as run:
        async for event in run:
            if event.kind == "tool_call_start" and event.call.tool_ref == "Agent0.t199":
                assert_type(event.call.p199, int)
"""


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Every sample in one folder, so that each checker starts once."""
    folder = tmp_path_factory.mktemp("checked")
    for case in SAMPLES:
        copy_built(case, folder)
    for root in ("src", "vendor"):
        shutil.copytree(folder / root, folder, dirs_exist_ok=True)
        shutil.rmtree(folder / root)
    (folder / "pyproject.toml").unlink()
    (folder / "wide.py").write_text(many_tools(1, 200), "utf-8")
    assert python(folder, "-m", "rejoinder", "build", "wide.py").returncode == 0
    (folder / "wide_use.py").write_text(WIDE_USE, "utf-8")
    shutil.copy(Path(__file__).with_name("plain_agents.py"), folder)
    (folder / "pyrightconfig.json").write_text(json.dumps({"typeCheckingMode": "strict"}), "utf-8")
    (folder / "pyrefly.toml").write_text('search-path = ["."]\n', "utf-8")
    return folder.resolve()


@pytest.mark.parametrize("checker", COMMANDS)
def test_reports_just_the_planted_mistakes(checker, workspace):
    planted = {
        (file, number)
        for file in workspace.rglob("*.py")
        for number, line in enumerate(file.read_text("utf-8").splitlines(), 1)
        if "# mistake" in line
    }
    done = python(workspace, "-m", checker, *COMMANDS[checker])
    findings = (PLACE.search(line) for line in done.stdout.splitlines() if ": note:" not in line)
    reported = {((workspace / found[1]).resolve(), int(found[2])) for found in findings if found}
    print(done.stdout, done.stderr)
    assert len(planted) > 10
    assert reported == planted
