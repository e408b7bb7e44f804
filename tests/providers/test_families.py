"""Each model family is sent its own form, and a request does without what is refused."""

import json

import pytest

from providers import fake
from providers.fake import HELLO, ask, named, refusal, says
from providers.sdk_types import valid_for_sdk
from rejoinder.messages import AssistantMessage, ToolCall, ToolResult
from rejoinder.model import ModelError
from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses
from rejoinder_compiler.ir.offer import Offer, ToolSpec

SCHEMA = {"type": "object", "properties": {"q": {"type": "string"}}, "required": ["q"]}
DROPS = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}


def offer():
    return Offer((ToolSpec("look", "", SCHEMA),), SCHEMA)


@pytest.mark.parametrize(
    ("name", "settings", "thinking"),
    [
        (
            "claude-haiku-4-5-20251001",
            {"reasoning_effort": "low"},
            {"type": "enabled", "budget_tokens": 2048},
        ),
        (
            "claude-opus-4-20250514",
            {"reasoning_effort": "high", "max_output_tokens": 4000},
            {"type": "enabled", "budget_tokens": 2000},
        ),
        ("claude-sonnet-4-6", {"reasoning_effort": "low"}, {"type": "adaptive", "display": "summarized"}),
        ("claude-opus-5", {}, None),
        ("claude-opus-5", {"reasoning_effort": "none"}, {"type": "disabled"}),
        ("claude-haiku-5-5", {"thinking_budget": 0}, {"type": "disabled"}),
        ("claude-sonnet-5-5", {"reasoning_effort": "none"}, {"type": "between_tools"}),
        ("claude-fable-5-1", {}, {"type": "adaptive", **DROPS}),
        ("us.anthropic.claude-sonnet-5-6-v1:0", {}, {"type": "adaptive", **DROPS}),
        (
            "claude-saga-9",
            {"reasoning_effort": "low"},
            {"type": "adaptive", "display": "summarized", **DROPS},
        ),
    ],
)
async def test_claudes_thinking(server, name, settings, thinking):
    server.script(says(Anthropic, "Hi."))
    await ask(named(Anthropic, name, server), **settings)
    assert server.last.get("thinking") == thinking
    is_beta = "block_binding" in (thinking or {})
    assert ("anthropic-beta" in server.seen[0].headers) == is_beta
    assert valid_for_sdk(Anthropic, server.last, beta=is_beta)


@pytest.mark.parametrize(
    ("name", "amount"),
    [("gemini-2.5-flash", {"thinkingBudget": 2048}), ("gemini-flash-latest", {"thinkingLevel": "LOW"})],
)
async def test_geminis_thinking(server, name, amount):
    server.script(says(Gemini, "Hi."))
    await ask(named(Gemini, name, server), reasoning_effort="low")
    assert server.last["generationConfig"]["thinkingConfig"] == amount | {"includeThoughts": True}


@pytest.mark.parametrize(
    ("codec", "name", "setting", "value"),
    [
        (Anthropic, "claude-opus-5-5", "reasoning_effort", "none"),
        (Anthropic, "claude-sonnet-5-6", "thinking_budget", 0),
        (Anthropic, "claude-opus-4-7", "thinking_budget", 2000),
        (Anthropic, "claude-haiku-4-5", "reasoning_effort", "plenty"),
        (Gemini, "gemini-4-argon", "thinking_budget", 2000),
        (Gemini, "gemini-7-x", "reasoning_effort", "none"),
    ],
)
async def test_a_setting_that_the_family_lacks_is_named(server, codec, name, setting, value):
    with pytest.raises(ModelError) as raised:
        await ask(named(codec, name, server), **{setting: value})
    assert f"`{setting}`" in raised.value.message and not server.seen


async def test_a_setting_that_the_provider_refuses_is_named(server):
    server.script(refusal("Unsupported parameter: 'temperature' is not supported with this model."))
    with pytest.raises(ModelError) as raised:
        await ask(named(OpenAIResponses, "gpt-6.2-sol", server), temperature=0, max_output_tokens=9)
    assert "refused `temperature` for" in raised.value.message and len(server.seen) == 1


async def test_tools_refused_on_chat_point_to_responses(server):
    server.script(refusal("To use function tools, use /v1/responses or set reasoning_effort to 'none'."))
    with pytest.raises(ModelError, match="only over Responses"):
        await ask(named(OpenAIChat, "gpt-6.2-sol", server), offer=offer())


async def test_the_users_betas_join_ours(server):
    server.script(says(Anthropic, "Hi."))
    await ask(named(Anthropic, "claude-opus-5-6", server), extra_headers={"Anthropic-Beta": "mine"})
    assert server.seen[0].headers["anthropic-beta"] == "mine,thinking-binding-controls-2026-08-01"


@pytest.mark.parametrize("refusals", [1, 2])
async def test_a_grammar_that_is_too_large_is_relaxed_and_not_tried_again(server, refusals):
    model, tools = named(Anthropic, "claude-sonnet-4-6", server), offer()
    server.script(*[refusal("The compiled grammar is too large.")] * refusals, says(Anthropic, "{}"))
    await ask(model, offer=tools)
    await ask(model, offer=tools)
    enforced = [("strict" in seen.body["tools"][0], "output_config" in seen.body) for seen in server.seen]
    assert enforced == [(True, True), (False, True), (False, False)][: refusals + 1] + enforced[-2:-1]
    assert ("in this schema" in json.dumps(server.last)) == (refusals == 2)
    await ask(named(Anthropic, "claude-opus-4-6", server), offer=tools)
    assert server.last["tools"][0]["strict"]


async def test_a_refusal_that_nothing_cures_ends(server):
    server.script(refusal("The compiled grammar is too large."))
    with pytest.raises(ModelError, match="grammar"):
        await ask(named(Anthropic, "claude-sonnet-4-6", server), offer=offer())
    assert len(server.seen) == 3


async def test_stale_thinking_is_left_out_where_claude_cannot_be_told_to_drop_it(server):
    model = named(Anthropic, "my-deployment", server)
    stale = refusal(
        "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
    )
    server.script(fake.calls(Anthropic, "look", {}), stale, says(Anthropic, "Hi."))
    history, scratch = [HELLO, await ask(model), ToolResult("c1", "look", "ok")], {}
    for _ in range(2):
        await ask(model, *history, scratch=scratch)
    assert ["SIGNED" in json.dumps(seen.body) for seen in server.seen[1:]] == [True, False, False]


@pytest.mark.parametrize(
    ("codec", "name", "words", "field"),
    [
        (Anthropic, "claude-opus-5-6", "invalid beta flag", "block_binding"),
        (Anthropic, "claude-opus-5-6", "system.0.cache_control: Extra inputs", "cache_control"),
        (OpenAIResponses, "gpt-6.2-sol", "Unknown parameter: 'prompt_cache_options'", "prompt_cache"),
        (OpenAIResponses, "my-deployment", "Encrypted content is not supported with this model.", "include"),
    ],
)
async def test_what_a_gateway_or_a_deployment_refuses_is_left_out(server, codec, name, words, field):
    server.script(refusal(words), says(codec, "Hi."))
    assert (await ask(named(codec, name, server), instructions="Be brief.")).text == "Hi."
    assert [field in json.dumps(seen.body) for seen in server.seen] == [True, False]


async def test_the_users_include_adds_to_ours(server):
    server.script(says(OpenAIResponses, "Hi."))
    await ask(
        named(OpenAIResponses, "gpt-6.2-sol", server), extra_body={"include": ["file_search_call.results"]}
    )
    assert server.last["include"] == ["reasoning.encrypted_content", "file_search_call.results"]


async def test_a_named_server_keeps_its_quirks_at_any_address(server):
    server.script(says(OpenAIChat, "{}"))
    await ask(named(OpenAIChat, "m", server), offer=offer())
    await ask(OpenAIChat("m", base_url=server.url), offer=offer())
    assert ["response_format" in seen.body for seen in server.seen] == [True, False]


@pytest.mark.parametrize(
    ("name", "call_id", "is_kept"),
    [
        ("openai/gpt-4o", "7" * 41, False),
        ("anthropic/claude-opus-5.6", "look:0", False),
        ("kimi", ":" * 41, True),
    ],
)
async def test_a_call_id_suits_the_model_behind_a_gateway(server, name, call_id, is_kept):
    server.script(says(OpenAIChat, "Hi."))
    turn = [AssistantMessage(calls=(ToolCall(call_id, "look", "{}"),)), ToolResult(call_id, "look", "ok")]
    await ask(OpenAIChat(name, base_url=server.url), HELLO, *turn)
    _, called, answered = server.last["messages"]
    assert called["tool_calls"][0]["id"] == answered["tool_call_id"]
    assert (answered["tool_call_id"] == call_id) == is_kept
