"""One file that holds an agent, its records' classes and its web app."""

from typing import assert_type

from _app_types import ClerkCountCall, ClerkOutcome, ClerkPartialStock, ClerkResponse
from fastapi import FastAPI
from pydantic import BaseModel

from rejoinder import BaseAgent, tool
from rejoinder.testing import ScriptedModel, call


class Stock(BaseModel):
    left: int


class Clerk(BaseAgent[Stock]):
    @tool
    def count(self, shelf: str) -> int:
        return 3


app = FastAPI()
clerk = Clerk(model=ScriptedModel([[call("count", shelf="a")], Stock(left=3)]))


@app.post("/ask")
async def ask(question: str) -> Clerk.Response:
    return await clerk(question)


@app.post("/run")
async def run(question: str) -> ClerkOutcome:
    return await clerk.run(question)


if __name__ == "__main__":
    outcome = clerk.run_sync("How many?")
    assert isinstance(outcome, ClerkResponse)
    assert type(outcome.tool_responses[0]) is ClerkCountCall
    assert_type(outcome.tool_responses[0].shelf, str)
    assert ClerkResponse.model_validate_json(outcome.model_dump_json()) == outcome
    assert ClerkPartialStock.model_validate({}).left is None
    assert {"ClerkCountCall", "ClerkPaused"} <= {*app.openapi()["components"]["schemas"]}
    print("ok")
