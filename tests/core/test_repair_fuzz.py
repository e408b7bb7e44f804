"""Whatever a model writes is either a valid record or answer, or goes back to it as invalid."""

import json
from decimal import Decimal
from typing import Any

from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from rejoinder import BaseAgent, tool
from rejoinder.testing import ScriptedModel
from scripts import assert_round_trips, calling, raw


class Line(BaseModel):
    price: Decimal = Decimal(1)
    ids: list[int] = []
    line: "Line | list[Line] | None" = None


class Shop(BaseAgent):
    @tool
    async def take(
        self,
        line: Line | None = None,
        ids: list[int] | None = None,
        map: dict[str, Line] | None = None,
        any: Any = 0,
    ) -> int:
        return 1

    @tool
    async def guard(self, line: SecretStr, price: float = 0) -> int:
        return 1


class Judge(BaseAgent[Line | list[Decimal]]):
    max_output_retries = 0


KEYS = st.sampled_from(["line", "ids", "map", "any", "price", "Line", "list[Line]", "[key]"])
SCALARS = st.sampled_from([None, None, 1, 1.5, True, "", "1", "[", "null", float("nan"), 10**400, "\ud800"])
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3) | inner.map(json.dumps)
    ),
    max_leaves=8,
)
NOISE = st.sampled_from(
    ['"', "\\", "}", "[", ",", "```", "```json\n", "1e999", "0.12345678901234567890123", "\x00"]
)


@st.composite
def texts(draw):
    text = json.dumps(draw(st.dictionaries(KEYS, VALUES, max_size=3) | VALUES))
    for _ in range(draw(st.sampled_from([0, 0, 0, 1, 2]))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(NOISE) + text[start + draw(st.integers(0, 4)) :]
    return text


@settings(max_examples=400)
@given(texts())
@example('{"any": NaN}')
@example('{"any": [1e999]}')
@example('{"line": "x", "price": 1e999}')
@example('{"line": {"price": 1e999}}')
def test_arguments(text):
    response = Shop(model=calling(raw("take", text), raw("guard", text))).run_sync("go")
    assert {failed.kind for failed in response.failed_calls} <= {"invalid_arguments"}
    assert len(response.failed_calls) + len(response.tool_responses) == 2
    assert Shop.restore(response.checkpoint()) == response
    if not response.calls("guard"):
        assert_round_trips(response)


@settings(max_examples=400)
@given(texts())
def test_answers(text):
    outcome = Judge(model=ScriptedModel([text])).run_sync("go")
    assert outcome.status == "completed" or outcome.failure.kind == "invalid_output"
    assert_round_trips(outcome)
