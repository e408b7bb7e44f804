"""The one client of a peer that stands on OpenAI's SDK, on its aiohttp transport: the faster of its two."""

from openai import AsyncOpenAI, DefaultAioHttpClient


def openai_client(url):
    return AsyncOpenAI(base_url=url, api_key="none", http_client=DefaultAioHttpClient())
