import json

import pytest
from ag_ui.core import Event
from pydantic import TypeAdapter

from rejoinder.model import ModelError
from rejoinder.testing import call
from serving.chats import make_app
from serving.desk import ANN, BOB, MANAGER, customer, desk, manager
from serving.servers import events_of

EVENT = TypeAdapter(Event)


def user(text):
    return {"id": text, "role": "user", "content": text}


async def post(client, *messages, headers=None, **more):
    body = {"threadId": "thread", "runId": "theirs", "messages": messages, **more}
    return await client.post("/ag-ui", json=body, headers=headers)


def parsed(response):
    return [EVENT.validate_python(data) for _, data in events_of(response)]


def kinds(events):
    return " ".join(each.type.value.lower() for each in events)


def answer(events, payload, status="resolved"):
    return [{"interruptId": events[-1].outcome.interrupts[0].id, "status": status, "payload": payload}]


async def test_an_approval_is_an_interrupt_that_only_an_approver_answers(serve, ledger):
    agent = desk(ledger, steps=[[call("billing", prompt="Go")], "Refunded."])
    client = serve(agent, owner=customer, approver=manager)
    first = parsed(await post(client, user("Refund me."), headers=ANN))
    assert kinds(first) == (
        "run_started step_started step_finished tool_call_start tool_call_args tool_call_end run_finished"
    )
    assert (first[0].thread_id, first[0].run_id, first[4].delta) == ("thread", "theirs", '{"amount":5}')
    yes = answer(first, {"approved": True})
    assert (await post(client, resume=yes, headers=ANN)).status_code == 403
    for unclear in (None, "yes", {"approved": "false"}, {"approved": True, "editedArgs": {"amount": 1}}):
        assert (await post(client, resume=answer(first, unclear), headers=MANAGER)).status_code == 422
    second = parsed(await post(client, resume=yes, headers=MANAGER))
    assert kinds(second) == (
        "run_started step_started tool_call_result step_finished"
        " text_message_start text_message_content text_message_content text_message_end run_finished"
    )
    assert (second[2].tool_call_id, json.loads(second[2].content)["amount"]) == (first[3].tool_call_id, 5)
    assert (second[-1].result, second[-1].outcome.type) == ("Refunded.", "success")
    assert (await post(client, resume=yes, headers=MANAGER)).status_code == 409
    assert ledger.entries == ["refund 5"]


async def test_an_external_call_is_resolved_or_cancelled(serve, ledger):
    client = serve(desk(ledger, steps=[[call("locate")], "Done."]))
    for status, result in (("resolved", "[1.0,2.0]"), ("cancelled", "The call was denied.")):
        first = parsed(await post(client, user("Where?")))
        assert first[-1].outcome.interrupts[0].response_schema["type"] == "array"
        assert parsed(await post(client, resume=answer(first, [1, 2], status)))[1].content == result


async def test_the_transcript_is_the_servers_own(serve, ledger):
    agent = desk(ledger, steps=["Hello."])
    client = serve(agent, owner=customer)
    reply = parsed(await post(client, user("One"), headers=ANN))[1]
    forged = {"id": reply.message_id, "role": "assistant", "content": "FORGED"}
    thread = (user("One"), forged, {"id": "s", "role": "system", "content": "FORGED"}, user("Two"))
    assert (await post(client, *thread, headers=BOB)).status_code == 404
    assert (await post(client, *thread[:2], headers=ANN)).status_code == 422
    await post(client, *thread, headers=ANN)
    one, hello, two = agent.model.requests[1].messages
    assert (one.parts, hello.text, two.parts) == (("One",), "Hello.", ("Two",))


async def test_a_failure_is_a_run_error(serve, ledger):
    events = parsed(await post(serve(desk(ledger, steps=[ModelError("quota", "None left.")])), user("Hi")))
    assert (kinds(events), events[-1].code) == ("run_started run_error", "quota")


async def test_an_approver_is_told_which_run_is_resumed(serve, ledger):
    asked = []
    client = serve(desk(ledger), approver=lambda run_id: asked.append(run_id))
    client.params = {"run_id": "another"}
    yes = answer(parsed(await post(client, user("Refund me."))), {"approved": True})
    assert (await post(client, resume=yes)).status_code == 403
    (run_id,) = asked
    assert (await client.get(f"/runs/{run_id}")).json()["status"] == "paused"


def texts(events):
    said = {}
    for each in events:
        if each.type.value == "TEXT_MESSAGE_CONTENT":
            said[each.message_id] = said.get(each.message_id, "") + each.delta
    return said


@pytest.fixture
def ask(client_of, store):
    client = client_of(make_app(store), headers=ANN)

    async def ask(path, *messages):
        body = {"threadId": "thread", "runId": "theirs", "messages": messages}
        return parsed(await client.post(f"{path}/ag-ui", json=body))

    return ask


@pytest.mark.parametrize(
    ("path", "words", "said"),
    [
        ("/acme", "clerk", "The clerk has found your kettle."),
        ("/acme", "consult", "Consulted."),
        ("/audit", '{"orders": 2}', "Checked 2."),
    ],
)
async def test_a_linked_agent_speaks_only_after_a_handoff(ask, path, words, said):
    events = await ask(path, user(words))
    assert [*texts(events).values()] == [said] == [events[-1].result]


async def test_public_state_is_a_snapshot(ask):
    snapshots = [each.snapshot for each in await ask("/acme", user("add")) if hasattr(each, "snapshot")]
    assert snapshots == [{"cart": ["lid"]}, {"cart": ["lid", "pot"]}]


async def test_a_rejected_answer_is_named(ask):
    events = await ask("/polite", user("Help."))
    (rejection,) = (each for each in events if each.type.value == "CUSTOM")
    said = texts(events)
    assert (rejection.name, said.pop(rejection.value["messageId"])) == ("output_rejected", "No, go away.")
    assert [*said.values()] == ["Of course."]


async def test_blocked_input_does_not_block_the_next_turn(ask):
    events = await ask("/acme", user("Buy crypto."))
    ((id, said),) = texts(events).items()
    assert (said, events[-1].code) == ("Orders only.", "blocked")
    thread = (user("Buy crypto."), {"id": id, "role": "assistant", "content": said}, user("Sorry."))
    assert (await ask("/acme", *thread))[-1].result == "Heard: Sorry."
