"""Agents on a real model. It is tiny, so these test the wire and the loop, not the answers."""

import importlib
from pathlib import Path

import pytest
from pydantic import BaseModel

from rejoinder import BaseAgent, tool
from rejoinder.providers import Anthropic, OpenAIChat, OpenAIResponses


class Reading(BaseModel):
    celsius: int
    sky: str


class Report(BaseModel):
    city: str
    celsius: int


class Weather:
    instructions = "You are a helpful assistant."
    model_settings = {"temperature": 0, "max_output_tokens": 120}
    max_turns = 4

    @tool
    def get_weather(self, city: str) -> Reading:
        """Get the weather in a city."""
        return Reading(celsius=18, sky="sunny")


class Forecaster(Weather, BaseAgent):
    pass


class Reporter(Weather, BaseAgent[Report]):
    pass


QUESTION = "What is the weather in Paris?"


def check_the_call(response):
    (record,) = response.tool_responses
    assert (record.tool, record.city, record.output) == (
        "get_weather",
        "Paris",
        Reading(celsius=18, sky="sunny"),
    )
    assert response.usage.input_tokens > response.usage.output_tokens > 0


@pytest.mark.parametrize("codec", [OpenAIChat, OpenAIResponses, Anthropic])
async def test_an_agent_calls_a_tool(local_model, codec):
    response = await Forecaster(model=codec("local", base_url=local_model))(QUESTION)
    assert isinstance(response, Forecaster.Response)
    check_the_call(response)
    assert "18" in response.final_output


@pytest.mark.parametrize("provider", ["llamacpp", "openai", "anthropic"])
async def test_a_streamed_agent_calls_a_tool(local_model, monkeypatch, provider):
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", local_model)
    async with Forecaster(model=f"{provider}:local").stream(QUESTION) as run:
        pieces = [event.text async for event in run if event.kind == "text_delta"]
    check_the_call(run.outcome)
    assert len(pieces) > 1
    assert "".join(pieces) == run.outcome.final_output


async def test_the_adapter_for_pydantic_ai_calls_a_tool(local_model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", local_model)
    monkeypatch.setenv("OPENAI_API_KEY", "local")
    response = await Forecaster(model="pydantic-ai:openai-chat:local")(QUESTION)
    check_the_call(response)
    assert "18" in response.final_output


async def test_an_agent_with_a_structured_output_still_calls_its_tool(local_model):
    response = await Reporter(model=OpenAIChat("local", base_url=local_model))(QUESTION)
    check_the_call(response)
    assert response.final_output == Report(city="Paris", celsius=18)


async def test_the_research_workflow(local_model, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples" / "patterns")
    example = importlib.import_module("research")
    research = example.Research(
        model=OpenAIChat("local", base_url=local_model),
        model_settings={"temperature": 0, "max_output_tokens": 200},
        researcher=example.Researcher(),
        summariser=example.Summariser(),
    )
    response = await research(example.Brief(topics=["Paris", "The Moon"]))
    *notes, summary = response.agent_responses
    assert [*response.final_output.notes.values()] == [each.final_output for each in notes]
    assert "Paris" in notes[0].final_output and "Moon" in notes[1].final_output
    assert (summary.link, summary.final_output) == ("summariser", response.final_output.summary)
    assert response.usage.total_tokens == sum(each.usage.total_tokens for each in response.agent_responses)
