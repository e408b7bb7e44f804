import pytest

from providers.fake import FakeServer


@pytest.fixture(autouse=True)
def no_proxy_from_outside(monkeypatch):
    for scheme in ("http", "https", "all", "no"):
        monkeypatch.delenv(f"{scheme}_proxy", raising=False)
        monkeypatch.delenv(f"{scheme.upper()}_PROXY", raising=False)


@pytest.fixture
async def server():
    async with FakeServer() as fake:
        yield fake
