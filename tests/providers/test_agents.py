"""Whole agents on each protocol."""

import json
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from providers import fake
from providers.fake import CODECS, error, says
from rejoinder import BaseAgent, tool

pytestmark = pytest.mark.parametrize("codec", CODECS)


class Hit(BaseModel):
    path: str
    score: int = 1


class Finder(BaseAgent[list[Hit]]):
    searches: list[str]

    @tool
    def search(
        self, query: Annotated[str, Field(min_length=2)], limit: int = 20, cap: int | None = 20
    ) -> int:
        """Count matches."""
        self.searches.append(query)
        return limit

    @tool(needs_approval=True)
    def delete(self, path: str) -> bool:
        """Delete a file."""
        return True


ANSWER = '{"value": [{"path": "a", "score": null}]}'


async def test_lowering_is_undone_and_the_full_rules_still_hold(server, codec):
    server.script(
        fake.calls(codec, "search", {"query": "x", "limit": None, "cap": None}),
        fake.calls(codec, "search", {"query": "xy", "limit": None, "cap": None}),
        says(codec, ANSWER),
    )
    response = await Finder(model=codec("m", base_url=server.url), searches=[])("Find it.")
    (record,) = response.tool_responses
    assert (record.query, record.limit, record.cap) == ("xy", 20, None)
    assert len(response.failed_calls) == 1
    assert response.final_output == [Hit(path="a")]
    assert (response.model, response.usage.total_tokens) == ("m-1", 45)


async def test_reasoning_is_replayed_after_a_checkpoint(server, codec):
    server.script(fake.calls(codec, "delete", {"path": "a"}), says(codec, ANSWER))
    paused = await Finder(model=codec("m", base_url=server.url), searches=[]).run("Delete it.")
    assert "SIGNED" not in paused.model_dump_json()
    restored = Finder.restore(paused.checkpoint())
    agent = Finder(model=codec("m", base_url=server.url), searches=[])
    outcome = await agent.resume(restored, [call.approve() for call in restored.pending])
    assert outcome.status == "completed"
    assert "SIGNED" in json.dumps(server.last)


async def test_a_failure_repeats_no_tool_and_keeps_the_providers_words_private(server, codec, caplog):
    server.script(fake.calls(codec, "search", {"query": "xy"}), error(429, message="Slow down, org-123."))
    agent = Finder(model=codec("m", base_url=server.url), searches=[])
    outcome = await agent.run("Find it.")
    assert (outcome.failure.kind, agent.searches, len(server.seen)) == ("rate_limit", ["xy"], 4)
    assert len(outcome.tool_responses) == 1
    assert "org-123" in caplog.text
    assert "org-123" not in outcome.model_dump_json()
