"""When an agent's classes are made, and what making them leaves behind."""

import sys

import pytest
from fastapi import FastAPI
from pydantic import ValidationError

from contracts.making import agent, gated, plain
from rejoinder import ToolResponse
from rejoinder.testing import ScriptedModel, call
from rejoinder_compiler.api import compiled


def records_of(name):
    return {each.__name__ for each in ToolResponse.__subclasses__() if each.__name__.startswith(name)}


def test_only_the_records_that_are_needed_are_made():
    cls = agent("Sparing", **{f"t{n}": plain(None) for n in range(5)})
    outcome = cls(model=ScriptedModel([[call("t1")], "done"])).run_sync("go")
    models = compiled(cls).models
    assert models.find("SparingT1Call") is type(outcome.tool_responses[0])
    assert models.find("SparingT3Call").__name__ == "SparingT3Call"
    assert models.find("SparingT9Call") is None
    assert records_of("Sparing") == {"SparingT1Call", "SparingT3Call"}


def test_a_links_class_is_found_through_the_agent_that_links():
    target = agent("Billing")
    cls = agent(billing=target)
    model, billing = (
        ScriptedModel([[call("billing", prompt="")], "done"]),
        target(model=ScriptedModel(["paid"])),
    )
    linked = type(cls(model=model, billing=billing).run_sync("go").agent_responses[0])
    assert compiled(linked.__rejoinder_agent__).models.find(linked.__name__) is linked


def test_a_pending_call_waits_only_for_what_its_tool_needs():
    cls = agent(refund=gated())
    dump = cls(model=ScriptedModel([[call("refund")]])).run_sync("go").model_dump()
    cls.Paused.model_validate(dump)
    dump["pending"][0]["waiting_for"] = "result"
    with pytest.raises(ValidationError, match="waiting_for"):
        cls.Paused.model_validate(dump)


def test_a_long_chain_of_links_leaves_the_recursion_limit_alone():
    limit, cls = sys.getrecursionlimit(), agent("Level")
    for level in range(15):
        cls = agent(f"Level{level}", below=cls)
    app = FastAPI()
    app.get("/", response_model=cls.Response)(lambda: None)
    assert "Level0BelowLink" in app.openapi()["components"]["schemas"]
    assert sys.getrecursionlimit() == limit
