"""Workflows: a base with no `flow`, one with an Input model, and one that an agent links to."""

import asyncio
from typing import assert_type

from pydantic import BaseModel

from rejoinder import BaseAgent, CallFailed, Context, FailedCall, Workflow, hook, link, state, tool

from .shop import Critic


class Brief(BaseModel):
    topics: list[str]


class Report(BaseModel):
    url: str
    score: int


class Writer(BaseAgent):
    model = ["anthropic:claude-sonnet-4-5", "openai:gpt-5"]


class Publishing:
    @tool(needs_approval=True)
    async def publish(self, text: str, context: Context = Context()) -> str:
        return f"/{context.call_id}"


class Drafting(Workflow[Report, Brief]):
    writer: Writer
    drafts: int = state()

    @hook.input
    def trim(self, input: Brief) -> Brief:
        return Brief(topics=input.topics[:3])


class Article(Publishing, Drafting):
    critic: Critic = link(offered=False)

    async def flow(self, input: Brief) -> Report:
        drafts = await asyncio.gather(*(self.writer(topic) for topic in input.topics))
        text = assert_type(drafts[0].final_output, str)
        score = assert_type((await self.critic(text)).final_output, int)
        try:
            return Report(url=assert_type(await self.publish(text), str), score=score)
        except CallFailed as failed:
            assert_type(failed.call, FailedCall | None)
            return Report(url="", score=score)


class Echo(Workflow):
    async def flow(self, input: str) -> str:
        return input


class Editor(BaseAgent):
    article: Article
