"""Processes on loopback, and what their answers hold."""

import asyncio
import inspect
import json
import socket
import subprocess
from contextlib import closing

from sqlalchemy import NullPool, create_engine


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


async def wait_until(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while not (result := await value if inspect.isawaitable(value := condition()) else value):
            await asyncio.sleep(0.03)
    return result


class Process:
    def __init__(self, command, port, log, **options):
        self.port, self.url, self.log = port, f"http://127.0.0.1:{port}", log
        with log.open("wb") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, **options)

    def output(self):
        return self.log.read_text("utf-8", "replace")

    def is_listening(self):
        assert self.process.poll() is None, self.output()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()


def events_of(response):
    """Each server-sent event's name and data."""
    assert response.status_code == 200, response.text
    assert response.headers["content-type"].startswith("text/event-stream")
    blocks = [block for block in response.text.split("\n\n") if block and not block.startswith(":")]
    fields = [dict(line.split(": ", 1) for line in block.splitlines()) for block in blocks]
    return [(each.get("event"), json.loads(each["data"])) for each in fields]


def decide(paused, decision="approve", index=0, **extra):
    """The path and the body that decide one pending call."""
    sent = {"call_id": paused["pending"][index]["call_id"], "decision": decision, **extra}
    return {"url": f"/runs/{paused['run_id']}/resume", "json": {"decisions": [sent]}}


def execute(url, *statements):
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)
    with closing(engine.raw_connection()) as connection:
        for statement in statements:
            cursor = connection.cursor()
            getattr(cursor, "executescript", cursor.execute)(statement)
        connection.commit()


def query(url, statement):
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)
    with engine.connect() as connection:
        return connection.exec_driver_sql(statement).all()


async def approve(store, agent, run_id):
    run = await store.get(type(agent), run_id)
    return await store.resume(agent, run, [each.approve() for each in run.pause.pending])
