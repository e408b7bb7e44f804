import os

import pytest

from providers.fake import FakeServer


@pytest.fixture(autouse=True)
def no_proxy_from_outside(monkeypatch):
    for scheme in ("http", "https", "all", "no"):
        monkeypatch.delenv(f"{scheme}_proxy", raising=False)
        monkeypatch.delenv(f"{scheme.upper()}_PROXY", raising=False)


@pytest.fixture(autouse=True)
def no_cloud_from_outside(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "ANTHROPIC_", "CLOUD_ML_")):
            monkeypatch.delenv(name)


@pytest.fixture
async def server():
    async with FakeServer() as fake:
        yield fake
