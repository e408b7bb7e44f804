"""All that was billed is in the cost, or there is none."""

import asyncio
import random
import subprocess
import sys

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from providers import fake
from providers.fake import CODECS, Heard, ask, error, named, says, sse
from rejoinder import BaseAgent
from rejoinder._types.pricing import price
from rejoinder.messages import TokenUsage
from rejoinder.model import ModelError
from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses

CLAUDE, GPT, GEMINI = "claude-sonnet-5-5", "gpt-6.2-sol", "gemini-3-pro-image"


class Plain(BaseAgent):
    pass


def listed(model, **counts):
    return float(genai_prices.calc_price(genai_prices.Usage(**counts), model).total_price)


def claude(stop="end_turn", **usage):
    reply = fake.anthropic({"type": "text", "text": "Hi."}, stop=stop) | {"model": CLAUDE}
    return reply | {"usage": reply["usage"] | usage}


def gpt(*items, **fields):
    return fake.responses(*items, fake.output_message("Hi.")) | {"model": GPT} | fields


def gemini(*parts, candidate=(), **usage):
    reply = fake.gemini({"text": "Hi."}, *parts) | {"modelVersion": GEMINI}
    reply["candidates"][0].update(candidate)
    reply["usageMetadata"].update(usage)
    return reply


def plain(model):
    return listed(model, input_tokens=10, output_tokens=5)


IMAGE = {"inlineData": {"mimeType": "image/png", "data": "UE5H"}}
ADVICE = {"type": "advisor_message", "model": "claude-opus-5-6", "input_tokens": 900, "output_tokens": 70}
CASES = {
    "Claude's searches": (
        Anthropic,
        claude(server_tool_use={"web_search_requests": 5}),
        plain(CLAUDE) + 0.05,
    ),
    "a write for an hour": (
        Anthropic,
        claude(cache_creation_input_tokens=1000, cache_creation={"ephemeral_1h_input_tokens": 1000}),
        plain(CLAUDE) + 2 * listed(CLAUDE, input_tokens=1000),
    ),
    "an advisor, at its own price": (
        Anthropic,
        claude(iterations=[{"type": "message", "input_tokens": 10, "output_tokens": 5}, ADVICE]),
        plain(CLAUDE) + listed("claude-opus-5-6", input_tokens=900, output_tokens=70),
    ),
    "a speed with no listed price": (Anthropic, claude(speed="fast"), None),
    "GPT's searches": (
        OpenAIResponses,
        gpt(tool_usage={"web_search": {"num_requests": 3}}),
        plain(GPT) + 0.03,
    ),
    "a search that is not counted": (OpenAIResponses, gpt({"type": "web_search_call"}), plain(GPT) + 0.01),
    "the priority tier": (OpenAIResponses, gpt(service_tier="priority"), 2 * plain(GPT)),
    "GPT's image": (OpenAIResponses, gpt({"type": "image_generation_call", "result": "UE5H"}), None),
    "a search over Chat": (
        OpenAIChat,
        fake.chat("Hi.", annotations=[{"type": "url_citation"}]) | {"model": GPT},
        None,
    ),
    "Gemini's searches": (
        Gemini,
        gemini(candidate={"groundingMetadata": {"webSearchQueries": ["a", "b"]}}),
        plain(GEMINI) + 0.028,
    ),
    "Gemini's image": (
        Gemini,
        gemini(IMAGE, candidatesTokensDetails=[{"modality": "IMAGE", "tokenCount": 5}]),
        listed(GEMINI, input_tokens=10, output_tokens=5, output_image_tokens=5),
    ),
    "an image that is not counted": (Gemini, gemini(IMAGE), None),
}


@pytest.mark.parametrize("case", CASES)
async def test_what_has_a_price_of_its_own(server, case):
    codec, reply, cost = CASES[case]
    server.script(reply)
    response = await Plain(model=named(codec, "m", server))("Go.")
    assert (
        response.usage.cost_usd == Plain.restore(response.checkpoint()).usage.cost_usd == pytest.approx(cost)
    )


async def test_a_twelve_hour_write_has_no_listed_price(server):
    usage = {"input_tokens": 2000, "output_tokens": 5, "input_tokens_details": {"cache_write_tokens": 1900}}
    server.script(gpt(usage=usage))
    for setting in ("default", "long"):
        agent = Plain(model=named(OpenAIResponses, GPT, server), model_settings={"prompt_cache": setting})
        assert ((await agent("Go.")).usage.cost_usd is None) == (setting == "long")


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(random, "uniform", lambda low, high: 0)


DISCARDED = {
    OpenAIChat: fake.chat("Half", finish="error"),
    OpenAIResponses: fake.responses(status="failed", error={"code": "server_error", "message": "Oops"}),
    Anthropic: fake.anthropic(stop="schema_enforcement_failed"),
    Gemini: fake.gemini(finish="UNEXPECTED_TOOL_CALL"),
}


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("is_streamed", [False, True])
async def test_a_discarded_attempt_counts(server, codec, is_streamed):
    model = codec("m", base_url=server.url)
    discarded = sse(*fake.streamed(codec, DISCARDED[codec])) if is_streamed else DISCARDED[codec]
    server.script(discarded, error(503), says(codec, "Hi."))
    usage = (await ask(model)).usage
    assert (usage.input_tokens, usage.output_tokens) == (20, 10)

    server.script(discarded)
    with pytest.raises(ModelError) as raised:
        await ask(model)
    billed = raised.value.billed
    assert (billed.usage.input_tokens, billed.usage.output_tokens, billed.model) == (30, 15, "m-1")


async def test_attempts_are_priced_one_by_one(server):
    server.script(claude("schema_enforcement_failed"), claude())
    response = await Plain(model=Anthropic(CLAUDE, base_url=server.url))("Go.")
    assert response.usage.cost_usd == pytest.approx(2 * plain(CLAUDE))


async def test_a_refused_request_is_not_billed(server):
    server.script(error(400))
    with pytest.raises(ModelError) as raised:
        await ask(Anthropic(CLAUDE, base_url=server.url))
    assert raised.value.billed is None


async def test_a_stream_that_broke_off_was_billed_for_more_than_it_told(server):
    server.script(sse(*fake.streams(Anthropic, "Hel")[:-1]))
    with pytest.raises(ModelError) as raised:
        await ask(Anthropic(CLAUDE, base_url=server.url), heard=Heard())
    usage = raised.value.billed.usage
    assert (usage.input_tokens, price(usage, CLAUDE, "anthropic")) == (10, None)


def test_every_listed_model_has_exactly_the_price_lists_price():
    rng, checked = random.Random(1), 0
    for provider in get_snapshot().providers:
        for model in provider.models:
            size = rng.choice([10, 5000, 400_000])
            read, written, rest, output = (rng.randrange(size) for _ in range(4))
            tokens = TokenUsage(read + written + rest, output, read, written)
            usage = genai_prices.Usage(
                input_tokens=tokens.input_tokens,
                output_tokens=output,
                cache_read_tokens=read,
                cache_write_tokens=written,
            )
            try:
                expected = float(
                    genai_prices.calc_price(usage, model.id, provider_id=provider.id).total_price
                )
            except LookupError:
                expected = None
            assert price(tokens, model.id, provider.id) == expected, (provider.id, model.id)
            checked += bool(expected)
    assert checked > 500


def test_a_program_without_package_metadata_has_no_cost():
    program = (
        "import importlib.metadata as metadata\n"
        "metadata.Distribution.discover = classmethod(lambda cls, **_: iter(()))\n"
        "from rejoinder import BaseAgent\n"
        "from rejoinder.testing import ScriptedModel\n"
        "class Kiosk(BaseAgent): pass\n"
        "print(Kiosk(model=ScriptedModel(['Hi.'], name='gpt-4o')).run_sync('Go.').model_dump_json())"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert b'"cost_usd":null' in done.stdout


LOCAL_RUN = """
import sys
from rejoinder import BaseAgent
from rejoinder.providers import OpenAIChat
class Kiosk(BaseAgent): pass
for server in ("ollama", "vllm", "llamacpp", None):
    response = Kiosk(model=OpenAIChat("m", base_url=sys.argv[1], server=server)).run_sync("Go.")
    assert response.usage.input_tokens == 10 and '"cost_usd":null' in response.model_dump_json()
assert "genai_prices" not in sys.modules

import genai_prices
from decimal import Decimal
from genai_prices.data_snapshot import DataSnapshot, set_custom_snapshot
from genai_prices.types import ClauseEquals, ModelInfo, ModelPrice, Provider
own = ModelInfo(id="m-1", match=ClauseEquals("m-1"), prices=ModelPrice(input_mtok=Decimal(100_000)))
set_custom_snapshot(DataSnapshot([Provider(id="vllm", name="Ours", api_pattern="", models=[own])], False))
assert Kiosk(model=OpenAIChat("m", base_url=sys.argv[1], server="vllm")).run_sync("Go.").usage.cost_usd == 1
"""


async def test_a_local_model_needs_no_price_list_but_can_have_the_programs_own(server):
    server.script(fake.chat("Hi."))
    await asyncio.to_thread(subprocess.run, [sys.executable, "-c", LOCAL_RUN, server.url], check=True)
    for provider in ("ollama", "vllm", "llamacpp", "unknown"):
        with pytest.raises(LookupError):
            genai_prices.calc_price(genai_prices.Usage(input_tokens=1), GPT, provider_id=provider)
