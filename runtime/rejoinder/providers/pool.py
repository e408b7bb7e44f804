"""One aiohttp session for each event loop, which closes when its loop does."""

import asyncio
import atexit
import os
import ssl
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import cache
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from .errors import Fault
from .watchdog import Watchdog

_CA_FILE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_MAX_ROUTES = 1024


class Pool:
    def __init__(self) -> None:
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            # A cookie jar would carry one user's cookies into another's requests.
            cookie_jar=aiohttp.DummyCookieJar(),
            # Below this mark aiohttp wakes its parser for each piece that is read, which slows a stream.
            read_bufsize=2**16,
        )
        self.watchdog = Watchdog()
        self.lifetime = self._live()
        self._routes: dict[str, tuple[URL, URL | None, ssl.SSLContext | bool]] = {}

    def route(self, address: str) -> tuple[URL, URL | None, ssl.SSLContext | bool]:
        """The URL, its proxy and its trust. aiohttp's `trust_env` would look these up on every request."""
        route = self._routes.get(address)
        if route is None:
            if len(self._routes) >= _MAX_ROUTES:
                self._routes.clear()
            url = URL(address)
            route = self._routes[address] = url, _proxy_for(url), _trust_for(url)
        return route

    async def _live(self) -> AsyncGenerator[None, None]:
        """A loop closes its open async generators as it shuts down, and offers no other hook."""
        loop = asyncio.get_running_loop()
        try:
            yield
        finally:
            if _pools.get(loop) is self:
                del _pools[loop]
                await self.session.close()


_pools: dict[asyncio.AbstractEventLoop, Pool] = {}
_inherited: list[object] = []


async def current_pool() -> Pool:
    loop = asyncio.get_running_loop()
    pool = _pools.get(loop)
    if pool is None:
        _release_closed_loops()
        pool = _pools[loop] = Pool()
        await anext(pool.lifetime)
    return pool


def _proxy_for(url: URL) -> URL | None:
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(f"{url.host}:{url.port}") or proxy_bypass(url.host or ""):
        return None
    return URL(proxy if "://" in proxy else f"http://{proxy}")


def _trust_for(url: URL) -> ssl.SSLContext | bool:
    variable = next(filter(os.environ.get, _CA_FILE_VARIABLES), "")
    ca_file, ca_folder = (
        os.environ.get(variable) if variable else None,
        os.environ.get("SSL_CERT_DIR") or None,
    )
    if url.scheme != "https" or not (ca_file or ca_folder):
        return True
    try:
        return _ssl_context(ca_file, ca_folder)
    except OSError as error:
        advice = f"The certificates in {variable or 'SSL_CERT_DIR'} could not be read. Name a PEM file there."
        raise Fault("connection", f"{ca_file or ca_folder}: {error}", advice=advice, retry=False) from None


@cache
def _ssl_context(ca_file: str | None, ca_folder: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=ca_file, capath=ca_folder)


def _release_closed_loops() -> None:
    """For loops that were closed without `shutdown_asyncgens`. With no loop, closing has nothing to await."""
    for loop, pool in list(_pools.items()):
        if loop.is_closed():
            with suppress(StopIteration, RuntimeError):
                pool.lifetime.aclose().send(None)


@atexit.register
def _close_at_exit() -> None:
    _release_closed_loops()
    for loop, pool in list(_pools.items()):
        if not loop.is_running():
            loop.run_until_complete(pool.lifetime.aclose())


def _abandon_after_fork() -> None:
    """The connections are the parent's. Even collecting them would disturb its sockets, so they are kept."""
    _inherited.extend(_pools.items())
    _pools.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_after_fork)
