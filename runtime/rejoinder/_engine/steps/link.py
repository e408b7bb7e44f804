"""A linked run, as one step of its parent's."""

from collections.abc import Sequence
from contextlib import suppress

from ..._content import values
from ..._content.inputs import Opening, Validated, new_id, user_message
from ..._content.transcript import GO_ON, sendable, without_calls
from ..._journal.entries import Ended, Linked, close, closing_call, link_ended
from ..._journal.journal import Call, Entry, call_ids_in
from ..._telemetry.logs import log
from ..._types.outcomes import Failure
from ...messages import Message, UserMessage
from ..driving import drive, take_steps
from ..failures import RunFailed
from ..run import BoundHook, Run
from .calls import CallStep


class LinkStep(CallStep):
    def __init__(
        self, run: Run, call: Call, opening: Opening | None = None, history: Sequence[Message] = ()
    ) -> None:
        """Code gives the `opening`. For a model's call it is read from the arguments."""
        super().__init__(run, call)
        self.opening = opening
        self.history = history
        self.linked: Run | None = None

    async def begin(self) -> Linked | None:
        call = self.call
        if not (self.opening or self.linked or (call.child and call.child.is_prompted)):
            self.opening = self._read_arguments()
        self.run.call_ids |= call_ids_in(call.child.history if call.child else self.history)
        return None if call.child else Linked(call.id, new_id(), (*self.history,))

    def _read_arguments(self) -> Opening:
        journal, target = self.run.journal, self.call.target
        assert target and target.link
        agent, input = (
            journal.agent.target(target.link),
            target.arguments.as_input(values.parse(self.call)[0]),
        )
        opening = Opening(*user_message(agent, Validated(input)))
        if not target.link.handoff:
            return opening
        self.history = history = without_calls(journal.messages[:-1], journal.agent.private_calls)
        if isinstance(input, str) and (
            agent.ir.is_workflow or any(hook.kind == "input" for hook in agent.ir.hooks)
        ):
            # The user's latest words are its input, so that its guards see them.
            said = history.pop(_index_of_prompt(self.run, history))
            assert said.role == "user"
            self.history = sendable(history) if history else ()
            return Opening(UserMessage((*said.parts, *filter(None, [input]))))
        return opening if input else Opening(GO_ON if history[-1].role == "assistant" else None)

    async def perform(self, hooks: Sequence[BoundHook]) -> Entry | None:
        run, child = self.run, self.call.child
        assert child
        if self.linked:
            await take_steps(self.linked)
        elif child.status is None:  # a resume leaves it paused unless a decision reached it
            try:
                linked = Run(getattr(run.agent, self.call.name), child, run.ask, self.opening, parent=run)
            except Exception as error:
                log.exception("%s could not start", child.agent.ir.name)
                failure = Failure(kind="exception", message="The run could not start. The cause was logged.")
                close(child, Ended("failed", failure=failure, exception=error), run.add)
            else:
                await drive(linked)
        if child.failure and child.failure.kind in ("link_depth", "call_limit"):
            # Fail this run too. Otherwise it could call the link again, and hit the same limit.
            with suppress(RunFailed):
                run.stop(RunFailed(child.failure.kind, child.failure.message))
        return None if child.status == "paused" else link_ended(self.call, child)

    def fail(self, error: BaseException) -> Entry | None:
        if self.call.child:
            return closing_call(self.call, self.run.add)
        return super().fail(error)


def _index_of_prompt(run: Run, messages: Sequence[Message]) -> int:
    """What the user last said. A retry or an earlier handoff's note may have followed it."""
    prompts: list[Message | None] = []
    above: Run | None = run
    while above:
        prompts[:0] = [above.journal.prompt]
        above = above.parent
    said = [index for index, each in enumerate(messages) if each.role == "user" and each != GO_ON][::-1]
    found = [index for prompt in prompts for index in said if messages[index] == prompt]
    return [*found, *said, 0][0]
