"""Agents that use each feature that a chat front end must show, and an app that serves them."""

import asyncio
from typing import Annotated

from fastapi import FastAPI
from pydantic import BaseModel, Field

from rejoinder import BaseAgent, Blocked, Retry, Workflow, hook, link, state, tool
from rejoinder.fastapi import agent_router
from rejoinder.messages import AssistantMessage
from rejoinder.testing import ScriptedModel, call
from serving.desk import Verdict, customer, manager


def recall(request):
    return "Heard: " + " / ".join(each.parts[0] for each in request.messages if each.role == "user")


class Clerk(BaseAgent):
    @tool
    async def look_up(self, order: int) -> list[str]:
        return ["kettle"]


class Shop(BaseAgent):
    cart: list[str] = state(public=True)
    clerk: Clerk = link(handoff=True)

    @hook.input
    def on_topic(self, input: str) -> None:
        if "crypto" in input:
            raise Blocked("Orders only.")

    @tool
    async def add(self, sku: Annotated[str, Field(alias="SKU")], count: int = 1) -> int:
        self.cart.append(sku)
        return len(self.cart)

    @tool(needs_approval=True)
    async def refund(self, amount: int) -> Verdict:
        return Verdict(refunded=True)

    @tool(external="owner")
    async def ask(self, question: str) -> str: ...

    @tool(external=True, needs_approval=True)
    async def wire(self, amount: int) -> bool: ...

    @tool
    async def consult(self) -> int:
        return len((await self.clerk("For the tool alone.")).final_output)


SCRIPTS = {
    "refund": [AssistantMessage("One moment.", calls=(call("refund", amount=5),)), "Settled."],
    "ask": [[call("ask", question="Which?")], "Thanks."],
    "both": [[call("ask", question="Which?"), call("refund", amount=5)], "Both done."],
    "wire": [[call("wire", amount=9)], "Wired."],
    "add": [[call("add", SKU="lid"), call("add", SKU=1), call("add", SKU="pot")], "Added."],
    "clerk": [[call("clerk", prompt="")]],
    "consult": [[call("consult")], "Consulted."],
}


def shop():
    """The user's last words choose the script."""

    def step(request):
        words = next(each.parts[0] for each in reversed(request.messages) if each.role == "user")
        return SCRIPTS[words][request.turn] if words in SCRIPTS else recall(request)

    clerk = Clerk(model=ScriptedModel([[call("look_up", order=1)], "The clerk has found your kettle."]))
    return Shop(model=ScriptedModel([step, step]), clerk=clerk)


class Polite(BaseAgent):
    clerk: Clerk

    @hook.output(stream=True)
    async def is_polite(self, output: str) -> None:
        if "No" in output:
            await self.clerk("Is this polite?")
            raise Retry("Be polite.")


class Brief(BaseModel):
    orders: int


class Audit(Workflow[str, Brief]):
    clerk: Clerk

    async def flow(self, input: Brief) -> str:
        found = await asyncio.gather(*(self.clerk(str(order)) for order in range(input.orders)))
        return f"Checked {len(found)}."


class Judge(BaseAgent[Verdict]):
    pass


def make_app(store="sqlite://"):
    app, clerk = FastAPI(), shop().clerk
    agents = {
        "/polite": Polite(model=ScriptedModel(["No, go away.", "Of course."]), clerk=clerk),
        "/audit": Audit(clerk=clerk),
        "/judge": Judge(model=ScriptedModel([Verdict(refunded=False)])),
    }
    for prefix, agent in agents.items():
        app.include_router(agent_router(agent, store=store), prefix=prefix)
    app.include_router(
        agent_router(shop(), store=store, owner=customer, approver=manager), prefix="/{tenant}"
    )
    return app
