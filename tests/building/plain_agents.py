"""Checked as it stands, with no build."""

from typing import assert_type

from pydantic import BaseModel

from rejoinder import BaseAgent, Context, tool


class Verdict(BaseModel):
    refunded: bool


class Billing(BaseAgent[Verdict]):
    model = "openai:gpt-5"
    max_turns = 3

    @tool
    @staticmethod
    def rate(currency: str) -> float:
        return 1

    @tool("Count")
    @classmethod
    def count(cls, context: Context) -> int:
        return 1

    @tool(needs_approval=True)
    async def refund(self, cents: int) -> bool:
        return True

    async def build_instructions(self) -> str:
        return ""


class Support(BaseAgent):
    billing: Billing

    def build_instructions(self) -> str:
        return ""


async def main(billing: Billing) -> Support.Response:
    outcome = await billing.run("hello")
    if outcome.status == "completed":
        assert_type(outcome.final_output, Verdict)
    assert_type(outcome.calls(Billing.refund)[0].output, bool)
    assert_type(outcome.calls(Billing.rate)[0].output, float)
    assert_type(outcome.calls(Billing.count)[0].output, int)
    response = await Support(billing=billing)("hello")
    assert_type(response.agent_responses[0].link, str)
    assert_type(response.agent_responses[0].call_id, str)
    print(outcome.final_output)  # mistake: it may be paused
    print(Support())  # mistake: a missing link
    return response
