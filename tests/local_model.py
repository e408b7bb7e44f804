"""A pytest plugin that serves a small real model on loopback."""

import http.client
import shutil
import socket
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

STARTUP_SECONDS = 120


@pytest.fixture(scope="session")
def local_model(shared, tmp_path_factory):
    """The base URL of llama.cpp serving the model named `local`."""
    scripts = shared / "local-model"
    if not (scripts / "setup.sh").is_file():
        pytest.skip("../shared/local-model is absent")
    home = Path.home() / ".cache" / "rejoinder-local-model"
    if not shutil.which("bash"):
        pytest.skip("the local model's scripts need bash")
    if not (home / "llama").is_dir() and not shutil.which("micromamba"):
        pytest.skip("setting up the local model needs micromamba")
    subprocess.run(["bash", scripts / "setup.sh", home], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = tmp_path_factory.mktemp("local-model") / "server.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(
            ["bash", scripts / "serve.sh", home, str(port)], stdout=output, stderr=output
        ) as server,
    ):
        try:
            deadline = time.monotonic() + STARTUP_SECONDS
            while not _is_healthy(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(
                        f"the local model did not start:\n{log.read_text('utf-8', 'replace')[-2000:]}"
                    )
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_healthy(port):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except OSError:
            return False
