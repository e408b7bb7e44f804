"""Runs each pattern offline: python examples/patterns/demo.py"""

import asyncio

import cart
import checked_sql
import guardrails
import long_chat
import research
import triage
import writer_and_judge

if __name__ == "__main__":
    for pattern in (triage, writer_and_judge, research, guardrails, cart, checked_sql, long_chat):
        print(f"\n# {pattern.__doc__}")
        asyncio.run(pattern.main())
