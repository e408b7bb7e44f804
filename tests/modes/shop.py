"""An agent for these tests, which another process can import too."""

import asyncio
from datetime import date
from decimal import Decimal

from pydantic import BaseModel, Field, SecretStr

from rejoinder import BaseAgent, ToolError, tool
from rejoinder.testing import ScriptedModel, call


class Order(BaseModel):
    id: int
    total: Decimal
    placed: date
    sender: str = Field(alias="from")
    card: SecretStr


class Shop(BaseAgent):
    log: list = []

    @tool
    def lookup_order(self, order_id: int) -> Order:
        """Look up an order."""
        self.log.append(("lookup", order_id))
        if order_id < 0:
            raise ToolError("No such order.")
        return Order(id=order_id, total="9.50", placed="2026-01-02", card="4242", **{"from": "Oslo"})

    @tool(needs_approval=True)
    def refund(self, order_id: int, reason: str = "none") -> str:
        """Pay a customer back."""
        self.log.append(("refund", order_id))
        return "refunded"

    @tool(parallel=True)
    async def wait(self, seconds: float, label: str) -> str:
        """Let time pass."""
        self.log.append(("wait", label))
        await asyncio.sleep(seconds)
        return label

    @tool
    def log_in(self, password: SecretStr) -> bool:
        """Open a session."""
        return password.get_secret_value() == "hunter2"


def scripted(*scripts):
    return ScriptedModel([*(call("run_code", code=code) for code in scripts), "done"])


def told(outcome):
    """The last result that the model was given."""
    return [message for message in outcome.messages if message.role == "tool"][-1]


def offered(model):
    return [[*request.offer.names] for request in model.requests]
