"""One run's tool mode. It keeps nothing: what was found, and what was withheld, is read from the journal."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace
from time import perf_counter
from weakref import WeakKeyDictionary

from rejoinder_compiler.api import RUN_CODE, SEARCH_TOOLS, CompiledAgent, Found, Offer, text_argument
from rejoinder_compiler.values.api import Invalid

from .._engine.failures import RunFailed
from .._engine.run import BoundHook, Run, Step
from .._engine.steps.calls import NOT_AVAILABLE, CallStep
from .._engine.steps.conversation import AvailabilityStep
from .._journal.entries import BuiltInSucceeded, Replied, elapsed_ms, failed
from .._journal.journal import Call, Entry
from ..messages import AssistantMessage, Message
from ..model import ModelRequest
from .offers import code_offer, search_offer
from .ranking import Index
from .scripts import Script

MAX_TEXT_CHARS = 200_000

_ARGUMENTS = {SEARCH_TOOLS: text_argument("query"), RUN_CODE: text_argument("code")}
_indexes: WeakKeyDictionary[CompiledAgent, Index] = WeakKeyDictionary()


def offer_in(
    mode: str, agent: CompiledAgent, offer: Offer, always: Iterable[str] = (), found: Sequence[str] = ()
) -> Offer:
    """What a model is sent for `offer`. The tools in `always` are sent as they are."""
    direct = frozenset({*always, *agent.answering_calls})
    if mode == "search":
        return search_offer(offer, direct, found)
    return code_offer(agent, offer, direct) if mode == "code" else offer


class ToolMode:
    def __init__(self, name: str, run: Run, offer: Offer) -> None:
        """`offer` has every tool and link that this run's model could call."""
        self.name = name
        self.run = run
        self.offer = offer
        self.one_script = asyncio.Lock()
        """A reply's scripts run in its order, since one may need the effects of another."""
        own = {"search": {SEARCH_TOOLS}, "code": {SEARCH_TOOLS, RUN_CODE}}.get(name, set())
        self._own_tools = own - run.journal.agent.call_targets.keys()

    def to_send(self, request: ModelRequest) -> ModelRequest:
        journal = self.run.journal
        found = _found_in(journal.messages)
        # Where tools are loaded by a search's result, those whose result a hook cut out need declaring.
        always = {*found}.difference(_found_in(request.messages))
        if (chosen := self.run.settings.get("tool_choice")) in request.offer.names:
            always.add(chosen)
        if (chosen := request.settings.get("tool_choice")) in request.offer.names:
            always.add(chosen)
        return replace(request, offer=offer_in(self.name, journal.agent, request.offer, always, found))

    def replied(self, reply: AssistantMessage, shown: Offer, kept: Offer) -> Replied:
        private = tuple(call.id for call in reply.calls if call.name in self._own_tools)
        is_narrowed = private and len(kept.tools) < len(shown.tools)
        withheld = tuple(name for name in self.offer.names if name not in kept.names) if is_narrowed else ()
        return Replied(reply, private, withheld=withheld)

    def step_for(self, call: Call) -> Step | None:
        if call.target or not call.private or call.name not in _ARGUMENTS:
            return None
        return (_SearchStep if call.name == SEARCH_TOOLS else _ScriptStep)(self, call)


def _found_in(messages: Iterable[Message]) -> list[str]:
    results = (each.content for each in messages if each.role == "tool" and each.name == SEARCH_TOOLS)
    return [*dict.fromkeys(name for result in results for name in Found.read(result).added)]


class _BuiltInStep(CallStep):
    is_private = True

    def __init__(self, mode: ToolMode, call: Call) -> None:
        super().__init__(mode.run, call)
        self.mode = mode
        self.tools = mode.offer.names - {*mode.run.journal.withheld}

    async def begin(self) -> Entry | None:
        call, arguments = self.call, _ARGUMENTS[self.call.name]
        self.is_ready = False
        if not self.tools:
            return failed(call, "not_run", NOT_AVAILABLE)
        try:
            if len(call.decoded) > MAX_TEXT_CHARS:
                raise Invalid(f"$: longer than the limit of {MAX_TEXT_CHARS:,} characters")
            (self.text,) = arguments.parser.parse(call.decoded)[0].values()
        except Invalid as invalid:
            advice = f"The one parameter is `{arguments.parameters[0].name}`."
            return failed(call, "invalid_arguments", f"Nothing ran. {invalid.public}. {advice}")
        self.is_ready = True
        return None


class _SearchStep(_BuiltInStep):
    async def perform(self, hooks: Sequence[BoundHook]) -> Entry:
        run, agent, started = self.run, self.run.journal.agent, perf_counter()
        if conditions := [tool.when for tool in agent.conditional_tools if tool.when]:
            await run.step(availability := AvailabilityStep(run, *conditions))
            self.tools -= availability.withheld
        if agent not in _indexes:
            _indexes[agent] = Index(agent.offer().tools)
        names = _indexes[agent].search(self.text, self.tools - agent.answering_calls)
        if not names:
            result = "No tool matches. Try other words, or a tool's name."
        elif self.mode.name == "code":
            result = agent.script_stubs.source(agent.script_stubs.functions[name].name for name in names)
        else:
            searches = (each for each in run.journal.unanswered if each.name == SEARCH_TOOLS)
            known = {*_found_in(run.journal.messages)}.union(
                *(Found.read(each.result).added for each in searches)
            )
            added = [name for name in names if name not in known]
            result = Found(added, [name for name in names if name in known]).text()
        return BuiltInSucceeded(self.call.id, result, elapsed_ms(started))


class _ScriptStep(_BuiltInStep):
    async def perform(self, hooks: Sequence[BoundHook]) -> Entry | None:
        try:
            async with self.mode.one_script:
                self.run.check()
                return await Script(self.run, self.call, self.tools).result_of(self.text)
        except RunFailed as failure:
            self.run.stop(failure)
