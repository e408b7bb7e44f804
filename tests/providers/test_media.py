"""Images and PDFs in a tool's result."""

import json

import pytest

from providers.fake import CODECS, HELLO, ask, named, refusal, says
from providers.sdk_types import valid_for_sdk
from rejoinder.messages import AssistantMessage, Media, ToolCall, ToolResult
from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses

every_codec = pytest.mark.parametrize("codec", CODECS)
IMAGE, PDF = Media.image(b"\x89PNG pixels", "image/png"), Media.pdf(b"%PDF pages")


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
