"""Lets a workflow's `flow` ask for a run's steps."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from pydantic_core import from_json, to_json

from rejoinder_compiler.api import Link, Tool, signature
from rejoinder_compiler.values.api import ValueType, snapshot

from ..._concurrency.task_groups import find_error
from ..._content import values
from ..._content.inputs import Opening
from ..._journal.journal import Call
from ..._journal.outcomes import failed_call_of, outcome_of
from ..._types.errors import Blocked
from ..._types.outcomes import CallFailed
from ...messages import Message, as_openai_dicts
from ..failures import RunFailed
from ..limits import LIMITS_OF_A_TREE
from ..run import Run
from ..steps.calls import ToolStep
from ..steps.conversation import OutputStep, answer
from ..steps.link import LinkStep
from .replay import Replay


class Flow(Replay):
    def __init__(self, run: Run) -> None:
        super().__init__(run, "flow")
        self.tools = {tool.method: partial(self._call_tool, tool) for tool in run.journal.agent.ir.tools}
        self._signatures: dict[Tool, Any] = {}

    async def _call_tool(self, tool: Tool, /, *args: Any, **kwargs: Any) -> Any:
        given = self._bind(tool, args, kwargs)
        sent = [(each, snapshot(given[each.name])) for each in tool.parameters if each.name in given]
        text = to_json({each.alias: _public(each.type, value) for each, value in sent}).decode()
        key = self.key(sorted((each.name, each.type.fingerprint(value)) for each, value in sent))

        def make_step(call: Call) -> ToolStep:
            call.given = {each.name: value for each, value in sent}
            return ToolStep(self.run, call)

        call = await self.call(tool.name, key, text, make_step)
        if call.phase == "failed":
            record = failed_call_of(self.run.journal.agent, call)
            raise CallFailed(f"{tool.ref} failed [{call.kind}]: {call.message}", record) from call.exception
        return snapshot(call.output)

    def _bind(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """By parameter name. The run supplies a `Context`, so the code passes none."""
        if tool not in self._signatures:
            whole = signature(object.__getattribute__(self.run.agent, tool.method))
            kept = [each for each in whole.parameters.values() if each.name not in tool.context_parameters]
            self._signatures[tool] = whole.replace(parameters=kept)
        kwargs = {name: value for name, value in kwargs.items() if name not in tool.context_parameters}
        return self._signatures[tool].bind(*args, **kwargs).arguments  # type: ignore[no-any-return]

    async def call_link(self, link: Link, opening: Opening, history: Sequence[Message]) -> Any:
        if opening.make:
            raise TypeError("in `flow`, give a link its input itself, not a function")
        target = self.run.journal.agent.target(link).ir
        key = self.key(
            as_openai_dicts([*history, *filter(None, [opening.message])]),
            None if opening.input is None else target.input.fingerprint(opening.input),
            {
                each.name: each.type.fingerprint(opening.state[each.name])
                for each in target.states
                if each.name in opening.state
            },
        )
        call = await self.call(link.name, key, "", lambda call: LinkStep(self.run, call, opening, history))
        self.run.check()
        assert call.child
        outcome = outcome_of(call.child)
        if outcome.status == "completed":  # a copy, so that the code cannot change the record
            vars(outcome)["final_output"] = snapshot(outcome.final_output)
        return outcome


def _public(declared: ValueType, value: Any) -> Any:
    with suppress(Exception):
        return from_json(declared.dump_json(value))
    with suppress(Exception):
        return from_json(declared.dump_json(declared.check(value)))
    return None  # the call will fail, and say why


async def run_flow(run: Run) -> Literal["completed", "paused"]:
    journal, declared = run.journal, run.journal.agent.ir
    if journal.answer is not None:
        return "completed"
    task = await Flow(run).play(run.agent.flow(_input_of(run)))
    if task is None:
        return "paused"
    run.check()
    if task.cancelled():
        raise RuntimeError("`flow` awaited something that was cancelled")
    if not find_error(task.exception(), Blocked) and (error := find_error(task.exception(), CallFailed)):
        failure = getattr(error.outcome, "failure", None)
        if failure and failure.kind in LIMITS_OF_A_TREE:
            raise RunFailed(failure.kind, failure.message, error)
        is_private = error.call and journal.calls[error.call.call_id].private
        raise RunFailed("exception", "A private tool failed." if is_private else str(error), error)
    result = task.result()
    try:
        output = declared.output.check(result)
    except ValueError as error:
        message = f"What `flow` returned does not fit the output type. {values.reason_of(error)}"
        raise RunFailed("invalid_output", message, error) from error
    if "output" in run.hooks:
        await run.step(OutputStep(run, output))
    else:
        run.record(answer(run, output))
        if run.events:
            run.events.put_answer(journal, journal.answer or "")
    return "completed"


def _input_of(run: Run) -> Any:
    journal = run.journal
    if journal.input is not None:
        return snapshot(journal.input)
    message = journal.messages[len(journal.history)]
    assert message.role == "user"
    return (
        message.parts[0]
        if len(message.parts) == 1 and isinstance(message.parts[0], str)
        else [*message.parts]
    )
