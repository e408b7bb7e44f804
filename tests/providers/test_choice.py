"""`tool_choice`, and tools that are withheld."""

import json
from itertools import pairwise

import pytest
from pydantic import TypeAdapter

from providers import fake
from providers.fake import CODECS, HELLO, Heard, ask, named, refusal, says, sse
from providers.sdk_types import valid_for_sdk
from providers.test_caching import NAMES, unmarked
from rejoinder import BaseAgent, state, tool
from rejoinder.messages import AssistantMessage, ToolResult
from rejoinder.model import ModelError
from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses
from rejoinder_compiler.ir.offer import Offer, ToolSpec

every_codec = pytest.mark.parametrize("codec", CODECS)
WHOLE = Offer(tuple(ToolSpec(name, "", {"type": "object", "properties": {}}) for name in ("a/b", "pay")))


def only(*names):
    return Offer(tuple(tool for tool in WHOLE.tools if tool.name in names), narrowed_from=WHOLE)


def choice_in(body):
    return body["toolConfig"]["functionCallingConfig"] if "toolConfig" in body else body.get("tool_choice")


FORMS = {
    OpenAIChat: ["none", "required", {"type": "function", "function": {"name": "a_b"}}],
    OpenAIResponses: ["none", "required", {"type": "function", "name": "a_b"}],
    Anthropic: [{"type": "none"}, {"type": "any"}, {"type": "tool", "name": "a_b"}],
    Gemini: [{"mode": "NONE"}, {"mode": "ANY"}, {"mode": "ANY", "allowedFunctionNames": ["a_b"]}],
}


@every_codec
async def test_each_protocol_gets_its_own_form(server, codec):
    server.script(says(codec, "Hi."))
    for choice in ("auto", "none", "required", "a/b"):
        await ask(named(codec, "m", server), offer=WHOLE, tool_choice=choice)
        assert valid_for_sdk(codec, server.last)
    assert [choice_in(seen.body) for seen in server.seen] == [None, *FORMS[codec]]


@pytest.mark.parametrize(("offer", "choice"), [(WHOLE, "gone"), (only("pay"), "a/b"), (Offer(), "required")])
async def test_a_choice_that_is_not_offered_is_refused(server, offer, choice):
    with pytest.raises(ModelError, match="no such tool is offered"):
        await ask(named(OpenAIChat, "m", server), offer=offer, tool_choice=choice)


async def test_a_models_default_choice_holds_for_the_first_turn(server):
    model, scratch = named(OpenAIChat, "m", server, settings={"tool_choice": "required"}), {}
    server.script(says(OpenAIChat, "Hi."))
    for turn in (0, 1):
        await ask(model, offer=WHOLE, turn=turn, scratch=scratch)
    assert [choice_in(seen.body) for seen in server.seen] == ["required", None]


@pytest.mark.parametrize(
    ("name", "settings"), [("claude-opus-5-5", {}), ("claude-sonnet-4-6", {"thinking_budget": 1024})]
)
async def test_a_claude_that_cannot_be_forced_is_asked_in_words_that_stay(server, name, settings):
    model = named(Anthropic, name, server)
    server.script(fake.calls(Anthropic, "pay", {}), says(Anthropic, "Paid."))
    reply = await ask(model, offer=WHOLE, tool_choice="pay", **settings)
    await ask(model, HELLO, reply, ToolResult("c1", "pay", "ok"), offer=WHOLE, **settings)
    first, second = (unmarked(seen.body) for seen in server.seen)
    assert "tool_choice" not in first and "must call the tool `pay`" in json.dumps(first["messages"][-1])
    assert second["messages"][:2] == first["messages"]


async def test_a_reply_that_ignores_the_choice_is_paid_for_and_not_heard(server):
    model = named(Anthropic, "claude-opus-5-5", server)
    ignored = sse(*fake.streamed(Anthropic, says(Anthropic, "No need.")))
    called = fake.anthropic({"type": "text", "text": "On it."}, *fake.calls(Anthropic, "pay", {})["content"])
    server.script(ignored, sse(*fake.streamed(Anthropic, called)))
    reply = await ask(model, offer=WHOLE, tool_choice="required", heard=(heard := Heard()))
    assert (reply.calls[0].name, heard.joined(), reply.usage.input_tokens) == ("pay", "On it.", 20)

    server.script(fake.calls(Anthropic, "a_b", {}))
    with pytest.raises(ModelError, match="asked twice") as raised:
        await ask(model, offer=WHOLE, tool_choice="pay")
    assert raised.value.billed.usage.input_tokens == 20


@pytest.mark.parametrize("first", [refusal("tool_choice is not supported"), says(OpenAIChat, "No need.")])
async def test_a_server_that_refuses_or_ignores_the_choice_is_asked_in_words(server, first):
    server.script(first, fake.calls(OpenAIChat, "pay", {}))
    reply = await ask(OpenAIChat("m", base_url=server.url, server="ollama"), offer=WHOLE, tool_choice="pay")
    assert reply.calls and ["must call" in json.dumps(seen.body) for seen in server.seen] == [False, True]


async def test_no_call_gets_past_a_choice_of_none(server):
    server.script(fake.chat("Paying.", [("c", "pay", "{}")]))
    assert (await ask(OpenAIChat("m", base_url=server.url), offer=WHOLE, tool_choice="none")).calls == ()


ALLOWED = {
    OpenAIChat: {
        "type": "allowed_tools",
        "allowed_tools": {"mode": "auto", "tools": [{"type": "function", "function": {"name": "pay"}}]},
    },
    OpenAIResponses: {
        "type": "allowed_tools",
        "mode": "auto",
        "tools": [{"type": "function", "name": "pay"}],
    },
    Gemini: {"mode": "VALIDATED", "allowedFunctionNames": ["pay"]},
}


@pytest.mark.parametrize("codec", ALLOWED)
async def test_a_withheld_tool_stays_in_the_list(server, codec):
    server.script(says(codec, "Hi."))
    for offer in (WHOLE, only("pay"), only()):
        await ask(named(codec, NAMES[codec], server), offer=offer)
        assert server.last["tools"] == server.seen[0].body["tools"] and valid_for_sdk(codec, server.last)
    assert [choice_in(seen.body) for seen in server.seen] == [None, ALLOWED[codec], FORMS[codec][0]]


@pytest.mark.parametrize(("codec", "name"), [(OpenAIChat, "qwen3"), (Anthropic, "claude-sonnet-5")])
async def test_it_is_left_out_where_it_cannot_be_withheld(server, codec, name):
    server.script(says(codec, "Hi."))
    await ask(codec(name, base_url=server.url), offer=only("pay"))
    assert "a_b" not in json.dumps(server.last) and "tool_choice" not in server.last


@pytest.mark.parametrize("is_one_process", [False, True])
async def test_claudes_tool_changes_keep_their_places(server, is_one_process):
    model, adapter = named(Anthropic, "claude-opus-5-6", server), TypeAdapter(AssistantMessage)
    history, scratch, narrow = [HELLO], {}, only("a/b")
    server.script(*(fake.calls(Anthropic, "a_b", {}, f"c{number}") for number in range(5)))
    for offer in (narrow, narrow, WHOLE, WHOLE, only()):
        reply = await ask(model, *history, offer=offer, scratch=scratch if is_one_process else {})
        reply = adapter.validate_json(adapter.dump_json(reply))
        history += [reply, ToolResult(reply.calls[0].id, "a/b", "ok")]
    bodies = [unmarked(seen.body) for seen in server.seen]
    for before, after in pairwise(bodies):
        assert after | {"messages": after["messages"][: len(before["messages"])]} == before
    changes = [
        (index, block["type"], block["tool"]["name"])
        for index, message in enumerate(server.last["messages"])
        if message["role"] == "system"
        for block in message["content"]
    ]
    assert changes == [
        (1, "tool_removal", "pay"),
        (6, "tool_addition", "pay"),
        (11, "tool_removal", "a_b"),
        (11, "tool_removal", "pay"),
    ]
    assert all("tool-changes-2026-07-01" in seen.headers["anthropic-beta"] for seen in server.seen)
    assert valid_for_sdk(Anthropic, server.last, beta=True)


class Shop(BaseAgent):
    model_settings = {"tool_choice": "add"}
    items: int = state(default=0)

    def has_items(self) -> bool:
        return self.items > 0

    @tool
    def add(self) -> None:
        """Add an item."""
        self.items += 1

    @tool(when=has_items, needs_approval=True)
    def pay(self) -> str:
        """Pay."""
        return "Paid."


@every_codec
async def test_a_run_with_a_choice_and_a_withheld_tool_keeps_its_start(server, codec):
    model = named(codec, NAMES[codec], server)
    server.script(fake.calls(codec, "add", {}, "a"), fake.calls(codec, "pay", {}, "b"), says(codec, "Done."))
    paused = Shop.restore((await Shop(model=model).run("Go.")).checkpoint())
    done = await Shop(model=model).resume(paused, [paused.pending[0].approve()])
    assert [record.tool for record in done.tool_responses] == ["add", "pay"]
    bodies, key = [unmarked(seen.body) for seen in server.seen], model.messages_key
    assert [bool(choice_in(body)) for body in bodies] == [codec is not Anthropic, False, False]
    for before, after in pairwise(bodies):
        assert (after["tools"], after[key][: len(before[key])]) == (before["tools"], before[key])
