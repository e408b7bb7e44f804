import asyncio
import base64
import json
import os
import ssl
import subprocess
import sys
import time
from email.utils import formatdate
from socket import socket

import pytest
import trustme

from providers.fake import CODECS, FakeServer, Heard, Raw, ask, chat, error, says, sse, streamed, streams
from rejoinder.model import ModelError
from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses, resolve
from rejoinder.providers.servers import SERVERS, locate

every_codec = pytest.mark.parametrize("codec", CODECS)
KEY = "sk-not-a-real-key"
VARIABLES = {
    OpenAIChat: ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    OpenAIResponses: ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    Anthropic: ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    Gemini: ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
}


async def failure(model, **options):
    with pytest.raises(ModelError) as raised:
        await ask(model, **options)
    return raised.value


@pytest.fixture
def waits(monkeypatch):
    """The waits between attempts, which are skipped."""
    asked, sleep = [], asyncio.sleep

    async def note(seconds):
        asked.extend([seconds] if seconds else [])
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", note)
    return asked


@pytest.mark.parametrize(
    ("reply", "kind", "attempts"),
    [
        (error(401, message=f"WORDS {KEY}"), "authentication", 1),
        (error(400, message="WORDS", details=[{"reason": "API_KEY_INVALID"}]), "authentication", 1),
        (error(404, message="WORDS"), "unknown_model", 1),
        (error(400, message="WORDS {0} \x1b[2J"), "bad_request", 1),
        (error(400, message="WORDS: prompt is too long"), "context_length", 1),
        (error(400, message="WORDS", code="content_filter"), "filtered", 1),
        (error(429, message="WORDS"), "rate_limit", 3),
        (error(429, {"retry-after": "3600"}, message="WORDS"), "rate_limit", 1),
        (error(429, message="WORDS", code="insufficient_quota"), "quota", 1),
        (error(500, message="WORDS"), "provider_error", 3),
        (error(500, {"x-should-retry": "false"}, message="WORDS"), "provider_error", 1),
        (error(503, message="WORDS"), "overloaded", 3),
        (error(529, message="WORDS", type="overloaded_error"), "overloaded", 3),
        (error(200, message="WORDS", code=429), "rate_limit", 3),
        (Raw(b"<html>WORDS \xff</html>", 502, "text/html"), "provider_error", 3),
        (Raw(b"<html>WORDS</html>", 200, "text/html"), "provider_error", 3),
    ],
)
@pytest.mark.parametrize("listens", [False, True])
async def test_each_failure_has_its_kind(server, waits, reply, kind, attempts, listens):
    server.script(reply)
    raised = await failure(
        OpenAIChat("m", base_url=server.url, api_key=KEY), heard=Heard() if listens else None
    )
    assert (raised.kind, len(server.seen)) == (kind, attempts)
    assert "WORDS" in raised.detail and "WORDS" not in raised.message
    assert KEY not in str(raised) and "\x1b" not in str(raised)


@pytest.mark.parametrize(
    ("headers", "details", "low", "high"),
    [
        ({"retry-after": "7"}, [], 7, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, [], 0.25, 0.25),
        ({"retry-after": "date"}, [], 20, 30),
        ({"retry-after": ""}, [{"retryDelay": "45.8s"}], 45.8, 45.8),
        ({"retry-after": "soon"}, [], 0.3, 0.5),
    ],
)
async def test_a_retry_waits_as_long_as_it_is_asked(server, waits, headers, details, low, high):
    if headers["retry-after"] == "date":
        headers = {"retry-after": formatdate(time.time() + 30, usegmt=True)}
    server.script(error(429, headers, details=details), chat("Hi."))
    assert (await ask(OpenAIChat("m", base_url=server.url))).text == "Hi."
    assert low <= waits[0] <= high
    assert server.seen[0].body == server.seen[1].body


@every_codec
@pytest.mark.parametrize("ending", ["end", "drop", "error", "garbage", "done"])
async def test_a_broken_stream_fails_and_is_not_heard_twice(server, codec, ending):
    last = {"error": [{"type": "error", "error": {"type": "overloaded_error"}}], "garbage": ['{"cho']}
    last["done"] = ["[DONE]"]
    events = [*streams(codec, "Hel", "lo")[:-1], *last.get(ending, ())]
    server.script(sse(*events, then="drop" if ending == "drop" else "end"))
    raised = await failure(codec("m", base_url=server.url), heard=(heard := Heard()))
    assert (raised.kind, heard.joined(), len(server.seen)) == ("stream_error", "Hello", 1)


@every_codec
async def test_a_stream_that_fails_before_any_text_is_retried(server, waits, codec):
    server.script(
        sse({"type": "error", "error": {"type": "overloaded_error"}}), sse(*streams(codec, "Hi", "."))
    )
    reply = await ask(codec("m", base_url=server.url), heard=(heard := Heard()))
    assert reply.text == heard.joined() == "Hi."


@pytest.mark.parametrize("codec", [OpenAIChat, OpenAIResponses, Anthropic])
@pytest.mark.parametrize("then", ["hang", "drop"])
async def test_a_stream_is_whole_at_its_last_event(server, codec, then):
    server.script(sse(*streamed(codec, says(codec, "Hi.")), then=then))
    assert (await ask(codec("m", base_url=server.url, timeout=5), heard=Heard())).text == "Hi."


@every_codec
@pytest.mark.parametrize(
    ("words", "kind"),
    [
        (json.dumps({"error": {"code": 503, "message": "WORDS"}}, indent=2), "overloaded"),
        ('data: {"object": "error", "message": "WORDS"}', "stream_error"),
        ("<html>\nWORDS</html>", "stream_error"),
    ],
)
async def test_an_error_in_a_stream_keeps_its_words_however_it_is_written(server, codec, words, kind):
    server.script(Raw(f": ping\r\n\r\n{words}".encode(), content_type="text/event-stream"))
    raised = await failure(codec("m", base_url=server.url, max_retries=0), heard=Heard())
    assert raised.kind == kind and "WORDS" in raised.detail


@pytest.mark.parametrize("header", ["x-request-id", "request-id", "apim-request-id", "x-amzn-requestid"])
@pytest.mark.parametrize("status", [200, 400])
async def test_a_failure_has_the_providers_request_id(server, header, status):
    server.script(error(status, {header: "req_7f3a"}, message="No."))
    raised = await failure(OpenAIChat("m", base_url=server.url, max_retries=0))
    assert raised.request_id == "req_7f3a" and "req_7f3a" in str(raised)


async def test_a_listeners_own_error_is_not_taken_for_the_providers(server):
    async def listener(kind, text):
        raise TimeoutError("mine")

    server.script(sse(*streams(OpenAIChat, "Hi."), then="hang"))
    with pytest.raises(TimeoutError, match="mine"):
        await ask(OpenAIChat("m", base_url=server.url), heard=listener)


async def test_a_refused_connection(waits):
    with socket() as closed:
        closed.bind(("127.0.0.1", 0))
        raised = await failure(
            OpenAIChat("m", base_url=f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}")
        )
    assert (raised.kind, len(waits)) == ("connection", 2)
    assert "127.0.0.1" in raised.detail and "127.0.0.1" not in raised.message and "hunter2" not in str(raised)


@pytest.mark.parametrize("reply", [asyncio.Event().wait, Raw([b"{"], then="hang")])
async def test_a_silent_server(server, reply):
    server.script(reply)
    assert (
        await failure(OpenAIChat("m", base_url=server.url, timeout=0.1, max_retries=0))
    ).kind == "model_timeout"


@pytest.mark.parametrize("content_type", ["application/json", "text/event-stream"])
async def test_a_reply_past_the_limit_is_refused_before_it_ends(server, content_type):
    server.script(Raw([b"data: " + b"x" * 600] * 2, content_type=content_type, then="hang"))
    raised = await failure(OpenAIChat("m", base_url=server.url, max_reply_bytes=1000))
    assert (raised.kind, len(server.seen)) == ("reply_too_large", 1)


@pytest.mark.parametrize("url", ["127.0.0.1:8080", "", "ftp://127.0.0.1", "http://127.0.0.1:port"])
async def test_a_base_url_that_is_not_one(url):
    assert "`base_url` is not a URL" in (await failure(OpenAIChat("m", base_url=url))).message


async def test_text_cannot_break_out_of_a_header(server):
    raised = await failure(OpenAIChat("m", base_url=server.url, api_key=f"{KEY}\r\nx-more: 1"))
    assert (raised.kind, server.seen) == ("bad_request", [])
    assert KEY not in str(raised)


@pytest.mark.parametrize(
    ("name", "variable"),
    [("openai", "OPENAI"), ("anthropic", "ANTHROPIC"), ("gemini", "GEMINI"), ("groq", "GROQ")],
)
def test_a_missing_key_is_found_before_any_request(monkeypatch, name, variable):
    with pytest.raises(ModelError, match=f"{variable}_API_KEY") as raised:
        locate(SERVERS[name], None, None)
    assert raised.value.kind == "missing_key"
    monkeypatch.setenv(f"{variable}_API_KEY", f"{KEY}\n")
    assert locate(SERVERS[name], None, None).key == KEY
    assert locate(SERVERS[name], f"{SERVERS[name].url}/", None).key == KEY


@every_codec
async def test_a_key_from_the_environment_goes_only_where_the_environment_says(server, monkeypatch, codec):
    key_variable, url_variable = VARIABLES[codec]
    monkeypatch.setenv(key_variable, KEY)
    monkeypatch.setenv("OPENAI_ORG_ID", KEY)
    server.script(says(codec, "Hi."))
    await ask(codec("m", base_url=server.url))
    monkeypatch.setenv(url_variable, f"{server.url}/own")
    await ask(codec("m", base_url=f"{server.url}/other"))
    await ask(codec("m"))
    assert [KEY in json.dumps(seen.headers) for seen in server.seen] == [False, False, True]
    assert KEY not in repr(codec("m", api_key=KEY))


async def test_one_providers_key_never_goes_to_another(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OLLAMA_BASE_URL", server.url)
    server.script(error(401))
    assert (await failure(resolve("ollama:m"))).kind == "missing_key"
    assert "authorization" not in server.seen[0].headers


@every_codec
async def test_a_redirect_is_not_followed(server, codec):
    async with FakeServer() as elsewhere:
        server.script(Raw(b"", 307, headers={"location": elsewhere.url}))
        assert "redirect" in (await failure(codec("m", base_url=server.url, api_key=KEY))).message
        assert (len(server.seen), elsewhere.seen) == (1, [])


async def test_cookies_are_not_kept(server):
    server.script(Raw(json.dumps(chat("Hi.")).encode(), headers={"set-cookie": "user=a"}))
    for _ in range(2):
        await ask(OpenAIChat("m", base_url=server.url.replace("127.0.0.1", "localhost")))
    assert "cookie" not in server.seen[1].headers


async def test_proxy_variables(server, monkeypatch):
    async with FakeServer() as proxy, FakeServer() as exempt:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("://", "://me:pw@"))
        monkeypatch.setenv("NO_PROXY", exempt.url.removeprefix("http://"))
        proxy.script(chat("By proxy."))
        exempt.script(chat("Direct."))
        assert (await ask(OpenAIChat("m", base_url=server.url))).text == "By proxy."
        assert (await ask(OpenAIChat("m", base_url=exempt.url))).text == "Direct."
        assert proxy.seen[0].headers["proxy-authorization"] == f"Basic {base64.b64encode(b'me:pw').decode()}"


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", None])
async def test_a_private_certificate_authority(monkeypatch, tmp_path, variable):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    async with FakeServer() as earlier, FakeServer(context) as server:
        earlier.script(chat("Hi."))
        await ask(OpenAIChat("m", base_url=earlier.url))
        server.script(Raw(json.dumps(chat("Hi.")).encode()))
        if variable:
            monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
            assert (await ask(OpenAIChat("m", base_url=server.url))).text == "Hi."
        else:
            assert "SSL_CERT_FILE" in (await failure(OpenAIChat("m", base_url=server.url))).message


async def test_certificates_that_cannot_be_read(server, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    raised = await failure(OpenAIChat("m", base_url=server.url.replace("http", "https")))
    assert "SSL_CERT_FILE could not be read" in raised.message and "absent.pem" in raised.detail


def test_a_known_providers_address_brings_its_quirks_and_no_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
    endpoint = locate(SERVERS["openai-chat"], f"{SERVERS['deepseek'].url}/v1", None)
    assert (endpoint.server.provider, endpoint.server.output, endpoint.key) == (
        "deepseek",
        "json_and_prompt",
        None,
    )


async def test_connections_are_shared_between_model_objects(server):
    server.script(chat("Hi."), sse(*streams(OpenAIChat, "Hi."), "[DONE]"), error(429), chat("Hi."))
    for heard in (None, Heard(), None):
        await ask(OpenAIChat("m", base_url=server.url), heard=heard)
    assert len({seen.client_port for seen in server.seen}) == 1


async def test_a_slow_listener_hears_all_of_a_stream_that_has_already_ended(server):
    pieces = [f"{number:0100}" for number in range(10_000)]
    server.script(Raw([b"".join(sse(*streams(OpenAIChat, *pieces)).body)], content_type="text/event-stream"))
    heard = []

    async def listener(kind, text):
        heard.append(text)
        await asyncio.sleep(0)

    reply = await ask(OpenAIChat("m", base_url=server.url, max_retries=0), heard=listener)
    assert heard == pieces and reply.text == "".join(pieces)


async def test_cancelling_closes_the_connection(server):
    arrived, dropped = asyncio.Event(), asyncio.Event()

    async def reply():
        arrived.set()
        try:
            await asyncio.Event().wait()
        finally:
            dropped.set()

    server.script(reply)
    request = asyncio.create_task(ask(OpenAIChat("m", base_url=server.url)))
    await arrived.wait()
    request.cancel()
    await asyncio.wait_for(dropped.wait(), 30)
    assert request.cancelled()


async def test_more_than_a_hundred_requests_at_once(server):
    everyone = asyncio.Barrier(150)

    async def reply():
        await everyone.wait()
        return chat("Hi.")

    server.script(reply)
    model = OpenAIChat("m", base_url=server.url, timeout=20, max_retries=0)
    assert {message.text for message in await asyncio.gather(*(ask(model) for _ in range(150)))} == {"Hi."}


PRELUDE = """
import asyncio, gc, os, sys, threading, warnings
from rejoinder import BaseAgent
from rejoinder.providers import OpenAIChat

class Greeter(BaseAgent):
    model = OpenAIChat("m", base_url=sys.argv[1], max_retries=0, timeout=20)

assert "aiohttp" not in sys.modules

async def go():
    assert (await Greeter()("Hello")).final_output == "Hi."

def go_sync():
    assert Greeter().run_sync("Hello").final_output == "Hi."
"""
LIFETIMES = {
    "asyncio.run twice": "asyncio.run(go()); gc.collect(); asyncio.run(go())",
    "run_sync": "go_sync(); go_sync(); t = threading.Thread(target=go_sync); t.start(); t.join()",
    "a loop closed at exit": "import atexit; loop = asyncio.new_event_loop(); atexit.register(loop.close)\n"
    "loop.run_until_complete(go())",
    # Only a running loop can close a socket cleanly, so asyncio's own warning stands here.
    "a loop closed by hand": "warnings.filterwarnings('ignore', 'unclosed (transport|<socket)')\n"
    "loop = asyncio.new_event_loop(); loop.run_until_complete(go()); loop.close()\n"
    "asyncio.run(go()); gc.collect()",
    "a forked worker": "go_sync()\nif (child := os.fork()) == 0: go_sync(); asyncio.run(go()); gc.collect()\n"
    "else: assert os.waitpid(child, 0)[1] == 0; go_sync()",
    "a child that only exits": "go_sync()\n"
    "if child := os.fork(): assert os.waitpid(child, 0)[1] == 0; go_sync()",
}


@pytest.mark.parametrize("lifetime", LIFETIMES)
async def test_sessions_close_by_themselves(server, lifetime):
    if "fork" in LIFETIMES[lifetime] and not hasattr(os, "fork"):
        pytest.skip("this system cannot fork")
    server.script(chat("Hi."))
    command = [
        sys.executable,
        "-W",
        "error::ResourceWarning",
        "-c",
        PRELUDE + LIFETIMES[lifetime],
        server.url,
    ]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    ports = [seen.client_port for seen in server.seen]
    if "fork" in lifetime:
        assert ports[0] == ports[3] not in ports[1:3]
    if "child" in lifetime:
        assert ports[0] == ports[1]
