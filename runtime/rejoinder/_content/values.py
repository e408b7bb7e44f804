"""A call's values: the arguments that a tool gets, and the output that is recorded."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel
from pydantic_core import ValidationError, from_json

from rejoinder_compiler.api import Parameter
from rejoinder_compiler.values.api import Invalid, ReadFailed, Unrecordable, describe, pin_generated, snapshot

from .._journal.entries import CallFailed, Succeeded, elapsed_ms, failed
from .._journal.journal import Call
from .._telemetry.logs import log_error
from ..messages import Media
from .media import split_media

MAX_ARGUMENT_CHARS = 8_000_000
MAX_RESULT_CHARS = 8_000_000
MAX_MEDIA_BYTES = 24_000_000

_IN_MEMORY = (str, bytes, dict, list, tuple, set, frozenset, BaseModel)


class TooLarge(ValueError):
    pass


def parse(call: Call) -> tuple[Any, str]:
    """What the model sent, and the text that gave it, which may be repaired. Raises `Invalid`."""
    assert call.target
    if call.given is not None:
        return _check_given(call, call.given), call.text
    if len(call.decoded) > MAX_ARGUMENT_CHARS:
        raise Invalid(f"$: longer than the limit of {MAX_ARGUMENT_CHARS:,} characters")
    return call.target.arguments.parser.parse("{}" if call.decoded.strip() in ("", "null") else call.decoded)


def _check_given(call: Call, given: dict[str, Any]) -> dict[str, Any]:
    sent = {}
    for each in call.tool.parameters:
        try:
            if each.name in given:
                sent[each.alias] = each.type.publish(each.type.check(given[each.name]))[0]
        except ValueError as error:
            raise Invalid(f"`{each.name}`: {reason_of(error)}") from error
    return sent


def refusal(call: Call, invalid: Invalid) -> CallFailed:
    assert call.target
    arguments = call.target.arguments
    advice = invalid.public if arguments.is_sensitive else invalid.for_model
    if invalid.has_unknown_key:
        advice += f". The parameters are: {', '.join(arguments.json_schema['properties']) or 'none'}"
    result = f"The arguments are invalid, so nothing ran. {advice}. Correct them and call again."
    return failed(
        call, "invalid_arguments", f"The arguments of {call.name} are invalid. {invalid.public}", result
    )


def arguments_of(call: Call) -> tuple[dict[str, Any], str]:
    """By parameter name, defaults included. After an approval, what was generated is what was shown."""
    sent, text = parse(call)
    shown = call.arguments if call.phase in ("approved", "running") else None
    arguments = _with_defaults(call, sent, shown)
    if shown and not are_as_shown(call, arguments):
        # What differs even between two fresh validations was generated, as by a validator that makes an id.
        again = _with_defaults(call, parse(call)[0], shown)
        for each in call.tool.parameters:
            if not _is_same(each, arguments, again):
                arguments[each.name] = snapshot(shown[each.name])
    return arguments, text


def are_as_shown(call: Call, arguments: dict[str, Any]) -> bool:
    return all(_is_same(each, arguments, call.arguments) for each in call.tool.parameters)


def _with_defaults(call: Call, sent: dict[str, Any], shown: dict[str, Any] | None) -> dict[str, Any]:
    arguments = {}
    for parameter in call.tool.parameters:
        name = parameter.name
        if parameter.alias in sent:
            arguments[name] = sent[parameter.alias]
        else:
            arguments[name] = snapshot(
                shown[name] if shown and parameter.default_factory else parameter.make_default()
            )
    if shown:
        pin_generated(arguments, shown)
    return arguments


def _is_same(parameter: Parameter, first: dict[str, Any], second: dict[str, Any]) -> bool:
    one, other = first[parameter.name], second[parameter.name]
    return bool(one == other or parameter.type.save(one) == parameter.type.save(other))


def is_lazy(output: Any) -> bool:
    """Whether reading it may run the user's code, as with a generator or a query set."""
    return not isinstance(output, _IN_MEMORY) and isinstance(output, Iterable)


def result_of(call: Call, output: Any, *, is_checked: bool = False) -> Succeeded | CallFailed:
    """The entry for what a tool returned."""
    tool = call.tool
    try:
        return success(call, snapshot(output) if is_checked else tool.returns.check(output))
    except ReadFailed as failure:
        raise failure.error from failure.error.__cause__  # a generator's errors are the tool's own
    except TooLarge as error:
        message = f"{tool.name} did run, but its result was dropped. {error}. Ask for less."
        return failed(call, "invalid_output", message, exception=error)
    except Exception as error:
        log_error(f"{tool.ref} returned a value that does not fit its return type, in call {call.id}", error)
        message = f"{tool.name} did run, but its result does not fit its return type. {reason_of(error)}."
        return failed(call, "invalid_output", message, exception=error)


def success(call: Call, output: Any) -> Succeeded:
    """For the copy of an output that validation gave. Raises `ValueError` if it cannot be recorded."""
    returns = call.tool.returns
    if type(output) is returns.annotation is str and len(output) < MAX_RESULT_CHARS // 6 and output.isascii():
        return Succeeded(call.id, output, output, elapsed_ms(call.started_at))  # it needs no dump to tell
    recorded, text = returns.publish(output)
    media: tuple[Media, ...] = ()
    if type(output) is str and text.startswith('"'):
        told = from_json(text) if returns.is_sensitive else output  # a serializer may mask it
    else:
        told, media = split_media(recorded, text)
    if (size := len(told if media else text)) > MAX_RESULT_CHARS:
        raise TooLarge(f"It has {size:,} characters, and the limit is {MAX_RESULT_CHARS:,}")
    if media and (size := sum(len(each.data or b"") for each in media)) > MAX_MEDIA_BYTES:
        raise TooLarge(f"Its files have {size:,} bytes, and the limit is {MAX_MEDIA_BYTES:,}")
    return Succeeded(call.id, told, recorded, elapsed_ms(call.started_at), media)


def reason_of(error: Exception) -> str:
    """Why a value was not recorded, in words that are safe to show."""
    if isinstance(error, ValidationError):
        return describe(error)
    if isinstance(error, RecursionError):
        return "It holds itself, or is nested too deep"
    return str(error) if isinstance(error, TooLarge | Unrecordable) else "It could not be validated"
