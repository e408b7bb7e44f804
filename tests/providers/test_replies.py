import base64
import copy
import json
import random

import pytest
from pydantic import BaseModel, TypeAdapter

from providers import fake
from providers.fake import CODECS, HELLO, Heard, Raw, ask, chat, chunk, says, sse, streams
from rejoinder.messages import AssistantMessage, Media, TokenUsage, ToolResult, UserMessage
from rejoinder.model import ModelError
from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses
from rejoinder_compiler.ir.offer import Offer, ToolSpec

every_codec = pytest.mark.parametrize("codec", CODECS)


class Weather(BaseModel):
    city: str
    celsius: int = 0


TOOL = ToolSpec("look", "", Weather.model_json_schema())
WITH_OUTPUT = Offer((TOOL,), Weather.model_json_schema())


def incomplete(reason):
    return fake.responses(
        fake.output_message("A"), status="incomplete", incomplete_details={"reason": reason}
    )


@pytest.mark.parametrize(
    ("codec", "body", "stop"),
    [
        (OpenAIChat, chat("A", finish="tool_calls"), "done"),
        (OpenAIChat, chat("A", finish="eos"), "done"),
        (OpenAIChat, chat(None, [("c", "look", "{}")], finish="length"), "truncated"),
        (OpenAIChat, chat(None, finish="content_filter"), "filtered"),
        (OpenAIChat, chat(None, refusal="No."), "refused"),
        (OpenAIResponses, incomplete("max_output_tokens"), "truncated"),
        (OpenAIResponses, incomplete("a_new_reason"), "truncated"),
        (OpenAIResponses, incomplete("content_filter"), "filtered"),
        (
            OpenAIResponses,
            fake.responses(fake.output_message("", content=[{"type": "refusal", "refusal": "No."}])),
            "refused",
        ),
        (OpenAIResponses, fake.responses(fake.output_message("On it.", phase="commentary")), "continue"),
        (Anthropic, fake.anthropic(stop="max_tokens"), "truncated"),
        (Anthropic, fake.anthropic(stop="model_context_window_exceeded"), "truncated"),
        (Anthropic, fake.anthropic(stop="refusal"), "refused"),
        (Anthropic, fake.anthropic(stop="pause_turn"), "continue"),
        (Gemini, fake.gemini(finish="MAX_TOKENS"), "truncated"),
        (Gemini, fake.gemini(finish="IMAGE_SAFETY"), "filtered"),
        (Gemini, fake.gemini(finish="ESCALATION"), "filtered"),
        (Gemini, {"promptFeedback": {"blockReason": "OTHER"}}, "filtered"),
    ],
)
async def test_stop_reasons(server, codec, body, stop):
    server.script(body)
    assert (await ask(codec("m", base_url=server.url))).stop == stop


@pytest.mark.parametrize(
    ("codec", "body"),
    [
        (OpenAIChat, chat("Half", finish="error")),
        (OpenAIResponses, fake.responses(status="failed", error={"code": "server_error", "message": "Oops"})),
        (Anthropic, fake.anthropic({"type": "tool_use", "name": "look"}, stop="schema_enforcement_failed")),
        (Gemini, fake.gemini(finish="MALFORMED_FUNCTION_CALL")),
        *((codec, {}) for codec in CODECS),
    ],
)
async def test_a_failed_generation_is_never_an_answer(server, codec, body):
    server.script(body)
    with pytest.raises(ModelError) as raised:
        await ask(codec("m", base_url=server.url, max_retries=0))
    assert raised.value.kind == "provider_error"


async def test_commentary_is_not_part_of_the_answer(server):
    server.script(fake.responses(fake.output_message("On it.", phase="commentary"), fake.output_message("4")))
    assert (await ask(OpenAIResponses("m", base_url=server.url))).text == "4"


async def test_a_reply_that_used_its_whole_cap_is_cut_off_whatever_the_server_says(server):
    server.script(says(OpenAIResponses, "Half an"))
    assert (await ask(OpenAIResponses("m", base_url=server.url), max_output_tokens=5)).stop == "truncated"
    assert (await ask(OpenAIResponses("m", base_url=server.url), max_output_tokens=4)).stop == "done"


async def test_reasoning_is_asked_for_and_taken_from_wherever_it_comes(server):
    model, whole = OpenAIResponses("gpt-5", base_url=server.url), fake.calls(OpenAIResponses, "look", {})
    events = json.loads(json.dumps(fake.streamed(OpenAIResponses, whole)))
    events[0]["item"]["encrypted_content"] = None
    server.script(sse(*events))
    await ask(model, HELLO, await ask(model, heard=Heard()), ToolResult("c1", "look", "ok"))
    assert server.last["include"] == ["reasoning.encrypted_content"]
    assert server.last["input"][1]["encrypted_content"] == "SIGNED"
    await ask(OpenAIResponses("gpt-4o", base_url=server.url))
    assert "include" not in server.last


def piece(arguments, name=None, **where):
    return chunk(tool_calls=[{**where, "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize(
    "events",
    [
        [
            piece("{", "a", index=0, id="1"),
            piece("{", "b", index=1, id="2"),
            piece("}", index=0),
            piece("}", index=1),
        ],
        [
            piece("{", "a", index=0, id="1"),
            piece("}", index=0),
            piece("{", "b", index=0, id="2"),
            piece("}", index=0),
        ],
        [piece("{", "a", id="1"), piece("}"), piece("{", "b", id="2"), piece("}")],
        [piece("{", "a", id="1"), piece("{", "b", id="2"), piece("}", id="1"), piece("}", id="2")],
        [piece("{", "a", index=0, id="1"), piece("}", "a", index=0, id="1"), piece({}, "b", index=1, id="1")],
        [piece("{}", "a", index=0, id=""), piece("{}", "b", index=0, id="")],
    ],
)
async def test_streamed_calls_are_told_apart(server, events):
    server.script(sse(*events, chunk("stop"), "[DONE]"))
    reply = await ask(OpenAIChat("m", base_url=server.url), heard=Heard())
    assert [(call.name, call.arguments) for call in reply.calls] == [("a", "{}"), ("b", "{}")]


async def test_two_whole_calls_of_one_tool_with_no_ids(server):
    server.script(sse(piece('{"n":1}', "a", index=0), piece('{"n":2}', "a", index=0), chunk("stop")))
    reply = await ask(OpenAIChat("m", base_url=server.url), heard=Heard())
    assert [call.arguments for call in reply.calls] == ['{"n":1}', '{"n":2}']


async def test_running_totals_are_not_added_up(server):
    totals = [{"usage": {"prompt_tokens": 9, "completion_tokens": count}} for count in (1, 2, 3)]
    server.script(sse(chunk(content="a") | totals[0], chunk("stop") | totals[1], {"choices": []} | totals[2]))
    assert (await ask(OpenAIChat("m", base_url=server.url), heard=Heard())).usage == TokenUsage(9, 3)
    server.script(sse(*streams(Anthropic, "a")))
    assert (await ask(Anthropic("m", base_url=server.url), heard=Heard())).usage == TokenUsage(10, 7)


async def test_unreported_usage_is_none(server):
    server.script(chat("a") | {"usage": None})
    assert (await ask(OpenAIChat("m", base_url=server.url))).usage == TokenUsage()


@pytest.mark.parametrize(
    ("written", "thinking", "text"),
    [
        ("\n<think>a < b</think>\n\nSo <think>.", "a < b", "So <think>."),
        (" <b>", "", " <b>"),
        ("<th", "", "<th"),
    ],
)
async def test_think_tags_are_not_the_answer(server, written, thinking, text):
    for reply in (chat(written), sse(*streams(OpenAIChat, *written))):
        server.script(reply)
        message = await ask(OpenAIChat("m", base_url=server.url), heard=(heard := Heard()))
        assert (
            (message.thinking, message.text) == (thinking, text) == (heard.joined("thinking"), heard.joined())
        )


@pytest.mark.parametrize(
    ("written", "thinking", "text"),
    [
        ("Hm, 60%.\n</think>\n\n20 euros.", "Hm, 60%.\n", "20 euros."),
        ("Hm.</think>20 euros.", "Hm.", "20 euros."),
        ("<think>Hm.</think>20 euros.", "Hm.", "20 euros."),
        ("20 euros.", "", "20 euros."),
        ("End it with </think> and go on.", "", "End it with </think> and go on."),
        ("Like this:\n```\n</think>\n```", "", "Like this:\n```\n</think>\n```"),
        ('{"tag": "a</think>"}', "", '{"tag": "a</think>"}'),
    ],
)
async def test_a_lone_closing_tag_ends_the_thinking(server, written, thinking, text):
    for name in ("m", "deepseek-r1"):
        for reply in (chat(written), sse(*streams(OpenAIChat, *written))):
            server.script(reply)
            message = await ask(OpenAIChat(name, base_url=server.url), heard=(heard := Heard()))
            assert (message.thinking, message.text) == (thinking, text)
    assert (heard.joined("thinking"), heard.joined()) == (thinking, text)


async def test_an_answer_is_not_held_back_once_the_server_has_parted_the_thinking(server):
    server.script(sse(chunk(reasoning_content="Hm."), *streams(OpenAIChat, "20 ", "euros.")))
    await ask(OpenAIChat("deepseek-r1", base_url=server.url), heard=(heard := Heard()))
    assert heard == [("thinking", "Hm."), ("text", "20 "), ("text", "euros.")]


@every_codec
async def test_a_character_split_between_two_events_is_joined(server, codec):
    server.script(sse(*streams(codec, "a\\ud83c \ud83c", "\udf89 b \udf89")))
    reply = await ask(codec("m", base_url=server.url), heard=(heard := Heard()))
    assert reply.text == heard.joined() == "a\\ud83c \U0001f389 b \ufffd"


async def test_usage_and_done_end_a_stream_but_usage_with_more_text_does_not(server):
    model, usage = (
        OpenAIChat("m", base_url=server.url),
        {"usage": {"prompt_tokens": 2, "completion_tokens": 1}},
    )
    server.script(sse(chunk(content="4"), {"choices": []} | usage, "[DONE]"))
    assert (await ask(model, heard=Heard())).usage == TokenUsage(2, 1)
    for events in ([chunk(content="4") | usage, "[DONE]"], [chunk(content="4"), {"choices": []} | usage]):
        server.script(sse(*events))
        with pytest.raises(ModelError, match="broke off"):
            await ask(model, heard=Heard())


async def test_blocks_that_come_inside_message_start_are_kept(server):
    whole = fake.anthropic(
        {"type": "text", "text": "Hi."}, {"type": "tool_use", "id": "c", "name": "look", "input": {}}
    )
    server.script(sse({"type": "message_start", "message": whole}, {"type": "message_stop"}))
    reply = await ask(Anthropic("m", base_url=server.url), heard=(heard := Heard()))
    assert (reply.text, heard.joined(), [call.name for call in reply.calls]) == ("Hi.", "Hi.", ["look"])


async def test_a_streamed_summary_goes_back(server):
    block = {"type": "compaction", "content": "So far.", "encrypted_content": "SEALED"}
    start, opened, *rest = fake.streamed(Anthropic, fake.anthropic({"type": "compaction", "content": None}))
    delta = {"type": "content_block_delta", "index": 0, "delta": block | {"type": "compaction_delta"}}
    server.script(sse(start, opened, delta, *rest))
    model = Anthropic("m", base_url=server.url)
    await ask(model, HELLO, await ask(model, heard=Heard()), HELLO)
    assert server.last["messages"][1]["content"] == [block]


@pytest.mark.parametrize("is_streamed", [False, True])
async def test_geminis_reply_is_continued(server, is_streamed):
    first, last = fake.gemini({"text": "One, "}, finish="CONTINUATION"), fake.gemini({"text": "two."})
    first["candidates"][0]["continuationToken"] = "b25l"
    model, sent = Gemini("m", base_url=server.url), sse if is_streamed else dict
    server.script(sent(first), sent(last))
    reply = await ask(model, heard=(heard := Heard()))
    assert (reply.text, heard.joined(), reply.stop) == ("One, two.", "One, two.", "done")
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (20, 10)
    assert server.last == server.seen[0].body | {"continuationToken": "b25l"}

    server.script(sent(first))
    assert ((await ask(model)).stop, len(server.seen)) == ("truncated", 2)


async def test_a_blocked_gemini_account_is_not_asked_again(server):
    server.script(fake.gemini(finish="PUP_LIMITED_DISABLED"))
    with pytest.raises(ModelError, match="disabled this account"):
        await ask(Gemini("m", base_url=server.url, api_key="k"))
    assert len(server.seen) == 1


PNG = base64.b64encode(b"\x89PNG\xff\xfe").decode()


@pytest.mark.parametrize(
    ("codec", "body"),
    [
        (OpenAIChat, chat("", images=[{"image_url": {"url": f"data:image/png;base64,{PNG}"}}])),
        (OpenAIResponses, fake.responses({"type": "image_generation_call", "id": "ig_1", "result": PNG})),
        (Gemini, fake.gemini({"inlineData": {"mimeType": "image/png", "data": PNG}})),
    ],
)
async def test_generated_images(server, codec, body):
    server.script(body)
    assert (await ask(codec("m", base_url=server.url))).media == (
        Media.image(b"\x89PNG\xff\xfe", "image/png"),
    )


async def test_event_stream_syntax(server):
    first, end = (json.dumps(event, indent=1, ensure_ascii=False) for event in streams(OpenAIChat, "é\u2028"))
    lines = "".join(f"data:{line}\r\n" for line in first.split("\n"))
    body = f"\ufeff{lines}\r\n: ping\n\ndata:\n\nevent: x\ndata: {end.replace(chr(10), '')}".encode()
    server.script(Raw([bytes([byte]) for byte in body], content_type="text/event-stream"))
    assert (await ask(OpenAIChat("m", base_url=server.url), heard=Heard())).text == "é\u2028"


@pytest.mark.parametrize("text", ['{"city": "Paris"}', 'Here:\n```json\n{"city": "Paris"}\n```', '{"city'])
async def test_an_answer_in_json_costs_no_second_request(server, text):
    server.script(sse(*streams(OpenAIChat, *text)))
    reply = await ask(OpenAIChat("m", base_url=server.url), offer=WITH_OUTPUT, heard=(heard := Heard()))
    assert (reply.text, heard.joined(), len(server.seen)) == (text, text, 1)


async def test_a_correction_is_held_to_the_schema(server):
    server.script(chat('{"city": "Paris"}'))
    history = [HELLO, AssistantMessage('{"town": 1}'), UserMessage(("Invalid.",))]
    await ask(OpenAIChat("m", base_url=server.url), *history, offer=WITH_OUTPUT, turn=1)
    assert "response_format" in server.last and "tools" not in server.last
    await ask(OpenAIChat("m", base_url=server.url), *history, offer=WITH_OUTPUT, turn=0)
    assert "response_format" not in server.last and "tools" in server.last


@every_codec
@pytest.mark.parametrize("written", ['{ "value" : [{"city": "}"}] }\n', '[{"city": "}"}]'])
async def test_a_wrapped_answer_is_streamed_unwrapped(server, codec, written):
    server.script(sse(*streams(codec, *written)))
    offer = Offer((), TypeAdapter(list[Weather]).json_schema())
    reply = await ask(codec("m", base_url=server.url), offer=offer, heard=(heard := Heard()))
    assert json.loads(heard.joined()) == json.loads(reply.decoded or reply.text) == [{"city": "}"}]


ROUNDS = 600
ODD_VALUES = [
    None,
    True,
    -1,
    10**30,
    1.5,
    float("nan"),
    "",
    "x",
    "\ud800",
    [],
    [None],
    [[]],
    {},
    {"type": []},
]


def mutated(value, rng):
    root = [copy.deepcopy(value)]
    for _ in range(rng.randint(1, 2)):
        slots, pending = [], [root]
        while pending:
            parent = pending.pop()
            for key in list(parent) if isinstance(parent, dict) else range(len(parent)):
                slots.append((parent, key))
                pending += [parent[key]] if isinstance(parent[key], dict | list) else []
        parent, key = rng.choice(slots)
        if parent is not root and rng.random() < 0.25:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(rng.choice(ODD_VALUES))
    return root[0]


def rich_stream(codec):
    whole = fake.calls(codec, "look", {"city": "a", "celsius": None})
    *start, end = streams(codec, "a", "b")
    if codec is OpenAIChat:
        details = [{"type": "reasoning.text", "text": "t", "index": 0}]
        blocks = [{"type": "thinking", "thinking": [{"text": "t"}]}, {"type": "text", "text": "t"}]
        middle = [chunk(reasoning="t", reasoning_details=details)] * 2 + [chunk(content=blocks)]
        return [*start, *middle, piece("{", "look", index=0, id="c"), piece("}", index=0), end]
    if codec is OpenAIResponses:
        return [
            *start,
            *({"type": "response.output_item.done", "item": item} for item in whole["output"]),
            end,
        ]
    if codec is Gemini:
        return [*start, whole]
    opened = [
        {"type": "content_block_start", "index": index, "content_block": block}
        for index, block in enumerate(whole["content"], 1)
    ]
    delta = {"type": "input_json_delta", "partial_json": "{}"}
    return [*start, *opened, {"type": "content_block_delta", "index": 2, "delta": delta}, end]


@every_codec
async def test_a_mangled_reply_is_a_model_error_or_a_usable_message(server, codec):
    rng, offer = random.Random(5), Offer((TOOL,))
    model = codec("m", base_url=server.url, max_retries=0)
    whole = [says(codec, "Hi."), fake.calls(codec, "look", {"city": "a", "celsius": None})]
    message_type = TypeAdapter(AssistantMessage)
    usable = 0
    for case in range(ROUNDS):
        if case % 2:
            events = mutated(rich_stream(codec), rng)
            body = b"".join(sse(*events if isinstance(events, list) else [events]).body)
        else:
            body = json.dumps(mutated(rng.choice(whole), rng)).encode()
        if case % 7 == 0:
            body = body[: rng.randrange(len(body) + 1)] + rng.randbytes(3)
        server.script(
            Raw(body, content_type="text/event-stream" if case % 2 else "application/json"), whole[0]
        )
        heard = Heard()
        try:
            reply = await ask(model, offer=offer, heard=heard)
        except ModelError:
            continue
        finally:
            assert all(type(text) is str for _, text in heard)
        usable += 1
        message_type.validate_json(message_type.dump_json(reply, warnings="error"), strict=True)
        await ask(model, HELLO, reply, *(ToolResult(c.id, c.name, "ok") for c in reply.calls), offer=offer)
    assert 50 < usable < ROUNDS - 50
