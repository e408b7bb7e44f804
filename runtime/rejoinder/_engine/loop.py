"""Lets a model ask for a run's steps: its reply, then that reply's calls, until it answers."""

import asyncio
from typing import Any, Literal

from rejoinder_compiler.api import Offer
from rejoinder_compiler.values.api import Invalid

from ..messages import AssistantMessage, UserMessage
from ..model import ModelRequest
from .entries import Answered, Instructed, SentBack, failed
from .journal import Call
from .limits import RunFailed
from .run import Run, Step
from .steps.calls import LinkStep, ToolStep
from .steps.model import InputStep, InstructionsStep, ModelStep

_CUT_SHORT = {
    "truncated": "The model's reply was cut off. Raise max_output_tokens, or ask for less.",
    "refused": "The model refused to answer.",
    "filtered": "The provider's content filter stopped the reply.",
}


async def converse(run: Run) -> Literal["completed", "paused"]:
    journal, agent = run.journal, run.journal.agent
    if run.make_input:
        await run.step(InputStep(run))
    if journal.instructions is None:
        if getattr(run.agent.build_instructions, "__func__", None) is agent.bases.agent.build_instructions:
            run.record(Instructed(run.agent.instructions))
        else:
            await run.step(InstructionsStep(run))
    absent = tuple([link.name for link in agent.ir.links if getattr(run.agent, link.name, None) is None])
    offer, instructions = agent.offer(absent), journal.instructions or ""
    scratch: dict[str, Any] = {}
    # Each pass reads what is due from the journal, so a run can go on from any entry.
    while journal.answer is None:
        last = journal.messages[-1]
        reply = last if last.role == "assistant" and journal.turn else None
        if reply and reply.stop in _CUT_SHORT:
            for call in [*journal.unfinished.values()] if reply.stop == "truncated" else ():
                run.record(failed(call, "truncated", "The reply was cut off, so this call did not run."))
            raise RunFailed(reply.stop, _CUT_SHORT[reply.stop])  # type: ignore[arg-type]
        if journal.unfinished:
            await _make_calls(run, offer, absent)
            if journal.unfinished:
                return "paused"
        elif reply and reply.stop != "continue":
            run.record(_read_answer(run, reply))
        else:
            on_delta = await run.events.start_reply(journal) if run.events else None
            request = ModelRequest(
                instructions,
                journal.messages,
                offer,
                run.settings,
                journal.turn,
                on_delta,
                scratch,
                bool(run.saver),
            )
            await run.step(ModelStep(run, request))
    return "completed"


async def _make_calls(run: Run, offer: Offer, absent: tuple[str, ...]) -> None:
    task = asyncio.current_task()
    assert task
    cancels = task.cancelling()
    calls = [*run.journal.unfinished.values()]
    steps = [step for call in calls if (step := _step_for(run, call, offer, absent))]
    if len(steps) == 1:
        await run.step(steps[0])
    else:
        async with asyncio.TaskGroup() as group:
            for step in steps:
                group.create_task(run.step(step))
    if task.cancelling() > cancels:  # a tool swallowed it
        raise asyncio.CancelledError
    for call in calls:
        if call.child and (failure := call.child.failure) and failure.kind in ("link_depth", "call_limit"):
            # Fail this run too. Otherwise its model could call the link again, and hit the same limit.
            raise RunFailed(failure.kind, failure.message)


def _step_for(run: Run, call: Call, offer: Offer, absent: tuple[str, ...]) -> Step | None:
    if call.phase in ("needs_approval", "needs_result"):
        return None
    if call.target and (call.child or call.name not in absent):
        return LinkStep(run, call) if call.target.link else ToolStep(run, call)
    names = ", ".join(tool.name for tool in offer.tools) or "none"
    message = "There is no such tool."
    run.record(failed(call, "unknown_tool", message, f"{message} The tools are: {names}."))
    return None


def _read_answer(run: Run, reply: AssistantMessage) -> Answered | SentBack:
    agent = run.journal.agent
    if agent.output_parser is None:
        if reply.media or (reply.text and not reply.text.isspace()):
            return Answered()
        return _send_back(run, "That reply was empty. Give your answer.", "The model's reply was empty.")
    try:
        output, text = agent.output_parser.parse_answer(reply.decoded or reply.text)
    except Invalid as invalid:
        if reply.stop == "draft":
            return SentBack(UserMessage(("Now give that answer as JSON.",)), is_retry=False)
        advice = f"That answer is invalid. {invalid.for_model}. Answer again, with only the corrected JSON."
        return _send_back(run, advice, f"The answer does not fit the output type. {invalid.public}")
    output, answer = agent.ir.output.publish(output)
    if run.events:
        run.events.put_partial(run.journal, text)
    return Answered(answer, output)


def _send_back(run: Run, advice: str, failure: str) -> SentBack:
    if run.journal.output_retries >= run.agent.max_output_retries:
        raise RunFailed("invalid_output", failure)
    return SentBack(UserMessage((advice,)))
