"""Checked as it stands, with no build."""

from typing import assert_type

from pydantic import BaseModel

from rejoinder import BaseAgent, Context, Workflow, hook, link, state, tool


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


class Triage(BaseAgent[str | Verdict]):
    billing: Billing = link(handoff=True)
    support: Support | None = link(default=None, offered=False)
    tries: int = state()

    @hook.input
    def count(self, input: str) -> None:
        assert_type(self.tries, int)


class Refunds(Workflow[int, Verdict]):
    billing: Billing

    @tool
    async def note(self, text: str, context: Context = Context()) -> int:
        return len(context.call_id)

    async def flow(self, input: Verdict) -> int:
        assert_type((await self.billing("hello")).final_output, Verdict)
        return assert_type(await self.note("done"), int)


class Careless(Workflow[int]):
    async def flow(self, input: str) -> str:  # mistake: not its output
        return input


async def own_code(billing: Billing) -> None:
    outcome = await Triage(billing=billing).run("hello", history=[], state={"tries": 1})
    print(outcome.state.tries)
    assert_type((await Refunds(billing=billing)(Verdict(refunded=True))).final_output, int)
    print(Triage())  # mistake: a handoff is still required
    print(Triage(billing=billing, tries=1))  # mistake: state belongs to a run
