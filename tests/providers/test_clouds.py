"""Our URLs and headers, against what each cloud's own SDK sends to the same loopback server."""

import asyncio
import json

import anthropic
import openai
import pytest
from google import genai
from google.oauth2.credentials import Credentials
from openai.providers import bedrock, vertex

from providers.fake import FakeServer, Heard, Raw, ask, error, says
from rejoinder.model import ModelError
from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses, resolve
from rejoinder.providers.servers import SERVERS, locate

TOKEN = "token-of-the-cloud"
CLAUDE = {"max_tokens": 9, "messages": []}
PLACE = {"GOOGLE_CLOUD_PROJECT": "shop-1", "GOOGLE_CLOUD_LOCATION": "europe-west4", "AWS_REGION": "eu-west-1"}


def token():
    return TOKEN


@pytest.fixture
def place(monkeypatch):
    for name, value in PLACE.items():
        monkeypatch.setenv(name, value)


def azure_sdk(url, name):
    with openai.OpenAI(base_url=f"{url}/openai/v1", api_key=token) as client:
        client.responses.create(model=name, input="")


def foundry_sdk(url, name):
    with anthropic.AnthropicFoundry(azure_ad_token_provider=token) as client:
        client.messages.create(model=name, **CLAUDE)


def bedrock_sdk(url, name):
    with openai.OpenAI(provider=bedrock(token_provider=token)) as client:
        client.responses.create(model=name, input="")


def mantle_sdk(url, name):
    with anthropic.AnthropicBedrockMantle(api_key=TOKEN) as client:
        client.messages.create(model=name, **CLAUDE)


def vertex_claude_sdk(url, name):
    with anthropic.AnthropicVertex(project_id="shop-1", region="europe-west4", access_token=TOKEN) as client:
        client.messages.create(model=name, **CLAUDE)


def vertex_gemini_sdk(url, name):
    with genai.Client(
        vertexai=True, project="shop-1", location="europe-west4", credentials=Credentials(TOKEN)
    ) as client:
        client.models.generate_content(model=name, contents="Hello")


def vertex_gpt_sdk(url, name):
    path = openai.OpenAI(provider=vertex(token_provider=token)).base_url.path
    with openai.OpenAI(provider=vertex(base_url=url + path, token_provider=token)) as client:
        client.responses.create(model=name, input="")


@pytest.mark.parametrize(
    ("string", "variable", "suffix", "sdk"),
    [
        ("azure:my-deployment", "AZURE_OPENAI_ENDPOINT", "", azure_sdk),
        ("azure-anthropic:my-deployment", "ANTHROPIC_FOUNDRY_BASE_URL", "/anthropic", foundry_sdk),
        ("bedrock:openai.gpt-6.2-sol", "AWS_BEDROCK_BASE_URL", "/openai/v1", bedrock_sdk),
        (
            "bedrock:anthropic.claude-sonnet-5-6",
            "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
            "/anthropic",
            mantle_sdk,
        ),
        ("vertex:claude-haiku-4-5@20251001", "ANTHROPIC_VERTEX_BASE_URL", "/v1", vertex_claude_sdk),
        ("vertex:gemini-3.8-flash", "GOOGLE_VERTEX_BASE_URL", "", vertex_gemini_sdk),
        ("vertex:gpt-6.2-sol", "GOOGLE_VERTEX_BASE_URL", "", vertex_gpt_sdk),
    ],
)
async def test_we_send_what_the_sdk_sends(server, place, monkeypatch, string, variable, suffix, sdk):
    monkeypatch.setenv(variable, server.url + suffix)
    model = resolve(string, token=token)
    server.script(says(type(model), "Hi."))
    await asyncio.to_thread(sdk, server.url, string.partition(":")[2])
    assert (await ask(model)).text == "Hi."

    def essentials(seen):
        headers = ("authorization", "x-api-key", "x-goog-api-key", "api-key", "anthropic-version")
        return (
            seen.path,
            [*map(seen.headers.get, headers)],
            [*map(seen.body.get, ("model", "anthropic_version"))],
        )

    theirs, ours = server.seen
    assert essentials(ours) == essentials(theirs)
    assert ours.headers["authorization"] == f"Bearer {TOKEN}"


@pytest.mark.parametrize("location", ["global", "eu", "us-east5"])
def test_the_hosts_are_the_sdks(place, monkeypatch, location):
    """Nothing is sent: each client is only asked for its URL."""
    monkeypatch.setenv("CLOUD_ML_REGION", location)
    monkeypatch.setenv("ANTHROPIC_FOUNDRY_RESOURCE", "shop")
    clients = {
        "azure-anthropic": (anthropic.AnthropicFoundry(api_key=TOKEN), "v1"),
        "bedrock": (openai.OpenAI(provider=bedrock(token_provider=token)), ""),
        "bedrock-anthropic": (anthropic.AnthropicBedrockMantle(api_key=TOKEN), "v1"),
        "vertex-openai": (openai.OpenAI(provider=vertex(token_provider=token)), ""),
        "vertex-anthropic": (
            anthropic.AnthropicVertex(access_token=TOKEN),
            f"projects/shop-1/locations/{location}/publishers/anthropic",
        ),
    }
    for name, (client, rest) in clients.items():
        with client:
            assert locate(SERVERS[name], None, TOKEN).url == f"{client.base_url}{rest}".rstrip("/")


async def test_claude_on_vertex_streams_from_a_whole_url(server):
    root = "/v1/projects/p/locations/global/publishers/anthropic"
    server.script(says(Anthropic, "Hi."))
    await ask(
        Anthropic("claude-opus-5-6", server="vertex", base_url=server.url + root, token=token), heard=Heard()
    )
    assert server.seen[0].path == f"{root}/models/claude-opus-5-6:streamRawPredict"


async def test_each_attempt_gets_a_fresh_token_which_no_error_shows(server):
    tokens = iter(["first-token", "second-token"])

    async def fresh():
        return next(tokens)

    server.script(error(503), error(401, message="second-token has expired"))
    with pytest.raises(ModelError, match="Check `token`") as raised:
        await ask(OpenAIResponses("m", server="azure", base_url=server.url, token=fresh))
    assert [seen.headers["authorization"] for seen in server.seen] == [
        "Bearer first-token",
        "Bearer second-token",
    ]
    assert "second-token" not in str(raised.value)


@pytest.mark.parametrize("broken", [lambda: 1 / 0, lambda: None, lambda: "a\r\nx-more: 1"])
async def test_a_token_function_that_fails_sends_nothing(server, broken):
    with pytest.raises(ModelError) as raised:
        await ask(Gemini("m", base_url=server.url, token=broken))
    assert raised.value.kind in ("authentication", "bad_request") and not server.seen


@pytest.mark.parametrize("options", [{"token": token}, {"token": TOKEN, "server": "azure"}])
def test_a_token_needs_a_function_and_a_place(options):
    with pytest.raises(ValueError, match="`token`"):
        OpenAIResponses("m", **options)


@pytest.mark.parametrize(
    ("codec", "cloud", "variable"),
    [
        (OpenAIChat, "azure", "AZURE_OPENAI_AD_TOKEN"),
        (Anthropic, "azure", "ANTHROPIC_FOUNDRY_API_KEY"),
        (Anthropic, "bedrock", "AWS_BEARER_TOKEN_BEDROCK"),
        (OpenAIChat, "bedrock", "AWS_BEARER_TOKEN_BEDROCK"),
        (Gemini, "vertex", "GOOGLE_OAUTH_ACCESS_TOKEN"),
    ],
)
async def test_a_clouds_token_goes_only_to_its_own_address(
    server, place, monkeypatch, codec, cloud, variable
):
    monkeypatch.setenv(variable, TOKEN)
    for maker in ("OPENAI", "ANTHROPIC", "GEMINI"):
        monkeypatch.setenv(f"{maker}_API_KEY", "key-of-the-maker")
    monkeypatch.setenv(codec("m", server=cloud).server.url_variable, f"{server.url}/own")
    server.script(says(codec, "Hi."))
    await ask(codec("m", server=cloud))
    await ask(codec("m", server=cloud, base_url=f"{server.url}/other"))
    sent = [json.dumps(seen.headers) for seen in server.seen]
    assert [TOKEN in headers for headers in sent] == [True, False] and "maker" not in "".join(sent)


async def test_a_token_does_not_follow_a_redirect(server):
    async with FakeServer() as elsewhere:
        server.script(Raw(b"", 307, headers={"location": elsewhere.url}))
        with pytest.raises(ModelError, match="redirect"):
            await ask(Anthropic("m", server="bedrock", base_url=server.url, token=token))
        assert not elsewhere.seen


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("bedrock", "AWS_REGION"),
        ("vertex", "GOOGLE_CLOUD_LOCATION"),
        ("vertex", "GOOGLE_CLOUD_PROJECT"),
        ("azure-anthropic", "ANTHROPIC_FOUNDRY_RESOURCE"),
    ],
)
@pytest.mark.parametrize("value", ["", "127.0.0.1/", "../x"])
def test_a_part_of_the_address_that_is_missing_or_odd_is_named(place, monkeypatch, name, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ModelError, match=variable):
        locate(SERVERS[name], None, TOKEN)
