"""The servers that a model string can name, as rows of data, and where each one's key may go."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from typing import Literal
from urllib.parse import urlsplit

from rejoinder_compiler.emit.lowering import Profile, profiles

from ..model import ModelError
from . import clouds
from .families import family_of


@dataclass(kw_only=True, eq=False, repr=False)
class Server:
    """Where one provider speaks one protocol, and its quirks there."""

    protocol: Literal["chat", "responses", "anthropic", "gemini"] = "chat"
    label: str
    provider: str
    """Its id in `genai-prices`."""
    url: str | None
    cloud_url: Callable[[], str | None] | None = None
    """Makes the URL from the variables in `cloud_variables`."""
    cloud_variables: str = ""
    vertex_publisher: str | None = None
    url_variable: str
    api_root: str = ""
    """Added to a base URL that does not end in a version."""
    key_variables: tuple[str, ...]
    key_header: str | None = None
    """Where a key goes, unless it is a bearer token."""
    needs_key: bool = True
    header_variables: Mapping[str, str] = field(default_factory=dict)
    profile: Profile = profiles.COMPATIBLE
    output: Literal["schema", "schema_and_prompt", "json_and_prompt"] = "schema_and_prompt"
    """How an answer's schema is given. Local servers enforce one without showing it to the model."""
    schema_with_tools: bool = False
    setting_names: Mapping[str, str] = field(default_factory=dict)
    stream_options: bool = True
    think_tags: bool = True
    """Whether thinking may arrive inside the text."""
    call_id: re.Pattern[str] = re.compile(r".+")
    enforces_choice: bool = False
    """Whether it holds the model to `tool_choice`, and to a list of allowed tools."""
    is_elsewhere: bool = False
    """Whether it was reached at an address that is not the provider's."""
    unknown: bool = False
    """Whether it is elsewhere and was not named, so that its quirks are not known."""


_OPENAI = Server(
    protocol="responses",
    label="OpenAI",
    provider="openai",
    url="https://api.openai.com/v1",
    url_variable="OPENAI_BASE_URL",
    key_variables=("OPENAI_API_KEY",),
    header_variables={"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"},
    profile=profiles.OPENAI,
    output="schema",
    schema_with_tools=True,
    think_tags=False,
    enforces_choice=True,
    call_id=re.compile(r".{1,64}"),
)
_OPENAI_CHAT = replace(
    _OPENAI,
    protocol="chat",
    setting_names={"max_output_tokens": "max_completion_tokens"},
    call_id=re.compile(r".{1,40}"),
)
_ANTHROPIC = Server(
    protocol="anthropic",
    label="Anthropic",
    provider="anthropic",
    url="https://api.anthropic.com",
    url_variable="ANTHROPIC_BASE_URL",
    api_root="/v1",
    key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    key_header="x-api-key",
    profile=profiles.ANTHROPIC,
    output="schema",
    schema_with_tools=True,
    enforces_choice=True,
    call_id=re.compile(r"[A-Za-z0-9_-]+"),
)
_GEMINI = Server(
    protocol="gemini",
    label="Gemini",
    provider="google",
    url="https://generativelanguage.googleapis.com",
    url_variable="GOOGLE_GEMINI_BASE_URL",
    api_root="/v1beta",
    key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    key_header="x-goog-api-key",
    profile=profiles.GEMINI,
    output="schema",
    schema_with_tools=True,
    enforces_choice=True,
)


def _azure(server: Server) -> Server:
    return replace(
        server,
        label="Azure OpenAI",
        provider="azure",
        url=None,
        url_variable="AZURE_OPENAI_ENDPOINT",
        api_root="/openai/v1",
        key_variables=("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
        header_variables={},
    )


def _bedrock(server: Server, path: str, url_variable: str = "AWS_BEDROCK_BASE_URL") -> Server:
    return replace(
        server,
        label="Bedrock",
        provider="aws",
        url=None,
        cloud_url=partial(clouds.bedrock_url, path),
        cloud_variables="AWS_REGION",
        url_variable=url_variable,
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        key_header=None,
        header_variables={},
    )


def _vertex(server: Server, publisher: str, api_root: str, url_variable: str) -> Server:
    return replace(
        server,
        label="Vertex AI",
        provider="google",
        url=None,
        cloud_url=partial(clouds.vertex_url, publisher),
        cloud_variables="GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION",
        vertex_publisher=publisher,
        url_variable=url_variable,
        api_root=api_root,
        key_variables=("GOOGLE_OAUTH_ACCESS_TOKEN",),
        key_header=None,
        header_variables={},
    )


def _compatible(label: str, provider: str, url: str) -> Server:
    local = url.startswith("http://")
    return Server(
        label=label,
        provider=provider,
        url=url,
        url_variable=f"{provider.upper()}_BASE_URL",
        api_root="/v1" if local else "",
        key_variables=(f"{provider.upper()}_API_KEY",),
        needs_key=not local,
    )


SERVERS = {
    "openai": _OPENAI,
    "openai-chat": _OPENAI_CHAT,
    "anthropic": _ANTHROPIC,
    "gemini": _GEMINI,
    "azure": _azure(_OPENAI),
    "azure-responses": _azure(_OPENAI),
    "azure-chat": _azure(_OPENAI_CHAT),
    "azure-anthropic": replace(
        _ANTHROPIC,
        label="Microsoft Foundry",
        provider="azure",
        url=None,
        cloud_url=clouds.foundry_url,
        cloud_variables="ANTHROPIC_FOUNDRY_RESOURCE",
        url_variable="ANTHROPIC_FOUNDRY_BASE_URL",
        key_variables=("ANTHROPIC_FOUNDRY_API_KEY",),
    ),
    "bedrock": _bedrock(_OPENAI, "/openai/v1"),
    "bedrock-chat": _bedrock(_compatible("Bedrock", "aws", ""), "/v1"),
    "bedrock-anthropic": _bedrock(
        # Whether it takes strict schemas varies by model.
        replace(_ANTHROPIC, profile=replace(profiles.ANTHROPIC, strict=None)),
        "/anthropic",
        "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
    ),
    "vertex": _vertex(_GEMINI, "google", "/v1beta1", "GOOGLE_VERTEX_BASE_URL"),
    "vertex-anthropic": _vertex(_ANTHROPIC, "anthropic", "/v1", "ANTHROPIC_VERTEX_BASE_URL"),
    "vertex-openai": _vertex(_OPENAI, "openai", "/v1", "GOOGLE_VERTEX_BASE_URL"),
    "ollama": _compatible("Ollama", "ollama", "http://127.0.0.1:11434/v1"),
    "vllm": _compatible("vLLM", "vllm", "http://127.0.0.1:8000/v1"),
    "llamacpp": _compatible("llama.cpp", "llamacpp", "http://127.0.0.1:8080/v1"),
    "openrouter": _compatible("OpenRouter", "openrouter", "https://openrouter.ai/api/v1"),
    "groq": replace(_compatible("Groq", "groq", "https://api.groq.com/openai/v1"), output="json_and_prompt"),
    "deepseek": replace(
        _compatible("DeepSeek", "deepseek", "https://api.deepseek.com"), output="json_and_prompt"
    ),
    "mistral": replace(
        _compatible("Mistral", "mistral", "https://api.mistral.ai/v1"),
        setting_names={"seed": "random_seed"},
        stream_options=False,
        call_id=re.compile(r"[A-Za-z0-9]{9}"),
    ),
}
# The protocol on a cloud follows from the model's maker. An Azure deployment's name does not tell that.
_CLOUD_SERVERS = {
    ("bedrock", "anthropic"): "bedrock-anthropic",
    ("bedrock", None): "bedrock-chat",
    ("vertex", "anthropic"): "vertex-anthropic",
    ("vertex", "openai"): "vertex-openai",
}
_SOLD_ONLY_BY = re.compile(
    r"(?P<openai>(chat)?gpt-(?!oss)|o\d|codex)|(?P<anthropic>claude)|(?P<google>gemini)"
)


def server_name_for(prefix: str, model: str) -> str:
    return _CLOUD_SERVERS.get((prefix, family_of(model).maker), prefix)


def server_named(name: str, protocol: str | None = None) -> Server:
    """A cloud's name stands for its server of that protocol, if it has one."""
    if name not in SERVERS:
        raise ValueError(f"unknown provider {name!r}; the providers are {', '.join(SERVERS)}")
    if SERVERS[name].url is None:
        for other, server in SERVERS.items():
            if name in (other, other.partition("-")[0]) and server.protocol == protocol:
                return server
    return SERVERS[name]


@dataclass(slots=True, eq=False, repr=False)
class Endpoint:
    """Where a run's requests go. It has no `repr`, which would show the key."""

    server: Server
    url: str
    query: str
    key: str | None
    key_variable: str | None
    headers: dict[str, str]


def locate(
    server: Server, base_url: str | None, api_key: str | None, is_named: bool = False, has_token: bool = False
) -> Endpoint:
    """Where requests go. What the environment holds is sent only to the server's own URL or variable."""
    configured = os.environ.get(server.url_variable, "").strip()
    own = server.cloud_url() if server.cloud_url else server.url
    chosen = base_url if base_url is not None else configured or own
    if chosen is None:
        variables = server.cloud_variables or server.url_variable
        raise ModelError("connection", f"{server.label} has no address. Set {variables}.")
    address = _address(chosen, server.api_root)
    if address is None:
        origin = server.url_variable if base_url is None else "`base_url`"
        raise ModelError("connection", f"{origin} is not a URL. Write it as http://host:port/v1.")
    url, query = address
    if server.vertex_publisher and "/publishers/" not in url:
        url += clouds.vertex_path(server.vertex_publisher)
    official = chosen is own or address == _address(own or "", server.api_root)
    key, key_variable, headers = api_key, None, {}
    if official or (configured and address == _address(configured, server.api_root)):
        for header, variable in server.header_variables.items():
            if value := os.environ.get(variable):
                headers[header] = value
        for variable in server.key_variables if api_key is None and not has_token else ():
            if key := os.environ.get(variable, "").strip():
                key_variable = variable
                break
    if official and server.needs_key and not (key or has_token):
        variables = " or ".join(server.key_variables)
        argument = "`token`" if server.cloud_url else "`api_key`"
        raise ModelError("missing_key", f"{server.label} needs a key. Set {variables}, or pass {argument}.")
    if key and server.key_header and key_variable != "ANTHROPIC_AUTH_TOKEN":
        headers[server.key_header] = key
    elif key:
        headers["authorization"] = f"Bearer {key}"
    found = server if official else _found_at(url, server, is_named)
    return Endpoint(found, url, query, key, key_variable, headers)


@lru_cache(maxsize=256)
def _address(url: str, api_root: str) -> tuple[str, str] | None:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            return None
    except ValueError:
        return None
    path = parts.path.rstrip("/")
    if not re.search(r"/v\d\w*$|/publishers/", path):
        path += api_root
    return f"{parts.scheme}://{parts.netloc}{path}", parts.query


@lru_cache(maxsize=256)
def seller_of(model: str) -> str:
    """Whose prices hold for a model at an unknown server. One with open weights may be running for free."""
    sold = _SOLD_ONLY_BY.match(model)
    return (sold and sold.lastgroup) or "unknown"


@lru_cache(maxsize=256)
def _found_at(url: str, server: Server, is_named: bool) -> Server:
    """Who answers at another address in OpenAI's or Anthropic's protocol."""
    if server.provider not in ("openai", "anthropic"):
        return server
    for known in SERVERS.values():
        if (
            known.needs_key
            and known.protocol == server.protocol
            and url.removesuffix("/v1") == (known.url or "").removesuffix("/v1")
        ):
            return _reached_as(known, server)
    return _elsewhere(server) if is_named else _unknown(server)


@cache
def _reached_as(known: Server, server: Server) -> Server:
    return replace(known, url_variable=server.url_variable, key_variables=server.key_variables)


@cache
def _elsewhere(server: Server) -> Server:
    return replace(server, is_elsewhere=True)


@cache
def _unknown(server: Server) -> Server:
    """It may be a gateway or a local server, so less is assumed."""
    return replace(
        server,
        label="The model server",
        profile=profiles.UNKNOWN_SERVER if server.provider == "openai" else server.profile,
        output="schema_and_prompt",
        schema_with_tools=server.protocol != "chat",
        setting_names={},
        think_tags=True,
        call_id=re.compile(r".+") if server.provider == "openai" else server.call_id,
        is_elsewhere=True,
        unknown=True,
    )
