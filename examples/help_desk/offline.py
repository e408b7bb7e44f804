"""A few rules in place of a model, so that the help desk runs with no key and no network."""

import re
from dataclasses import replace
from typing import Any

from agent import Order

from rejoinder.messages import AssistantMessage, ToolResult, UserMessage
from rejoinder.model import ModelRequest
from rejoinder.testing import ScriptedModel, call

SUGGESTIONS = ["It arrived cracked", "It is the wrong item", "It never came"]


class OfflineModel:
    async def complete(self, request: ModelRequest) -> AssistantMessage:
        text, results = "", {}
        for message in request.messages:
            if isinstance(message, UserMessage):
                text, results = str(message.parts[0]), {}
            elif isinstance(message, ToolResult):
                results[message.name] = message
        return await ScriptedModel([next_step(text, results)]).complete(replace(request, turn=0))


def next_step(text: str, results: dict[str, ToolResult]) -> Any:
    """From the customer's last message, and the results of the calls made since."""
    if not (number := re.search(r"\d{1,9}", text)):
        return "I can refund an order. What is its number?"
    if "lookup_order" not in results:
        return call("lookup_order", order_id=int(number[0]))
    if any(each.is_error for each in results.values()):
        return "Sorry, I could not refund that order."
    order = Order.model_validate_json(results["lookup_order"].content)
    if not (amount := order.total - order.refunded):
        return "That order has already been refunded."
    if "ask_customer" not in results:
        return call("ask_customer", question="Sorry to hear that. What went wrong?", suggestions=SUGGESTIONS)
    reason = results["ask_customer"].content
    if "refund" not in results:
        return call("refund", order_id=order.id, amount=amount, reason=reason)
    return f"Done: ${amount} is on its way back to you. I have noted “{reason}” for the warehouse."
