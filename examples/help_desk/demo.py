"""Makes the page's requests from Python, with no Node: python examples/help_desk/demo.py"""

from contextlib import chdir
from tempfile import TemporaryDirectory
from typing import Any

from fastapi.testclient import TestClient

QUESTION = "I would like a refund for order 7."
ANSWER = "It arrived cracked"


def converse(client: TestClient) -> None:
    def post(path: str, role: str, **body: Any) -> Any:
        return client.post(f"/api{path}", json=body, headers={"x-role": role}).raise_for_status().json()

    print(f"Customer: {QUESTION}")
    outcome = post("/runs", "customer", input=QUESTION)
    while outcome["status"] == "paused":
        call = outcome["pending"][0]
        if call["tool"] == "ask_customer":
            print(f"Help desk: {call['question']}\nCustomer: {ANSWER}")
            role, decision = "customer", {"decision": "resolve", "value": ANSWER}
        else:
            print(f"The manager approves ${call['amount']} for order {call['order_id']}.")
            role, decision = "manager", {"decision": "approve", "shown": call}
        decisions = [{"call_id": call["call_id"], **decision}]
        outcome = post(f"/runs/{outcome['run_id']}/resume", role, decisions=decisions)
    print(f"Help desk: {outcome['final_output']}")


if __name__ == "__main__":
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
        from app import app  # here, so that its store is in the temporary folder

        with TestClient(app) as client:
            converse(client)
