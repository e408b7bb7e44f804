"""Triage with a handoff: the specialist gets the conversation, and its answer is the run's."""

from _triage_types import BillingTypes, RepairsTypes, TriageTypes

from rejoinder import BaseAgent, link, tool
from rejoinder.testing import ScriptedModel, call


class Billing(BillingTypes, BaseAgent):
    """Answers questions about charges and invoices."""

    @tool
    def charges(self, month: str) -> list[float]:
        """List a month's charges."""
        return [19.0, 19.0]


class Repairs(RepairsTypes, BaseAgent):
    """Helps with a product that does not work."""


class Triage(TriageTypes, BaseAgent):
    instructions = "Hand the customer to the right team."
    billing: Billing = link(handoff=True)
    repairs: Repairs = link(handoff=True)


async def main() -> None:
    billing = ScriptedModel([[call("charges", month="March")], "Yes: 19.00, twice."], strict=True)
    triage = Triage(
        model=ScriptedModel([[call("billing")]], strict=True),
        billing=Billing(model=billing),
        repairs=Repairs(),
    )
    response = await triage("Was I charged twice in March?")
    print(f"{response.agent_responses[0].link} answered: {response.final_output}")
