"""Checks a request against the request types of its provider's own SDK."""

import json
import types
from collections import abc
from functools import cache
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from anthropic.types import message_create_params
from anthropic.types.beta import message_create_params as beta_params
from google.genai import types as genai
from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params
from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict

from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses


@cache
def hints(typed_dict):
    return get_type_hints(typed_dict, include_extras=True)


def fits(value, hint):
    """Stricter than pydantic, which skips unknown keys and never looks inside an `Iterable`."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Required, NotRequired, Annotated):
        return fits(value, arguments[0])
    if origin in (Union, types.UnionType):
        return any(fits(value, argument) for argument in arguments)
    if origin is Literal:
        return value in arguments
    if is_typeddict(hint):
        fields = hints(hint)
        required = {name for name, field in fields.items() if get_origin(field) is Required}
        return (
            isinstance(value, dict)
            and required <= value.keys() <= fields.keys()
            and all(fits(child, fields[name]) for name, child in value.items())
        )
    if origin in (dict, abc.Mapping):
        return isinstance(value, dict) and all(fits(child, arguments[1]) for child in value.values())
    if origin is not None:
        return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)
    return hint in (Any, object) or isinstance(value, int | float if hint is float else hint)


class GeminiRequest(BaseModel, extra="forbid"):
    contents: list[genai.Content]
    generationConfig: genai.GenerationConfig
    systemInstruction: genai.Content | None = None
    tools: list[genai.Tool] = []
    toolConfig: genai.ToolConfig | None = None


def valid_for_sdk(codec, body, beta=False):
    if codec is Gemini:
        return bool(GeminiRequest.model_validate_json(json.dumps(body)))
    module, name = {
        OpenAIChat: (completion_create_params, "CompletionCreateParams"),
        OpenAIResponses: (response_create_params, "ResponseCreateParams"),
        Anthropic: (beta_params if beta else message_create_params, "MessageCreateParams"),
    }[codec]
    return fits(body, getattr(module, name))
