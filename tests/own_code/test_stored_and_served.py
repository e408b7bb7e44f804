"""The user's own code in runs that a store keeps, and what must never reach a client or the database."""

import asyncio
import json
from contextlib import AsyncExitStack

import httpx2
import pytest
from fastapi import FastAPI
from pydantic import BaseModel

from rejoinder import BaseAgent, Blocked, Compacting, Retry, Workflow, hook, link, state, tool
from rejoinder.fastapi import agent_router
from rejoinder.store import RunStore
from rejoinder.testing import ScriptedModel, call
from scripts import collect
from serving.servers import decide, events_of, execute, wait_until


class Database:
    """One SQLite file. Each store and each client is new, as another worker's would be."""

    def __init__(self, folder, stack):
        self.folder, self.url, self.stack = folder, f"sqlite:///{folder / 'runs.db'}", stack

    def store(self):
        store = RunStore(self.url)
        self.stack.callback(store.close)
        return store

    def client(self, agent):
        app = FastAPI()
        app.include_router(agent_router(agent, store=self.store(), approver=lambda: True))
        client = httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://127.0.0.1")
        self.stack.push_async_callback(client.aclose)
        return client

    def text(self):
        """With the write-ahead log."""
        return b"".join(file.read_bytes() for file in self.folder.glob("runs.db*")).decode(errors="replace")


@pytest.fixture
async def database(tmp_path):
    async with AsyncExitStack() as stack:
        yield Database(tmp_path, stack)


class Reply(BaseModel):
    text: str


class Guarded(BaseAgent[Reply]):
    @hook.input
    def screen(self, input: str) -> str:
        if "crypto" in input:
            raise Blocked("No.")
        return input.replace("REMOVED", "KEPT")

    @hook.output
    def review(self, output: Reply) -> Reply | None:
        if output.text == "REFUSED, block":
            raise Blocked("No.")
        if output.text == "REFUSED, retry":
            raise Retry(f"Do not say {output.text}.")
        return Reply(text="PASSED") if output.text == "REFUSED, replace" else None

    @tool
    def look(self) -> int:
        return 1


class Front(BaseAgent):
    guarded: Guarded

    @tool
    def ask(self) -> str:
        return self.guarded.run_sync(self.question).status

    question: str = ""


ENDINGS = {
    "retried": (["REFUSED, retry", "PASSED"], "completed"),
    "replaced": (["REFUSED, replace"], "completed"),
    "blocked": (["REFUSED, block"], "failed"),
    "out of retries": (["REFUSED, retry"] * 3, "failed"),
}


async def converse(how, agent, inputs, database):
    """Runs one conversation. Gives each run's status, and all that its caller was shown."""
    statuses, shown, previous = [], [], None
    for input in inputs:
        if how in ("plain", "streamed"):
            if how == "plain":
                events, previous = [], await agent.run(input, previous)
            else:
                events, previous = await collect(agent.stream(input, previous))
            shown += (
                *(each.model_dump_json() for each in (*events, previous)),
                repr(previous),
                str(previous),
            )
            statuses.append(previous.status)
            continue
        client, body = database.client(agent), {"input": input, "previous_run_id": previous}
        response = await client.post("/runs" if how == "served" else "/runs/stream", json=body)
        outcome = response.json() if how == "served" else events_of(response)[-1][1]
        previous, other = outcome["run_id"], database.client(agent)
        followed = await other.get(f"/runs/{previous}/stream")
        assert events_of(followed)[-1][1] == outcome
        shown += (response.text, followed.text, (await other.get(f"/runs/{previous}")).text)
        statuses.append(outcome["status"])
    return statuses, "".join(shown)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("how", ["plain", "streamed", "served", "served and streamed"])
@pytest.mark.parametrize("is_linked", [False, True])
async def test_removed_input_and_refused_answers_go_nowhere(how, ending, is_linked, database, span_text):
    answers, status = ENDINGS[ending]
    model = ScriptedModel([[call("look")], *(Reply(text=each) for each in answers)])
    agent, inputs = Guarded(model=model), ["card REMOVED", "crypto REMOVED", "again REMOVED"]
    expected = [status, "failed", status]
    if is_linked:
        agent = Front(model=ScriptedModel([[call("ask")], "done"]), guarded=agent, question=inputs[0])
        inputs, expected = ["go", "again"], ["completed"] * 2
    statuses, shown = await converse(how, agent, inputs, database)
    assert statuses == expected
    requests, stored = str([each.messages for each in model.requests]), database.text()
    assert "KEPT" in requests and "KEPT" in span_text() and ("KEPT" in stored) == ("served" in how)
    assert ("PASSED" in shown) == ("PASSED" in span_text()) == (status == "completed")
    assert not any("REMOVED" in each or "crypto" in each for each in (requests, shown, span_text(), stored))
    assert "REFUSED" not in shown + span_text()
    assert "REFUSED" in requests or (is_linked and len(answers) == 1)  # the model can correct it


class Judge(BaseAgent):
    pass


class Judged(BaseAgent):
    judge: Judge = link(offered=False)

    @hook.input
    async def screen(self, input: str) -> None:
        first = await self.judge(input)
        if (await self.judge("Sure?", previous=first)).final_output == "bad":
            raise Blocked("No.")

    @hook.output
    def review(self, output: str) -> None:
        if self.judge.run_sync(output).output_or_raise() == "bad":
            raise Retry("No.")


@pytest.mark.parametrize("how", ["streamed", "served and streamed"])
async def test_what_a_guard_shows_to_its_judge_goes_no_further(how, database, span_text):
    judge = Judge(
        model=ScriptedModel([lambda request: "bad" if "RE" in request.messages[0].parts[0] else "ok"])
    )
    agent = Judged(model=ScriptedModel(["REFUSED", "PASSED"]), judge=judge)
    statuses, shown = await converse(how, agent, ["REMOVED", "KEPT"], database)
    assert statuses == ["failed", "completed"]
    assert "PASSED" in shown and "PASSED" in span_text()
    assert not any(word in shown + span_text() for word in ("REMOVED", "REFUSED"))
    blocked = await agent.run("REMOVED")
    assert "REMOVED" not in database.text() + blocked.checkpoint()
    assert Judged.restore(blocked.checkpoint()) == blocked and len(blocked.agent_responses) == 2


class Effects:
    def __init__(self, hangs=False):
        self.seen, self.may_go_on = [], asyncio.Event()
        if not hangs:
            self.may_go_on.set()


class Till(BaseAgent):
    effects: Effects
    judge: Judge = link(offered=False)
    cart: list[str] = state(public=True)
    note: str = state()

    @hook.input
    def note_input(self, input: str) -> None:
        self.effects.seen.append("input")

    @hook.output
    def sign(self, output: str) -> str:
        return f"{output} ({self.note})"

    @tool
    def add(self, sku: str) -> None:
        self.effects.seen.append("add")
        self.cart.append(sku)
        self.note = self.judge.run_sync(sku).output_or_raise()

    @tool(idempotent=True)
    async def weigh(self) -> str:
        self.effects.seen.append("weigh")
        await self.effects.may_go_on.wait()
        return (await self.judge("weight")).final_output

    @tool(when=lambda self: bool(self.cart), needs_approval=True)
    def checkout(self) -> list[str]:
        self.effects.seen.append("checkout")
        bought, self.cart = self.cart, []
        return bought


class Triage(BaseAgent):
    till: Till = link(handoff=True)


class Order(Workflow):
    effects: Effects
    triage: Triage
    judge: Judge
    receipts: int = state(public=True)

    @tool
    async def count(self) -> int:
        self.effects.seen.append("count")
        self.receipts += 1
        return self.receipts

    async def flow(self, input):
        number = await self.count()
        sale, verdict = await asyncio.gather(self.triage(input), self.judge(input))
        return f"{number}: {sale.final_output}, {verdict.final_output}"


def shop(top, effects):
    judge = Judge(model=ScriptedModel(["fine"], strict=True))
    steps = [[call("add", sku="kettle")], [call("weigh")], [call("checkout")], "Paid"]
    till = Till(model=ScriptedModel(steps, strict=True), effects=effects, judge=judge)
    triage = Triage(model=ScriptedModel([[call("till")]], strict=True), till=till)
    return {Till: till, Triage: triage, Order: Order(effects=effects, triage=triage, judge=judge)}[top]


def assert_sold(top, dump, seen):
    assert dump["final_output"] == ("1: Paid (fine), fine" if top is Order else "Paid (fine)")
    assert seen == ["count"] * (top is Order) + ["input", "add", "weigh", "checkout"]
    assert dump["usage"]["model_calls"] == {Till: 6, Triage: 7, Order: 8}[top]
    assert top is not Order or dump["state"] == {"receipts": 1}
    while dump["agent"] != "Till":
        dump = dump["agent_responses"][0]
    assert (dump["state"], dump["tool_responses"][-1]["output"]) == ({"cart": []}, ["kettle"])
    assert [each["link"] for each in dump["agent_responses"]] == ["judge", "judge"]


async def approve(database, top, effects, run_id):
    store = database.store()
    run = await store.get(top, run_id)
    outcome = await store.resume(shop(top, effects), run, run.outcome.pending[0].approve())
    assert (await database.store().get(top, run_id)).outcome == outcome
    return outcome.model_dump(mode="json")


TOPS = pytest.mark.parametrize("top", [Till, Triage, Order])


@TOPS
async def test_another_store_resumes_it(top, database):
    effects = Effects()
    paused = await database.store().run(shop(top, effects), "A kettle")
    assert_sold(top, await approve(database, top, effects, paused.run_id), effects.seen)


@TOPS
async def test_another_store_recovers_it(top, database):
    lost, effects = Effects(hangs=True), Effects()
    held = await database.store().start(shop(top, lost), "A kettle")
    worker = asyncio.create_task(held.finish())
    await wait_until(lambda: "weigh" in lost.seen)
    await asyncio.sleep(0.1)  # the workflow's other branch ends
    execute(database.url, "update rejoinder_runs set status = 'abandoned', revision = -5")
    store = database.store()
    paused = await store.recover(shop(top, effects), await store.get(top, held.run_id))
    worker.cancel()
    await asyncio.wait([worker])
    assert_sold(top, await approve(database, top, effects, paused.run_id), lost.seen[:-1] + effects.seen)


@TOPS
@pytest.mark.parametrize("suffix", ["", "/stream"])
async def test_another_router_resumes_and_follows_it(top, suffix, database):
    effects = Effects()

    async def post(url, json):
        response = await database.client(shop(top, effects)).post(url + suffix, json=json)
        return events_of(response)[-1][1] if suffix else response.json()

    done = await post(**decide(await post("/runs", {"input": "A kettle"})))
    assert_sold(top, done, effects.seen)
    events = events_of(await database.client(shop(top, effects)).get(f"/runs/{done['run_id']}/stream"))
    assert events[-1][1] == done and "note" not in json.dumps(events)
    ended = [data["call"]["tool"] for name, data in events if name == "tool_call_end"]
    assert ended == ["count"] * (top is Order) + ["add", "weigh", "checkout"]
    states = [data["state"] for name, data in events if name == "state_changed"]
    assert states == {Till: [{"cart": ["kettle"]}, {"cart": []}], Triage: [], Order: [{"receipts": 1}]}[top]


async def test_a_summary_goes_from_one_stored_run_to_the_next(database):
    class Chat(Compacting, BaseAgent):
        pass

    model, summariser = ScriptedModel(["An answer. " * 10]), ScriptedModel(["SUMMARY"])
    chat = Chat(model=model, compact_model=summariser, compact_at=200)
    statuses, shown = await converse("served and streamed", chat, ["Go on."] * 9, database)
    assert (set(statuses), len(summariser.requests)) == ({"completed"}, 1)
    assert "SUMMARY" in str(model.requests[-1].messages[0]) and "SUMMARY" not in shown


async def test_a_strict_script_fails_a_stored_run(database):
    with pytest.raises(AssertionError, match="step 1 was not used"):
        await database.store().run(Judge(model=ScriptedModel(["ok", "more"], strict=True)), "go")


async def test_a_stored_conversation_can_start_from_a_history_and_a_state(database):
    class Tally(BaseAgent):
        count: int = state()

        @tool(needs_approval=True)
        def add(self) -> None:
            self.count += 1

    agent = Tally(model=ScriptedModel([[call("add")], "Added."]))
    history = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    paused = await database.store().run(agent, "Add", history=history, state={"count": 5})
    run = await (store := database.store()).get(Tally, paused.run_id)
    first = await store.resume(agent, run, run.outcome.pending[0].approve())
    second = await database.store().run(agent, "Again", previous_run_id=first.run_id)
    assert (second.state.count, second.openai_messages[:2], second.messages[:6]) == (
        6,
        history,
        first.messages,
    )
    await store.delete(first.run_id)
    assert (await database.store().get(Tally, second.run_id)).outcome.messages == second.messages
