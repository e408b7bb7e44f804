"""Parallel research, then a summary."""

import asyncio

from _research_types import ResearcherTypes, ResearchTypes, SummariserTypes
from pydantic import BaseModel

from rejoinder import BaseAgent, Workflow
from rejoinder.testing import ScriptedModel


class Brief(BaseModel):
    topics: list[str]


class Report(BaseModel):
    notes: dict[str, str]
    summary: str


class Researcher(ResearcherTypes, BaseAgent):
    instructions = "State one fact about the topic, in one sentence."


class Summariser(SummariserTypes, BaseAgent):
    instructions = "Summarise the notes in one sentence."


class Research(ResearchTypes, Workflow[Report, Brief]):
    researcher: Researcher
    summariser: Summariser

    async def flow(self, input: Brief) -> Report:
        found = await asyncio.gather(*(self.researcher(topic) for topic in input.topics))
        notes = {topic: each.final_output for topic, each in zip(input.topics, found, strict=True)}
        summary = await self.summariser("\n".join(f"{topic}: {note}" for topic, note in notes.items()))
        return Report(notes=notes, summary=summary.final_output)


async def main() -> None:
    research = Research(
        researcher=Researcher(model=ScriptedModel(["Its cost has fallen."], strict=True)),
        summariser=Summariser(model=ScriptedModel(["All three have become cheaper."], strict=True)),
    )
    response = await research(Brief(topics=["solar", "wind", "batteries"]))
    print(f"{len(response.final_output.notes)} notes: {response.final_output.summary}")
