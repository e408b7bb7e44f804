"""What is sent when messages are edited, dropped or replaced between requests."""

import json
import random
from dataclasses import replace

import pytest
from pydantic import TypeAdapter

from providers import fake
from providers.fake import CODECS, HELLO, ask, says
from rejoinder.messages import AssistantMessage, ToolCall, ToolResult, UserMessage

pytestmark = pytest.mark.parametrize("codec", CODECS)


async def test_a_history_that_changes_is_sent_as_a_new_conversation_would_send_it(server, codec):
    rng, model, scratch, turns = random.Random(3), codec("m", base_url=server.url), {}, []
    server.script(says(codec, "Done."))
    for number in range(40):
        turn = [
            AssistantMessage(calls=(ToolCall(f"c{number}", "look", "{}"),)),
            ToolResult(f"c{number}", "look", f"result {number}"),
        ]
        place = rng.choice([len(turns), rng.randrange(len(turns) + 1)])
        turns[place : place + rng.randrange(3)] = [turn] if rng.random() < 0.8 else []
        messages = [HELLO, *(message for turn in turns for message in turn)]
        await ask(model, *messages, scratch=scratch)
        await ask(model, *messages)
        assert server.seen[-2].body == server.last


async def test_other_messages_of_the_same_number_are_sent(server, codec):
    model, scratch = codec("m", base_url=server.url), {}
    server.script(says(codec, "Done."))
    await ask(model, UserMessage(("first",)), scratch=scratch)
    await ask(model, UserMessage(("second",)), scratch=scratch)
    assert "second" in json.dumps(server.last) and "first" not in json.dumps(server.last)


EDITS = {
    "text": lambda reply: replace(reply, text="Edited."),
    "arguments": lambda reply: replace(
        reply, calls=tuple(replace(call, arguments='{"q": "Edited."}') for call in reply.calls)
    ),
    "a call dropped": lambda reply: replace(reply, calls=reply.calls[:1]),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("saved_without_a_checksum", [False, True])
async def test_an_edited_reply_is_sent_as_edited(server, codec, edit, saved_without_a_checksum):
    model, adapter = codec("m", base_url=server.url), TypeAdapter(AssistantMessage)
    server.script(fake.calls_many(codec, ("a", "look", {}), ("b", "gone", {})), says(codec, "Done."))
    reply = await ask(model)
    if saved_without_a_checksum:
        reply = adapter.validate_json(adapter.dump_json(reply, exclude={"native_checksum"}))
    assert "SIGNED" in json.dumps(reply.native)

    edited = EDITS[edit](reply)
    await ask(model, HELLO, edited, *(ToolResult(call.id, call.name, "ok") for call in edited.calls))
    sent = json.dumps(server.last)
    assert edited.native is None and "SIGNED" not in sent
    assert ("Edited." in sent) == ("gone" in sent) == (edit != "a call dropped")
