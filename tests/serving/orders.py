"""The service of the chaos test: `web` for uvicorn, and as a program, a Temporal worker."""

import asyncio
import os
import random
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rejoinder import BaseAgent, CallFailed, Workflow, tool
from rejoinder.temporal import TemporalStore
from rejoinder.testing import ScriptedModel, call
from serving.desk import Ledger

EFFECTS = ("reserve", "invoice", "pack a", "pack b", "label a", "label b", "count", "pay", "ship", "mail")
"""Each order asks for each of these once. `pay` and `ship` need approval."""


@dataclass
class Notes:
    """What happens to one order, written where no crash can lose it."""

    order: str

    def add(self, what, name=""):
        Ledger(Path(os.environ["FOLDER"])).add(f"{time.time()}|{os.getpid()}|{self.order}|{what}|{name}")

    async def effect(self, name, what="ran"):
        self.add(what, name)
        await asyncio.sleep(random.uniform(0.05, 0.4))
        self.add("returned", name)
        return name


class Witness(ScriptedModel):
    def __init__(self, steps, notes):
        super().__init__(steps)
        self.notes = notes

    async def complete(self, request):
        for message in request.messages:
            if message.role == "tool" and not message.is_error:
                self.notes.add("used", message.content)
        await asyncio.sleep(0.1)
        return await super().complete(request)


class Tools:
    @tool(parallel=True)
    async def do(self, name: str, after: str = "") -> str:
        if after:
            self.notes.add("used", after)
        return await self.notes.effect(name)

    @tool(needs_approval=True)
    async def do_if_approved(self, name: str) -> str:
        return await self.notes.effect(name)

    @tool(idempotent=True, parallel=True)
    async def look(self, name: str) -> str:
        return await self.notes.effect(name, "looked")


class Cashier(Tools, BaseAgent):
    notes: Notes


class Warehouse(Tools, Workflow[str]):
    notes: Notes
    cashier: Cashier

    async def _parcel(self, name):
        packed = ""
        with suppress(CallFailed):  # it was cut off
            packed = await self.do(f"pack {name}")
        with suppress(CallFailed):
            await self.do(f"label {name}", after=packed)

    async def flow(self, input: str) -> str:
        await asyncio.gather(self._parcel("a"), self._parcel("b"), self.cashier("Go."), self.look("stock"))
        with suppress(CallFailed):
            await self.do_if_approved("ship")
        return "Shipped."


class Shop(Tools, BaseAgent):
    notes: Notes
    warehouse: Warehouse


def shop(order: str = "") -> Shop:
    notes = Notes(order)
    paying = [
        [call("do", name="count"), call("look", name="price")],
        call("do_if_approved", name="pay"),
        "Paid.",
    ]
    selling = [
        [call("do", name="reserve"), call("look", name="address"), call("do", name="invoice")],
        call("warehouse", prompt="Go."),
        call("do", name="mail"),
        "Done.",
    ]
    cashier = Cashier(model=Witness(paying, notes), notes=notes)
    return Shop(model=Witness(selling, notes), notes=notes, warehouse=Warehouse(notes=notes, cashier=cashier))


def open_store():
    return TemporalStore(
        os.environ["STORE"],
        task_queue=os.environ["TASK_QUEUE"],
        address=os.environ["TEMPORAL"],
        heartbeat_seconds=float(os.environ["HEARTBEAT"]),
    )


def web():
    from fastapi import FastAPI

    from rejoinder.fastapi import agent_router
    from serving.desk import customer, manager

    app = FastAPI()
    router = agent_router(shop("web"), store=open_store(), owner=customer, approver=manager)
    app.include_router(router, prefix="/{tenant}")
    return app


@asynccontextmanager
async def build(run):
    agent = shop(f"{run.path_params['tenant']}/{run.owner}")
    agent.notes.add("taken")
    try:
        yield agent
    finally:
        agent.notes.add("left")


async def work():
    worker = await open_store().worker({Shop: build})
    print("ready", flush=True)
    await worker.run()


if __name__ == "__main__":
    asyncio.run(work())
