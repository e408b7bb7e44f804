from decimal import Decimal
from typing import Any, Literal, assert_never, assert_type
from uuid import UUID

from ._billing_types import BillingResponse, LedgerBalanceCall
from ._support_types import (
    SeniorResponse,
    SupportEvent,
    SupportLookupCall,
    SupportOutcome,
    SupportResponse,
)
from .billing import Billing, Claim, Ledger, Verdict
from .support import Free, Judge, Senior, Support


async def records(agent: Support) -> Support.Response:
    response = assert_type(await agent("hello"), SupportResponse)
    assert_type(response.final_output, str)
    for call in response.tool_responses:
        if call.tool == "lookup":
            assert_type(call.number, int)
            assert_type(call.output, list[str])
        elif call.tool == "notes.add":
            assert_type(call.output_, bool)
        else:
            assert_never(call)
    for linked in response.agent_responses:
        assert_type(linked.call_id, str)
        if linked.link == "billing":
            assert_type(linked.final_output, Verdict)
            deepest = linked.agent_responses[0].calls("balance")[0]
            assert_type(deepest, LedgerBalanceCall)
            assert_type(deepest.at_year, int)
        elif linked.link == "colleague":
            assert_type(linked.calls("lookup")[0], SupportLookupCall)
        else:
            assert_never(linked)
    assert_type(response.calls("audit")[0].who, str)
    assert_type(response.calls(Support.lookup)[0].output, list[str])
    match response.tool_responses[0]:
        case SupportLookupCall(number=number):
            assert_type(number, int)
        case other:
            assert_type(other.text, str)
    return response


async def outcomes(agent: Support, text: str) -> None:
    outcome = assert_type(Support.restore(text), SupportOutcome)
    assert_type(agent.run_sync(text, outcome), SupportOutcome)
    if outcome.status == "completed":
        assert_type(outcome.final_output, str)
    elif outcome.status == "paused":
        for waiting in outcome.pending:
            if waiting.tool_ref == "Billing.refund":
                assert_type(waiting.amount, Decimal)
                assert_type(await agent.resume(outcome, waiting.approve()), SupportOutcome)
            elif waiting.tool_ref == "Ledger.sign":
                assert_type(waiting.waiting_for, Literal["result"])
                assert_type(agent.resume_sync(outcome, [waiting.resolve(True)]), SupportOutcome)
            else:
                assert_never(waiting)
        async with agent.stream_resume(outcome, []) as run:
            assert_type(run.outcome, SupportOutcome)
    elif outcome.status == "failed":
        assert_type(outcome.failure.message, str)
    elif outcome.status == "cancelled":
        for cut in outcome.unfinished_agents:
            if cut.link == "billing" and cut.outcome.status == "paused":
                assert_type(cut.outcome.tool_responses[0].order_id, UUID)
    else:
        assert_never(outcome)


async def events(billing: Billing, claim: Claim, agent: Support) -> None:
    async with agent.stream("hello") as outer:
        assert_type(await anext(outer), SupportEvent)
    async with billing.stream(claim) as run:
        async for event in run:
            if event.kind == "text_delta" or event.kind == "thinking_delta":
                assert_type(event.text, str)
            elif event.kind == "tool_call_start":
                if event.call.tool_ref == "Ledger.balance":
                    assert_type(event.call.account, str)
            elif event.kind == "tool_call_end":
                if event.call.tool_ref == "Billing.refund":
                    assert_type(event.call.output, int)
            elif event.kind == "partial_output":
                assert_type(event.output.reasons, list[str] | None)
            elif event.kind == "tool_call_failed":
                assert_type(event.call.message, str)
            elif event.kind == "agent_start" or event.kind == "agent_end":
                assert_type(event.agent, str)
            else:
                assert_never(event)
    response = assert_type(await billing(claim), BillingResponse)
    assert_type(response.calls(Billing.refund)[0].output, int)


async def subclasses(earlier: Senior.Response) -> Senior.Response:
    assert_type(earlier, SeniorResponse)
    response = await Senior(billing=Billing(ledger=Ledger()))("hello")
    for call in response.tool_responses:
        if call.tool == "search":
            assert_type(call.output, bytes)
    assert_type(response.calls("escalate")[0].level, int)
    judged = await Judge()("hello")
    assert_type(judged.tool_responses[0].answer, Verdict)
    assert judged.agent_responses == []
    assert_type((await Free()("hello")).final_output, dict[str, Any])
    return response


async def mistakes(agent: Support, billing: Billing, paused: Support.Paused) -> None:
    response = await agent("hello")
    print(response.calls("lookup")[0].numbr)  # mistake: a misspelt field
    print(response.calls("lookup")[0].text)  # mistake: another tool's field
    print(response.tool_responses[0].number)  # mistake: not narrowed
    print(response.calls("lokup"))  # mistake: a misspelt tool
    print(Support())  # mistake: a missing link
    print((await agent.run("hello")).final_output)  # mistake: it may be paused
    print((await Judge()("hello")).agent_responses[0])  # mistake: it has no links
    await billing(3)  # mistake: the wrong input
    for waiting in paused.pending:
        if waiting.tool_ref == "Ledger.sign":
            waiting.resolve("yes")  # mistake: the wrong result
