"""Takes one call of a model's as far as it can go: to its result, or to a pause."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

from pydantic_core import ValidationError

from rejoinder_compiler.api import WHOLE_CALL, Callee, Parameter, Tool, signature
from rejoinder_compiler.values.api import MAX_NESTING, Invalid, describe, pin_generated, snapshot

from .._declare.tools import running_call
from .._types.errors import ToolError
from .results import request_of, tool_of
from .state import MAY_HAVE_RUN, Call
from .threads import in_thread

if TYPE_CHECKING:
    from .loop import Run

MAX_ARGUMENT_CHARS = 8_000_000

log = logging.getLogger("rejoinder")


async def settle(run: "Run", call: Call) -> None:
    callee = call.callee
    try:
        if call.phase == "linked":
            await run.follow_link(call)
        elif call.phase not in ("new", "approved"):
            pass  # it still waits, or a decision settled it
        elif callee is None or call.name in run.absent_links:
            names = ", ".join(tool.name for tool in run.offer.tools) or "none"
            call.fail(
                "unknown_tool", "There is no such tool.", f"There is no such tool. The tools are: {names}."
            )
        elif callee.link:
            run.start_link(call, _parse(callee, call))
            await run.follow_link(call)
        else:
            await _settle_tool(run, call, callee)
    except Invalid as invalid:
        _refuse_arguments(call, invalid)
    except ToolError as error:
        call.exception = error
        call.fail("tool_error", str(error))
    except (Exception, SystemExit) as error:  # argparse and click exit on bad input
        log.exception("%s.%s raised, in call %s", run.state.agent.ir.name, call.name, call.id)
        call.exception = error
        call.fail("exception", "The tool failed with an internal error.")
    run.report(call)


def _parse(callee: Callee, call: Call) -> Any:
    if len(call.decoded) > MAX_ARGUMENT_CHARS:
        raise Invalid(f"$: longer than the limit of {MAX_ARGUMENT_CHARS:,} characters")
    text = "{}" if call.decoded.strip() in ("", "null") else call.decoded
    value, call.decoded = callee.arguments.parser.parse(text)
    return value


def _refuse_arguments(call: Call, invalid: Invalid) -> None:
    assert call.callee
    arguments = call.callee.arguments
    advice = invalid.public if arguments.is_sensitive else invalid.for_model
    if invalid.has_unknown_key:
        advice += f". The parameters are: {', '.join(arguments.json_schema['properties']) or 'none'}"
    for_model = f"The arguments are invalid, so nothing ran. {advice}. Correct them and call again."
    call.fail("invalid_arguments", f"The arguments of {call.name} are invalid. {invalid.public}", for_model)


async def _settle_tool(run: "Run", call: Call, callee: Callee) -> None:
    tool = tool_of(call)
    sent = _parse(callee, call)
    shown = call.arguments if call.phase == "approved" else None
    arguments = _with_defaults(tool, sent, shown)
    if shown and any(each.type.has_default_factories for each in tool.parameters):
        # What differs even between two fresh validations was generated, out of the reach of pinning.
        again = _with_defaults(tool, _parse(callee, call), shown)
        for each in tool.parameters:
            if each.type.has_default_factories and not _is_same(each, arguments, again):
                arguments[each.name] = snapshot(shown[each.name])
    call.arguments = snapshot(arguments)
    if shown is not None:
        must_ask = not all(_is_same(each, arguments, shown) for each in tool.parameters)
    else:
        must_ask = bool(tool.needs_approval) and await _needs_approval(run, call, tool)
    if must_ask or tool.external:
        call.phase = "needs_approval" if must_ask else "needs_result"
        call.asked += 1
        return
    if run.events and not call.private:
        run.emit(
            run.top.agent.models.tool_call_start, "tool_call_start", call=request_of(run.state.agent, call)
        )
    await _invoke(run, call, tool, arguments)


def _with_defaults(tool: Tool, sent: dict[str, Any], shown: dict[str, Any] | None) -> dict[str, Any]:
    arguments = {}
    for parameter in tool.parameters:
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


async def _needs_approval(run: "Run", call: Call, tool: Tool) -> bool:
    predicate = tool.needs_approval
    if not callable(predicate):
        return True
    known = {"self": run.agent, **snapshot(call.arguments)}
    known |= {name: run.context(call) for name in tool.context_parameters}
    wanted = signature(predicate).parameters
    known = {name: request_of(run.state.agent, call) for name in WHOLE_CALL if name in wanted} | known
    takes_all = any(each.kind is each.VAR_KEYWORD for each in wanted.values())
    try:
        answer = predicate(
            **{name: known[name] for name in known if name in wanted or (takes_all and name != "self")}
        )
        return bool(await answer if inspect.isawaitable(answer) else answer)
    except Exception:
        log.exception("needs_approval of %s raised, so call %s waits for approval", tool.ref, call.id)
        return True


async def _invoke(run: "Run", call: Call, tool: Tool, arguments: dict[str, Any]) -> None:
    for name in tool.context_parameters:
        arguments[name] = run.context(call)
    positional = [arguments.pop(name) for name in tool.positional]
    method = getattr(run.agent, tool.method)
    task = asyncio.current_task()
    assert task
    cancels = task.cancelling()
    deadline = asyncio.timeout(tool.timeout) if tool.timeout else None
    token = running_call.set(partial(run.context, call))
    call.phase = "running"
    started = perf_counter()
    try:
        if deadline:
            async with deadline:
                output = await _call(method, positional, arguments)
        else:
            output = await _call(method, positional, arguments)
    except asyncio.CancelledError as error:
        if task.cancelling() > cancels:
            raise
        raise RuntimeError("the tool awaited something that was cancelled") from error
    except Exception:  # a tool may turn being cut off into any error
        if deadline and deadline.expired():
            call.fail("unknown", f"{MAY_HAVE_RUN} Its time limit is {tool.timeout} s.")
        elif task.cancelling() > cancels:
            call.fail("unknown", MAY_HAVE_RUN)
        else:
            raise
    else:
        _record_output(call, tool, output)
    finally:
        call.duration_ms = (perf_counter() - started) * 1000
        running_call.reset(token)


async def _call(method: Callable[..., Any], positional: list[Any], arguments: dict[str, Any]) -> Any:
    if inspect.iscoroutinefunction(method):
        return await method(*positional, **arguments)

    def call_to_its_end() -> Any:
        output = method(*positional, **arguments)
        return list(output) if inspect.isgenerator(output) else output

    wraps_async = inspect.iscoroutinefunction(inspect.unwrap(method))
    output = call_to_its_end() if wraps_async else await in_thread(call_to_its_end)
    return await output if inspect.isawaitable(output) else output


def _record_output(call: Call, tool: Tool, output: Any) -> None:
    try:
        succeed(call, tool.returns.check(output))
    except Exception as error:
        reason = (
            describe(error)
            if isinstance(error, ValidationError)
            else f"It has no JSON form within {MAX_NESTING} levels"
        )
        log.error(
            "%s returned a value that does not fit its return type, in call %s",
            tool.ref,
            call.id,
            exc_info=error,
        )
        call.exception = error
        call.fail(
            "invalid_output", f"{tool.name} did run, but its result does not fit its return type. {reason}."
        )


def succeed(call: Call, output: Any) -> None:
    """Record an output that has passed validation. Raises if it has no JSON form."""
    call.output, text = tool_of(call).returns.publish(snapshot(output))
    # MCP content, for one, reads better as its own text than as JSON that quotes it.
    if own_text := getattr(type(output), "__rejoinder_text__", None):
        text = own_text(output)
    call.phase, call.result = "done", output if type(output) is str else text
