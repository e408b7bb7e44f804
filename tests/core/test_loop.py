import asyncio
import json
from typing import TypeVar

import pytest
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from rejoinder import BaseAgent, Context, Media, ResumeError, RunInterrupted, tool
from rejoinder.messages import TokenUsage
from rejoinder.model import ModelError
from rejoinder.testing import ScriptedModel, call
from scripts import assert_round_trips, calling, raw, reply, told


class Filter(BaseModel):
    dry_run: bool = False
    limit: int = 20


class Shop(BaseAgent):
    @tool
    def ping(self) -> str:
        return "pong"

    @tool
    def find(
        self,
        ids: list[int] = Field(default_factory=list),
        note: str | None = "",
        filter: Filter | None = None,
    ) -> int:
        return 1

    @tool
    def purge(self, dry_run: bool = False, ratio: float = 1) -> str:
        return "purged"


@pytest.mark.parametrize("text", ["", " ", "null", "{}", '"{}"'])
def test_no_arguments(text):
    assert Shop(model=calling(raw("ping", text))).run_sync("go").tool_responses[0].output == "pong"


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ({"ids": "[1, 2]"}, {"ids": [1, 2]}),
        ({"ids": "[1]", "note": "[1]"}, {"ids": [1], "note": "[1]"}),
        ({"ids": None, "note": None}, {"ids": [], "note": None}),
        ({"filter": '{"limit": 3}'}, {"filter": Filter(limit=3)}),
        ({"filter": {"limit": None}}, {"filter": Filter(limit=20)}),
    ],
)
def test_repairs(sent, expected):
    [record] = Shop(model=calling(call("find", **sent))).run_sync("go").tool_responses
    assert record.arguments.items() >= expected.items()
    assert json.loads(record.raw_kwargs) == sent


@pytest.mark.parametrize(
    ("sent", "kind", "advice"),
    [
        (
            call("purge", dryrun=True),
            "invalid_arguments",
            "$.dryrun: Unknown key. The parameters are: dry_run",
        ),
        (call("purge", dryrun=None), "invalid_arguments", "$.dryrun: Unknown key"),
        (call("find", filter={"dryrun": True}), "invalid_arguments", "$.filter.dryrun: Unknown key"),
        (call("find", ids=[1, "x"]), "invalid_arguments", "$.ids[1]: Input should be a valid integer"),
        (call("find", ids='"[1]"'), "invalid_arguments", "$.ids: Input should be a valid array"),
        (raw("purge", '{"ratio": NaN}'), "invalid_arguments", "finite"),
        (raw("find", '{"note": "A'), "invalid_arguments", "Invalid JSON"),
        (raw("find", "[1]"), "invalid_arguments", "object"),
        (raw("find", '{"note": "\\ud800"}'), "invalid_arguments", "Invalid JSON"),
        (raw("find", "[" * 100_000), "invalid_arguments", "limit of 100 levels"),
        (raw("find", " " * 8_000_001), "invalid_arguments", "limit of 8,000,000"),
        (call("pnig"), "unknown_tool", "The tools are: ping, find, purge."),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_calls_go_back_to_the_model(sent, kind, advice):
    response = Shop(model=calling(sent)).run_sync("go")
    assert (response.status, response.tool_responses) == ("completed", [])
    assert [failed.kind for failed in response.failed_calls] == [kind]
    assert advice in told(response)[0]


def test_every_call_gets_an_id_of_its_own():
    same = [raw("ping", text, id) for text, id in (("", ""), ("", "c"), ("{}", "c"))]
    agent = Shop(model=ScriptedModel([same, same, "done"]))
    response = agent.run_sync("again", agent.run_sync("go"))
    asked = [
        each.id for message in response.messages if message.role == "assistant" for each in message.calls
    ]
    assert len(set(asked)) == 12
    assert asked[1] == "c"
    assert asked == [message.call_id for message in response.messages if message.role == "tool"]
    assert [record.call_depth for record in response.tool_responses] == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("stop", "call_kind"), [("truncated",) * 2, ("refused", "not_run"), ("filtered", "not_run")]
)
def test_nothing_runs_from_a_reply_that_was_cut_short(stop, call_kind):
    failed = Shop(model=ScriptedModel([reply(call("purge"), text="Sure", stop=stop)])).run_sync("go")
    assert (failed.failure.kind, failed.tool_responses, failed.failed_calls[0].kind) == (stop, [], call_kind)


async def test_turn_limit_keeps_the_work():
    with pytest.raises(RunInterrupted, match="turn_limit") as caught:
        await Shop(model=ScriptedModel([[call("ping")]] * 9), max_turns=2)("go")
    failed = caught.value.outcome
    assert type(failed) is Shop.Failed
    assert (len(failed.tool_responses), failed.usage.total_tokens, failed.usage.tool_calls) == (2, 30, 2)
    assert_round_trips(failed)


def test_calls_in_one_turn():
    assert len(Shop(model=calling(*[call("ping")] * 1000)).run_sync("go").tool_responses) == 1000
    failed = Shop(model=calling(*[call("ping")] * 4097)).run_sync("go")
    assert (failed.failure.kind, failed.tool_responses) == ("call_limit", [])


def test_a_model_failure_shows_its_detail_only_to_the_developer():
    error = ModelError("rate_limit", "Slow down.", "MARKER body")
    failed = Shop(model=ScriptedModel([[call("ping")], error])).run_sync("go")
    assert (failed.failure.kind, failed.failure.message, len(failed.tool_responses)) == (
        "rate_limit",
        "Slow down.",
        1,
    )
    assert "MARKER" not in failed.model_dump_json()
    with pytest.raises(RunInterrupted, match="MARKER body"):
        failed.output_or_raise()


class Verdict(BaseModel):
    prices: list[int]


class Judge(BaseAgent[Verdict]): ...


@pytest.mark.parametrize("text", ['```json\n{"prices": [1]}\n```', 'Here:\n```\n{"prices": [1]}\n```\n'])
def test_a_fenced_answer_is_accepted(text):
    assert Judge(model=ScriptedModel([text])).run_sync("go").final_output == Verdict(prices=[1])


def test_an_invalid_answer_is_retried_a_bounded_number_of_times():
    wrong = {"prices": [1, "x"]}
    response = Judge(model=ScriptedModel([wrong, "Sorry", {"prices": []}])).run_sync("go")
    assert response.final_output == Verdict(prices=[])
    assert "$.prices[1]" in response.messages[2].parts[0]
    failed = Judge(model=ScriptedModel([wrong] * 9)).run_sync("go")
    assert (failed.failure.kind, failed.usage.model_calls) == ("invalid_output", 3)


def test_output_schema():
    class Outliner(BaseAgent):
        output_schema = {
            "type": "object",
            "properties": {
                "size": {"$ref": "#/$defs/size"},
                "parts": {"type": "array", "items": {"$ref": "#"}},
            },
            "required": ["size"],
            "$defs": {"size": {"type": "integer", "minimum": 1}},
        }

    answer = {"size": 2, "parts": [{"size": 1}]}
    model = ScriptedModel([{"size": 2, "parts": [{"size": 0}]}, answer])
    response = Outliner(model=model).run_sync("go")
    assert response.final_output == answer
    assert "$.parts[0].size: 0 is less than the minimum of 1" in response.messages[2].parts[0]
    assert model.requests[0].offer.output_schema["required"] == ["size"]
    assert Outliner.Response.model_json_schema()["$defs"]["OutlinerOutputSize"]["minimum"] == 1
    assert_round_trips(response)
    with pytest.raises(ValueError, match="minimum"):
        Outliner.Response.model_validate({**response.model_dump(), "final_output": {"size": 0}})


def test_conversations():
    agent = Shop(model=calling(call("ping")))
    first = agent.run_sync("one")
    before = first.checkpoint()
    second = agent.run_sync("two", previous=first)
    assert first.checkpoint() == before
    assert (second.session_id, second.run_id != first.run_id) == (first.session_id, True)
    assert second.messages == first.messages + second.new_messages
    assert [message["role"] for message in second.openai_messages] == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ] * 2
    assert (second.usage.model_calls, len(second.tool_responses), second.last_response.text) == (2, 1, "done")
    assert [step.kind for step in second.steps] == ["model", "tool", "model"]
    assert second.steps.total_ms == pytest.approx(second.steps.model_ms + second.steps.tool_ms)
    public = Shop.Response.model_validate_json(first.model_dump_json())
    for use in (public.checkpoint, lambda: public.messages, lambda: agent.run_sync("x", public)):
        with pytest.raises(ValueError, match=r"Shop\.restore"):
            use()
    with pytest.raises(ResumeError, match="not paused"):
        agent.resume_sync(first, [])


def test_thinking_and_generated_media_are_private():
    image, pdf = Media.image(b"\x89\xff", "image/png"), Media.pdf(b"%PDF")
    response = Shop(model=ScriptedModel([reply(text="Here", thinking="Hmm", media=(image, pdf))])).run_sync(
        "go"
    )
    for outcome in (response, Shop.restore(response.checkpoint())):
        assert (outcome.thinking, outcome.images, outcome.files) == ("Hmm", [image], [pdf])
    assert "Hmm" not in response.model_dump_json()


async def test_inputs_and_instructions():
    class Reader(BaseAgent[str, Filter]):
        async def build_instructions(self):
            await asyncio.sleep(0)
            return "Computed"

        @tool
        def limit(self, context: Context) -> int:
            return context.input.limit

    agent = Reader(model=calling(call("limit")))
    response = await agent(Filter(limit=3))
    assert response.messages[0].parts == ('{"dry_run":false,"limit":3}',)
    assert (response.tool_responses[0].output, agent.model.requests[0].instructions) == (3, "Computed")

    image = Media.image("http://127.0.0.1/cat.png", "image/png")
    made = []
    response = await Shop(model=calling(call("ping")))(
        lambda context: made.append(context.run_id) or ["What?", image]
    )
    assert (response.messages[0].parts, made) == (("What?", image), [response.run_id])
    with pytest.raises(TypeError, match="takes text"):
        await Shop(model=calling())(42)


def test_cost():
    million = TokenUsage(1_000_000, 0)

    def usage(*replies):
        return Shop(model=ScriptedModel(replies)).run_sync("go").usage

    priced = usage(reply(usage=million, model="gpt-4o", provider="openai"))
    assert priced.model_dump()["cost_usd"] == dict(priced)["cost_usd"] == priced.cost_usd == 2.5
    assert usage(reply(usage=TokenUsage(1, 1, cost_usd=0.25), model="gpt-4o")).cost_usd == 0.25
    assert usage(reply(usage=million, model="home-made")).cost_usd is None
    partly = usage(reply(call("ping"), usage=million, model="gpt-4o"), reply(model="gpt-4o"))
    assert (partly.input_tokens, partly.cached_tokens, partly.cost_usd, partly.model_calls) == (
        None,
        None,
        None,
        2,
    )


class Switches(TypedDict, total=False):
    dry_run: bool


class Handmade(BaseModel):
    dry_run: bool = False

    def __init__(self, **fields):
        super().__init__(**fields)


@pytest.mark.parametrize(
    ("annotation", "wrong", "right"),
    [
        (list[Switches], [{"dryrun": True}], [{"dry_run": None}]),
        (Handmade, {"dryrun": True}, {"dry_run": True}),
        (dict[str, str], {"note": None}, {"note": ""}),
    ],
)
def test_nothing_that_the_model_sent_is_dropped_silently(annotation, wrong, right):
    class Store(BaseAgent):
        @tool
        def purge(self, options: annotation, note: str = "") -> None: ...

    calls = [call("purge", options=options, note=None) for options in (wrong, right)]
    response = Store(model=calling(*calls)).run_sync("go")
    assert [each.raw_kwargs for each in (*response.failed_calls, *response.tool_responses)] == [
        c.arguments for c in calls
    ]
    assert len(response.failed_calls) == 1


def test_misuse_is_named():
    agent = Shop(model=calling(call("ping")))
    response = agent.run_sync("caf\udce9")
    with pytest.raises(TypeError, match="expected an outcome, not a str"):
        agent.run_sync("go", previous=response.checkpoint())
    with pytest.raises(ValueError, match="not a dict"):
        Shop.restore(response.model_dump())

    class Extractor(BaseAgent[TypeVar("T")]): ...

    with pytest.raises(TypeError, match="class Mine"):
        Extractor[Verdict](model=agent.model).run_sync("go")


def test_a_call_that_is_sent_twice_under_one_id_is_one_call():
    sent = [
        raw("find", f'{{"ids": [{n}]}}', id) for n, id in [(1, "a"), (1, "a"), (2, "a"), (1, ""), (1, "")]
    ]
    response = Shop(model=calling(*sent)).run_sync("go")
    assert [record.ids for record in response.tool_responses] == [[1], [2], [1], [1]]
    assert len(response.messages[1].calls) == len(told(response)) == 4


def test_an_empty_reply_is_not_an_answer():
    assert Shop(model=ScriptedModel(["", " \n", "Hello"])).run_sync("go").final_output == "Hello"
    failed = Shop(model=ScriptedModel([""] * 9)).run_sync("go")
    assert (failed.failure.kind, failed.usage.model_calls) == ("invalid_output", 3)
    drawing = reply(media=(Media.image(b"1", "image/png"),))
    assert len(Shop(model=ScriptedModel([drawing])).run_sync("go").images) == 1


def test_an_unknown_cost_is_left_out_with_other_nulls():
    usage = Shop(model=calling(call("ping"))).run_sync("go").model_dump(exclude_none=True)["usage"]
    assert "cost_usd" not in usage and usage["total_tokens"] == 30
