"""A sample run, and a program that runs it again and again, each time dying one commit later."""

import asyncio
import itertools
import os
import sys
from pathlib import Path

from sqlalchemy import Engine, event

from rejoinder import BaseAgent, Context, tool
from rejoinder.store import RunStore
from rejoinder.testing import ScriptedModel, call
from serving.desk import Ledger
from serving.servers import approve

LEASE = 0.3


class Till(BaseAgent):
    ledger: Ledger

    @tool
    async def charge(self, name: str) -> str:
        self.ledger.add(f"charge {name}")
        return name

    @tool(idempotent=True)
    async def look(self, context: Context) -> str:
        self.ledger.add(f"look {context.call_id}")
        return "seen"

    @tool(needs_approval=True)
    async def refund(self) -> str:
        self.ledger.add("refund")
        return "refunded"


class Shop(Till):
    till: Till


class Witness(ScriptedModel):
    """Notes each result that it is told, since a result that a model has seen must never be lost."""

    def __init__(self, steps, ledger):
        super().__init__(steps)
        self.ledger = ledger

    async def complete(self, request):
        for message in request.messages:
            if message.role == "tool" and not message.is_error:
                self.ledger.add(f"told {message.call_id}")
        return await super().complete(request)


def shop(folder):
    ledger = Ledger(folder)
    till = Witness([[call("charge", name="c"), call("look")], [call("refund")], "Refunded."], ledger)
    steps = [
        [call("charge", name="a"), call("look"), call("charge", name="b")],
        [call("till", prompt="Go.")],
        [call("look"), call("charge", name="d")],
        "Done.",
    ]
    return Shop(model=Witness(steps, ledger), ledger=ledger, till=Till(model=till, ledger=ledger))


async def run_until_commit(folder, number):
    store = RunStore(f"sqlite:///{folder / 'runs.db'}", lease_seconds=LEASE)
    await store.open()
    commits = itertools.count(1)
    event.listen(Engine, "commit", lambda _: next(commits) == number and os._exit(9))
    paused = await store.run(shop(folder), "Go.")
    await approve(store, shop(folder), paused.run_id)


if __name__ == "__main__":
    for number in itertools.count(1):
        (folder := Path(sys.argv[1], str(number))).mkdir()
        if not (child := os.fork()):
            asyncio.run(run_until_commit(folder, number))
            os._exit(0)
        if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != 9:
            sys.exit(code)
