"""Where requests are marked for caching, and that each starts with the one before."""

import json
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from providers import fake
from providers.fake import CODECS, HELLO, ask, named, says
from providers.sdk_types import valid_for_sdk
from rejoinder import BaseAgent, tool
from rejoinder.messages import AssistantMessage
from rejoinder.model import ModelError, ModelRequest
from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses
from rejoinder_compiler.ir.offer import Offer

NAMES = {
    OpenAIChat: "gpt-5.6-sol",
    OpenAIResponses: "gpt-6.2-sol",
    Anthropic: "claude-sonnet-5-6",
    Gemini: "gemini-3.8-flash",
}


class Shop(BaseAgent):
    instructions = "Follow the policy."

    @tool
    def stock(self) -> int:
        """Count."""
        return 3

    @tool(needs_approval=True)
    def ship(self) -> str:
        """Ship."""
        return "Shipped."


def marks(value, path=()):
    """The paths of the objects that have `cache_control`."""
    if isinstance(value, dict) and "cache_control" in value:
        yield path
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from marks(child, (*path, key))


def unmarked(body):
    return json.loads(
        json.dumps(body),
        object_hook=lambda value: {key: value[key] for key in value.keys() - {"cache_control"}},
    )


def openrouter(server, name="anthropic/claude-sonnet-5.6"):
    return OpenAIChat(name, base_url=server.url, server="openrouter")


@pytest.mark.parametrize("codec", [*CODECS, "openrouter"])
async def test_each_request_starts_with_the_last_across_a_resume_and_a_new_run(server, codec):
    model = openrouter(server) if codec == "openrouter" else named(codec, NAMES[codec], server)
    codec = type(model)
    server.script(
        fake.calls(codec, "stock", {}, "a"), fake.calls(codec, "ship", {}, "b"), says(codec, "Done.")
    )
    paused = Shop.restore((await Shop(model=model).run("Go.")).checkpoint())
    done = await Shop(model=model).resume(paused, [paused.pending[0].approve()])
    await Shop(model=model).run("Again.", previous=Shop.restore(done.checkpoint()))
    bodies, key = [unmarked(seen.body) for seen in server.seen], model.messages_key
    assert len(bodies) == 4
    for before, after in pairwise(bodies):
        assert after | {key: after[key][: len(before[key])]} == before


async def test_claude_is_marked_after_the_instructions_and_at_the_last_two_requests_ends(server):
    server.script(
        *(fake.calls(Anthropic, "stock", {}, call_id) for call_id in "ab"), says(Anthropic, "Done.")
    )
    await Shop(model=named(Anthropic, "claude-sonnet-5-6", server))("Go.")
    ends = [[0], [0, 2], [2, 4]]
    assert [list(marks(seen.body)) for seen in server.seen] == [
        [("system", 0), *(("messages", index, "content", 0) for index in indexes)] for indexes in ends
    ]
    assert valid_for_sdk(Anthropic, server.last, beta=True)


async def test_with_no_instructions_the_last_tool_is_marked(server):
    server.script(says(Anthropic, "Done."))
    await Shop(model=named(Anthropic, "claude-sonnet-4-6", server), instructions="")("Go.")
    assert list(marks(server.last)) == [("tools", 1), ("messages", 0, "content", 0)]
    assert valid_for_sdk(Anthropic, server.last)


@pytest.mark.parametrize(("name", "count"), [("anthropic/claude-sonnet-5.6", 3), ("qwen/qwen3", 0)])
async def test_only_claude_is_marked_behind_openrouter(server, name, count):
    server.script(fake.calls(OpenAIChat, "stock", {}), says(OpenAIChat, "Done."))
    await Shop(model=openrouter(server, name))("Go.")
    assert list(marks(server.last)) == [("messages", index, "content", 0) for index in (0, 1, 3)][:count]


@pytest.mark.parametrize(
    ("history", "is_stored", "is_one_off"),
    [([], False, True), ([], True, False), ([HELLO, AssistantMessage("Hi.")], False, False)],
)
async def test_a_one_off_run_marks_only_its_instructions(server, history, is_stored, is_one_off):
    for codec in (Anthropic, OpenAIResponses, OpenAIChat):
        server.script(says(codec, "Hi."))
        request = ModelRequest("Be brief.", [*history, HELLO], Offer(), {}, 0, None, {}, is_stored)
        await named(codec, NAMES[codec], server).complete(request)
        assert valid_for_sdk(codec, server.last, beta=True)
        if codec is Anthropic:
            assert (list(marks(server.last)) == [("system", 0)]) == is_one_off
        else:
            assert server.last.get("prompt_cache_options") == ({"mode": "explicit"} if is_one_off else None)
            first = server.last[codec.messages_key][0]
            assert first["content"][0]["prompt_cache_breakpoint"] == {"mode": "explicit"}


@pytest.mark.parametrize(
    ("codec", "name", "setting", "present", "absent"),
    [
        (Anthropic, "claude-sonnet-5-6", "off", "policy", "cache"),
        (Anthropic, "claude-sonnet-5-6", "long", '"ttl": "1h"', '"ephemeral"}'),
        (OpenAIResponses, "gpt-6.2-sol", "off", '"prompt_cache_options": {"mode": "explicit"}', "breakpoint"),
        (OpenAIResponses, "gpt-6.2-sol", "long", '"prompt_cache_options": {"ttl": "12h"}', "retention"),
        (OpenAIResponses, "gpt-5.5", "long", '"prompt_cache_retention": "24h"', "breakpoint"),
        (OpenAIChat, "gpt-5.6-sol", "long", "breakpoint", "12h"),
        (Gemini, "gemini-3.8-flash", "long", "policy", "cache"),
    ],
)
async def test_one_setting_turns_it_off_or_lengthens_it(server, codec, name, setting, present, absent):
    server.script(says(codec, "Hi."))
    await Shop(model=named(codec, name, server), model_settings={"prompt_cache": setting})("Go.")
    assert present in json.dumps(server.last) and absent not in json.dumps(server.last)
    assert valid_for_sdk(codec, server.last, beta=True)


async def test_the_users_own_marks_are_the_only_ones(server):
    server.script(says(Anthropic, "Hi."))
    settings = {"extra_body": {"cache_control": {"type": "ephemeral", "ttl": "1h"}}}
    await Shop(model=named(Anthropic, "claude-sonnet-5-6", server), model_settings=settings)("Go.")
    assert list(marks(server.last)) == [()]


@pytest.mark.parametrize("value", ["1h", False, []])
async def test_a_wrong_setting_is_named(server, value):
    with pytest.raises(ModelError, match=r"`prompt_cache` is .* Use"):
        await ask(named(Anthropic, "m", server), prompt_cache=value)


def test_a_ten_turn_loop_is_billed_far_less_by_the_simulated_cache():
    script = Path(__file__).parents[2] / "benchmarks" / "caching.py"
    table = subprocess.run(
        [sys.executable, script, "--peers"], capture_output=True, text=True, check=True
    ).stdout
    assert float(re.search(r"caching off.* ([\d.]+)x", table)[1]) >= 3.5
