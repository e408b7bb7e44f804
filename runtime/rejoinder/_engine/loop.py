"""The one loop. Plain, streamed, sync, linked and resumed runs all go through `Run.drive`."""

import asyncio
import dataclasses
import inspect
import logging
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json

from rejoinder_compiler.api import FrozenList
from rejoinder_compiler.values.api import Invalid

from .. import events
from .._declare.tools import Context
from .._types.frozen import fill
from .._types.usage import Spend
from ..messages import AssistantMessage, ToolCall, UserMessage
from ..model import Model, ModelError, ModelRequest, ModelSettings
from .calls import settle
from .inputs import Validated, new_id, user_message
from .limits import Budget
from .results import failed_call_of, record_of
from .state import Call, RunState

if TYPE_CHECKING:
    from .._declare.agent import BaseAgent
    from .stream import Channel

MAX_CALLS_IN_A_TURN = 4096
MAX_CALLS_IN_A_TREE = 50_000

log = logging.getLogger("rejoinder")

_CUT_SHORT = {
    "truncated": "The model's reply was cut off. Raise max_output_tokens, or ask for less.",
    "refused": "The model refused to answer.",
    "filtered": "The provider's content filter stopped the reply.",
}


class Run:
    def __init__(
        self,
        agent: "BaseAgent[Any, Any]",
        state: RunState,
        *,
        make_input: Callable[[Context], Any] | None = None,
        events: "Channel | None" = None,
        parent: "Run | None" = None,
    ) -> None:
        self.agent = agent
        self.state = state
        self.make_input = make_input
        self.events = events
        self.absent_links = tuple(
            link.name for link in state.agent.ir.links if getattr(agent, link.name, None) is None
        )
        self.offer = state.agent.offer(self.absent_links)
        self.link_path = FrozenList(state.link_path)
        self.model: Model = _resolve(agent.model) if agent.model or not parent else parent.model
        inherited = parent.settings if parent and not agent.model else {}
        self.settings: ModelSettings = {**inherited, **(agent.model_settings or {})}
        self.top: RunState = parent.top if parent else state
        self.call_ids: set[str] = parent.call_ids if parent else _call_ids(state)
        self.most_call_ids: int = parent.most_call_ids if parent else len(self.call_ids) + MAX_CALLS_IN_A_TREE
        self.links_left: int = (
            min(agent.max_link_depth, parent.links_left - 1) if parent else agent.max_link_depth
        )
        self.budgets: list[Budget] = [*(parent.budgets if parent else ()), *self._own_budgets()]
        self.scratch: dict[str, Any] = {}
        self.cancels = 0

    def _own_budgets(self) -> list[Budget]:
        tokens, cost = self.agent.token_limit, self.agent.cost_limit
        budgets = [Budget("token_limit", tokens)] if tokens is not None else []
        budgets += [Budget("cost_limit", cost)] if cost is not None else []
        for budget in budgets:
            for state in self.state.tree():
                for spend in state.spends:
                    budget.charge(spend)
        return budgets

    async def drive(self) -> None:
        """Go on until the run completes, pauses or fails. Only a cancellation is raised."""
        state, name = self.state, self.state.agent.ir.name
        task = asyncio.current_task()
        assert task
        self.cancels = task.cancelling()
        state.status = None
        started = perf_counter()
        self.emit(events.AgentStart, "agent_start", agent=name)
        deadline = asyncio.timeout(self.agent.timeout)
        try:
            async with deadline:
                await self._begin()
                while state.status is None:
                    await (
                        self._settle_calls(task) if state.answered < len(state.calls) else self._ask_model()
                    )
        except ModelError as error:
            log.error("%s could not reach its model: %s", name, error)
            state.exception = error
            state.fail(error.kind, error.message)
        except Exception as error:
            if deadline.expired():
                state.fail("timeout", f"The run passed its timeout of {self.agent.timeout:g} s.")
            else:
                log.exception("%s failed, in run %s", name, state.run_id)
                state.exception = error
                state.fail("exception", "The run failed with an internal error, which was logged.")
        except BaseException:
            state.stop("cancelled")
            raise
        finally:
            state.duration_ms += (perf_counter() - started) * 1000
            if self.events:
                for call in state.calls:
                    self.report(call)
                usage = state.usage()
                ending = {"status": state.status, "duration_ms": state.duration_ms, "usage": usage}
                self.emit(events.AgentEnd, "agent_end", agent=name, **ending)

    async def _begin(self) -> None:
        state = self.state
        if self.make_input:
            input = await _result_of(self.make_input(self.context()))
            state.input, message = user_message(state.agent, input)
            state.messages.append(message)
        if state.instructions is None:
            state.instructions = await _result_of(self.agent.build_instructions())

    async def _settle_calls(self, task: "asyncio.Task[Any]") -> None:
        state = self.state
        calls = state.open_calls
        if len(calls) == 1:
            await settle(self, calls[0])
        else:
            async with asyncio.TaskGroup() as group:
                for call in calls:
                    group.create_task(settle(self, call))
        if task.cancelling() > self.cancels:  # a tool swallowed it
            raise asyncio.CancelledError
        # Were this the linked run's failure alone, every level above it could dive again.
        failures = (call.child.failure for call in calls if call.child and call.child.failure)
        if runaway := next((each for each in failures if each.kind in ("link_depth", "call_limit")), None):
            state.fail(runaway.kind, runaway.message)
        elif all(call.is_settled for call in calls):
            state.answer_calls()
        else:
            state.status = "paused"

    async def _ask_model(self) -> None:
        state = self.state
        turn = len(state.spends)
        if self.links_left < 0:
            return state.fail("link_depth", "Linked agents nested deeper than max_link_depth.")
        if turn >= self.agent.max_turns:
            return state.fail(
                "turn_limit", f"The model gave no answer within max_turns ({self.agent.max_turns})."
            )
        for budget in self.budgets:
            if objection := budget.objection():
                return state.fail(budget.kind, objection)
        on_delta = await self.events.start_reply(self) if self.events else None
        request = ModelRequest(
            state.instructions or "", state.messages, self.offer, self.settings, turn, on_delta, self.scratch
        )
        started = perf_counter()
        reply = await self.model.complete(request)
        spend = Spend(reply.usage, reply.model, reply.provider)
        state.spends.append(spend)
        state.reply_ms.append((perf_counter() - started) * 1000)
        for budget in self.budgets:
            budget.charge(spend)
        if len(reply.calls) > min(MAX_CALLS_IN_A_TURN, self.most_call_ids - len(self.call_ids)):
            limits = (
                f"{MAX_CALLS_IN_A_TURN:,} calls in a turn, or {MAX_CALLS_IN_A_TREE:,} with all linked runs"
            )
            return state.fail("call_limit", f"The model passed the limit of {limits}.")
        self._open_calls(reply, turn)
        if reply.stop in _CUT_SHORT:
            for call in state.open_calls if reply.stop == "truncated" else ():
                call.fail("truncated", "The reply was cut off, so this call did not run.")
            state.fail(reply.stop, _CUT_SHORT[reply.stop])  # type: ignore[arg-type]
        elif not reply.calls and reply.stop != "continue":
            self._take_answer(reply)

    def _open_calls(self, reply: AssistantMessage, turn: int) -> None:
        calls = tuple(map(self._with_own_id, reply.calls))
        self.state.messages.append(reply if calls == reply.calls else dataclasses.replace(reply, calls=calls))
        for sent in calls:
            callee = self.state.agent.callees.get(sent.name)
            private = bool(callee and callee.tool and callee.tool.private)
            call = Call(
                sent.id, sent.name, turn, sent.arguments, sent.decoded or sent.arguments, callee, private
            )
            self.state.calls.append(call)

    def _with_own_id(self, call: ToolCall) -> ToolCall:
        if not call.id or call.id in self.call_ids:
            call = dataclasses.replace(call, id=f"call_{new_id()[:24]}")
        self.call_ids.add(call.id)
        return call

    def _take_answer(self, reply: AssistantMessage) -> None:
        state = self.state
        parser = state.agent.output_parser
        if parser is None:
            state.status, state.output, state.answer = "completed", reply.text, reply.text
            return
        try:
            state.output, text = parser.parse_answer(reply.decoded or reply.text)
        except Invalid as invalid:
            if reply.stop == "draft":
                return state.messages.append(UserMessage(("Now give that answer as JSON.",)))
            if state.output_retries >= self.agent.max_output_retries:
                return state.fail(
                    "invalid_output", f"The answer does not fit the output type. {invalid.public}"
                )
            state.output_retries += 1
            advice = (
                f"That answer is invalid. {invalid.for_model}. Answer again, with only the corrected JSON."
            )
            state.messages.append(UserMessage((advice,)))
        else:
            state.output, state.answer = state.agent.ir.output.publish(state.output)
            state.status = "completed"
            if self.events:
                self.emit_partial(text)

    def start_link(self, call: Call, arguments: Any) -> None:
        assert call.callee and call.callee.link
        state = self.state
        target = state.agent.target(call.callee.link)
        input, message = user_message(target, Validated(call.callee.arguments.as_input(arguments)))
        path = (*state.link_path, call.name)
        call.phase = "linked"
        call.child = RunState(target, new_id(), state.session_id, [message], link_path=path, input=input)

    async def follow_link(self, call: Call) -> None:
        child = call.child
        assert child
        if child.status is None:
            try:
                run = Run(getattr(self.agent, call.name), child, events=self.events, parent=self)
            except Exception as error:
                log.exception("%s could not start", child.agent.ir.name)
                child.exception = error
                child.fail("exception", "The run could not start. The cause was logged.")
            else:
                await run.drive()
        call.take_child_result()

    def context(self, call: Call | None = None) -> Context:
        state = self.state
        return Context(
            run_id=state.run_id,
            session_id=state.session_id,
            call_id=call.id if call else "",
            tool=call.name if call else "",
            link_path=state.link_path,
            _count_usage=state.usage,
            input=state.input,
            arguments=from_json(call.decoded) if call else {},
        )

    def emit(self, event: type[Any], kind: str, **fields: Any) -> None:
        if self.events:
            values = {"kind": kind, "run_id": self.state.run_id, "link_path": self.link_path, **fields}
            self.events.put(fill(event, values))

    def emit_partial(self, text: str) -> None:
        models = self.state.agent.models
        if self.state is self.top and models.partials and (output := models.partials.parse(text)) is not None:
            self.emit(models.partial_output, "partial_output", output=output)

    def report(self, call: Call) -> None:
        """Emit the event for a call's result, once."""
        if call.reported or not call.is_settled:
            return
        call.reported = True
        if not self.events or call.private or call.child:
            return
        if call.phase == "done":
            self.emit(
                self.top.agent.models.tool_call_end, "tool_call_end", call=record_of(self.state.agent, call)
            )
        else:
            self.emit(events.ToolCallFailed, "tool_call_failed", call=failed_call_of(self.state.agent, call))


def _resolve(model: "str | Model | None") -> Model:
    if model is None:
        raise ValueError('the agent has no model: pass `model="provider:name"`, or set `model` on its class')
    if not isinstance(model, str):
        return model
    from ..providers import resolve

    return resolve(model)


def _call_ids(top: RunState) -> set[str]:
    replies = (message for state in top.tree() for message in state.messages if message.role == "assistant")
    return {call.id for reply in replies for call in reply.calls}


async def _result_of(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
