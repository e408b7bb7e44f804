"""The steps around the model's turns, in which the agent's own code has its say."""

from collections.abc import Callable, Sequence
from typing import Any

from rejoinder_compiler.values.api import snapshot

from ..._concurrency.threads import is_async
from ..._content.inputs import user_message
from ..._journal.entries import Answered, Instructed, Prompted, SentBack
from ..._types.errors import Retry
from ...messages import UserMessage
from ..failures import RunFailed
from ..run import BoundHook, Run, Step
from ..user_code import call_hook, call_user_code, is_available


class _OwnCodeStep(Step):
    """The agent's methods may use its dependencies, so they take turns with its tools."""

    def __init__(self, run: Run, *functions: Callable[..., Any]) -> None:
        self.run = run
        self.turn = run.order.turn(is_sync=not all(map(is_async, functions)))


class InputStep(_OwnCodeStep):
    hook_kind = "input"

    async def perform(self, hooks: Sequence[BoundHook]) -> Prompted:
        run, agent = self.run, self.run.journal.agent
        assert run.opening
        message, input, make, _ = run.opening
        if make:
            message, input = user_message(agent, await call_user_code(self, make, run.context()))
        for bound in hooks if message else ():
            assert message
            parts = [*message.parts]
            media = [part for part in parts if not isinstance(part, str)]
            is_text = input is None and (bound.hook.takes_text or (len(parts) == 1 and not media))
            text = "\n".join(part for part in parts if isinstance(part, str))
            shown = text if is_text else parts if input is None else input
            if (new := await _replacement(bound, self, shown)) is not None:
                message, input = user_message(
                    agent, [new, *media] if is_text and isinstance(new, str) else new
                )
        return Prompted(message, input)


class InstructionsStep(_OwnCodeStep):
    async def perform(self, hooks: Sequence[BoundHook]) -> Instructed:
        return Instructed(await call_user_code(self, self.run.agent.build_instructions) or "")


class AvailabilityStep(_OwnCodeStep):
    """Finds the tools whose `when` is false."""

    async def perform(self, hooks: Sequence[BoundHook]) -> None:
        answers: dict[object, bool] = {}
        tools = self.run.journal.agent.conditional_tools
        for tool in tools:
            if tool.when not in answers:
                answers[tool.when] = await is_available(self, tool)
        self.withheld = {tool.name for tool in tools if not answers[tool.when]}


class OutputStep(_OwnCodeStep):
    """Shows a validated answer to the output hooks."""

    hook_kind = "output"

    def __init__(self, run: Run, output: Any) -> None:
        super().__init__(run)
        self.output = output

    async def perform(self, hooks: Sequence[BoundHook]) -> Answered | SentBack:
        run, output = self.run, self.output
        journal, declared = run.journal, run.journal.agent.ir.output
        was_streamed = (
            run.events and run.events.has_streamed(journal) and all(each.hook.stream for each in hooks)
        )
        before = declared.dump_json(output) if was_streamed else None
        answered = None
        try:
            for bound in hooks:
                if (new := await _replacement(bound, self, output)) is not None:
                    output = declared.check(new)
            answered = answer(run, output)
            return answered
        except Retry as retry:
            advice = f"That answer was refused. {retry}"
            return send_back(run, advice, "An output hook refused the answer.", retry)
        finally:
            if run.events and not (answered and before == declared.dump_json(output)):
                if was_streamed:
                    run.events.put_rejection(journal)
                if answered:
                    run.events.put_answer(journal, answered.text or "")


async def _replacement(bound: BoundHook, step: Step, value: Any) -> Any:
    """What the hook returned, or changed in place. `None` if it kept the value as it was."""
    before = snapshot(value)
    returned = await call_hook(bound, step, value)
    if returned is None or returned is value:
        return None if value == before else value
    return returned


def answer(run: Run, output: Any, *, is_said: bool = False) -> Answered:
    """For a validated output. `is_said` adds it to the transcript, when no model wrote it."""
    declared = run.journal.agent.ir.output
    output, text = declared.publish(output)
    is_text = declared.annotation is str or (type(output) is str and not declared.is_sensitive)
    return Answered(output if is_text else text, output, is_said or run.journal.agent.ir.is_workflow)


def send_back(run: Run, advice: str, failure: str, cause: Exception | None = None) -> SentBack:
    if run.journal.output_retries >= run.agent.max_output_retries or run.journal.agent.ir.is_workflow:
        raise RunFailed("invalid_output", failure, cause)
    return SentBack(UserMessage((advice,)))
