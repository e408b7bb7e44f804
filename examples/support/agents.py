"""A support agent that hands refunds to a billing agent."""

from decimal import Decimal
from typing import Annotated
from uuid import UUID

from _agents_types import BillingTypes, SupportTypes
from pydantic import BaseModel, Field
from shop import Order, Receipt, Shop

from rejoinder import BaseAgent, ToolError, tool


class Verdict(BaseModel):
    refunded: bool
    reason: str


class Billing(BillingTypes, BaseAgent[Verdict]):
    """Decides refunds. Give it the order id and what went wrong."""

    instructions = "You handle refunds. Refund a damaged item in full, and never refund an order twice."
    shop: Shop

    @tool
    def past_refunds(self, order_id: UUID) -> list[Receipt]:
        """List an order's refunds."""
        return self.shop.refunds(order_id)

    @tool("Refund an order", needs_approval=True)
    def refund(self, order_id: UUID, amount: Annotated[Decimal, Field(gt=0)]) -> Receipt:
        order = self.shop.order(order_id)
        if order is None or amount > order.total:
            raise ToolError("There is no such order, or the amount is more than its total.")
        receipt = self.shop.refund(order_id, amount)
        if receipt is None:
            raise ToolError("This order has been refunded before.")
        return receipt


class Support(SupportTypes, BaseAgent):
    """Answers customers' questions about their orders."""

    instructions = "You work in a shop's support. Look an order up first, and leave refunds to billing."
    shop: Shop
    billing: Billing

    @tool
    def lookup_order(self, order_id: UUID) -> Order:
        """Find an order.

        Args:
            order_id: The id on the customer's confirmation.
        """
        order = self.shop.order(order_id)
        if order is None:
            raise ToolError("There is no order with that id.")
        return order
