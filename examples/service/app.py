"""A refund desk. A customer asks, and a manager approves: uvicorn app:app"""

import os
import secrets
from decimal import Decimal
from typing import Annotated

from _app_types import DeskTypes
from fastapi import Depends, FastAPI, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field

from rejoinder import BaseAgent, ToolError, tool
from rejoinder.fastapi import agent_router
from rejoinder.testing import ScriptedModel, call


class Order(BaseModel):
    id: int
    customer: str
    item: str
    total: Decimal
    refunded: Decimal = Decimal(0)


ORDERS = {7: Order(id=7, customer="customer", item="Gooseneck kettle", total=Decimal("49.90"))}


class Desk(DeskTypes, BaseAgent):
    """Looks orders up, and refunds them."""

    instructions = "You work at a shop's refund desk. Look an order up before you refund it."
    caller: str

    @tool
    async def lookup_order(self, order_id: int) -> Order:
        """Find one of the caller's orders."""
        order = ORDERS.get(order_id)
        if order is None or order.customer != self.caller:
            raise ToolError("There is no order with that id.")
        return order

    @tool(needs_approval=True)
    async def refund(self, order_id: int, amount: Annotated[Decimal, Field(gt=0)]) -> Order:
        """Refund an order, in full or in part."""
        order = await self.lookup_order(order_id)
        if order.refunded + amount > order.total:
            raise ToolError("That is more than is left to refund.")
        order.refunded += amount
        return order


MODEL = os.environ.get("MODEL") or ScriptedModel(
    [
        [call("lookup_order", order_id=7)],
        [call("refund", order_id=7, amount="49.90")],
        "Sorry about the kettle. We have refunded 49.90.",
    ]
)


async def user(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> str:
    """Stands in for your own sign-in: the tokens are in CUSTOMER_TOKEN and MANAGER_TOKEN."""
    for name in ("customer", "manager"):
        token = os.environ.get(f"{name.upper()}_TOKEN")
        if token and secrets.compare_digest(token.encode(), bearer.credentials.encode()):
            return name
    raise HTTPException(401, "The token is not known.")


async def is_manager(name: Annotated[str, Depends(user)]) -> bool:
    return name == "manager"


async def get_desk(name: Annotated[str, Depends(user)]) -> Desk:
    """`user` is the router's `owner`, so this gets the customer also when a manager resumes the run."""
    return Desk(model=MODEL, caller=name)


app = FastAPI(title="Refund desk")
app.include_router(agent_router(get_desk, owner=user, approver=is_manager))
