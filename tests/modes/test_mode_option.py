import subprocess
import sys

import pytest

from modes.shop import Shop, offered, scripted
from rejoinder import BaseAgent, state, tool
from rejoinder.testing import ScriptedModel, call


async def first_offer(cls, **fields):
    agent = cls(model=ScriptedModel(["done"]), **fields)
    await agent("go")
    return offered(agent.model)[0]


class Pings:
    @tool
    def ping(self) -> None: ...


async def test_it_is_set_on_a_class_a_mixin_or_an_instance():
    class Searches:
        tool_mode = "search"

    class Agent(BaseAgent, Pings, Searches): ...

    assert Shop().tool_mode == "direct"
    assert await first_offer(Agent) == ["search_tools"]
    assert await first_offer(Agent, tool_mode="code") == ["run_code"]
    assert await first_offer(Agent, tool_mode="direct") == ["ping"]


def test_a_wrong_value_is_refused():
    class Slip(BaseAgent):
        tool_mode = "serach"

    for make in (Slip, lambda: Shop(tool_mode="fast"), lambda: Shop(tool_mode=None)):
        with pytest.raises(ValueError, match='use "direct", "search" or "code"'):
            make()


async def test_a_member_called_tool_mode_is_the_users_own():
    class Field(Pings, BaseAgent):
        tool_mode: str

    class Constant(Pings, BaseAgent):
        tool_mode = "fast"

    class State(Pings, BaseAgent):
        tool_mode: str = state(default="code")

    class Attribute(Pings, BaseAgent):
        def __init__(self, **fields):
            self.tool_mode = 3
            super().__init__(**fields)

    class Tool(BaseAgent):
        @tool
        def tool_mode(self) -> None: ...

    assert await first_offer(Field, tool_mode="code") == ["ping"]
    assert await first_offer(Constant) == await first_offer(State) == ["ping"]
    assert (await first_offer(Attribute), Attribute().tool_mode) == (["ping"], 3)
    assert await first_offer(Tool) == ["tool_mode"]
    with pytest.raises(TypeError, match="has no field tool_mode"):
        Tool(tool_mode="search")


async def test_a_tool_with_a_modes_name_rules_out_only_that_mode():
    class Runs(BaseAgent):
        @tool
        def run_code(self, code: str) -> str:
            return "mine"

    class Searches(BaseAgent):
        @tool
        def search_tools(self, query: str) -> str:
            return "mine"

    for cls, ruled_out, other, model in (
        (Runs, "code", "search", scripted("1")),
        (Searches, "search", "code", ScriptedModel([call("search_tools", query="a"), "done"])),
    ):
        with pytest.raises(ValueError, match="has its own"):
            cls(tool_mode=ruled_out)
        for mode in ("direct", other):
            assert [
                each.output for each in (await cls(model=model, tool_mode=mode)("go")).tool_responses
            ] == ["mine"]


async def test_in_direct_mode_there_is_no_such_tool():
    response = await Shop(model=scripted("await lookup_order(1)"))("go")
    assert [(each.tool, each.kind) for each in response.failed_calls] == [("run_code", "unknown_tool")]


DIRECT = """
import sys
from rejoinder import BaseAgent
from rejoinder.testing import ScriptedModel
class Plain(BaseAgent): ...
Plain(model=ScriptedModel(["done"])).run_sync("go").raise_for_status()
print(*sys.modules)
"""


def test_direct_mode_loads_nothing_of_the_others():
    loaded = subprocess.check_output([sys.executable, "-c", DIRECT], text=True).split()
    assert "rejoinder" in loaded
    assert [
        name for name in loaded if any(map(name.count, ("._modes", "script_stubs", "sqlite", "monty")))
    ] == []
