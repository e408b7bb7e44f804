"""A chat of 200 messages, none of whose requests passes a budget of tokens."""

from _long_chat_types import ChatTypes

from rejoinder import BaseAgent, Compacting
from rejoinder.messages import AssistantMessage, TokenUsage, as_openai_dicts
from rejoinder.model import ModelRequest

BUDGET = 1000


class Chat(ChatTypes, Compacting, BaseAgent):
    instructions = "Help the user to plan a garden."


class Offline:
    """Says the same each time, and counts a token for each four characters."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.sizes: list[int] = []

    async def complete(self, request: ModelRequest) -> AssistantMessage:
        self.sizes.append(len(f"{request.instructions}{as_openai_dicts(request.messages)}") // 4)
        return AssistantMessage(self.text, usage=TokenUsage(self.sizes[-1], len(self.text) // 4))


async def main() -> None:
    model = Offline("Beans would do well there, if it gets the afternoon sun.")
    summariser = Offline("The user is planning beds one by one. Beans were advised for each.")
    chat = Chat(model=model, compact_model=summariser, compact_at=BUDGET * 9 // 10)
    response = await chat("What should I plant in bed 1?")
    for bed in range(2, 101):
        response = await chat(f"What should I plant in bed {bed}?", previous=response)
    largest = max(model.sizes + summariser.sizes)
    assert largest <= BUDGET
    print(f"{len(response.messages)} messages, {len(summariser.sizes)} summaries, at most {largest} tokens")
