"""Whole runs, plain and streamed, with each request held to its protocol's rules."""

import json
import re
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field

from providers import fake, rules
from providers.fake import CODECS, Raw, calls_many, chat, chunk, error, says, sse
from rejoinder import BaseAgent, ToolError, tool
from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses

every_codec = pytest.mark.parametrize("codec", CODECS)
STRINGS = {
    OpenAIChat: ("openai-chat", "OPENAI_BASE_URL"),
    OpenAIResponses: ("openai", "OPENAI_BASE_URL"),
    Anthropic: ("anthropic", "ANTHROPIC_BASE_URL"),
    Gemini: ("gemini", "GOOGLE_GEMINI_BASE_URL"),
}


class Wire:
    """Scripts the server and runs agents on it, either plain or streamed."""

    def __init__(self, server, streamed):
        self.server, self.streamed, self.text = server, streamed, ""

    def script(self, codec, *replies):
        self.server.script(*(self.raw(codec, reply) for reply in replies))

    def raw(self, codec, reply):
        if isinstance(reply, Raw):
            return reply
        return sse(*fake.streamed(codec, reply)) if self.streamed else Raw(json.dumps(reply).encode())

    async def run(self, agent, **options):
        if not self.streamed:
            return await agent.run("Go.", **options)
        async with agent.stream("Go.", **options) as run:
            self.text = "".join([event.text async for event in run if event.kind == "text_delta"])
        return run.outcome


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def wire(request, server):
    return Wire(server, request.param)


def check_request(codec, body):
    """The tools are legal, and each call has one result, in order. Returns how many calls there are."""
    tools = body.get("tools", ())
    if codec is OpenAIChat:
        rules.check_openai(
            [(f["name"], f["parameters"], f["strict"]) for f in (t["function"] for t in tools)]
        )
        made = [call["id"] for message in body["messages"] for call in message.get("tool_calls", ())]
        answered = [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"]
    elif codec is OpenAIResponses:
        rules.check_openai([(t["name"], t["parameters"], t["strict"]) for t in tools])
        made, answered = (
            [item["call_id"] for item in body["input"] if item.get("type") == kind]
            for kind in ("function_call", "function_call_output")
        )
    elif codec is Anthropic:
        rules.check_anthropic([(t["name"], t["input_schema"], t.get("strict", False)) for t in tools])
        blocks = [block for message in body["messages"] for block in message["content"]]
        made = [block["id"] for block in blocks if block["type"] == "tool_use"]
        results = [block for block in blocks if block["type"] == "tool_result"]
        assert all(result["content"] for result in results if result["is_error"])
        answered = [result["tool_use_id"] for result in results]
    else:
        rules.check_gemini(
            [(t["name"], t["parametersJsonSchema"], False) for t in tools[0]["functionDeclarations"]]
        )
        parts = [part for content in body["contents"] for part in content["parts"]]
        made, answered = (
            [part[kind].get("id") for part in parts if kind in part]
            for kind in ("functionCall", "functionResponse")
        )
        for content in body["contents"]:
            steps = [part for part in content["parts"] if "functionCall" in part]
            assert not steps or steps[0]["thoughtSignature"]
    numbered = [call_id for call_id in made if call_id or codec is not Gemini]
    assert made == answered and all(numbered) and len(set(numbered)) == len(numbered)
    return len(made)


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


class Box(BaseModel):
    kind: Literal["box"]
    size: Size = Field(Size.SMALL, description="How big.")
    slots: int | None = 4


class Crate(BaseModel):
    kind: Literal["crate"]
    inside: list["Crate"] = []


class Depot(BaseAgent):
    @tool
    def pack(self, load: Annotated[Box | Crate, Field(discriminator="kind")], spare: Box, n: int = 20) -> int:
        """Pack a load."""
        return n

    @tool(name="stock.count")
    def count(self, bins: dict[str, int], at: tuple[int, str]) -> int:
        """Count the stock."""
        return sum(bins.values())

    @tool(name="stock_count")
    def recount(self) -> str:
        """Count again."""
        raise ToolError("")

    @tool(needs_approval=True)
    def ship(self, price: Decimal) -> str:
        """Ship it."""
        return str(price)

    @tool
    def weigh(self, readings: dict[str, Any], tare: int = 1) -> int:
        """Weigh it."""
        return tare


BOX = {"kind": "box", "size": None, "slots": None}
PACK = {"load": {"kind": "crate", "inside": [{"kind": "crate", "inside": None}]}, "spare": BOX, "n": None}


@pytest.mark.parametrize("target", CODECS)
@every_codec
async def test_a_conversation_pauses_and_changes_provider(wire, server, monkeypatch, codec, target):
    count = {"bins": {"a": 2, "b": 3}, "at": ["1", "x"]}
    made = [
        ("", "pack", PACK),
        ("c", "stock.count", count),
        ("c", "stock_count", {}),
        ("d", "ship", {"price": 5}),
    ]
    wire.script(codec, calls_many(codec, *made, ("e", "no such", {})))
    paused = await wire.run(Depot(model=codec("m", base_url=server.url)))
    packed, counted = paused.tool_responses
    assert (packed.load.inside, packed.spare, packed.n) == (
        [Crate(kind="crate")],
        Box(kind="box", slots=None),
        20,
    )
    assert (counted.output, counted.at) == (5, (1, "x"))

    prefix, variable = STRINGS[target]
    monkeypatch.setenv(variable, server.url)
    server.script(calls_many(target, ("c", "pack", PACK)), says(target, "Sent."))
    restored = Depot.restore(paused.checkpoint())
    done = await Depot(model=f"{prefix}:m").resume(restored, [restored.pending[0].approve()])
    assert (done.final_output, done.usage.total_tokens) == ("Sent.", 45)
    assert [check_request(target, seen.body) for seen in server.seen] == [5, 6]
    assert json.dumps(server.seen[0].body).count("SIGNED") == (codec is target)

    wire.script(codec, says(codec, "Yes, it is."))
    again = await wire.run(
        Depot(model=codec("m", base_url=server.url)), previous=Depot.restore(done.checkpoint())
    )
    assert again.final_output == "Yes, it is." and wire.text == again.final_output * wire.streamed
    assert check_request(codec, server.last) == 6
    assert json.dumps(server.last).count("SIGNED") == 1 + (codec is target)


@every_codec
async def test_numbers_keep_their_digits_and_stay_numbers(wire, server, codec):
    digits = "12345678901234567.89"  # No float holds it, so it is written over each 7 on the wire.
    made = [("a", "ship", {"price": 7}), ("b", "weigh", {"readings": {"x": 7}, "tare": None})]
    raw = wire.raw(codec, calls_many(codec, *made))
    body = b"".join(raw.body) if wire.streamed else raw.body
    server.script(Raw(body.replace(b"7", digits.encode()), content_type=raw.content_type))
    paused = await wire.run(Depot(model=codec("m", base_url=server.url)))
    assert Depot.restore(paused.checkpoint()).pending[0].price == paused.pending[0].price == Decimal(digits)
    assert paused.tool_responses[0].readings == {"x": float(digits)}


class Verdict(BaseModel):
    ships: bool
    boxes: int = 1


class Judge(BaseAgent[Verdict]):
    max_output_retries = 0

    @tool
    def look(self) -> int:
        """Look at it."""
        return 1


apart = pytest.mark.parametrize(("codec", "name"), [(OpenAIChat, "local"), (Gemini, "gemini-2.5-flash")])
ANSWER = '{"ships": true, "boxes": null}'


@every_codec
async def test_tools_and_an_output_take_one_request_a_turn(wire, server, codec):
    wire.script(codec, fake.calls(codec, "look", {}), says(codec, f"```json\n{ANSWER}\n```"))
    response = await wire.run(Judge(model=codec("m", base_url=server.url)))
    assert (response.final_output, len(server.seen)) == (Verdict(ships=True), 2)


@apart
async def test_prose_is_asked_for_again_with_the_schema_and_no_tools(wire, server, codec, name):
    wire.script(codec, says(codec, "It ships."), says(codec, ANSWER))
    response = await wire.run(Judge(model=codec(name, base_url=server.url)))
    sent = [json.dumps(seen.body) for seen in server.seen]
    assert ['"tools"' in body for body in sent] == [True, False]
    assert [bool(re.search("response_format|responseJsonSchema", body)) for body in sent] == [False, True]
    assert "It ships." in sent[1]
    assert (response.final_output, wire.text) == (Verdict(ships=True), ANSWER * wire.streamed)
    assert (response.usage.total_tokens, response.usage.model_calls) == (30, 2)


@apart
async def test_prose_is_paid_for_and_kept_whatever_follows(wire, server, codec, name):
    model = codec(name, base_url=server.url)
    wire.script(codec, says(codec, "It ships."), error(400))
    failed = Judge.restore((await wire.run(Judge(model=model))).checkpoint())
    assert (failed.failure.kind, failed.usage.total_tokens) == ("bad_request", 15)
    assert failed.messages[1].text == "It ships."

    wire.script(codec, says(codec, "It ships."))
    assert (await wire.run(Judge(model=model, token_limit=10))).failure.kind == "token_limit"
    assert len(server.seen) == 1


async def test_a_bare_word_that_fits_is_not_asked_for_again(wire, server):
    class Sizer(BaseAgent[Size]):
        look = Judge.look

    wire.script(OpenAIChat, chat("large"))
    response = await wire.run(Sizer(model=OpenAIChat("m", base_url=server.url)))
    assert (response.final_output, len(server.seen)) == (Size.LARGE, 1)
    assert "tools" in server.last


@pytest.mark.parametrize("codec", [OpenAIChat, OpenAIResponses, Anthropic])
@pytest.mark.parametrize(
    ("name", "priced"),
    [("gpt-4o", True), ("claude-sonnet-4-5", True), ("gemini-2.5-flash", True), ("gpt-oss-20b", False)],
)
async def test_a_model_behind_a_gateway_has_its_makers_price(server, codec, name, priced):
    server.script(says(codec, "Hi.") | {"model": name})
    response = await Depot(model=codec(name, base_url=server.url))("Go.")
    assert response.usage.cost_usd > 0 if priced else response.usage.cost_usd is None


async def test_geminis_turn_goes_back_exactly_as_it_came(wire, server):
    turn = calls_many(Gemini, ("", "look", {}), ("", "look", {}))
    wire.script(Gemini, turn, says(Gemini, ANSWER))
    response = await wire.run(Judge(model=Gemini("m", base_url=server.url)))
    assert len({record.call_id for record in response.tool_responses}) == 2
    _, replayed, results = server.last["contents"]
    assert replayed == turn["candidates"][0]["content"]
    assert results["parts"] == [{"functionResponse": {"name": "look", "response": {"output": "1"}}}] * 2


@pytest.mark.parametrize(("name", "signed"), [("gemini-2.5-pro", False), ("gemini-3-pro", True)])
async def test_an_older_geminis_call_is_signed_for_a_newer_one(server, name, signed):
    turn = fake.gemini({"functionCall": {"name": "ship", "args": {"price": 1}}})
    server.script(turn | {"modelVersion": "gemini-2.5-flash"}, says(Gemini, "Sent."))
    paused = await Depot(model=Gemini("gemini-2.5-flash", base_url=server.url)).run("Go.")
    await Depot(model=Gemini(name, base_url=server.url)).resume(paused, [paused.pending[0].approve()])
    assert ("thoughtSignature" in server.last["contents"][1]["parts"][0]) == signed


async def test_thinking_between_tags_goes_back_between_them(wire, server):
    written = "<think>Look first.</think>\n\nLooking."
    wire.script(OpenAIChat, chat(written, [("c", "look", "{}")]), chat(ANSWER))
    await wire.run(Judge(model=OpenAIChat("m", base_url=server.url)))
    assert server.last["messages"][-2]["content"] == written


@pytest.mark.parametrize("ids", [("", "c", "c"), (None, None, None), ("a", "b", "a")])
async def test_streamed_calls_of_one_tool_that_share_an_index(server, ids):
    events = []
    for tare, call_id in enumerate(ids):
        pieces = [{"id": call_id, "function": {"name": "weigh", "arguments": ""}}]
        pieces += [
            {"function": {"arguments": text}} for text in ('{"readings": ', "{}", f', "tare": {tare}}}')
        ]
        events += [chunk(tool_calls=[{"index": 0, **piece}]) for piece in pieces]
    server.script(sse(*events, chunk("stop")), says(OpenAIChat, "Done."))
    response = await Wire(server, True).run(Depot(model=OpenAIChat("m", base_url=server.url)))
    assert [record.output for record in response.tool_responses] == [0, 1, 2]


@every_codec
async def test_a_stream_of_calls_that_is_cut_anywhere_runs_nothing(server, codec):
    events = fake.streamed(codec, fake.calls(codec, "look", {}))
    after_the_stop_reason = {OpenAIChat: 2, Anthropic: 1}.get(codec, 0)
    for kept in range(len(events) - after_the_stop_reason):
        server.script(sse(*events[:kept]))
        outcome = await Wire(server, True).run(Judge(model=codec("m", base_url=server.url, max_retries=0)))
        assert (outcome.failure.kind, outcome.tool_responses) == ("stream_error", [])
