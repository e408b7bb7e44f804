import json
from dataclasses import replace
from itertools import pairwise

import pytest

from modes.shop import Shop, offered, told
from providers import fake
from providers.sdk_types import valid_for_sdk
from providers.test_caching import unmarked
from rejoinder import BaseAgent, Compacting, hook, link, state, tool
from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses
from rejoinder.testing import ScriptedModel, call


def search(query):
    return call("search_tools", query=query)


def searching(*steps, agent=Shop, **fields):
    return agent(model=ScriptedModel([*steps, "done"]), tool_mode="search", **fields)


async def test_what_is_found_is_offered_from_then_on():
    shop = searching(search("paying customers back"), call("refund", order_id=1))
    paused = Shop.restore((await shop.run("go")).checkpoint())
    response = await shop.resume(paused, paused.pending[0].approve())
    assert offered(shop.model) == [["search_tools"], *[["search_tools", "refund"]] * 2]
    assert "lookup_order, refund, wait, log_in" in shop.model.requests[0].offer.tools[0].description
    assert "paying" not in response.model_dump_json()
    later = searching()
    await later("more", previous=Shop.restore(response.checkpoint()))
    assert offered(later.model) == [["search_tools", "refund"]]


async def test_a_tool_that_was_not_found_is_still_validated_and_run():
    response = await searching([call("lookup_order", order_id=1), call("lookup_order", id=1)])("go")
    assert [each.order_id for each in response.tool_responses] == [1]
    assert [each.kind for each in response.failed_calls] == ["invalid_arguments"]


@pytest.mark.parametrize("query", ["", '"', "NEAR(x y) AND * -x:", "\0", "天気", "zebra " * 5000])
async def test_any_query_is_only_words(query):
    assert told(await searching(search(query))("go")).content.startswith("No tool matches")


async def test_wrong_arguments_go_back_in_private():
    response = await searching(call("search_tools", q="hunter2"))("go")
    assert "The one parameter is `query`" in told(response).content
    assert Shop.restore(response.checkpoint()).failed_calls == []


class Desk(BaseAgent):
    is_open: bool = state()
    shop: Shop = Shop()
    judge: Shop = link(default=Shop(), offered=False)
    expert: Shop = link(default=Shop(), handoff=True)

    @tool
    def unlock(self) -> None:
        self.is_open = True

    @tool(when=lambda self: self.is_open)
    def enter(self) -> None: ...


async def test_only_what_could_be_offered_is_found():
    desk = searching(search("enter judge shop"), call("unlock"), search("enter"), agent=Desk)
    await desk("go")
    always = ["search_tools", "expert"]
    assert offered(desk.model) == [always, [*always, "shop"], [*always, "shop"], [*always, "shop", "enter"]]
    assert desk.model.requests[0].offer.tools[0].description.endswith("The tools: unlock, shop")


class Guarded(Shop):
    @hook.model
    async def no_lookups(self, request, proceed):
        return await proceed(request.replace(tools=request.offer.names - {"lookup_order"}))


async def test_a_tool_that_a_hook_withholds_is_neither_found_nor_run():
    shop = searching(search("order"), call("lookup_order", order_id=1), agent=Guarded)
    response = await shop("go")
    assert offered(shop.model)[-1] == ["search_tools", "refund"]
    assert (shop.log, [each.kind for each in response.failed_calls]) == ([], ["not_run"])


async def test_a_chosen_tool_is_sent_as_it_is():
    shop = searching(model_settings={"tool_choice": "refund"})
    await shop("go")
    assert offered(shop.model) == [["search_tools", "refund"]]


async def test_schemas_that_are_not_sent_cause_no_summary():
    class Short(Compacting, Shop):
        compact_at = 100

    shop = searching(call("log_in", password="a"), call("log_in", password="b"), agent=Short)
    await shop("go")
    assert offered(shop.model) == [["search_tools"]] * 3


NAMES = {
    Anthropic: "claude-sonnet-5-6",
    OpenAIResponses: "gpt-5.6",
    OpenAIChat: "gpt-5.6",
    Gemini: "gemini-3-flash",
}


async def exchange(codec, *first, agent=Shop, name=None):
    async with fake.FakeServer() as server:
        server.script(
            *first,
            fake.calls(codec, "search_tools", {"query": "look"}),
            fake.calls(codec, "search_tools", {"query": "order"}, "c2"),
            fake.calls(codec, "lookup_order", {"order_id": 1}, "c3"),
            fake.says(codec, "done"),
        )
        response = await agent(model=fake.named(codec, name or NAMES[codec], server), tool_mode="search")(
            "go"
        )
    assert [each.order_id for each in response.tool_responses] == [1]
    bodies = [each.body for each in server.seen[len(first) :]]
    # The fake's Chat replies have a field for thinking, which OpenAI's types lack.
    assert codec is OpenAIChat or all(valid_for_sdk(codec, body, beta=True) for body in bodies)
    return bodies


@pytest.mark.parametrize(
    ("codec", "name"),
    [(OpenAIChat, None), (Gemini, None), (Anthropic, "claude-opus-4-1"), (OpenAIResponses, "gpt-4.1")],
)
async def test_without_deferred_loading_the_list_grows(codec, name):
    bodies = await exchange(codec, name=name)
    assert [json.dumps(body["tools"]).count("Look up an order") for body in bodies] == [0, 1, 1, 1]


@pytest.mark.parametrize("codec", [Anthropic, OpenAIResponses])
async def test_with_it_each_request_starts_with_the_one_before(codec):
    for before, after in pairwise(map(unmarked, await exchange(codec))):
        messages = before.pop(codec.messages_key)
        assert after[codec.messages_key][: len(messages)] == messages
        assert before == {key: after[key] for key in before}


async def test_claude_is_sent_references_to_deferred_tools():
    last = (await exchange(Anthropic))[-1]
    assert [each["name"] for each in last["tools"] if not each.get("defer_loading")] == ["search_tools"]
    assert [each["name"] for each in last["tools"] if "cache_control" in each] == ["search_tools"]
    assert last["messages"][2]["content"][0]["content"] == [
        {"type": "tool_reference", "tool_name": "lookup_order"}
    ]


async def test_responses_is_sent_each_tool_once_where_it_was_found():
    last = (await exchange(OpenAIResponses))[-1]
    added = [item["tools"] for item in last["input"] if item.get("type") == "additional_tools"]
    names = [[each["name"] for each in tools] for tools in (last["tools"], *added)]
    assert names == [["search_tools"], ["lookup_order"], ["refund"]]


async def test_a_server_that_refuses_deferred_tools_is_asked_without():
    bodies = await exchange(Anthropic, fake.refusal("tools.0.defer_loading: Extra inputs are not permitted"))
    assert [len(body["tools"]) for body in bodies] == [1, 2, 3, 3]


async def test_a_tool_is_declared_once_a_hook_has_cut_the_search_that_found_it():
    class Forgetful(Shop):
        @hook.model
        async def forget(self, request, proceed):
            return await proceed(replace(request, messages=request.messages[:1]))

    last = (await exchange(OpenAIResponses, agent=Forgetful))[-1]
    assert [each["name"] for each in last["tools"]] == ["search_tools", "lookup_order", "refund"]


def test_a_real_model_finds_and_calls_a_tool(local_model):
    class Helper(BaseAgent):
        instructions = "You are a helpful assistant."
        model_settings = {"temperature": 0, "max_output_tokens": 120, "parallel_tool_calls": False}
        max_turns = 4
        tool_mode = "search"

        @tool
        def get_weather(self, city: str) -> str:
            """Get the weather in a city."""
            return "sunny, 18 degrees"

        @tool
        def add(self, a: int, b: int) -> int:
            """Add two numbers."""
            return a + b

    # This model answers after any one result, so finding and calling take a run each.
    helper = Helper(model=OpenAIChat("local", base_url=local_model))
    first = helper.run_sync("Search for a weather tool.")
    assert json.loads(first.messages[2].content) == {"added": ["get_weather"]}
    second = helper.run_sync("What is the weather in Paris?", previous=first)
    assert [(each.tool, each.city) for each in second.tool_responses[:1]] == [("get_weather", "Paris")]
