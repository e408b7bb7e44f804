"""Small agents, each made in one expression, so that a test can show a before and an after."""

import json

from pydantic import ConfigDict, create_model

from random_agents import make_tool
from rejoinder import BaseAgent
from rejoinder.contracts import export


def agent(name="Shop", /, *, output=str, input=str, **members):
    """A member is a tool, or an agent class to link to."""
    links = {key: value for key, value in members.items() if isinstance(value, type)}
    tools = {key: value for key, value in members.items() if key not in links}
    namespace = {
        "__annotations__": links,
        "__module__": __name__,
        "__orig_bases__": (BaseAgent[output, input],),
    }
    return type(name, (BaseAgent,), namespace | tools)


def model(name="Order", /, *, extra=None, **fields):
    return create_model(name, __config__=ConfigDict(extra=extra), **fields)


def plain(returns=str, /, **parameters):
    return make_tool(parameters, returns, None)


def gated(returns=str, /, **parameters):
    return make_tool(parameters, returns, None, needs_approval=True)


def with_answer(schema, definitions=()):
    """A contract whose final output has this schema."""
    document = json.loads(_BLANK)
    document["$defs"]["ShopResponse"]["properties"]["final_output"] = schema
    document["$defs"].update(definitions)
    return document


_BLANK = export(agent())
