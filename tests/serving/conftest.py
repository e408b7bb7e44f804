import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from uuid import uuid4

import pytest

for package in ("fastapi", "sqlalchemy"):
    pytest.importorskip(package, reason="the `fastapi` extra is absent")

import httpx2  # noqa: E402
from fastapi import FastAPI  # noqa: E402

from rejoinder.fastapi import agent_router  # noqa: E402
from rejoinder.store import RunStore  # noqa: E402
from serving.desk import Ledger  # noqa: E402
from serving.servers import Process, free_port, wait_until  # noqa: E402


class Cluster:
    """A PostgreSQL of the tests' own, on loopback."""

    def __init__(self, programs, folder):
        self.programs, self.data, self.port = programs, folder / "data", free_port()
        self.options = {"cwd": folder}
        if getattr(os, "geteuid", lambda: 1)() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "nobody")
            self.options["user"] = "nobody"
        self._run(
            "initdb", "--username=tester", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"
        )
        with (self.data / "postgresql.conf").open("a", encoding="utf-8") as settings:
            settings.write(f"listen_addresses = '127.0.0.1'\nport = {self.port}\n")
            settings.write("unix_socket_directories = ''\nfsync = off\n")

    def _run(self, program, *args):
        command = [self.programs / program, "-D", self.data, *args]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self.options)

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", self.data / "log")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def new_database(self):
        import psycopg

        name, server = f"test_{uuid4().hex}", f"postgresql://tester:MARKER_PASSWORD@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"create database {name}")
        return f"{server}/{name}"


def missing(program):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} is not installed")


@contextmanager
def running_postgres():
    pytest.importorskip("psycopg", reason="the `postgres` extra is absent")
    on_path = shutil.which("initdb")
    found = [Path(on_path).resolve()] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        missing("PostgreSQL")
    # Not under `tmp_path`, whose parents another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="rejoinder-postgres-") as folder:
        cluster = Cluster(found[-1].parent, Path(folder))
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.stop()


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as cluster:
        yield cluster


@contextmanager
def running_temporal(folder):
    """Temporal's development server, with its state in memory."""
    pytest.importorskip("temporalio", reason="the `temporal` extra is absent")
    program, port = shutil.which("temporal") or missing("Temporal's command line"), free_port()
    command = [program, "server", "start-dev", "--ip", "127.0.0.1", "--port", str(port), "--headless"]
    command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
    server = Process(command, port, folder / "temporal.log")
    server.address = f"127.0.0.1:{port}"
    try:
        while "Server:" not in server.output():  # it listens before it has its namespace
            assert server.process.poll() is None, server.output()
            time.sleep(0.05)
        yield server
    finally:
        server.kill()


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    with running_temporal(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest.fixture
async def pgbouncer_url(postgres):
    """A new database behind PgBouncer in transaction mode, which has fewer sessions than it has clients."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin") or missing("PgBouncer")
    port, folder = free_port(), postgres.data.parent
    (folder / "users.txt").write_text('"tester" ""\n', "utf-8")
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = trust\nauth_file = users.txt\npool_mode = transaction\ndefault_pool_size = 3\n",
        "utf-8",
    )
    pooler = Process([program, "pgbouncer.ini"], port, folder / "pgbouncer.log", **postgres.options)
    try:
        await wait_until(pooler.is_listening)
        yield postgres.new_database().replace(f":{postgres.port}/", f":{port}/")
    finally:
        pooler.kill()


@pytest.fixture(params=["sqlite", "postgresql"])
def store_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'runs.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def open_store():
    stores = []

    def open_store(url, **options):
        stores.append(RunStore(url, **options))
        return stores[-1]

    yield open_store
    for store in stores:
        store.close()


@pytest.fixture
def store(open_store):
    return open_store("sqlite://")


@pytest.fixture
async def client_of():
    async with AsyncExitStack() as stack:

        def client_of(app, **options):
            client = httpx2.AsyncClient(
                transport=httpx2.ASGITransport(app), base_url="http://127.0.0.1", **options
            )
            stack.push_async_callback(client.aclose)
            client.app = app
            return client

        yield client_of


@pytest.fixture
def serve(client_of, store):
    """An in-process client for an agent's router. Unless told otherwise, anyone may approve."""

    def serve(agent, **options):
        app = FastAPI()
        app.include_router(agent_router(agent, **{"store": store, "approver": lambda: True, **options}))
        return client_of(app)

    return serve


@pytest.fixture
def start_process(tmp_path):
    """Starts Python with arguments in which `{port}` stands for a free port."""
    processes = []

    def start(*args, cwd=tmp_path, **env):
        port = free_port()
        command = [sys.executable, *(str(each).replace("{port}", str(port)) for each in args)]
        env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1]), **env}
        processes.append(Process(command, port, tmp_path / f"{port}.log", cwd=cwd, env=env))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()


@pytest.fixture
def start_workers(start_process, tmp_path):
    """Real uvicorn workers, each on its own port, which serve `serving.worker:app`."""

    async def start(store_url, count=1, lease=15):
        arguments = ("-m", "uvicorn", "serving.worker:app", "--host", "127.0.0.1", "--port", "{port}")
        workers = [start_process(*arguments, STORE=store_url, LEASE=str(lease)) for _ in range(count)]
        for worker in workers:
            await wait_until(worker.is_listening)
        return workers

    return start


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path)
