"""A run that was cancelled at its pause outlives a deploy, as one that finished does."""

import pytest

from rejoinder import BaseAgent, tool
from rejoinder.testing import ScriptedModel, call


def shop(price):
    class Shop(BaseAgent):
        @tool
        async def quote(self) -> price:
            return 5

        @tool(needs_approval=True)
        async def pay(self) -> None: ...

    return Shop(model=ScriptedModel([[call("quote")], [call("pay")], "Done."]))


@pytest.mark.parametrize("is_deployed_first", [False, True])
async def test_a_cancelled_run_is_read_after_its_types_change(serve, is_deployed_first):
    before, after = serve(shop(int)), serve(shop(list[str]))
    path = "/runs/" + (await before.post("/runs", json={"input": "Buy."})).json()["run_id"]
    assert (await after.get(path)).status_code == 409
    cancelled = (await (after if is_deployed_first else before).post(f"{path}/cancel")).json()
    assert (cancelled["status"], cancelled["tool_responses"][0]["output"]) == ("cancelled", 5)
    assert (await after.get(path)).json() == cancelled
    assert cancelled.keys() == (await before.get(path)).json().keys()
