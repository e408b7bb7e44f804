"""Runs the support agent and draws its response: python examples/support/demo.py [--model PROVIDER:NAME]"""

import argparse
import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

import rich
from agents import Billing, Support, Verdict
from shop import SAMPLE_ORDER, Shop

from rejoinder.testing import ScriptedModel, call

QUESTION = f"My kettle arrived cracked. Can I have my money back? The order is {SAMPLE_ORDER}."


def scripted(shop: Shop) -> Support:
    support = ScriptedModel(
        [
            [call("lookup_order", order_id=SAMPLE_ORDER)],
            [call("billing", prompt=f"Order {SAMPLE_ORDER} (49.90) arrived cracked.")],
            "Sorry about the kettle. We have refunded 49.90.",
        ]
    )
    billing = ScriptedModel(
        [
            [call("past_refunds", order_id=SAMPLE_ORDER)],
            [call("refund", order_id=SAMPLE_ORDER, amount="49.90")],
            Verdict(refunded=True, reason="Damaged in transit."),
        ]
    )
    return Support(model=support, shop=shop, billing=Billing(model=billing, shop=shop))


async def main(model: str | None, shop: Shop) -> None:
    if model:
        agent = Support(model=model, shop=shop, billing=Billing(shop=shop))
    else:
        print("Offline, on a scripted model. For a real one: make demo MODEL=PROVIDER:NAME")
        agent = scripted(shop)
    print(f"\nCustomer: {QUESTION}\n")
    outcome = await agent.run(QUESTION)
    while outcome.status == "paused":
        for waiting in outcome.pending:
            print(f"Paused on {waiting.tool_ref} with {waiting.arguments}. The demo approves it.\n")
        outcome = await agent.resume(outcome, [waiting.approve() for waiting in outcome.pending])
    rich.print(outcome)
    if outcome.status != "completed":
        raise SystemExit(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", help="PROVIDER:NAME, such as anthropic:claude-sonnet-5-6")
    with TemporaryDirectory() as folder:
        asyncio.run(main(parser.parse_args().model, Shop(Path(folder, "shop.db"))))
