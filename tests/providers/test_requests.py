"""What we send, checked against the request types of each provider's own SDK."""

import base64
import json
from dataclasses import replace

import pytest
from pydantic import BaseModel

from providers import fake
from providers.fake import CODECS, HELLO, Heard, ask, says
from providers.sdk_types import valid_for_sdk
from rejoinder.messages import AssistantMessage, Media, ToolCall, ToolResult, UserMessage
from rejoinder.model import ModelError
from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses, resolve
from rejoinder_compiler.ir.offer import Offer, ToolSpec

every_codec = pytest.mark.parametrize("codec", CODECS)


class Search(BaseModel):
    query: str
    limit: int = 20


class Labels(BaseModel):
    labels: dict[str, int]


TOOLS = (
    ToolSpec("files/search", "Finds files.", Search.model_json_schema()),
    ToolSpec("label", "", Labels.model_json_schema()),
)
OFFER = Offer(TOOLS)
WITH_OUTPUT = Offer(TOOLS, Search.model_json_schema(), "Page[Item]")


def test_the_check_can_fail():
    body = {"model": "m", "messages": [{"role": "tool", "content": "x", "tool_call_id": "c"}]}
    assert valid_for_sdk(OpenAIChat, body)
    assert not valid_for_sdk(OpenAIChat, body | {"max_output_tokens": 1})
    assert not valid_for_sdk(OpenAIChat, body | {"messages": [{"role": "tool", "content": "x"}]})


SETTINGS = {
    OpenAIChat: {"temperature": 0, "top_p": 1, "stop": ["x"], "seed": 1, "parallel_tool_calls": False},
    OpenAIResponses: {"temperature": 0, "top_p": 1, "parallel_tool_calls": False},
    Anthropic: {"stop": ["x"], "parallel_tool_calls": False, "thinking_budget": 1024},
    Gemini: {"temperature": 0, "top_p": 1, "stop": ["x"], "seed": 1},
}
MEDIA = UserMessage(
    (
        "Look.",
        Media.image(b"PNG", "image/png"),
        Media.image("http://127.0.0.1/a", "image/png"),
        Media.pdf(b"PDF"),
    )
)


@every_codec
@pytest.mark.parametrize("streamed", [False, True])
async def test_a_request_with_everything_is_valid(server, codec, streamed):
    # Azure's row is OpenAI's own, at any address.
    model = codec("m", base_url=server.url, server="azure" if codec is OpenAIChat else None)
    calls = (ToolCall("a|b", "files/search", '{"query": "A'), ToolCall("c" * 99, "made up!", ""))
    results = [ToolResult(call.id, call.name, "Bad arguments.", is_error=True) for call in calls]
    history = [MEDIA, AssistantMessage(), HELLO, AssistantMessage("Looking.", calls), *results]
    server.script(says(codec, "{}"))
    settings = SETTINGS[codec] | {"max_output_tokens": 2048, "reasoning_effort": "low"}
    heard = Heard() if streamed else None
    await ask(model, *history, offer=WITH_OUTPUT, heard=heard, instructions="Be brief.", **settings)

    assert valid_for_sdk(codec, server.last)
    sent = json.dumps(server.last)
    for words in ("Be brief.", "2048", "files_search", "made_up_", "Page_Item_" * (codec in CODECS[:2])):
        assert words in sent
    assert "low" in sent.lower().replace("allow", "")
    assert sent.count("Bad arguments.") == 2
    assert '\\"A' not in sent
    assert base64.b64encode(b"PNG").decode() in sent
    assert base64.b64encode(b"PDF").decode() in sent
    assert ("stream" in sent + server.seen[0].path) == streamed


@every_codec
async def test_a_turn_is_replayed_with_its_reasoning_and_its_new_id(server, codec):
    model = codec("m", base_url=server.url)
    server.script(
        fake.calls(codec, "files_search", {"query": "a", "limit": None}, "old"), says(codec, "Done.")
    )
    reply = await ask(model, offer=OFFER)
    (call,) = reply.calls
    assert (call.name, json.loads(call.decoded)) == ("files/search", {"query": "a"})

    reply = replace(reply, calls=(replace(call, id="renewed"),))
    await ask(model, HELLO, reply, ToolResult("renewed", call.name, "[]"), offer=OFFER)
    sent = json.dumps(server.last)
    assert (sent.count('"renewed"'), sent.count('"old"'), sent.count("SIGNED")) == (2, 0, 1)
    assert codec is OpenAIChat or valid_for_sdk(codec, server.last)


@pytest.mark.parametrize(("source", "target"), [(a, b) for a in CODECS for b in CODECS if a is not b])
async def test_a_conversation_moves_to_another_provider(server, source, target):
    server.script(fake.calls(source, "files_search", {"query": "needle"}), says(target, "Done."))
    reply = await ask(source("m", base_url=server.url), offer=OFFER)
    result = ToolResult("c1", "files/search", "found")
    await ask(target("m", base_url=server.url), HELLO, reply, result, offer=OFFER)
    sent = json.dumps(server.last)
    assert valid_for_sdk(target, server.last)
    assert "needle" in sent and "found" in sent and "SIGNED" not in sent
    assert ("skip_thought_signature_validator" in sent) == (target is Gemini)


@pytest.mark.parametrize(("codec", "key"), [(Anthropic, "messages"), (Gemini, "contents")])
async def test_parallel_results_share_one_turn_as_the_history_grows(server, codec, key):
    model, scratch = codec("m", base_url=server.url), {}
    calls = (ToolCall("a", "label", "{}"), ToolCall("b", "label", "{}"))
    turn = [AssistantMessage(calls=calls), *(ToolResult(call.id, call.name, "ok") for call in calls)]
    server.script(says(codec, "Done."))
    for turns in range(3):
        await ask(model, HELLO, *turn * turns, offer=OFFER, scratch=scratch)
    grown = server.last
    assert [len(item.get("content") or item["parts"]) for item in grown[key]] == [1, 2, 2, 2, 2]
    await ask(model, HELLO, *turn * 2, offer=OFFER)
    assert server.last == grown


async def test_reasoning_with_nothing_after_it_is_not_replayed(server):
    model = OpenAIResponses("m", base_url=server.url)
    server.script(fake.responses({"type": "reasoning", "id": "rs_1", "summary": []}))
    await ask(model, HELLO, await ask(model), HELLO)
    assert [item["role"] for item in server.last["input"]] == ["user", "user"]


async def test_responses_are_stored_only_on_request(server):
    server.script(says(OpenAIResponses, "Hi."))
    await ask(OpenAIResponses("m", base_url=server.url))
    assert server.last["store"] is False
    await ask(OpenAIResponses("m", base_url=server.url), extra_body={"store": True})
    assert server.last["store"] is True


async def test_extra_fields_and_headers_pass_through(server):
    server.script(says(OpenAIResponses, "Hi."))
    extra = {"reasoning": {"summary": None, "mode": "x"}, "tools": [{"type": "web_search"}]}
    model = OpenAIResponses("m", base_url=server.url, settings={"temperature": 1, "top_p": 0.5})
    await ask(
        model,
        offer=OFFER,
        temperature=0,
        reasoning_effort="low",
        extra_body=extra,
        extra_headers={"X-Team": "a"},
    )
    assert server.last["reasoning"] == {"effort": "low", "mode": "x"}
    assert [tool.get("strict") for tool in server.last["tools"]] == [True, False, None]
    assert (server.last["temperature"], server.last["top_p"]) == (0, 0.5)
    assert server.seen[0].headers["x-team"] == "a"


async def test_strict_mode_can_be_switched_off(server):
    server.script(says(OpenAIResponses, "Hi."))
    await ask(OpenAIResponses("m", base_url=server.url, strict=False), offer=OFFER)
    assert [tool["strict"] for tool in server.last["tools"]] == [False, False]


@pytest.mark.parametrize(("codec", "setting"), [(Anthropic, "seed"), (OpenAIChat, "max_tokens")])
async def test_a_setting_that_cannot_be_honoured_is_refused(server, codec, setting):
    with pytest.raises(ModelError, match=f"no setting `{setting}`.*max_output_tokens"):
        await ask(codec("m", base_url=server.url), **{setting: 1})
    assert not server.seen


async def test_anthropic_sampling_uses_the_version_that_has_it(server):
    server.script(says(Anthropic, "Hi."))
    await ask(Anthropic("m", base_url=server.url))
    await ask(Anthropic("m", base_url=server.url), temperature=0)
    assert [seen.headers["anthropic-version"] for seen in server.seen] == ["2026-10-21", "2023-06-01"]


async def test_an_output_that_anthropic_cannot_enforce_goes_in_the_instructions(server):
    server.script(says(Anthropic, "{}"))
    await ask(Anthropic("m", base_url=server.url), offer=Offer((), Labels.model_json_schema()))
    assert "output_config" not in server.last
    assert '"additionalProperties":{"type":"integer"}' in server.last["system"]


@pytest.mark.parametrize(
    ("name", "variable", "suffix", "path"),
    [
        ("openai:m", "OPENAI_BASE_URL", "/v1/", "/v1/responses"),
        ("openai-chat:m", "OPENAI_BASE_URL", "/v1?tenant=a", "/v1/chat/completions?tenant=a"),
        ("anthropic:m", "ANTHROPIC_BASE_URL", "", "/v1/messages"),
        ("anthropic:m", "ANTHROPIC_BASE_URL", "/v1", "/v1/messages"),
        ("gemini:models/a?b", "GOOGLE_GEMINI_BASE_URL", "", "/v1beta/models/a%3Fb:generateContent"),
        ("azure:m", "AZURE_OPENAI_ENDPOINT", "/", "/openai/v1/responses"),
        ("azure-chat:m", "AZURE_OPENAI_ENDPOINT", "/", "/openai/v1/chat/completions"),
        ("azure-responses:m", "AZURE_OPENAI_ENDPOINT", "", "/openai/v1/responses"),
        ("ollama:qwen3:0.6b", "OLLAMA_BASE_URL", "", "/v1/chat/completions"),
        *(
            (f"{name}:m", f"{name.upper()}_BASE_URL", "/v1", "/v1/chat/completions")
            for name in ("vllm", "llamacpp", "openrouter", "groq", "deepseek", "mistral")
        ),
    ],
)
async def test_model_strings(server, monkeypatch, name, variable, suffix, path):
    monkeypatch.setenv(variable, server.url + suffix)
    model = resolve(name)
    server.script(says(type(model), "Hi."))
    assert (await ask(model)).text == "Hi."
    assert server.seen[0].path == path
    assert type(model) is Gemini or server.last["model"] == name.partition(":")[2]


@pytest.mark.parametrize("name", ["gpt-5", "opnai:gpt-5", "openai:", ""])
def test_a_wrong_model_string_lists_the_providers(name):
    with pytest.raises(ValueError, match="openai, openai-chat, anthropic, gemini"):
        resolve(name)


async def test_mistral_gets_the_ids_and_fields_that_it_accepts(server):
    server.script(says(OpenAIChat, "Hi."))
    turn = [AssistantMessage(calls=(ToolCall("call_1", "label", "{}"),)), ToolResult("call_1", "label", "ok")]
    await ask(OpenAIChat("m", base_url=server.url, server="mistral"), HELLO, *turn, heard=Heard(), seed=3)
    _, called, answered = server.last["messages"]
    assert called["tool_calls"][0]["id"] == answered["tool_call_id"]
    assert len(answered["tool_call_id"]) == 9
    assert server.last["random_seed"] == 3
    assert "stream_options" not in server.last


@pytest.mark.parametrize(("name", "field"), [("local", "max_tokens"), ("gpt-5", "max_completion_tokens")])
async def test_the_token_cap_has_the_name_that_the_model_takes(server, name, field):
    server.script(says(OpenAIChat, "Hi."))
    await ask(OpenAIChat(name, base_url=server.url), max_output_tokens=7)
    assert server.last[field] == 7


@every_codec
async def test_any_text_can_be_sent(server, codec):
    server.script(says(codec, "Hi."))
    await ask(
        codec("m", base_url=server.url), UserMessage(('"]} %b \udcff' + "é" * 2**20,)), instructions="["
    )
    assert '\\"]} %b ?éé' in json.dumps(server.last, ensure_ascii=False)
