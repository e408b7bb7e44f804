import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("folder", "forbidden"), [("compiler", {"rejoinder"}), ("templates", {"rejoinder", "rejoinder_compiler"})]
)
def test_imports_run_one_way(folder, forbidden):
    imported = set()
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    assert imported
    assert {name.partition(".")[0] for name in imported} & forbidden == set()


RUN = """
import sys
from rejoinder import BaseAgent, tool
from rejoinder.testing import ScriptedModel, call

class Shop(BaseAgent):
    @tool
    def ping(self) -> str:
        return "pong"

assert Shop(model=ScriptedModel([[call("ping")], "done"])).run_sync("go").tool_responses
print(*sys.modules)
"""


def test_a_run_loads_no_heavy_library():
    loaded = set(subprocess.check_output([sys.executable, "-c", RUN], encoding="utf-8").split())
    heavy = {"jinja2", "libcst", "datamodel_code_generator", "genai_prices", "rich", "jsonschema", "fastapi"}
    assert "pydantic" in loaded
    assert loaded & heavy == set()
