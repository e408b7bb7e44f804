"""`rejoinder export`, `rejoinder diff`, and the exports that `rejoinder build` writes."""

import json
import os
import subprocess
import sys

import pytest

AGENTS = '''
from rejoinder import BaseAgent, tool

print("loading")

class Helper: ...

class Shop(BaseAgent):
    @tool(needs_approval=True)
    def refund(self, amount: int) -> str:
        """Pay back in €."""
'''
NEW_TOOL = "\n    @tool\n    def find(self) -> int: ...\n"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "agents.py").write_text(AGENTS, "utf-8")
    return tmp_path


def rejoinder(folder, *arguments):
    environment = os.environ | {"PYTHONIOENCODING": "ascii", "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        [sys.executable, "-m", "rejoinder", *arguments], cwd=folder, env=environment, capture_output=True
    )
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def edit(project, old, new):
    file = project / "agents.py"
    file.write_text(file.read_text("utf-8").replace(old, new), "utf-8")


def configure(project, text):
    (project / "pyproject.toml").write_text(f"[tool.rejoinder]\n{text}", "utf-8")


def export(project, *options):
    return rejoinder(project, "export", "agents:Shop", "--format", "json-schema", *options)


def test_export_and_diff(project):
    code, text, _ = export(project)
    assert code == 0 and json.loads(text)["$defs"]["ShopRefundCall"]["description"] == "Pay back in €."
    assert export(project, "-o", "api/old.json")[:2] == (0, "")
    assert (project / "api" / "old.json").read_bytes() == text.encode()
    assert rejoinder(project, "diff", "api/old.json", "api/old.json")[:2] == (0, "Nothing breaks.\n")

    edit(project, "amount", "cents")
    assert rejoinder(project, "diff", "api/old.json", "agents.py:Shop")[:2] == (
        1,
        "Shop.tool_responses[refund].amount: was renamed to `cents` (breaks readers) [field-renamed]\n"
        "ShopRefundArguments.amount: was renamed to `cents` (breaks paused runs) [paused-field-renamed]\n"
        "2 breaking changes.\n",
    )
    configure(project, 'diff.ignore = ["paused-field-renamed"]')
    code, text, _ = rejoinder(project, "diff", "api/old.json", "agents:Shop", "--format", "json")
    report = json.loads(text)
    assert (code, report["ok"], len(report["ignored"])) == (1, False, 1)
    assert report["changes"] == [
        {
            "severity": "breaking",
            "rule": "field-renamed",
            "affects": "readers",
            "path": "Shop.tool_responses[refund].amount",
            "message": "was renamed to `cents`",
        }
    ]
    assert rejoinder(project, "diff", "api/old.json", "agents:Shop", "--ignore", "field-renamed")[0] == 0


def test_a_new_tool_fails_only_a_strict_check(project):
    export(project, "-o", "old.json")
    (project / "agents.py").write_text(AGENTS + NEW_TOOL, "utf-8")
    code, text, _ = rejoinder(project, "diff", "old.json", "agents:Shop")
    assert code == 0 and "[tool-added]" in text
    assert rejoinder(project, "diff", "old.json", "agents:Shop", "--strict")[0] == 1
    configure(project, "diff.strict = true")
    assert rejoinder(project, "diff", "old.json", "agents:Shop")[0] == 1


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("export nowhere:Shop --format python", "cannot import nowhere"),
        ("export agents:Helper --format python", "is not an agent"),
        ("export agents:Shop --format python -o agents.py", "is code that the agent imports"),
        ("export agents:Shop --format openapi -o agents.py/x.json", "cannot write"),
        ("diff gone.json agents:Shop", "cannot read gone.json"),
        ("diff agents.py agents:Shop", "agents.py:2:1: not valid JSON"),
        ("diff agents:Shop agents:Shop", "OLD must be a file"),
        ("diff a.json b.json --ignore tool-add", "the closest is 'tool-added'"),
    ],
)
def test_bad_input(project, command, cause):
    code, text, errors = rejoinder(project, *command.split())
    assert (code, text) == (2, "") and cause in errors
    assert (project / "agents.py").read_text("utf-8") == AGENTS


@pytest.mark.parametrize(
    ("settings", "command", "cause"),
    [
        ('diff.ignore = "tool-added"', "diff a b", "takes only `ignore`, a list"),
        ('exports = "x"', "build", "must be a list of tables"),
        ('exports = [{target = "agents:Shop"}]', "build", "entry 1 of `exports`: it must have"),
        ('exports = [{target = "agents:Shop", format = "ts", output = "a"}]', "build", "no format 'ts'"),
    ],
)
def test_bad_settings(project, settings, command, cause):
    configure(project, settings)
    code, _, errors = rejoinder(project, *command.split())
    assert code == 2 and cause in errors and "pyproject.toml" in errors


def test_build_writes_the_exports_and_check_holds_them(project):
    configure(
        project,
        'exports = [{target = "agents:Shop", format = "json-schema", output = "api/shop.json"},'
        '{target = "agents.py:Shop", format = "python", output = "api/shop.py"}]',
    )
    assert rejoinder(project, "build")[0] == 0
    assert (project / "api" / "shop.json").read_bytes() == export(project)[1].encode()
    assert "class ShopRefundCall(" in (project / "api" / "shop.py").read_text("utf-8")
    assert rejoinder(project / "api", "build", "--check")[0] == 0
    (project / "api" / "shop.json").write_text("{}", "utf-8")
    code, text, errors = rejoinder(project, "build", "--check")
    assert code == 1 and "shop.json" in text + errors
    assert (project / "api" / "shop.json").read_text("utf-8") == "{}"


def test_two_files_of_one_name_are_never_confused(project):
    entries = []
    for name in ("east", "west"):
        (project / name).mkdir()
        (project / name / "desk.py").write_text(AGENTS.replace("refund", name), "utf-8")
        entries.append(f'{{target = "{name}/desk.py:Shop", format = "typescript", output = "{name}.ts"}}')
    configure(project, f"exports = [{', '.join(entries)}]")
    assert rejoinder(project, "build")[0] == 0
    assert "ShopEastCall" in (project / "east.ts").read_text("utf-8")
    assert "ShopWestCall" in (project / "west.ts").read_text("utf-8")


def test_a_file_that_another_module_hides_is_refused(project):
    (project / "app").mkdir()
    (project / "agents.py").rename(project / "app" / "argparse.py")
    code, _, errors = rejoinder(project, "export", "app/argparse.py:Shop", "--format", "openapi")
    assert code == 2 and "another module is already called `argparse`" in errors
