import asyncio
import json
import subprocess
import sys

import pytest
from opentelemetry import trace
from pydantic import BaseModel, SecretStr

from rejoinder import BaseAgent, Compacting, ToolError, Workflow, hook, link, state, tool
from rejoinder.messages import AssistantMessage, TokenUsage, ToolCall
from rejoinder.model import ModelError
from rejoinder.providers import Anthropic
from rejoinder.testing import ScriptedModel, call
from scripts import calling, collect

CHAT = "chat scripted"
HELPER = {"invoke_agent Helper": [CHAT]}


def tree(spans, parent=None):
    """Names, in the order in which the spans began. One with children is `{name: children}`."""
    found = [each for each in spans if (each.parent and each.parent.span_id) == parent]
    below = [(each, tree(spans, each.context.span_id)) for each in sorted(found, key=lambda s: s.start_time)]
    return [{each.name: children} if children else each.name for each, children in below]


def assert_adds_up(spans, usage):
    names = {
        "input_tokens": "input_tokens",
        "output_tokens": "output_tokens",
        "cached_tokens": "cache_read.input_tokens",
        "cache_write_tokens": "cache_write.input_tokens",
        "reasoning_tokens": "reasoning.output_tokens",
    }
    for ours, theirs in names.items():
        total = sum(each.attributes.get(f"gen_ai.usage.{theirs}", 0) for each in spans)
        assert total == (getattr(usage, ours) or 0)


def own_span(name):
    return trace.get_tracer("app").start_as_current_span(name)


class Helper(BaseAgent):
    pass


def helper(answer="helped"):
    return Helper(model=ScriptedModel([answer], usage=TokenUsage(100, 20, 30, 7, 3)))


class Desk(BaseAgent):
    """Answers."""

    helper: Helper

    @tool
    def in_thread(self) -> str:
        with own_span("query"):
            return self.helper.run_sync("sync").final_output

    @tool
    async def on_loop(self) -> str:
        with own_span("fetch"):
            pass
        await helper()("not a link")
        return (await self.helper("async")).final_output

    @tool(needs_approval=True)
    def pay(self) -> None: ...

    @tool
    async def fail(self, how: str) -> None:
        if how == "hang":
            await asyncio.Event().wait()
        raise ToolError("MARKER") if how == "told" else KeyError("MARKER")


@pytest.mark.parametrize("how", ["plain", "sync", "streamed"])
async def test_spans_nest_as_the_run_does_and_tokens_add_up(spans, how):
    steps = [[call("in_thread")], [call("on_loop")], [call("helper", prompt="hi"), call("nope")], "done"]
    desk = Desk(model=ScriptedModel(steps), helper=helper())
    with own_span("request"):
        if how == "sync":
            response = await asyncio.to_thread(desk.run_sync, "go")
        else:
            response = await desk("go") if how == "plain" else (await collect(desk.stream("go")))[1]
        with own_span("after"):
            pass
    in_thread = {"execute_tool in_thread": [{"query": [HELPER]}]}
    on_loop = {"execute_tool on_loop": ["fetch", HELPER, HELPER]}
    run = {"invoke_agent Desk": [CHAT, in_thread, CHAT, on_loop, CHAT, HELPER, CHAT]}
    assert tree(spans()) == [{"request": [run, "after"]}]
    assert response.usage.input_tokens == 440
    assert_adds_up(spans(), response.usage)
    first = spans()[0]
    assert (first.kind, first.attributes["gen_ai.response.finish_reasons"]) == (
        trace.SpanKind.CLIENT,
        ("tool_call",),
    )
    assert first.attributes["gen_ai.conversation.id"] == response.session_id
    assert ("gen_ai.response.time_to_first_chunk" in spans()[-4].attributes) == (how == "streamed")
    assert not any(word in each.to_json() for each in spans() for word in ("helped", "messages", "arguments"))


def test_each_resumed_part_has_a_span_and_a_waiting_call_has_none(spans):
    desk = Desk(model=calling(call("pay")), helper=helper())
    paused = desk.run_sync("go")
    response = desk.resume_sync(paused, paused.pending[0].approve())
    assert tree(spans()) == [{"invoke_agent Desk": [CHAT]}, {"invoke_agent Desk": ["execute_tool pay", CHAT]}]
    parts = [each.attributes for each in spans() if not each.parent]
    assert [(each["rejoinder.run_id"], each["rejoinder.status"]) for each in parts] == [
        (response.run_id, "paused"),
        (response.run_id, "completed"),
    ]
    assert all(each.status.is_ok for each in spans())
    assert_adds_up(spans(), response.usage)


async def test_the_branches_of_a_workflow_do_not_nest_in_each_other(spans):
    class Fan(Workflow):
        helper: Helper

        @tool
        async def note(self) -> None:
            await asyncio.sleep(0)

        async def branch(self, name):
            with own_span(name):
                await self.note()
                await self.helper(name)

        async def flow(self, input):
            await asyncio.gather(self.branch("a"), self.branch("b"))
            return "done"

    response = await Fan(helper=helper())("go")
    branch = ["execute_tool note", HELPER]
    assert tree(spans()) == [{"invoke_agent Fan": [{"a": branch}, {"b": branch}]}]
    assert_adds_up(spans(), response.usage)


def test_each_proceed_and_fallback_has_a_span_with_what_was_billed(spans):
    class Twice(BaseAgent):
        @hook.model
        async def again(self, request, proceed):
            await proceed(request)
            return await proceed(request)

    error = ModelError("overloaded", "MARKER")
    error.billed = AssistantMessage(usage=TokenUsage(3, 1), model="gpt-4o", provider="openai")
    priced = AssistantMessage("ok", usage=TokenUsage(1000, 10), model="gpt-4o", provider="openai")
    response = Twice(model=[ScriptedModel([error], name="busy"), ScriptedModel([priced])]).run_sync("go")
    assert tree(spans()) == [{"invoke_agent Twice": ["chat busy", CHAT] * 2}]
    assert [each.attributes.get("error.type") for each in spans()] == ["overloaded", None] * 2 + [None]
    assert_adds_up(spans(), response.usage)
    cost = sum(each.attributes.get("rejoinder.cost_usd", 0) for each in spans())
    assert cost == pytest.approx(response.usage.cost_usd) and cost > 0


def test_a_provider_is_named_even_if_the_call_fails(spans):
    Helper(
        model=Anthropic("claude-x", base_url="http://127.0.0.1:9", server="bedrock-anthropic"),
        model_settings={"prompt_cache": "wrong", "temperature": 0.5},
    ).run_sync("go")
    chat = spans()[0]
    assert (chat.name, chat.attributes["gen_ai.provider.name"]) == ("chat claude-x", "aws.bedrock")
    assert chat.attributes["gen_ai.request.temperature"] == 0.5
    assert not chat.status.is_ok


def test_failures_have_their_kind_and_never_their_text(spans, span_text):
    calls = [call("fail", how=how) for how in ("told", "raised")]
    Desk(model=ScriptedModel([calls, OSError("MARKER")]), helper=helper()).run_sync("go")
    Desk(model=calling(call("fail", how="hang")), helper=helper(), timeout=0.2).run_sync("go")
    kinds = [each.attributes["error.type"] for each in spans() if not each.status.is_ok]
    assert kinds == ["tool_error", "exception", "OSError", "exception", "unknown", "timeout"]
    assert "MARKER" not in span_text()


def test_content_with_the_opt_in(spans, span_text):
    class Stock(BaseAgent):
        instructions = "Count."

        @tool
        def count(self, sku: str) -> int:
            return 3

    response = Stock(model=calling(call("count", sku="é"), then="Three.")).run_sync("Any?")
    _, count, chat, run = (each.attributes for each in spans())
    id = response.tool_responses[0].call_id
    asked = {"role": "user", "parts": [{"type": "text", "content": "Any?"}]}
    assert json.loads(chat["gen_ai.input.messages"]) == [
        asked,
        {
            "role": "assistant",
            "parts": [{"type": "tool_call", "id": id, "name": "count", "arguments": {"sku": "é"}}],
        },
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": "3"}]},
    ]
    assert json.loads(chat["gen_ai.system_instructions"]) == [{"type": "text", "content": "Count."}]
    assert (count["gen_ai.tool.call.arguments"], count["gen_ai.tool.call.result"]) == ('{"sku":"é"}', "3")
    assert json.loads(run["gen_ai.input.messages"]) == [asked]
    for each in (chat, run):
        assert json.loads(each["gen_ai.output.messages"])[0]["parts"] == [
            {"type": "text", "content": "Three."}
        ]


class Key(BaseModel):
    label: str
    key: SecretStr


class Vault(BaseAgent[Key, Key]):
    helper: Helper = link(offered=False)
    note: str = state()

    @tool
    def swap(self, label: str, key: SecretStr) -> Key:
        self.note = "MARKER"
        return Key(label=label, key=key)

    @tool(private=True)
    async def peek(self, at: str) -> str:
        await helper(at)(at)
        return (await self.helper(at)).final_output


class Front(BaseAgent[Key, Key]):
    vault: Vault = link(handoff=True)

    @tool
    def swap(self, label: SecretStr) -> None: ...


def test_secrets_and_private_parts_stay_out_with_the_opt_in(span_text):
    given = {"label": "shown", "key": "MARKER"}
    steps = [
        AssistantMessage("MARKER", (call("swap", **given),)),
        AssistantMessage("MARKER", (call("peek", at="MARKER"),), thinking="MARKER"),
        [call("swop", **given), call("swap", wrong="MARKER"), ToolCall("", "swap", '{"label": "MARKER')],
        {"key": "MARKER"},
        given,
    ]
    vault = Vault(model=ScriptedModel(steps), helper=helper("MARKER"))
    first = vault.run_sync(Key(**given))
    front = Front(
        model=ScriptedModel([[call("swap", label="MARKER")], [call("vault", **given)]]), vault=vault
    )
    second = front.run_sync("again", previous=Vault.restore(first.checkpoint()))
    assert second.final_output == first.final_output == Key(**given)
    assert "shown" in span_text() and "execute_tool peek" in span_text()
    assert "MARKER" not in span_text()


def test_a_summary_is_private_state(span_text):
    class Chat(Compacting, BaseAgent):
        pass

    summariser = ScriptedModel(["MARKER"])
    chat = Chat(model=ScriptedModel(["answer " * 40]), compact_model=summariser, compact_at=100)
    response = None
    for _ in range(4):
        response = chat.run_sync("question", response)
    assert summariser.requests and "question" in span_text()
    assert "MARKER" not in span_text()


def test_a_provider_that_is_set_after_a_run_gets_the_next(request):
    helper().run_sync("go")
    spans = request.getfixturevalue("spans")
    helper().run_sync("go")
    assert tree(spans()) == [HELPER]


def test_a_program_without_opentelemetry_does_not_get_it():
    program = (
        "import sys, rejoinder.testing\n"
        "class Plain(rejoinder.BaseAgent): pass\n"
        "Plain(model=rejoinder.testing.ScriptedModel(['ok'])).run_sync('go').raise_for_status()\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], encoding="utf-8")
    assert "rejoinder.testing" in loaded
    assert not any(name in loaded for name in ("opentelemetry", "tracing", "compacting"))
