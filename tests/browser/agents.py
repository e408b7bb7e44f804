"""What the generated clients are tried against."""

import asyncio
import os
from typing import Annotated

from fastapi import FastAPI, Header
from pydantic import BaseModel, Field, create_model

from rejoinder import BaseAgent, Blocked, Workflow, hook, state, tool
from rejoinder.fastapi import agent_router
from rejoinder.testing import ScriptedModel, call

ANSWER = "Größe 🫖 done,\r\nwith\u2028data: line ends"


class Address(BaseModel):
    street: str = Field(validation_alias="line", serialization_alias="street")
    floor: int = 0


class Billing(BaseAgent):
    @tool(needs_approval=True)
    async def refund(self, cents: int) -> int:
        return cents


class Shop(BaseAgent):
    billing: Billing
    cart: list[str] = state(factory=list, public=True)
    notes: str = state(default="")

    @hook.input
    def on_topic(self, input: str) -> None:
        if input == "off topic":
            raise Blocked("Only orders.")

    @tool
    async def add(self, item: str) -> int:
        self.cart.append(item)
        return len(self.cart)

    @tool(external="owner")
    async def ask_address(self, question: str) -> Address:
        raise NotImplementedError

    @tool(external=True)
    async def in_stock(self, item: str) -> bool:
        raise NotImplementedError


class Job(BaseModel):
    steps: int
    seconds: float = 0
    crash: bool = False


class Total(BaseModel):
    total: int


class Batch(Workflow[Total, Job]):
    @tool
    async def work(self, step: int, seconds: float, crash: bool) -> int:
        await asyncio.sleep(seconds)
        if crash:
            os._exit(1)
        return step

    async def flow(self, input: Job) -> Total:
        done = [await self.work(step, input.seconds, input.crash) for step in range(input.steps)]
        return Total(total=sum(done))


# Models with the name of each global type that a client uses, and of some of its own.
_NAMES = """Promise Response RequestInit AbortSignal Headers Error Exclude AsyncGenerator Uint8Array
ReturnType ConstructorParameters URLSearchParams approve BänkClient BankDecision BankAskResult""".split()  # noqa: SIM905
Clashes = create_model("Clashes", **{f"of_{name}": create_model(name, value=int) for name in _NAMES})


class Bänk(BaseAgent[Clashes]):
    @tool(external=True, needs_approval=True)
    async def ask(self) -> Clashes:
        raise NotImplementedError


class Plain(BaseAgent):
    pass


def user(x_user: Annotated[str, Header()]) -> str:
    return x_user


def is_manager(x_user: Annotated[str, Header()]) -> bool:
    return x_user == "manager"


def make_app():
    steps = [
        call("add", item="🫖"),
        call("ask_address", question="Where to?"),
        call("billing", prompt="Refund."),
        ANSWER,
    ]
    billing = Billing(model=ScriptedModel([call("refund", cents=500), "Refunded."]))
    shop = Shop(model=ScriptedModel(steps), billing=billing)
    served = {"/shop": shop, "/batch": Batch(), "/plain": Plain(model=ScriptedModel([ANSWER]))}
    app = FastAPI()
    for prefix, agent in served.items():
        app.include_router(agent_router(agent, owner=user, approver=is_manager), prefix=prefix)
    return app


app = make_app()
