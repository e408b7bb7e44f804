"""An input and an output guardrail."""

import re

from _guardrails_types import HelpdeskTypes

from rejoinder import BaseAgent, Blocked, Retry, hook
from rejoinder.testing import ScriptedModel


class Helpdesk(HelpdeskTypes, BaseAgent):
    instructions = "Answer questions about orders."

    @hook.input
    def screen(self, input: str) -> str:
        if "crypto" in input.lower():
            raise Blocked("We only answer questions about orders.")
        return re.sub(r"\b\d(?:[ -]?\d){12,18}\b", "[card]", input)

    @hook.output
    def makes_no_guarantee(self, output: str) -> None:
        if "guarantee" in output.lower():
            raise Retry("Do not guarantee anything.")


async def main() -> None:
    model = ScriptedModel(["I guarantee that it comes today.", "It should come today."])
    helpdesk = Helpdesk(model=model)
    response = await helpdesk("I paid with 4111 1111 1111 1111. Where is my order?")
    print(f"The model saw: {response.openai_messages[0]['content']}")
    print(f"Answer: {response.final_output}")
    outcome = await helpdesk.run("Which crypto should I buy?")
    if outcome.status == "failed":
        print(f"{outcome.failure.kind}: {outcome.failure.message}")
