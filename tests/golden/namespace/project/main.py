from typing import assert_type

from acme.billing.agents import Cashier


def show(response: Cashier.Response) -> None:
    assert_type(response.agent_responses[0].tool_responses[0].name, str)
