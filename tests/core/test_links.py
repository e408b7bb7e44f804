import importlib
import json
from typing import Final

import pytest
from pydantic import BaseModel, Field
from typing_extensions import TypeAliasType

from rejoinder import BaseAgent, DeclarationError, tool
from rejoinder.messages import TokenUsage
from rejoinder.testing import ScriptedModel, call
from scripts import assert_round_trips, calling, offered, told


class Claim(BaseModel):
    amount: int


class Support(BaseAgent):
    billing: "Billing"
    appeals: "Billing | None" = Field(None, description="A second opinion.")


class Billing(BaseAgent[Claim, Claim]):
    """Decides refunds."""

    @tool
    def refund(self, amount: int) -> int:
        return amount


class Node(BaseAgent):
    child: "Node | None" = None


def billing(amount, cls=Billing, **options):
    return cls(model=calling(call("refund", amount=amount), then=Claim(amount=amount)), **options)


def test_linked_responses_nest_whole_and_usage_adds_up():
    model = calling(call("appeals", amount=2), call("billing", amount=1))
    response = Support(model=model, billing=billing(1), appeals=billing(2)).run_sync("go")
    appeal, bill = response.agent_responses
    assert [(each.link, each.final_output.amount) for each in (appeal, bill)] == [
        ("appeals", 2),
        ("billing", 1),
    ]
    assert isinstance(bill, Billing.Response)
    assert type(bill) is not type(appeal)
    assert (bill.calls(Billing.refund)[0].output, bill.session_id) == (1, response.session_id)
    assert told(response) == ['{"amount":2}', '{"amount":1}']
    assert (response.usage.model_calls, response.usage.tool_calls, response.usage.total_tokens) == (6, 4, 90)
    assert_round_trips(response)


def test_what_the_parent_is_offered():
    tools = offered(Support, billing=Billing(), appeals=Billing())
    assert [tool.description for tool in tools.values()] == ["Decides refunds.", "A second opinion."]
    assert tools["billing"].parameters["required"] == ["amount"]
    assert offered(Node, child=Node())["child"].parameters["required"] == ["prompt"]
    assert list(offered(Support, billing=Billing())) == ["billing"]
    absent = Support(model=calling(call("appeals", amount=1)), billing=Billing()).run_sync("go")
    assert absent.failed_calls[0].kind == "unknown_tool"


def test_a_failed_link_is_kept_and_the_parent_goes_on():
    model = calling(call("billing", amount=1), call("billing", amount=1, extra=2))
    response = Support(model=model, billing=billing(1, max_turns=1)).run_sync("go")
    [unfinished] = response.unfinished_agents
    assert (response.status, type(unfinished.outcome)) == ("completed", Billing.Failed)
    assert unfinished.outcome.tool_responses[0].output == 1
    assert [failed.kind for failed in response.failed_calls] == ["invalid_arguments"]
    assert_round_trips(response)


def test_recursion_ends_at_the_link_depth_limit():
    node = Node(model=ScriptedModel([[call("child", prompt="deeper")]] * 25), max_link_depth=3)
    node.child = node
    failed = node.run_sync("go")
    assert (failed.failure.kind, failed.usage.model_calls) == ("link_depth", 4)
    assert_round_trips(failed)


def test_a_link_without_a_model_uses_its_parents():
    middle = Node(model=calling(call("child", prompt="go")), model_settings={"seed": 1}, child=Node())
    assert Node(model=calling(call("child", prompt="go")), child=middle).run_sync("go").usage.model_calls == 6
    assert all(request.settings == {"seed": 1} for request in middle.model.requests)


@pytest.mark.parametrize(
    ("limit", "kind"), [({"token_limit": 25}, "token_limit"), ({"cost_limit": 2}, "cost_limit")]
)
def test_limits_cover_the_tree(limit, kind):
    usage = TokenUsage(10, 5, cost_usd=1)
    child = Billing(model=ScriptedModel([[call("refund", amount=1)]] * 9, usage=usage))
    model = ScriptedModel([[call("billing", amount=1)]] * 9, usage=usage)
    failed = Support(model=model, billing=child, **limit).run_sync("go")
    assert (failed.failure.kind, failed.usage.model_calls) == (kind, 2)
    assert failed.unfinished_agents[0].outcome.tool_responses[0].output == 1


def test_a_limit_that_cannot_be_kept_fails():
    failed = billing(1, cost_limit=5).run_sync("go")
    assert (failed.failure.kind, failed.usage.model_calls) == ("cost_limit", 1)
    assert "no known price" in failed.failure.message


def test_a_test_double_is_recorded_as_the_declared_class():
    class Fake(Billing):
        async def refund(self, amount):
            return -amount

    response = Support(model=calling(call("billing", amount=1)), billing=billing(1, Fake)).run_sync("go")
    [record] = response.agent_responses[0].tool_responses
    assert (record.tool_ref, record.output) == ("Billing.refund", -1)
    assert_round_trips(response)


def test_other_instances_cannot_be_linked():
    class Wider(Billing):
        @tool
        def extra(self) -> int: ...

    class Guarded(Billing):
        @tool(needs_approval=True)
        def refund(self, amount: int) -> int: ...

    for value, message in [
        (Wider(), "differ in tool `extra`"),
        (Guarded(), "guards tool `refund`"),
        (Node(), "not a Node"),
        (Billing, "not the class Billing"),
        (None, "takes a Billing"),
    ]:
        with pytest.raises(TypeError, match=message):
            Support(billing=value)


def test_two_agents_of_one_name_cannot_share_a_tree():
    other = type("Billing", (BaseAgent,), {})

    class Both(BaseAgent):
        first: Billing
        second: other

    with pytest.raises(DeclarationError, match="duplicate-agent"):
        Both(first=Billing(), second=other())


def test_modules_that_link_in_a_circle(tmp_path, monkeypatch):
    header = "from __future__ import annotations\nimport typing\nfrom rejoinder import BaseAgent\n"
    for name, other in [("Ping", "Pong"), ("Pong", "Ping")]:
        guarded = f"if typing.TYPE_CHECKING:\n    from circle_{other} import {other}\n"
        source = f"{header}{guarded}class {name}(BaseAgent):\n    other: {other} | None = None\n"
        (tmp_path / f"circle_{name}.py").write_text(source, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    schema = importlib.import_module("circle_Ping").Ping.Response.model_json_schema()
    assert "PongOtherLink" in json.dumps(schema)


def test_a_link_behind_an_alias():
    class Front(BaseAgent):
        node: Final[TypeAliasType("MaybeNode", Node | None)]

    assert (list(offered(Front, node=Node())), list(offered(Front))) == (["node"], [])


def test_a_long_chain_of_distinct_classes():
    agent = type("Level", (BaseAgent,), {})(model=ScriptedModel(["done"]))
    for level in range(40):
        cls = type(f"Level{level}", (BaseAgent,), {"__annotations__": {"below": type(agent)}})
        agent = cls(model=calling(call("below", prompt="go")), below=agent, max_link_depth=40)
    response = agent.run_sync("go")
    assert cls.Response.model_validate_json(response.model_dump_json()).usage.model_calls == 81
    assert "Level0BelowLink" in cls.Response.model_json_schema()["$defs"]
    assert cls.restore(response.checkpoint()) == response


def test_a_link_does_not_inherit_what_is_said_to_its_parents_model():
    extra = {"system": "You are the front desk.", "service_tier": "flex"}
    model = ScriptedModel([[call("child", prompt="go")], "done"])
    Node(model=model, model_settings={"extra_body": extra}, child=Node()).run_sync("go")
    assert [each.settings["extra_body"] for each in model.requests][:2] == [extra, {"service_tier": "flex"}]
