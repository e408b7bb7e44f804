"""A shop's help desk: it looks orders up, asks the customer, and refunds once a manager approves."""

from decimal import Decimal
from typing import Annotated

from _agent_types import SupportTypes
from pydantic import BaseModel, Field

from rejoinder import BaseAgent, ToolError, tool


class Order(BaseModel):
    id: int
    item: str
    total: Decimal
    refunded: Decimal = Decimal(0)


class Support(SupportTypes, BaseAgent):
    """Looks orders up, and refunds them."""

    instructions = (
        "You work at a shop's help desk, and prices are in dollars. Before a refund, look the order up and "
        "use ask_customer to learn what is wrong. Answer in a sentence or two of plain text."
    )
    orders: dict[int, Order]
    """The customer's own."""

    @tool
    async def lookup_order(self, order_id: int) -> Order:
        """Find one of the customer's orders."""
        if order_id not in self.orders:
            raise ToolError("There is no order with that number.")
        return self.orders[order_id]

    @tool(external="owner")
    async def ask_customer(self, question: str, suggestions: list[str]) -> str:
        """Ask the customer a question, with a few short answers to choose from."""
        raise NotImplementedError  # never called: the page supplies the answer

    @tool(needs_approval=True)
    async def refund(self, order_id: int, amount: Annotated[Decimal, Field(gt=0)], reason: str) -> Order:
        """Refund an order, in full or in part."""
        order = await self.lookup_order(order_id)
        if order.refunded + amount > order.total:
            raise ToolError("That is more than is left to refund.")
        order.refunded += amount
        return order
