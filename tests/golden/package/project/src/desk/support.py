from __future__ import annotations

from typing import Generic, TypeVar

from rejoinder import BaseAgent, tool

from .billing import Billing, Verdict

Answer = TypeVar("Answer")


class Quiet(BaseAgent):
    model = "openai:gpt-5"


class Support(Quiet):
    billing: Billing
    colleague: Support | None = None

    @tool
    def lookup(self, number: int) -> list[str]:
        return []

    @tool(name="notes.add")
    def note(self, text: str, output: bool) -> None: ...

    @tool(private=True)
    def audit(self, who: str) -> float:
        return 0


class Searching(BaseAgent):
    @tool
    def search(self, query: str) -> bytes:
        return b""


class Senior(Support, Searching):
    @tool
    def escalate(self, level: int) -> str:
        return ""


class Asking(BaseAgent[Answer], Generic[Answer]):
    @tool
    def draft(self, answer: Answer) -> Answer:
        return answer


class Judge(Asking[Verdict]):
    pass


class Free(BaseAgent):
    output_schema = {"type": "object"}  # noqa: RUF012
