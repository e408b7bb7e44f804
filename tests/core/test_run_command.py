import json
import subprocess
import sys
from urllib.request import Request, urlopen

import pytest

AGENTS = """
from pydantic import BaseModel, SecretStr
from rejoinder import BaseAgent, Workflow, hook, link, state, tool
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

class Order(BaseModel):
    sku: str

class Clerk(BaseAgent):
    model = [ScriptedModel(["in stock"]), ScriptedModel([])]

class Packing(Workflow[str, Order]):
    clerk: Clerk = link(offered=False)
    packed: int = state(public=True)

    @tool(needs_approval=True, idempotent=True)
    async def pack(self, sku: str) -> str:
        self.packed += 1
        return "packed"

    async def flow(self, input):
        return f"{await self.clerk(input.sku)}, {await self.pack(input.sku)}"

class Waiting(Workflow):
    idle: Idle

    async def flow(self, input): ...

class Unfinished(Workflow): ...

class Misspelt(BaseAgent):
    model = ["openai:gpt-5", "nobody:x"]

class Front(BaseAgent):
    packing: Packing = link(handoff=True, description="Packs it.")
    notes: list[str] = state()

    def is_open(self): ...

    @hook.model(tree=True)
    async def audit(self, request, proceed): ...

    @tool(final=True, parallel=True, when=is_open)
    def greet(self) -> str: ...
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "shop_agents.py").write_text(AGENTS, encoding="utf-8")
    (tmp_path / "broken.py").write_text("import os\nos.missing\n", encoding="utf-8")

    def run(*arguments, answers="", command="run"):
        command = [sys.executable, "-X", "utf8", "-m", "rejoinder", command, *arguments]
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


def test_a_workflow_needs_no_model(run):
    result = run("shop_agents:Packing", '{"sku": "lid"}', answers="y\n")
    assert result.returncode == 0, result.stderr
    for text in ('? pack(sku="lid")', 'state: PackingState = {"packed":1}', '"in stock, packed"'):
        assert text in result.stdout


def test_a_list_of_models(run):
    assert json.loads(run("shop_agents:Clerk", "go", "--json").stdout)["final_output"] == "in stock"


@pytest.mark.parametrize(("target", "input"), [("Packing", {"sku": "lid"}), ("Clerk", "go")])
def test_serving_them(run, tmp_path, target, input):
    command = [sys.executable, "-m", "rejoinder", "serve", f"shop_agents:{target}", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            url = server.stdout.readline().split()[-1]
            body, headers = json.dumps({"input": input}).encode(), {"content-type": "application/json"}
            with urlopen(Request(f"{url}/runs", body, headers), timeout=30) as response:
                assert "in stock" in response.read().decode()
        finally:
            server.terminate()


def test_show_draws_hooks_state_and_options(run):
    lines = [line.lstrip("│├└─ ") for line in run("shop_agents:Front", command="show").stdout.splitlines()]
    assert lines.pop().startswith("Tools in the first request")
    assert lines == [
        "Front(str) -> str",
        "notes: list[str]  [private state]",
        "audit  [model hook, tree]",
        "greet -> str  [final, parallel, when is_open]",
        "packing: Packing(Order) -> str  [workflow, handoff]  Packs it.",
        "packed: int  [public state]",
        "pack -> str  [needs approval, idempotent]",
        "sku: str",
        "clerk: Clerk(str) -> str  [not offered]",
        "",
    ]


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
        (["shop_agents:Waiting"], "--model"),
        (["shop_agents:Unfinished"], "error[invalid-workflow]"),
        (["shop_agents:Misspelt"], "anthropic"),
        (["broken.py:Support"], "broken.py:2: AttributeError"),
    ],
)
def test_wrong_calls(run, arguments, message):
    result = run(*arguments, "go")
    assert (result.returncode, message in result.stderr, "Traceback" in result.stderr) == (2, True, False)
