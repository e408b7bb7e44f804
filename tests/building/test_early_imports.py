"""Generated names that are imported at the top of the agent's own module."""

import re

import pytest

from building.projects import copy_built, python, write

BILLING = """\
from rejoinder import BaseAgent


class Billing(BaseAgent):
    pass
"""
SHOP = """\
from pydantic import BaseModel
from rejoinder import BaseAgent, ToolRequest, ToolResponse, tool
from rejoinder.testing import ScriptedModel, call

from _shop_types import (
    ClerkResponse,
    PartialShopBillingLink,
    PartialShopClerkLink,
    PartialShopEvent,
    PartialShopOutcome,
    PartialShopPartialEvent,
    PartialShopPartialRefundCall,
    PartialShopPartialRefundRequest,
    PartialShopPartialRefundRequest2,
)
from billing import Billing

EARLY = {PartialShopPartialRefundCall, PartialShopClerkLink, PartialShopBillingLink}
BASES = {each: each.__bases__ for each in EARLY}


class Event(BaseModel):
    name: str = ""


class RefundRequest(BaseModel):
    event: Event = Event()


class Clerk(BaseAgent):
    pass


class PartialShop(BaseAgent[RefundRequest]):
    clerk: Clerk
    billing: Billing

    @tool
    def partial_refund(self, cents: int) -> bool:
        return True


class Audit(BaseModel):
    outcome: PartialShopOutcome
    events: list[PartialShopEvent] = []


def run():
    calls = [call("partial_refund", cents=1), call("clerk", prompt=""), call("billing", prompt="")]
    links = {"clerk": Clerk(model=ScriptedModel(["a"])), "billing": Billing(model=ScriptedModel(["b"]))}
    return PartialShop(model=ScriptedModel([calls, RefundRequest()]), **links).run_sync("go")
"""
USE = """
from shop import *
outcome = run()
[record], [clerk, billing] = outcome.tool_responses, outcome.agent_responses
assert {type(record), type(clerk), type(billing)} == EARLY
assert isinstance(record, ToolResponse) and record.arguments == {"cents": 1}
assert Audit.model_validate_json(Audit(outcome=outcome).model_dump_json()).outcome == outcome
assert issubclass(PartialShopPartialRefundRequest, ToolRequest)
assert PartialShopPartialRefundRequest2.model_validate({"event": {}}).event == PartialShopPartialEvent()
assert BASES == {each: each.__bases__ for each in EARLY}
"""
EXACT_BASES = """
assert isinstance(clerk, ClerkResponse) and ClerkResponse is Clerk.Response
assert isinstance(billing, Billing.Response) and not isinstance(billing, ClerkResponse)
"""


@pytest.fixture
def built(build, tmp_path):
    write(tmp_path / "billing.py", BILLING)
    write(tmp_path / "shop.py", SHOP)
    code, said = build()
    assert code == 0, said
    return tmp_path


def test_they_are_the_classes_of_a_run(built):
    done = python(built, "-c", USE + EXACT_BASES)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [(", bases=_BASES", ""), ("_billing_types:", "_gone_types:"), (":ClerkResponse", ":GoneResponse")],
)
def test_a_stale_build_still_runs(built, pattern, replacement):
    file = built / "_shop_types.py"
    text, count = re.subn(pattern, replacement, file.read_text("utf-8"))
    assert count == 1
    write(file, text)
    done = python(built, "-c", USE)
    assert done.returncode == 0, done.stderr


def test_a_link_whose_target_links_back_from_another_module(build, tmp_path):
    back = "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from shop import PartialShop\n"
    write(tmp_path / "billing.py", back + BILLING.replace("pass", "shop: 'PartialShop | None' = None"))
    write(tmp_path / "shop.py", SHOP)
    code, said = build()
    assert code == 0, said
    done = python(tmp_path, "-c", USE + "assert 'agent_responses' in type(billing).model_fields")
    assert done.returncode == 0, done.stderr


def test_use_before_the_agent_is_defined_is_an_error(built):
    file = built / "shop.py"
    write(file, file.read_text("utf-8").replace("EARLY = ", "ClerkResponse.model_json_schema()\nEARLY = "))
    assert "`ClerkResponse` is used before its agent is defined" in python(built, "shop.py").stderr


STATE_USE = """
import pickle
from market.shop import Critic, Shop, ShopState, size_of
from rejoinder.testing import ScriptedModel, call
model = ScriptedModel([[call("add", sku="lid")], "done"])
outcome = Shop(model=model, critic=Critic(model=ScriptedModel(["5"]))).run_sync("go")
assert type(outcome.state) is ShopState and size_of(outcome.state) == 1
assert outcome.model_dump()["state"] == {"cart": {"items": ["lid"]}}
assert pickle.loads(pickle.dumps(outcome)).state.visits == outcome.state.visits == 2
"""


def test_the_class_of_an_agents_state(tmp_path):
    done = python(copy_built("own_code", tmp_path), "-c", STATE_USE)
    assert done.returncode == 0, done.stderr
