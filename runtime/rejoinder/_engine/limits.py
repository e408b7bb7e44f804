"""Token and cost limits. A run's limit covers every run linked below it."""

from dataclasses import dataclass
from typing import Literal

from .._types.usage import Spend


@dataclass(slots=True)
class Budget:
    kind: Literal["token_limit", "cost_limit"]
    limit: float
    spent: float | None = 0

    def charge(self, spend: Spend) -> None:
        amount = spend.total_tokens if self.kind == "token_limit" else spend.cost_usd
        self.spent = None if amount is None or self.spent is None else self.spent + amount

    def objection(self) -> str | None:
        """Why the model may not be called again, if it may not."""
        if self.spent is None:
            missing = "reports no usage" if self.kind == "token_limit" else "has no known price"
            return (
                f"The model {missing}, so {self.kind} cannot be kept. Remove the limit or change the model."
            )
        return f"The run reached its {self.kind} of {self.limit:g}." if self.spent >= self.limit else None
