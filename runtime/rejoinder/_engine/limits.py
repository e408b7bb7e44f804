"""What a run may use. Its limits cover every run below it, linked or started by its own code."""

import asyncio
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any, Literal

from .._journal.journal import Journal
from .._types.usage import ModelCall
from ..messages import Message
from ..model import ModelRequest
from .failures import RunFailed

MAX_CALLS_IN_A_TURN = 4096
MAX_CALLS_IN_A_TREE = 50_000
LIMITS_OF_A_TREE = ("token_limit", "cost_limit", "link_depth", "call_limit")

_GUESSED_REPLY_TOKENS = 1000
_MOST_CALLS_TO_AN_UNTRIED_MODEL = 16


class Budget:
    """A token or cost limit.

    What a call uses is known only afterwards, so each reserves an estimate, and waits while those under
    way might use up the rest. Runs on other threads share it, when a sync tool starts them.
    """

    def __init__(self, kind: Literal["token_limit", "cost_limit"], limit: float) -> None:
        self.kind = kind
        self.limit = limit
        self._spent: float | None = 0
        self._largest = 0.0
        self._per_token: dict[int, float] = {}
        self._reserved: dict[int, float] = {}
        self._lock = threading.Lock()
        self._queues: dict[asyncio.AbstractEventLoop, asyncio.Lock] = {}
        self._released: Future[None] | None = None

    async def reserve(self, model: object, request: ModelRequest, may_wait: bool) -> None:
        tokens = _GUESSED_REPLY_TOKENS + (len(request.instructions) + sum(map(_size, request.messages))) / 4
        async with self._queues.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            while True:
                with self._lock:
                    left, estimate = self._left(), self._estimate(model, tokens)
                    if not (may_wait and self._reserved) or sum(self._reserved.values()) + estimate <= left:
                        self._reserved[id(request)] = estimate
                        return
                    if not (released := self._released):
                        released = self._released = Future()
                        released.set_running_or_notify_cancel()  # so that no waiter can cancel it
                await asyncio.wrap_future(released)

    def release(self, request: ModelRequest) -> None:
        with self._lock:
            self._reserved.pop(id(request), None)
            released, self._released = self._released, None
        if released:
            released.set_result(None)

    def charge(self, call: ModelCall, model: object = None) -> None:
        amount = call.total_tokens if self.kind == "token_limit" else call.cost()
        with self._lock:
            if amount is None or self._spent is None:
                self._spent = None
            else:
                self._spent += amount
                self._largest = max(self._largest, amount)
                self._per_token[id(model)] = amount / (call.total_tokens or 1)

    def _left(self) -> float:
        if self._spent is None:
            missing = "reports no usage" if self.kind == "token_limit" else "has no known price"
            advice = "Remove the limit or change the model."
            raise RunFailed(self.kind, f"The model {missing}, so {self.kind} cannot be kept. {advice}")
        if self._spent >= self.limit:
            raise RunFailed(self.kind, f"The run reached its {self.kind} of {self.limit:g}.")
        return self.limit - self._spent

    def _estimate(self, model: object, tokens: float) -> float:
        if id(model) in self._per_token:
            return max(self._largest, tokens * self._per_token[id(model)])
        guess = tokens if self.kind == "token_limit" else 0
        return max(self._largest, guess, self.limit / _MOST_CALLS_TO_AN_UNTRIED_MODEL)


def _size(message: Message) -> int:
    if message.role == "assistant":
        return len(message.text) + sum(len(call.arguments) for call in message.calls)
    parts = message.parts if message.role == "user" else (message.content,)
    return sum(len(part) for part in parts if isinstance(part, str))


class Limits:
    def __init__(
        self, agent: Any, journal: Journal, parent: "Limits | None", budgets: Iterable[Budget] = ()
    ) -> None:
        """A linked run has a `parent`. A run that other code started has only that code's `budgets`."""
        self._agent = agent
        self._journal = journal
        self.budgets: list[Budget] = [*(parent.budgets if parent else budgets)]
        if agent.token_limit is not None:
            self._add(Budget("token_limit", agent.token_limit))
        if agent.cost_limit is not None:
            self._add(Budget("cost_limit", agent.cost_limit))
        self._links_left: int = agent.max_link_depth
        self._top: Limits | None = None
        self._calls_left = MAX_CALLS_IN_A_TREE
        if parent:
            self._links_left = min(self._links_left, parent._links_left - 1)
            self._top = parent._top or parent

    def _add(self, budget: Budget) -> None:
        self.budgets.append(budget)
        for journal in self._journal.tree():
            for call in journal.model_calls:
                budget.charge(call)

    def check_depth(self) -> None:
        if self._links_left < 0:
            raise RunFailed("link_depth", "Linked agents nested deeper than max_link_depth.")

    def check_turn(self) -> None:
        if self._journal.turn >= self._agent.max_turns:
            message = f"The model gave no answer within max_turns ({self._agent.max_turns})."
            raise RunFailed("turn_limit", message)

    def count_calls(self, count: int) -> None:
        top = self._top or self
        if count > min(MAX_CALLS_IN_A_TURN, top._calls_left):
            most = f"{MAX_CALLS_IN_A_TURN:,} calls in a turn, or {MAX_CALLS_IN_A_TREE:,} with all linked runs"
            raise RunFailed("call_limit", f"The model passed the limit of {most}.")
        top._calls_left -= count
