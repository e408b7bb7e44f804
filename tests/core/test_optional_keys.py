from typing import NotRequired

from typing_extensions import TypedDict

from rejoinder import BaseAgent, tool
from rejoinder.testing import call
from scripts import assert_round_trips, calling


class Row(TypedDict):
    id: int
    note: NotRequired[str]


def test_a_key_that_a_typed_dict_may_lack_is_not_required_in_the_schema():
    class Rows(BaseAgent):
        @tool
        def first(self) -> Row:
            return {"id": 1}

    outcome = Rows(model=calling(call("first"))).run_sync("go")
    assert outcome.tool_responses[0].output == {"id": 1}
    assert_round_trips(outcome)
