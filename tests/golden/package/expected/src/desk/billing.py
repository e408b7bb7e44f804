from decimal import Decimal
from uuid import UUID

from pydantic import BaseModel

from rejoinder import BaseAgent, tool

from ._billing_types import BillingTypes, LedgerTypes


class Claim(BaseModel):
    order_id: UUID


class Verdict(BaseModel):
    refunded: bool
    reasons: list[str]


class Ledger(LedgerTypes, BaseAgent):
    @tool
    def balance(self, account: str, at_year: int = 2020) -> Decimal:
        """Read a balance.

        Args:
            account: The number on the statement.
        """
        return Decimal(1)

    @tool(external=True)
    def sign(self, paper: str) -> bool:
        raise NotImplementedError


class Billing(BillingTypes, BaseAgent[Verdict, Claim]):
    """Decides refunds."""

    ledger: Ledger

    @tool("Refund an order", needs_approval=True)
    async def refund(self, order_id: UUID, amount: Decimal) -> int:
        return 1
