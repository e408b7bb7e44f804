from typing import assert_type

from ._team_types import TranslatorTranslateCall
from .team import Historian


def check(response: Historian.Response) -> None:
    assert_type(response.final_output, int)
    assert_type(response.tool_responses[0].page, int)
    assert_type(response.agent_responses[0].tool_responses[0], TranslatorTranslateCall)
