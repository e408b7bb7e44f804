"""Real traffic, read by us and by the provider's own SDK."""

import base64
import json
import random
import re
from dataclasses import replace
from pathlib import Path

import anthropic
import openai
import pytest
from google.genai import types as genai
from openai.lib.streaming.chat import ChatCompletionStreamState

from providers.fake import HELLO, Heard, Raw, ask, says
from rejoinder.messages import TokenUsage, ToolResult
from rejoinder.model import ModelError
from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses
from rejoinder.providers.sse import EventSplitter

FOLDER = Path(__file__).parents[3] / "shared" / "recordings"
NAMES = sorted(f"{path.parent.name}/{path.stem}" for path in FOLDER.glob("*/*.json")) or ["absent"]
CODECS = {"anthropic": Anthropic, "gemini": Gemini, "openai-responses": OpenAIResponses}

FAILURES = {
    "name_suggestion": "unknown_model",
    "openrouter_errors_raised": "rate_limit",
    "openrouter_stream_error": "stream_error",
    # Background mode is out of scope: we never ask for it, and do not poll.
    "background_mode": "provider_error",
}
STOPS = {
    "max_tokens_0|max_tokens_thinking|stream_length|huggingface_max|openrouter_cache": "truncated",
    "safety_settings|model_armor": "filtered",
    "stream_refusal": "refused",
    "pause_turn": "continue",
}


def load(shared, name):
    return json.loads((shared / "recordings" / f"{name}.json").read_bytes())


def codec_of(name):
    return CODECS.get(name.partition("/")[0], OpenAIChat)


def served(recording, rng=None):
    response = recording["response"]
    body = (response if isinstance(response, str) else json.dumps(response)).encode()
    cuts = sorted(rng.sample(range(1, len(body)), min(60, len(body) - 1))) if rng else []
    pieces = [body[start:end] for start, end in zip([0, *cuts], [*cuts, len(body)], strict=True)]
    return Raw(pieces, recording["status"], recording["content_type"])


def events(stream):
    return [json.loads(line[5:]) for line in stream.split("\n") if line.startswith("data: {")]


def chat_oracle(response):
    if isinstance(response, str):
        state = ChatCompletionStreamState()
        usage = None
        for event in events(response):
            usage = event.get("usage") or usage
            for choice in event["choices"]:
                choice["delta"].pop("reasoning_details", None)
                if isinstance(choice["delta"].get("content"), list):
                    del choice["delta"]["content"]
            list(state.handle_chunk(openai.types.chat.ChatCompletionChunk.construct(**event)))
        response = state.current_completion_snapshot.to_dict(warnings=False) | {"usage": usage}
    message, usage = response["choices"][0]["message"], response["usage"]
    text = message.get("content") or message.get("refusal") or ""
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    calls = [(function["name"], json.loads(function.get("arguments") or "{}")) for function in functions]
    text = text if isinstance(text, str) else text[-1]["text"]
    text = re.sub(r"(?s)^<think>.*?(</think>\s*|$)", "", text)
    return text, calls, usage["prompt_tokens"], usage["total_tokens"] - usage["prompt_tokens"]


def responses_oracle(response):
    body = events(response)[-1]["response"] if isinstance(response, str) else response
    parsed = openai.types.responses.Response.construct(**body)
    calls = [
        (item.name, json.loads(item.arguments)) for item in parsed.output if item.type == "function_call"
    ]
    return parsed.output_text, calls, parsed.usage.input_tokens, parsed.usage.output_tokens


def gemini_oracle(response):
    bodies = events(response) if isinstance(response, str) else [response]
    candidates = [candidate for body in bodies for candidate in body.get("candidates", ())]
    parts = [
        genai.Part.model_validate_json(json.dumps(part))
        for candidate in candidates
        for part in candidate.get("content", {}).get("parts", ())
    ]
    text = "".join(part.text for part in parts if part.text and not part.thought)
    calls = [(part.function_call.name, part.function_call.args) for part in parts if part.function_call]
    usage = bodies[-1]["usageMetadata"]
    prompt = usage.get("promptTokenCount")
    return text, calls, prompt, (usage["totalTokenCount"] - prompt or None) if prompt else None


async def anthropic_oracle(server, streamed):
    request = {"model": "m", "max_tokens": 9, "messages": []}
    async with anthropic.AsyncAnthropic(base_url=server.url, api_key="k", max_retries=0) as client:
        if streamed:
            async with client.messages.stream(**request) as stream:
                message = await stream.get_final_message()
        else:
            message = await client.messages.create(**request)
    usage = message.usage
    return (
        "".join(block.text for block in message.content if block.type == "text"),
        [(block.name, block.input) for block in message.content if block.type == "tool_use"],
        usage.input_tokens + (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0),
        usage.output_tokens,
    )


@pytest.mark.parametrize("name", NAMES)
async def test_every_exchange_decodes(shared, server, name):
    recording, codec = load(shared, name), codec_of(name)
    response, streamed = recording["response"], isinstance(recording["response"], str)
    model = codec("m", base_url=server.url, max_retries=0)
    heard = Heard() if streamed else None
    server.script(served(recording, random.Random(name)), served(recording))

    if re.search(r"tool_use_failed_error(_streaming)?_0", name):
        (call,) = (await ask(model, heard=heard)).calls
        assert call.name == "get_something_by_name"
        assert json.loads(call.arguments) in ({"foo": "bar"}, {"invalid_param": "value"})
        return
    failure = next((kind for words, kind in FAILURES.items() if words in name), None)
    if failure or recording["status"] != 200:
        with pytest.raises(ModelError) as raised:
            await ask(model, heard=heard)
        assert raised.value.kind == (failure or "bad_request")
        return

    reply = await ask(model, heard=heard)
    if codec is Anthropic:
        expected = await anthropic_oracle(server, streamed)
    else:
        expected = {OpenAIChat: chat_oracle, OpenAIResponses: responses_oracle, Gemini: gemini_oracle}[codec](
            response
        )
    calls = [(call.name, json.loads(call.arguments or "{}")) for call in reply.calls]
    assert (reply.text, calls, reply.usage.input_tokens, reply.usage.output_tokens) == expected
    stop = next((stop for words, stop in STOPS.items() if re.search(f"(?<!high_)({words})", name)), "done")
    assert reply.stop == stop
    assert reply.model != "m"
    assert json.loads(json.dumps(reply.native)) == reply.native
    if streamed and '"phase":"commentary"' in response:
        assert (heard.joined(), heard.joined("thinking")) == ("", reply.thinking + reply.text)
    elif streamed:
        assert heard.joined() == ("" if stop == "refused" else reply.text)
        assert heard.joined("thinking") == reply.thinking


def test_streams_split_at_every_byte(shared):
    streams = [text for name in NAMES if isinstance(text := load(shared, name)["response"], str)]
    assert len(streams) > 30
    for stream in streams:
        splitter, data = EventSplitter(), stream.encode()
        found = [event for index in range(len(data) + 1) for event in splitter.feed(data[index : index + 1])]
        assert [json.loads(event) for event in found if event != b"[DONE]"] == events(stream)


@pytest.mark.parametrize(
    ("name", "usage"),
    [
        ("anthropic/anthropic_cache_real_api_1", (1532, 33, 1111, 418, None, None)),
        ("anthropic/anthropic_opus_5_features_0", (13, 44, 0, 0, 33, None)),
        ("gemini/vertex_google_model_armor_response_template_real_block_0", (19, 33, None, None, 27, None)),
        ("openai-compatible/deepseek_deferred_capability_with_thinking_2", (976, 61, 896, None, 25, None)),
        ("openai-compatible/mistral_tool_choice_matrix_auto_mistral_1", (100, 29, 99, None, None, None)),
        ("openai-compatible/openrouter_streaming_reasoning_0", (43, 36, 0, None, 13, 0.000669)),
    ],
)
async def test_usage_means_the_same_everywhere(shared, server, name, usage):
    server.script(served(load(shared, name)))
    assert (await ask(codec_of(name)("m", base_url=server.url))).usage == TokenUsage(*usage)


def reasoning_state(value):
    """Every signature and piece of opaque reasoning in a request, in order."""
    if isinstance(value, list):
        return [found for item in value for found in reasoning_state(item)]
    if not isinstance(value, dict):
        return []
    found = [
        value[key] for key in ("signature", "encrypted_content", "reasoning_content", "phase") if key in value
    ]
    if "thoughtSignature" in value:
        found.append(base64.b64decode(value["thoughtSignature"].replace("-", "+").replace("_", "/")))
    if value.get("type") == "redacted_thinking":
        found.append(value["data"])
    return found + reasoning_state(list(value.values()))


@pytest.mark.parametrize(
    "first",
    [
        "anthropic/anthropic_tool_with_thinking_0",
        "anthropic/anthropic_model_thinking_part_redacted_0",
        "anthropic/llm_stream_fixed_version_tool_chain_with_thinking_display_regression_0",
        "gemini/google_streaming_tool_call_thought_signature_0",
        "gemini/native_output_with_function_tools_0",
        "gemini/native_output_with_function_tools_stream_0",
        "openai-responses/openai_responses_thinking_with_tool_calls_0",
        "openai-responses/openai_responses_phase_live_0",
        "openai-responses/openai_responses_phase_streamed_on_part_start_0",
        "openai-compatible/deepseek_deferred_capability_with_thinking_1",
    ],
)
async def test_we_send_back_what_the_real_client_sent(shared, server, first):
    codec = codec_of(first)
    model = codec("m", base_url=server.url)
    server.script(served(load(shared, first)), says(codec, "Done."))
    reply = await ask(model)
    reply = replace(reply, native=json.loads(json.dumps(reply.native)))
    await ask(model, HELLO, reply, *[ToolResult(call.id, call.name, "ok") for call in reply.calls] or [HELLO])

    recorded = reasoning_state(load(shared, f"{first[:-1]}{int(first[-1]) + 1}")["request"])
    earlier = reasoning_state(load(shared, first)["request"])
    assert reasoning_state(server.last) == recorded[len(earlier) :] != []


async def test_openrouter_reasoning_is_sent_back_whole(shared, server):
    model = OpenAIChat("m", base_url=server.url, server="openrouter")
    recording = load(shared, "openai-compatible/openrouter_streaming_reasoning_0")
    server.script(served(recording), says(OpenAIChat, "Done."))
    reply = await ask(model)
    await ask(model, HELLO, reply, HELLO)
    (detail,) = server.last["messages"][1]["reasoning_details"]
    assert detail["text"] == reply.thinking != ""
    assert detail["signature"] == re.search(r'"signature":"([^"]+)"', recording["response"])[1]
