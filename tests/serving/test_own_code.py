"""Hooks, state, handoffs, workflows and links run from code, in the store."""

import asyncio
import json

from rejoinder import BaseAgent, Blocked, Workflow, hook, link, state, tool
from rejoinder.testing import ScriptedModel, call
from serving.servers import approve, events_of, execute, query, wait_until


class Helper(BaseAgent):
    @tool
    async def look(self) -> str:
        return "MARKER"


class Guarded(BaseAgent):
    count: int = state(default=0, public=True)
    helper: Helper = link(offered=False)

    @hook.input
    async def clean(self, input: str) -> str:
        if "crypto" in input:
            raise Blocked("No.")
        return input.replace("RAW", "clean")

    @tool
    async def add(self) -> None:
        self.count += 1

    @tool(private=True)
    async def consult(self) -> str:
        return (await self.helper("Look.")).final_output


def guarded():
    helper = Helper(model=ScriptedModel([[call("look")], "Seen."]))
    return Guarded(model=ScriptedModel([[call("add"), call("consult")], "Done."]), helper=helper)


async def test_a_followed_run_has_the_events_that_were_streamed(serve):
    client = serve(guarded())
    streamed = events_of(await client.post("/runs/stream", json={"input": "Go."}))
    followed = await client.get(f"/runs/{streamed[-1][1]['run_id']}/stream")
    assert events_of(followed) == [each for each in streamed if each[0] != "text_delta"]
    assert "state_changed" in followed.text and "MARKER" not in followed.text


async def test_input_hooks_run_before_a_run_is_queued_and_state_goes_on(serve, open_store, store_url):
    store = open_store(store_url)
    client = serve(guarded(), store=store)
    runs = [await store.start(guarded(), text) for text in ("RAW", "RAW crypto")]
    for held in runs:
        await held.queue()
    passed, blocked = [held.run_id for held in runs]
    assert (await store.get(Guarded, blocked)).outcome.failure.kind == "blocked"
    done = await (await store.claim(guarded(), passed)).finish()
    assert (done.messages[0].parts, done.state.count) == (("clean",), 1)
    assert (await open_store(store_url).run(guarded(), "More.", previous_run_id=passed)).state.count == 2
    assert (await client.post("/runs", json={"input": "RAW crypto"})).status_code == 422
    assert "RAW" not in repr([query(store_url, f"select * from rejoinder_{x}") for x in ("runs", "entries")])


async def test_handoffs_do_not_store_the_conversation_again(open_store, store_url):
    class Triage(BaseAgent):
        helper: Helper = link(handoff=True)

    agent = Triage(model=ScriptedModel([[call("helper")]]), helper=Helper(model=ScriptedModel(["Hello."])))
    store, last = open_store(store_url), None
    for number in range(5):
        last = await store.run(agent, f"Question {number}.", previous_run_id=last and last.run_id)
    assert repr(query(store_url, "select entries from rejoinder_entries")).count("Question 0.") == 2
    read = (await open_store(store_url).get(Triage, last.run_id)).outcome
    assert (read.messages, read.agent_responses[0].messages) == (
        last.messages,
        last.agent_responses[0].messages,
    )


async def test_a_workflow_is_recovered_paused_and_resumed(open_store, store_url):
    log, release = [], asyncio.Event()

    class Order(Workflow[str, str]):
        @tool
        async def charge(self) -> str:
            log.append("charge")
            return "paid"

        @tool(idempotent=True)
        async def pack(self) -> None:
            log.append("pack")
            await release.wait()

        @tool(needs_approval=True)
        async def ship(self) -> None:
            log.append("ship")

        async def flow(self, input: str) -> str:
            receipt = await self.charge()
            await self.pack()
            await self.ship()
            return receipt

    store = open_store(store_url)
    held = await store.start(Order(), "Go.")
    late = asyncio.create_task(held.finish())
    await wait_until(lambda: "pack" in log)
    execute(store_url, "update rejoinder_runs set status = 'abandoned', revision = -5")
    assert (await late).failure.kind == "abandoned"
    release.set()
    assert (await store.recover(Order(), await store.get(Order, held.run_id))).status == "paused"
    assert (await approve(store, Order(), held.run_id)).final_output == "paid"
    assert log == ["charge", "pack", "pack", "ship"]


async def test_after_a_disconnect_a_running_tool_may_use_its_link_and_no_other_starts(serve, store):
    log, has_begun, is_gone = [], asyncio.Event(), asyncio.Event()

    class Bank(BaseAgent):
        helper: Helper = link(offered=False)

        @tool
        async def transfer(self) -> None:
            has_begun.set()
            await is_gone.wait()
            log.append((await self.helper("Look.")).final_output)

        @tool
        async def notify(self) -> None:
            log.append("notify")

    model = ScriptedModel([[call("transfer")], [call("notify")], "Done."])
    app = serve(Bank(model=model, helper=guarded().helper)).app
    unsent, sent = [{"type": "http.request", "body": b'{"input": "Go."}'}], []

    async def receive():
        if unsent:
            return unsent.pop()
        await has_begun.wait()
        is_gone.set()
        return {"type": "http.disconnect"}

    async def send(message):
        sent.append(message.get("body"))

    scope = {"type": "http", "method": "POST", "path": "/runs/stream", "query_string": b""}
    await asyncio.wait_for(
        app(scope | {"headers": [(b"content-type", b"application/json")]}, receive, send), 30
    )
    run = await store.get(Bank, json.loads(sent[1].partition(b"data: ")[2])["run_id"])
    assert (run.status, log, len(model.requests)) == ("cancelled", ["Seen."], 1)
