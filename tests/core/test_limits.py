"""Past each limit there is a refusal, also in a process that is short of memory and CPU time."""

import subprocess
import sys
from typing import Any

import pytest

from rejoinder import BaseAgent, tool
from scripts import calling, raw, told


class Echo(BaseAgent):
    @tool
    def echo(self, value: Any, wraps: int = 0) -> Any:
        for _ in range(wraps):
            value = [value]
        return value


@pytest.mark.parametrize(
    ("levels", "wraps", "failures"),
    [
        (99, 1, []),
        (105, 0, ["invalid_arguments"]),
        (99, 6, ["invalid_output"]),
        (1, 5000, ["invalid_output"]),
    ],
)
def test_what_is_recorded_is_shallow_enough_for_a_checkpoint(levels, wraps, failures):
    text = f'{{"value": {"[" * levels}{"]" * levels}, "wraps": {wraps}}}'
    response = Echo(model=calling(raw("echo", text))).run_sync("go")
    assert [failed.kind for failed in response.failed_calls] == failures
    assert Echo.restore(response.checkpoint()) == response


CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

from rejoinder import BaseAgent, tool
from rejoinder.messages import ToolCall
from rejoinder.testing import ScriptedModel, call

class Node(BaseAgent):
    child: "Node | None" = None

    @tool
    async def take(self, value: list) -> int:
        return len(value)

def run(*steps):
    node = Node(model=ScriptedModel([*steps, "done"]))
    node.child = node
    return node.run_sync("go")

print(run([ToolCall("", "take", '{"value": [' + "0," * 50_000_000 + "0]}")]).failed_calls[0].kind)
print(run([ToolCall("", "take", '{"value": ' + "[" * 5_000_000)]).failed_calls[0].kind)
print(run([call("take", value=[])] * 1_000_000).failure.kind)
print(run(*[[call("child", prompt="go")]] * 25).failure.kind)
print(run([call("child", prompt="go")] * 50).failure.kind)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="resource limits differ between platforms")
def test_refusals_under_a_cap():
    kinds = subprocess.check_output([sys.executable, "-c", CAPPED], encoding="utf-8").split()
    assert kinds == ["invalid_arguments", "invalid_arguments", "call_limit", "link_depth", "call_limit"]


@pytest.mark.parametrize(("size", "failures"), [(7_000_000, []), (9_000_000, ["invalid_output"])])
def test_the_size_of_a_result(size, failures):
    class Logs(BaseAgent):
        @tool
        def read(self) -> list[str]:
            return ["x" * 997] * (size // 1000)

    response = Logs(model=calling(raw("read", ""))).run_sync("go")
    assert [failed.kind for failed in response.failed_calls] == failures
    if failures:
        assert "did run" in told(response)[0] and "limit is 8,000,000" in told(response)[0]
        assert len(response.checkpoint()) < 10_000
