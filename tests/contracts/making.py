"""Small agents, each made in one expression, so that a test can show a before and an after."""

import json

from pydantic import ConfigDict, create_model

from random_agents import make_tool
from rejoinder import BaseAgent, state
from rejoinder.contracts import export


def agent(name="Shop", /, *, output=str, input=str, base=BaseAgent, **members):
    """A member is a method, an agent class to link to, or a field's type and its marker."""
    links = {key: value for key, value in members.items() if isinstance(value, type)}
    marked = {key: value for key, value in members.items() if isinstance(value, tuple)}
    tools = {key: value for key, value in members.items() if key not in links | marked}
    namespace = {
        "__annotations__": links | {key: hint for key, (hint, _) in marked.items()},
        "__module__": __name__,
        "__orig_bases__": (base[output, input],),
    }
    return type(name, (base,), namespace | tools | {key: marker for key, (_, marker) in marked.items()})


def model(name="Order", /, *, extra=None, **fields):
    return create_model(name, __config__=ConfigDict(extra=extra), **fields)


def plain(returns=str, /, **parameters):
    return make_tool(parameters, returns, None)


def gated(returns=str, /, **parameters):
    return make_tool(parameters, returns, None, needs_approval=True)


def public(hint):
    return hint, state(factory=hint, public=True)


def private(hint):
    return hint, state(factory=hint)


def with_answer(schema, definitions=()):
    """A contract whose final output has this schema."""
    document = json.loads(_BLANK)
    document["$defs"]["ShopResponse"]["properties"]["final_output"] = schema
    document["$defs"].update(definitions)
    return document


_BLANK = export(agent())
