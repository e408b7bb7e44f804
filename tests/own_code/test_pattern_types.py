"""Four checkers pass the example programs, and flag just the mistakes that are planted beside them."""

import json
import shutil
from pathlib import Path

import pytest

from building.projects import python
from building.test_checkers import COMMANDS, PLACE

USE = """
from typing import assert_type

from pydantic import BaseModel

import long_chat
from rejoinder import BaseAgent, Compacting


class Reply(BaseModel):
    text: str


class Chat(Compacting, BaseAgent[Reply]):
    user: str


async def use() -> None:
    response = await Chat(user="a", compact_at=1000, compact_model="openai:small", max_turns=3)("hi")
    assert_type(response.final_output, Reply)
    assert_type((await long_chat.Chat(compact_at=1000)("hi")).final_output, str)
    Chat(user="a", compact_at="many")  # mistake
    Chat(user="a", _summary="mine")  # mistake
    Chat(compact_at=1000)  # mistake
    long_chat.Chat(compact_after=1000)  # mistake
"""


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patterns")
    shutil.copytree(Path(__file__).parents[2] / "examples" / "patterns", folder, dirs_exist_ok=True)
    for name in ("unbuilt.py", "built.py"):
        (folder / name).write_text(USE, "utf-8")
    assert python(folder, "-m", "rejoinder", "build", "built.py").returncode == 0
    (folder / "pyrightconfig.json").write_text(json.dumps({"typeCheckingMode": "strict"}), "utf-8")
    (folder / "pyrefly.toml").write_text('search-path = ["."]\n', "utf-8")
    return folder


@pytest.mark.parametrize("checker", COMMANDS)
def test_reports_just_the_planted_mistakes(checker, workspace):
    planted = {
        (name, number)
        for name in ("unbuilt.py", "built.py")
        for number, line in enumerate((workspace / name).read_text("utf-8").splitlines(), 1)
        if "# mistake" in line
    }
    report = python(workspace, "-m", checker, *COMMANDS[checker]).stdout
    findings = (PLACE.search(line) for line in report.splitlines() if ": note:" not in line)
    assert {(Path(found[1]).name, int(found[2])) for found in findings if found} == planted, report
