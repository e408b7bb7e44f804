import asyncio
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

for package in ("fastapi", "sqlalchemy"):
    pytest.importorskip(package, reason="the `fastapi` extra is absent")

from serving.servers import Process, free_port, wait_until  # noqa: E402


@pytest.fixture(scope="session")
def uvicorn():
    """Serves an app on loopback. Its store and its log go in `folder`."""

    @contextmanager
    def serve(app, folder):
        port = free_port()
        command = [sys.executable, "-m", "uvicorn", app, "--host", "127.0.0.1", "--port", str(port)]
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "MODEL": ""}
        server = Process(command, port, folder / f"{port}.log", cwd=folder, env=env)
        try:
            asyncio.run(wait_until(server.is_listening))
            yield server
        finally:
            server.kill()

    return serve
