"""The adapter, with pydantic-ai's real models on a loopback server."""

import json
import subprocess
import sys

import pytest
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from providers import fake
from providers.fake import Heard, ask, chat, error, says, sse
from providers.test_agents import ANSWER, Finder, Hit
from providers.test_choice import WHOLE
from providers.test_media import IMAGE, turn
from rejoinder.model import ModelError
from rejoinder.providers import Anthropic, OpenAIChat, resolve
from rejoinder.providers.pydantic_ai import PydanticAI

CHAT = "pydantic-ai:openai-chat:gpt-4.1"
ENVELOPE = {"id": "r", "created": 1, "model": "gpt-4.1"}


@pytest.fixture(autouse=True)
def loopback(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "k")


def completion(reply):
    reply["choices"][0]["index"], reply["usage"]["total_tokens"] = 0, 15
    return reply | ENVELOPE | {"object": "chat.completion"}


def chunks(events):
    return sse(
        *(
            each if each == "[DONE]" else each | ENVELOPE | {"object": "chat.completion.chunk"}
            for each in events
        )
    )


@pytest.mark.parametrize("is_streamed", [False, True])
async def test_a_run_with_a_tool_and_a_typed_answer(server, is_streamed):
    replies = map(
        completion,
        [
            chat(None, [("c", "search", '{"query": "xy"}')]),
            chat("Found a."),
            chat(ANSWER.replace("null", "1")),
        ],
    )
    server.script(*(chunks(fake.streamed(OpenAIChat, reply)) if is_streamed else reply for reply in replies))
    agent = Finder(model=CHAT, searches=[])
    if is_streamed:
        async with agent.stream("Find it.") as run:
            text = "".join([event.text async for event in run if event.kind == "text_delta"])
        assert json.loads(text) == [{"path": "a", "score": 1}]
    response = run.outcome if is_streamed else await agent("Find it.")
    assert (response.tool_responses[0].query, response.final_output) == ("xy", [Hit(path="a")])
    assert (response.usage.total_tokens, response.model) == (45, "gpt-4.1") and response.usage.cost_usd > 0
    assert ["response_format" in seen.body for seen in server.seen] == [False, False, True]


async def test_signed_thinking_survives_a_checkpoint(server):
    envelope = {"id": "msg", "type": "message", "role": "assistant"}
    server.script(
        fake.calls(Anthropic, "delete", {"path": "a"}, "") | envelope,
        says(Anthropic, '{"value": []}') | envelope,
    )
    provider = AnthropicProvider(base_url=server.url, api_key="k")
    async with AnthropicModel("claude-sonnet-4-6", provider=provider) as claude:
        agent = Finder(model=PydanticAI(claude), searches=[], model_settings={"max_output_tokens": 99})
        paused = Finder.restore((await agent.run("Delete it.")).checkpoint())
        assert (await agent.resume(paused, [paused.pending[0].approve()])).final_output == []
    sent = json.dumps(server.last)
    assert "SIGNED" in sent and "cache_control" in sent and sent.count(paused.pending[0].call_id) == 2


async def test_settings_a_choice_and_an_image_are_passed_on(server):
    server.script(completion(chat(None, [("c", "a_b", "{}")])))
    reply = await ask(resolve(CHAT), *turn(IMAGE), offer=WHOLE, tool_choice="a/b", stop="x", temperature=0)
    assert reply.calls[0].name == "a/b" and IMAGE.as_url() in json.dumps(server.last)
    assert (server.last["stop"], server.last["temperature"]) == (["x"], 0)
    assert server.last["tool_choice"] == {"type": "function", "function": {"name": "a_b"}}
    with pytest.raises(ModelError, match="no setting `thinking_budget`"):
        await ask(resolve(CHAT), thinking_budget=9)


@pytest.mark.parametrize(
    ("status", "kind"), [(401, "authentication"), (429, "rate_limit"), (400, "bad_request")]
)
async def test_a_failure_has_its_kind(server, status, kind):
    server.script(error(status, {"x-should-retry": "false"}, message="WORDS"))
    with pytest.raises(ModelError) as raised:
        await ask(resolve(CHAT), heard=Heard())
    assert (
        raised.value.kind == kind and "WORDS" in raised.value.detail and "WORDS" not in raised.value.message
    )


def test_it_loads_on_first_use():
    program = "import sys, rejoinder.providers; assert 'pydantic_ai' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
