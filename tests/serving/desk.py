"""Agents for the tests. Whatever must stay on the server holds the word MARKER."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from fastapi import Header, HTTPException
from pydantic import BaseModel, SecretStr

from rejoinder import BaseAgent, tool
from rejoinder.messages import AssistantMessage
from rejoinder.testing import ScriptedModel, call


@dataclass
class Ledger:
    """A file, so that it counts across processes. A refund lasts for as long as `hold` exists."""

    folder: Path
    key: str = "MARKER_DEPENDENCY"

    @property
    def hold(self):
        return self.folder / "hold"

    @property
    def entries(self):
        file = self.folder / "ledger"
        return file.read_text("utf-8").splitlines() if file.exists() else []

    def add(self, entry):
        with (self.folder / "ledger").open("a", encoding="utf-8") as file:
            file.write(f"{entry}\n")


class Receipt(BaseModel):
    amount: int
    token: SecretStr


class Verdict(BaseModel):
    refunded: bool


class Billing(BaseAgent[Verdict]):
    """Decides refunds."""

    instructions = "MARKER_LINKED_INSTRUCTIONS"
    ledger: Ledger

    @tool(needs_approval=True)
    async def refund(self, amount: int) -> Receipt:
        self.ledger.add(f"refund {amount}")
        while self.ledger.hold.exists():
            await asyncio.sleep(0.02)
        return Receipt(amount=amount, token=SecretStr("MARKER_SECRET"))


class Desk(BaseAgent):
    instructions = "MARKER_INSTRUCTIONS"
    ledger: Ledger
    billing: Billing

    @tool
    async def mail(self, to: str) -> bool:
        self.ledger.add(f"mail {to}")
        return True

    @tool("MARKER_PRIVATE_DESCRIPTION", private=True)
    async def marker_private(self, note: str) -> str:
        return "MARKER_PRIVATE_RESULT"

    @tool
    async def crash(self) -> str:
        raise RuntimeError("MARKER_EXCEPTION")

    @tool(external=True)
    async def locate(self) -> tuple[float, float]: ...


def desk(ledger, refunds=(5,), steps=None):
    """Mails, and then asks billing, which pauses on its refunds."""
    first = (call("mail", to="ann"), call("marker_private", note="MARKER_PRIVATE_ARGUMENT"), call("crash"))
    steps = steps or [
        AssistantMessage("One moment.", calls=first, thinking="MARKER_THINKING"),
        [call("billing", prompt="Refund it.")],
        "It is refunded.",
    ]
    billing = ScriptedModel([[call("refund", amount=each) for each in refunds], Verdict(refunded=True)])
    return Desk(model=ScriptedModel(steps), ledger=ledger, billing=Billing(model=billing, ledger=ledger))


async def customer(x_user: str | None = Header(None)) -> str:
    if not x_user:
        raise HTTPException(401, "Who are you?")
    return x_user


async def manager(x_role: str | None = Header(None)) -> bool:
    return x_role == "manager"


ANN, BOB, MANAGER = {"x-user": "ann"}, {"x-user": "bob"}, {"x-role": "manager"}
