"""Shorthands for scripted runs."""

import json

import jsonschema

from rejoinder.messages import AssistantMessage, ToolCall
from rejoinder.testing import ScriptedModel


def calling(*calls, then="done"):
    """A model that makes these calls in one turn, and then answers."""
    return ScriptedModel([list(calls), then])


def raw(name, text, id=""):
    return ToolCall(id, name, text)


def reply(*calls, **fields):
    return AssistantMessage(calls=calls, **fields)


def told(outcome):
    """What the model was told, for each call."""
    return [message.content for message in outcome.messages if message.role == "tool"]


def offered(agent_class, **fields):
    """The tools as a model sees them."""
    model = ScriptedModel(["done"])
    agent_class(model=model, **fields).run_sync("go")
    return {tool.name: tool for tool in model.requests[0].offer.tools}


def assert_round_trips(outcome):
    """The dump is JSON, fits the published schema, and loads as an equal outcome of the same classes."""
    model, text = type(outcome), outcome.model_dump_json()
    data = json.loads(text, parse_constant=lambda constant: 1 / 0)
    jsonschema.Draft202012Validator(model.model_json_schema()).validate(data)
    assert model.model_validate_json(text) == outcome
    assert model.model_validate(outcome.model_dump()) == outcome
    assert model.model_validate(data) == outcome


async def collect(stream):
    """A stream's events, and its outcome."""
    async with stream as run:
        return [event async for event in run], run.outcome
