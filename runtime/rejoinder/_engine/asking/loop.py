"""Lets a model ask for a run's steps: its reply, then that reply's calls, until it answers."""

import asyncio
from collections import deque
from typing import Any, Literal

from rejoinder_compiler.api import Offer
from rejoinder_compiler.values.api import Invalid, snapshot

from ..._journal.entries import Answered, Instructed, SentBack, failed
from ..._journal.journal import Call
from ...messages import AssistantMessage, UserMessage
from ...model import ModelRequest
from ..failures import RunFailed
from ..models import without_tool_choice
from ..run import Run, Step
from ..steps.calls import NOT_AVAILABLE, ToolStep
from ..steps.conversation import AvailabilityStep, InstructionsStep, OutputStep, answer, send_back
from ..steps.link import LinkStep
from ..steps.model import Mode, ModelStep

_CUT_SHORT = {
    "truncated": "The model's reply was cut off. Raise max_output_tokens, or ask for less.",
    "refused": "The model refused to answer.",
    "filtered": "The provider's content filter stopped the reply.",
}


async def converse(run: Run) -> Literal["completed", "paused"]:
    journal, agent = run.journal, run.journal.agent
    if journal.instructions is None:
        build = run.agent.build_instructions
        if getattr(build, "__func__", None) is agent.bases.agent.build_instructions:
            run.record(Instructed(run.agent.instructions))
        else:
            await run.step(InstructionsStep(run, build))
    offer = agent.offer(
        tuple([each.name for each in agent.ir.links if getattr(run.agent, each.name, None) is None])
    )
    mode: Mode | None = run.agent.__rejoinder_mode__(run, offer)
    scratch: dict[str, Any] = {}
    # Each pass reads what is due from the journal, so a run can go on from any entry.
    while journal.answer is None:
        last = journal.messages[-1]
        reply = last if last.role == "assistant" and journal.turn else None
        if reply and reply.stop in _CUT_SHORT:
            for call in journal.unanswered if reply.stop == "truncated" else ():
                run.record(failed(call, "truncated", "The reply was cut off, so this call did not run."))
            raise RunFailed(reply.stop, _CUT_SHORT[reply.stop])  # type: ignore[arg-type]
        if journal.unanswered:
            await _make_calls(run, offer, mode)
            if journal.unanswered:
                return "paused"
        elif reply and reply.stop != "continue":
            await _read_answer(run, reply)
        elif agent.answering_calls and (final := _final_call(run)):
            _answer_with(run, final)
        else:
            await _ask_model(run, offer, mode, scratch)
    return "completed"


async def _ask_model(run: Run, offer: Offer, mode: Mode | None, scratch: dict[str, Any]) -> None:
    journal, settings = run.journal, run.settings
    if conditional := journal.agent.conditional_tools:
        await run.step(
            availability := AvailabilityStep(run, *[tool.when for tool in conditional if tool.when])
        )
        offer = offer.narrowed(offer.names - availability.withheld)
    if journal.turn and "tool_choice" in settings:
        settings = without_tool_choice(settings)
    on_delta = None
    if run.events:
        holds_text = not all(each.hook.stream for each in run.hooks.get("output", ()))
        on_delta = await run.events.start_reply(journal, holds_text)
    request = ModelRequest(
        journal.instructions or "",
        journal.messages,
        offer,
        settings,
        journal.turn,
        on_delta,
        scratch,
        bool(run.saver),
    )
    await run.step(step := ModelStep(run, request, mode))
    if step.sent_offer is not offer:
        withheld = offer.names - step.sent_offer.names
        for call in journal.unanswered:
            if call.name in withheld:
                run.record(failed(call, "not_run", NOT_AVAILABLE))


async def _make_calls(run: Run, offer: Offer, mode: Mode | None) -> None:
    task = asyncio.current_task()
    assert task
    cancels, calls = task.cancelling(), run.journal.unanswered
    steps = deque(
        [step for call in calls if not call.finished_at and (step := _step_for(run, call, offer, mode))]
    )
    if len(steps) == 1:
        await run.step(steps[0])
    elif steps:
        async with asyncio.TaskGroup() as group:

            def start_the_rest() -> None:
                while steps:
                    group.create_task(run.step(steps.popleft()))

            # Tools need no tasks until one waits. A link does, or it would run far ahead of the others.
            once_one_waits = asyncio.get_running_loop().call_soon(start_the_rest)
            try:
                while steps and isinstance(steps[0], ToolStep) and task.cancelling() == cancels:
                    await run.step(steps.popleft())
            finally:
                once_one_waits.cancel()
            if task.cancelling() > cancels:
                raise asyncio.CancelledError
            start_the_rest()
    if task.cancelling() > cancels:  # a tool swallowed it
        raise asyncio.CancelledError
    run.check()


def _step_for(run: Run, call: Call, offer: Offer, mode: Mode | None) -> Step | None:
    if call.phase in ("needs_approval", "needs_result"):
        return None
    if call.target and call.target.tool:
        return ToolStep(run, call)
    if mode and (step := mode.step_for(call)):
        return step
    if not (call.child or (call.target and call.target.link and call.name in offer.names)):
        message = "There is no such tool."
        names = ", ".join(offer.names) or "none"
        run.record(failed(call, "unknown_tool", message, f"{message} The tools are: {names}."))
        return None
    if _is_handoff(call) and next(filter(_is_handoff, run.journal.unanswered)) is not call:
        run.record(failed(call, "not_run", "The conversation was handed to another agent first."))
        return None
    return LinkStep(run, call)


def _is_handoff(call: Call) -> bool:
    return bool(call.target and call.target.link and call.target.link.handoff)


def _final_call(run: Run) -> Call | None:
    """The first call of the last reply whose result is the run's answer."""
    journal = run.journal
    calls = (call for call in journal.calls.values() if not call.asker and call.turn == journal.turn - 1)
    done = (call for call in calls if call.phase == "done")
    return next((call for call in done if call.name in journal.agent.answering_calls), None)


def _answer_with(run: Run, call: Call) -> None:
    declared = run.journal.agent.ir.output
    given, output = (
        (call.child.agent.ir.output, call.child.output) if call.child else (call.tool.returns, call.output)
    )
    output = snapshot(output) if given.annotation == declared.annotation else declared.check(output)
    run.record(answer(run, output, is_said=True))
    if run.events:  # a linked agent has streamed its own text
        run.events.put_answer(run.journal, run.journal.answer or "", as_text=not call.child)


async def _read_answer(run: Run, reply: AssistantMessage) -> None:
    parser, output, text = run.journal.agent.output_parser, reply.text, ""
    if parser:
        try:
            output, text = parser.parse_answer(reply.decoded or reply.text)
        except Invalid as invalid:
            if reply.stop == "draft":
                return run.record(SentBack(UserMessage(("Now give that answer as JSON.",)), is_retry=False))
            advice = (
                f"That answer is invalid. {invalid.for_model}. Answer again, with only the corrected JSON."
            )
            return run.record(
                send_back(run, advice, f"The answer does not fit the output type. {invalid.public}")
            )
    elif not (reply.media or (output and not output.isspace())):
        return run.record(
            send_back(run, "That reply was empty. Give your answer.", "The model's reply was empty.")
        )
    if "output" in run.hooks:
        await run.step(OutputStep(run, output))
    else:
        run.record(answer(run, output) if parser else Answered())
        if run.events and parser:
            run.events.put_partial(run.journal, text)
