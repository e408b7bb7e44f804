"""Sets an agent's fields from its constructor's keywords, and checks them."""

from collections.abc import Mapping
from typing import Any

from typing_extensions import Format, get_annotations

from rejoinder_compiler.api import REQUIRED, Agent, CompiledAgent, Link, compiled, require_flow

from ..model import ModelSettings
from .tool_mode import check_tool_mode

_NUMBER = (int, float, type(None))
_OPTION_TYPES: dict[str, type | tuple[type, ...]] = {
    "instructions": str,
    "max_turns": int,
    "max_link_depth": int,
    "max_output_retries": int,
    "timeout": _NUMBER,
    "token_limit": _NUMBER,
    "cost_limit": _NUMBER,
    "model_settings": (Mapping, type(None)),
}
_PORTED_NAMES = {
    "system_prompt": "call it `instructions`",
    "__system_message__": "call it `instructions`",
    "Output": "subclass `BaseAgent[Output]`",
    "Input": "subclass `BaseAgent[Output, Input]`",
    "output_type": "subclass `BaseAgent[Output]`",
    "__response_format__": "subclass `BaseAgent[Output]`",
}


def construct(agent: Any, values: dict[str, Any]) -> None:
    if not hasattr(agent, "__rejoinder__"):
        raise TypeError("BaseAgent has no tools or types of its own: subclass it")
    declared = compiled(type(agent))
    ir = declared.tree[0].ir
    if ir.is_workflow:
        require_flow(ir)
    fields = {field.name: field for field in ir.fields}
    others = ["model"] if declared.has_own_tool_mode else ["model", "tool_mode"]
    if unknown := values.keys() - fields.keys() - _OPTION_TYPES.keys() - {*others}:
        if given := [each.name for each in ir.states if each.name in unknown]:
            raise TypeError(
                f"{ir.name}.{given[0]} is state: give it to a run, as `run(input, state={{...}})`"
            )
        known = ", ".join([*fields, *others, *_OPTION_TYPES])
        raise TypeError(f"{ir.name}() has no field {', '.join(sorted(unknown))}; it takes: {known}")
    optional_links = {link.name for link in ir.links if link.optional}
    for name, field in fields.items():
        if name not in values and (field.default_factory or field.default is not REQUIRED):
            values[name] = field.default_factory() if field.default_factory else field.default
    if missing := [name for name in fields if name not in values and name not in optional_links]:
        raise TypeError(f"{ir.name}() needs {', '.join(f'`{name}=`' for name in missing)}")
    vars(agent).update(dict.fromkeys(optional_links), **values)
    _check_options(agent, ir.name)
    if not declared.has_own_tool_mode:
        check_tool_mode(agent, declared, "tool_mode" in values)
    _check_ported_names(agent, ir)
    for link in ir.links:
        _check_link(declared, link, getattr(agent, link.name))
    for name in ir.unresolved_fields:
        if hasattr(values[name], "__rejoinder__"):
            raise TypeError(
                f"{ir.name}.{name} holds an agent, but its annotation cannot be resolved; import that class"
            )
    if post_init := getattr(agent, "__post_init__", None):
        post_init()


def _check_options(agent: Any, name: str) -> None:
    for option, types in _OPTION_TYPES.items():
        value = getattr(agent, option)
        if not isinstance(value, types):
            raise TypeError(f"{name}.{option} is a built-in option, and cannot be a {type(value).__name__}")
        if isinstance(value, int | float) and not value >= 0:
            raise ValueError(f"{name}.{option} cannot be {value}")
    models = agent.model if isinstance(agent.model, list | tuple) and agent.model else [agent.model]
    for model in models if agent.model is not None else ():
        if not (isinstance(model, str) or hasattr(model, "complete")):
            raise TypeError(
                f'{name}.model must be "provider:name" or a model object, not {type(model).__name__}'
            )
    if unknown := set(agent.model_settings or ()) - ModelSettings.__optional_keys__:
        known = ", ".join(sorted(ModelSettings.__optional_keys__))
        raise TypeError(f"{name}.model_settings has no {', '.join(sorted(unknown))}; it takes: {known}")


def _check_ported_names(agent: Any, ir: Agent) -> None:
    """Other libraries' options would be plain attributes here, and the agent would run without them."""
    for theirs, ours in _PORTED_NAMES.items():
        value = getattr(agent, theirs, None)
        if (
            isinstance(value, str | type)
            and value not in (ir.output.annotation, ir.input.annotation)
            and not any(
                theirs in get_annotations(cls, format=Format.FORWARDREF) for cls in type(agent).__mro__
            )
        ):
            raise TypeError(f"{ir.name}.{theirs} is not an option: {ours}. If it is your own, annotate it")


def _check_link(parent: CompiledAgent, link: Link, value: Any) -> None:
    if type(value) is link.target or (value is None and link.optional):
        return
    wanted = f"link {parent.ir.name}.{link.name} takes a {link.target.__name__}"
    if not isinstance(value, link.target):
        given = f"the class {value.__name__}" if isinstance(value, type) else f"a {type(value).__name__}"
        raise TypeError(f"{wanted} instance, not {given}")
    if difference := compiled(type(value)).difference_from(parent.target(link)):
        raise TypeError(f"{wanted}, and {type(value).__name__} cannot be recorded as one: {difference}")
