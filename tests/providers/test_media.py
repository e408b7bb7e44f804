"""Images and PDFs in a tool's result."""

import json
from dataclasses import dataclass
from typing import Any

import pytest
from pydantic import BaseModel, Field
from pydantic.alias_generators import to_camel

from importer.importing import imported
from providers import fake
from providers.fake import CODECS, HELLO, ask, named, refusal, says
from providers.sdk_types import valid_for_sdk
from rejoinder import BaseAgent, tool
from rejoinder.messages import AssistantMessage, Media, ToolCall, ToolResult
from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses
from rejoinder.testing import ScriptedModel, call

every_codec = pytest.mark.parametrize("codec", CODECS)
IMAGE, PDF = Media.image(b"\x89PNG \xff\xfe\xfb pixels", "image/png"), Media.pdf(b"%PDF pages")


def turn(*media):
    calls = (ToolCall("a", "shoot", "{}"), ToolCall("b", "count", "{}"))
    results = [ToolResult("a", "shoot", "Files.", media=media), ToolResult("b", "count", "3")]
    return [HELLO, AssistantMessage(calls=calls), *results]


def kinds(parts):
    return [part.get("type") or next(iter(part)) for part in parts]


@every_codec
async def test_they_are_sent_as_the_protocol_takes_them(server, codec):
    server.script(says(codec, "Seen."))
    await ask(named(codec, "m", server), *turn(IMAGE, PDF))
    body = server.last
    assert valid_for_sdk(codec, body)
    assert [json.dumps(body).count(media.as_base64()) for media in (IMAGE, PDF)] == [1, 1]
    if codec is Anthropic:
        assert kinds(body["messages"][2]["content"][0]["content"]) == ["text", "image", "document"]
    elif codec is OpenAIResponses:
        assert kinds(body["input"][3]["output"]) == ["input_text", "input_image", "input_file"]
    elif codec is Gemini:
        assert kinds(body["contents"][2]["parts"][0]["functionResponse"]["parts"]) == ["inlineData"] * 2
    else:
        assert [message["role"] for message in body["messages"][2:]] == ["tool", "tool", "user"]
        assert kinds(body["messages"][4]["content"]) == ["text", "image_url", "file"]


async def test_gemini_2_gets_them_after_the_results(server):
    server.script(says(Gemini, "Seen."))
    await ask(named(Gemini, "gemini-2.5-flash", server), *turn(IMAGE))
    results, after = server.last["contents"][2:]
    assert (kinds(results["parts"]), kinds(after["parts"])) == (
        ["functionResponse"] * 2,
        ["text", "inlineData"],
    )


@every_codec
async def test_a_file_that_no_model_takes_is_only_mentioned(server, codec):
    sound = Media(media_type="audio/wav", data=b"RIFF sound")
    server.script(says(codec, "Seen."))
    await ask(named(codec, "m", server), *turn(sound))
    assert "cannot be shown" in json.dumps(server.last) and sound.as_base64() not in json.dumps(server.last)


async def test_a_model_that_reads_only_text_is_asked_again_without_them(server):
    server.script(refusal("unknown variant `image_url`, expected `text`"), says(OpenAIChat, "Blind."))
    await ask(OpenAIChat("m", base_url=server.url, server="deepseek"), *turn(IMAGE))
    assert [IMAGE.as_base64() in json.dumps(seen.body) for seen in server.seen] == [True, False]
    assert "cannot be shown" in json.dumps(server.last)


@dataclass
class Figure:
    image: Media


class Page(BaseModel, alias_generator=to_camel, validate_by_name=True):
    title: str
    figures: list[Figure]
    more: dict[str, Any] = {}
    original: Media | None = Field(None, exclude=True)


HIDDEN = Media.image(b"the whole screen", "image/png")
LOOKALIKE = {"media_type": "image/png", "data": None, "url": "http://127.0.0.1/a.png", "name": None}


class Browser(BaseAgent):
    @tool
    def shoot(self) -> Media:
        """Take a picture."""
        return IMAGE

    @tool
    def read(self) -> Page:
        """Read the page."""
        more = {"pdf": PDF, "data": LOOKALIKE, "notes": Media(media_type="text/plain", data=b"In words.")}
        return Page(title='A "}" page', figures=[Figure(IMAGE)], more=more, original=HIDDEN)

    @tool
    def film(self, megabytes: int) -> Media:
        """Take a large picture."""
        return Media.image(bytes(megabytes * 10**6), "image/png")

    @tool(needs_approval=True)
    def buy(self) -> bool:
        """Buy it."""
        return True


@every_codec
async def test_a_tools_image_is_shown_also_after_a_checkpoint(server, codec):
    server.script(fake.calls_many(codec, ("a", "shoot", {}), ("b", "buy", {})), says(codec, "Done."))
    agent = Browser(model=named(codec, "m", server))
    paused = Browser.restore((await agent.run("Go.")).checkpoint())
    done = await agent.resume(paused, [paused.pending[0].approve()])
    assert done.tool_responses[0].output == IMAGE
    assert Browser.Response.model_validate_json(done.model_dump_json()).tool_responses[0].output == IMAGE
    again = await agent.run("Again.", previous=Browser.restore(done.checkpoint()))
    await agent.run("Again.", previous=Browser.restore(again.checkpoint()))
    assert [json.dumps(seen.body).count(IMAGE.as_base64()) for seen in server.seen] == [0, 1, 1, 1]


async def test_media_inside_a_result_is_shown_unless_it_is_hidden_or_only_looks_like_it():
    model = ScriptedModel([[call("read")], "Done."])
    response = await Browser(model=model)("Go.")
    result = model.requests[1].messages[-1]
    assert result.media == (IMAGE, PDF)
    assert json.loads(result.content) == {
        "title": 'A "}" page',
        "figures": [{"image": {"attachment": 1, "media_type": "image/png"}}],
        "more": {
            "pdf": {"attachment": 2, "media_type": "application/pdf", "name": "document.pdf"},
            "data": LOOKALIKE,
            "notes": {"text": "In words.", "media_type": "text/plain"},
        },
    }
    assert Browser.restore(response.checkpoint()).tool_responses[0].output.figures == [Figure(IMAGE)]


async def test_files_have_a_limit_of_their_own():
    model = ScriptedModel([[call("film", megabytes=10), call("film", megabytes=25)], "Done."])
    response = await Browser(model=model)("Go.")
    assert len(response.tool_responses) == 1 and "the limit is 24,000,000" in response.failed_calls[0].message


def test_an_mcp_tools_images_and_pdfs_are_shown(tmp_path):
    blocks = [
        {"type": "image", "data": IMAGE.as_base64(), "mimeType": "image/png"},
        {"type": "image", "data": "not base64!", "mimeType": "image/png"},
        {
            "type": "resource",
            "resource": {"uri": "a", "blob": PDF.as_base64(), "mimeType": "application/pdf"},
        },
    ]

    class Local(imported(tmp_path, [{"name": "shoot"}], "--no-approval").Tools):
        async def call_tool(self, name, arguments):
            return {"content": blocks}

    model = ScriptedModel([[call("shoot")], "Done."])
    response = Local(model=model).run_sync("Go.")
    result = model.requests[1].messages[-1]
    assert result.media == (IMAGE, PDF) and IMAGE.as_base64() not in result.content
    assert response.tool_responses[0].output.content[0].data == IMAGE.as_base64()
