import json
import subprocess
import sys

import pytest

AGENTS = """
from pydantic import SecretStr
from rejoinder import BaseAgent, tool
from rejoinder.testing import ScriptedModel, call

class Billing(BaseAgent):
    model = ScriptedModel([[call("refund", note="[red]\\x1b[2J\\u202e", pin="MARKER"), call("locate")], "ok"])

    @tool(needs_approval=True)
    def refund(self, note: str, pin: SecretStr) -> int:
        return 5

    @tool(external=True)
    def locate(self) -> int: ...

class Support(BaseAgent):
    model = ScriptedModel([[call("billing", prompt="go")], "All \\x1b[31mdone"])
    billing: Billing

class Needy(BaseAgent):
    ledger: dict

class Idle(BaseAgent): ...
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "shop_agents.py").write_text(AGENTS, encoding="utf-8")
    (tmp_path / "broken.py").write_text("import os\nos.missing\n", encoding="utf-8")

    def run(*arguments, answers=""):
        command = [sys.executable, "-X", "utf8", "-m", "rejoinder", "run", *arguments]
        return subprocess.run(command, cwd=tmp_path, input=answers, capture_output=True, encoding="utf-8")

    return run


def test_streams_asks_and_draws_the_tree(run):
    result = run("shop_agents.py:Support", "go", answers="y\n7\n")
    assert result.returncode == 0
    assert r'? billing.refund(note="[red]\u001b[2J\u202e", pin="**********")' in result.stdout
    for text in ("Support completed", "billing: Billing completed", "output: int = 7", r"All \x1b[31mdone"):
        assert text in result.stdout
    assert not {"\x1b", "\u202e"} & set(result.stdout)
    assert "MARKER" not in result.stdout


def test_json_with_a_denial_after_a_wrong_answer(run):
    result = run("shop_agents:Support", "go", "--json", answers='y\n"many"\nn\nToo much\n7\n')
    [billing] = json.loads(result.stdout)["agent_responses"]
    assert [failed["message"] for failed in billing["failed_calls"]] == ["The call was denied: Too much"]
    assert "does not fit Billing.locate" in result.stderr


def test_nothing_is_approved_with_nobody_to_ask(run):
    result = run("shop_agents:Support", "go", "--json")
    assert (result.returncode, json.loads(result.stdout)["status"]) == (1, "paused")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["shop_agents"], "is not a target"),
        (["missing.py:Support"], "there is no file"),
        (["shop_agents:Suport"], "its agents are: Billing, Support"),
        (["shop_agents:SecretStr"], "is not an agent"),
        (["shop_agents:Needy"], "needs `ledger=`"),
        (["shop_agents:Idle"], "--model"),
        (["shop_agents:Idle", "--model", "nobody:x"], "anthropic"),
        (["broken.py:Support"], "broken.py:2: AttributeError"),
    ],
)
def test_wrong_calls(run, arguments, message):
    result = run(*arguments, "go")
    assert (result.returncode, message in result.stderr, "Traceback" in result.stderr) == (2, True, False)
