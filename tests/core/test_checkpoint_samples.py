"""Version 2 checkpoints, which hold every kind of entry between them. Never regenerate them."""

import asyncio
import json
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import BaseModel, SecretStr

from rejoinder import BaseAgent, Blocked, CallFailed, Media, Workflow, link, state, tool
from rejoinder._checkpoint.format import ENTRY_NAMES
from rejoinder.testing import ScriptedModel, call

SAMPLES = Path(__file__).parent / "checkpoints" / "v2"


class Claim(BaseModel):
    amount: Decimal
    card: SecretStr


class Clerk(BaseAgent):
    @tool
    def scan(self) -> Media:
        return Media.image(b"\x89\xff", "image/png")


class Front(BaseAgent):
    tool_mode = "search"
    clerk: Clerk = link(handoff=True)


class Refund(Workflow[list[Decimal | str], Claim]):
    front: Front
    paid: Decimal = state(public=True)
    notes: list[str] = state()

    @tool(private=True)
    async def check(self, card: SecretStr, seconds: float = 0) -> bool:
        await asyncio.sleep(seconds)
        if card.get_secret_value() == "stolen":
            raise Blocked("No.")
        self.notes.append("checked")
        return True

    @tool(needs_approval=True)
    async def pay(self, amount: Decimal) -> Decimal:
        self.paid += amount
        return amount

    async def flow(self, input):
        await self.check(input.card)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.check(input.card, 30), 0.01)
        with suppress(CallFailed):
            await self.pay("much")
        said = await self.front("Scan it")
        return [await self.pay(input.amount), said.final_output]


def refund():
    clerk = Clerk(model=ScriptedModel([[call("scan")], "", "0150"]))
    steps = [[call("search_tools", query="clerk")], [call("clerk")]]
    return Refund(front=Front(model=ScriptedModel(steps), clerk=clerk))


def sample(name):
    return (SAMPLES / f"{name}.json").read_bytes()


@pytest.mark.parametrize("status", ["completed", "paused", "failed"])
def test_version_2_opens_whole(status):
    outcome = Refund.restore(sample(status))
    assert outcome.model_dump(mode="json") == json.loads(sample(f"{status}.public"))
    if status != "failed":
        assert (outcome.calls("check")[0].card.get_secret_value(), outcome.state.notes) == (
            "4111",
            ["checked"],
        )
        assert outcome.agent_responses[0].agent_responses[0].tool_responses[0].output.data == b"\x89\xff"


def test_a_version_2_pause_resumes():
    paused = Refund.restore(sample("paused"))
    response = refund().resume_sync(paused, paused.pending[0].approve())
    assert (
        response.final_output == Refund.restore(sample("completed")).final_output == [Decimal("4.50"), "0150"]
    )
    assert (response.state.paid, response.usage) == (Decimal("4.50"), paused.usage)


def test_every_kind_of_entry_has_a_sample():
    journals = (
        each for name in ("completed", "failed") for each in json.loads(sample(name))["journals"].values()
    )
    assert {name for journal in journals for entry in journal for name in entry} == {*ENTRY_NAMES.values()}
