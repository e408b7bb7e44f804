"""Which calls take turns, and on which thread sync code runs."""

import asyncio
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from typing import Any

import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from rejoinder import BaseAgent, tool
from rejoinder.testing import ScriptedModel, call
from scripts import calling


def outputs(outcome):
    assert [(each.kind, each.exception) for each in outcome.failed_calls] == []
    return [each.output for each in outcome.tool_responses]


class Log:
    """A dependency that fails if two calls use it at once."""

    def __init__(self):
        self.lines, self.in_use = [], False

    def __enter__(self):
        assert not self.in_use
        self.in_use = True
        return self.lines

    def __exit__(self, *_):
        self.in_use = False


class Writer(BaseAgent):
    log: Log
    other: "Writer | None" = None

    @tool
    async def write(self, line: str, seconds: float = 0.002) -> None:
        with self.log as lines:
            await asyncio.sleep(seconds)
            lines.append(line)

    @tool
    def write_sync(self, line: str) -> None:
        with self.log as lines:
            time.sleep(0.002)
            lines.append(line)

    @tool(needs_approval=lambda: time.sleep(0.01) is None)
    async def write_gated(self, line: str) -> None:
        await self.write(line)

    @tool
    async def ask_other(self) -> None:
        await asyncio.sleep(0.002)
        await asyncio.gather(self.other("go"), self.other("go"))
        await self.write("asked")


@pytest.fixture(params=["run_sync", "run"])
def run(request):
    return lambda agent: agent.run_sync("go") if request.param == "run_sync" else asyncio.run(agent.run("go"))


def test_calls_on_a_dependency_keep_the_models_order_past_one_that_waits(run):
    calls = [call("write", line="a", seconds=0.03), call("write_gated", line="b")]
    calls += [call("write_sync", line="c"), call("write", line="d", seconds=0)]
    paused = run(writer := Writer(model=calling(*calls), log=Log()))
    assert (writer.log.lines, len(outputs(paused)), len(paused.pending)) == (["a", "c", "d"], 3, 1)


def test_links_that_hold_the_same_dependency_take_turns(run):
    log = Log()
    other = Writer(model=calling(call("write", line="x"), call("write_sync", line="y")), log=log)
    model = calling(*[call("other", prompt="go"), call("write", line="top")] * 5)
    response = run(Writer(model=model, log=log, other=other))
    assert [len(outputs(each)) for each in (response, *response.agent_responses)] == [5] + [2] * 5


def test_tools_that_await_each_others_dependencies_do_not_deadlock(run):
    class Lead(BaseAgent):
        left: Writer
        right: Writer

    def writer(own, others):
        other = Writer(model=calling(call("write", line="inner")), log=others)
        return Writer(model=calling(call("ask_other"), call("write", line="after")), log=own, other=other)

    one, two = Log(), Log()
    model = calling(call("left", prompt="go"), call("right", prompt="go"))
    response = run(Lead(model=model, left=writer(one, two), right=writer(two, one), timeout=30))
    assert [len(outputs(each)) for each in response.agent_responses] == [2, 2]
    assert [line for line in one.lines if line != "inner"] == ["asked", "after"]
    assert (one.lines.count("inner"), two.lines.count("inner")) == (2, 2)


@pytest.mark.parametrize(("field", "parallel"), [(("eu", 3), False), (Log(), True)])
def test_other_calls_run_at_once(field, parallel, run):
    barrier = asyncio.Barrier(3)

    class Fetcher(BaseAgent):
        held: Any

        @tool(parallel=parallel, timeout=30)
        async def fetch(self) -> int:
            return await barrier.wait()

    assert sorted(outputs(run(Fetcher(model=calling(*[call("fetch")] * 3), held=field)))) == [0, 1, 2]


async def test_calls_share_an_async_session():
    class Shop(BaseAgent):
        db: AsyncSession

        @tool
        async def add(self, name: str) -> int:
            row = await self.db.execute(text("insert into items values (:name)"), {"name": name})
            await self.db.commit()
            return row.lastrowid

    engine = create_async_engine("sqlite+aiosqlite://")
    async with AsyncSession(engine) as db:
        await db.execute(text("create table items (name)"))
        response = await Shop(model=calling(*(call("add", name=name) for name in "abcd")), db=db)("go")
    await engine.dispose()
    assert outputs(response) == [1, 2, 3, 4]


def place():
    """This thread, if it has no running loop."""
    with pytest.raises(RuntimeError):
        asyncio.get_running_loop()
    return threading.get_ident()


class Rows:
    def __iter__(self):
        yield place()


def test_sync_code_runs_off_the_loop_and_under_run_sync_on_the_callers_thread():
    places = []

    class Desk(BaseAgent):
        def build_instructions(self):
            places.append(place())
            return ""

        @tool(needs_approval=lambda: places.append(place()))
        def plain(self) -> list[int]:
            return [place()]

        @tool
        def lazy(self) -> list[int]:
            return Rows()

        @tool
        async def lazy_from_async(self) -> list[int]:
            return Rows()

    agent, here = Desk(model=calling(*map(call, ["plain", "lazy", "lazy_from_async"]))), place()
    assert (outputs(agent.run_sync("go")), places) == ([[here]] * 3, [here] * 2)
    assert len(outputs(asyncio.run(agent.run("go")))) == 3
    assert len(places) == 4


def test_a_sqlite_connection_works_under_run_sync_also_in_a_nested_run():
    class Counter(BaseAgent):
        db: sqlite3.Connection

        @tool
        def one(self) -> int:
            return self.db.execute("select 1").fetchone()[0]

        @tool
        async def two(self) -> int:
            return self.one() * 2

        @tool
        def nested(self) -> int:
            return sum(outputs(Counter(model=calling(call("one"), call("two")), db=self.db).run_sync("go")))

    with closing(sqlite3.connect(":memory:")) as db:
        model = calling(call("one"), call("two"), call("nested"))
        assert outputs(Counter(model=model, db=db).run_sync("go")) == [1, 2, 3]


def test_async_tools_go_on_while_a_sync_one_has_the_callers_thread():
    ready = threading.Event()

    class Pair(BaseAgent):
        @tool
        def wait(self) -> bool:
            return ready.wait(30)

        @tool
        async def signal(self) -> None:
            await asyncio.sleep(0.01)
            ready.set()

    assert outputs(Pair(model=calling(call("wait"), call("signal"))).run_sync("go")) == [True, None]


def test_a_runs_timeout_holds_against_a_sync_tool():
    release = threading.Event()

    class Stuck(BaseAgent):
        @tool
        def hang(self) -> bool:
            return release.wait(30)

    failed = Stuck(model=calling(call("hang"), call("hang")), timeout=0.3).run_sync("go")
    release.set()
    assert (failed.failure.kind, [each.kind for each in failed.failed_calls]) == (
        "timeout",
        ["unknown", "not_run"],
    )


async def test_tools_that_hang_do_not_starve_another_run():
    release, arrived = threading.Event(), threading.Semaphore(0)

    class Stuck(BaseAgent):
        @tool
        def hang(self) -> bool:
            arrived.release()
            return release.wait(60)

    stuck = asyncio.gather(*(Stuck(model=calling(call("hang"))).run("go") for _ in range(300)))
    try:
        assert await asyncio.to_thread(lambda: all(arrived.acquire(timeout=30) for _ in range(300)))
        other = Writer(model=calling(call("write_sync", line="a")), log=Log(), timeout=30)
        assert outputs(await other("go")) == [None]
    finally:
        release.set()
        await stuck


@pytest.fixture
def interruptible():
    # A shell starts its background jobs with SIGINT ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("name", ["in_sync", "in_async"])
def test_an_interrupt_stops_the_run_and_the_next_one_works(name):
    class Impatient(BaseAgent):
        @tool
        def in_sync(self) -> None:
            signal.raise_signal(signal.SIGINT)

        @tool
        async def in_async(self) -> None:
            self.in_sync()
            await asyncio.sleep(30)

    model = ScriptedModel([[call(name)], "done"])
    with pytest.raises(KeyboardInterrupt):
        Impatient(model=model).run_sync("go")
    assert Impatient(model=ScriptedModel(["next"])).run_sync("go").final_output == "next"
    assert len(model.requests) == 1


GREENLETS = """
from gevent import monkey
monkey.patch_all()

import json, gevent, gevent.event, gevent.pywsgi
from rejoinder import BaseAgent, tool
from rejoinder.providers import OpenAIChat

def provider(environ, start):
    message = {"role": "assistant", "content": "done"}
    if json.load(environ["wsgi.input"])["messages"][-1]["role"] == "user":
        names = ("meet", "timed")
        message["tool_calls"] = [{"id": n, "function": {"name": n, "arguments": "{}"}} for n in names]
    start("200 OK", [("content-type", "application/json")])
    return [json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()]

server = gevent.pywsgi.WSGIServer(("127.0.0.1", 0), provider, log=None)
server.start()
arrived, everyone = [], gevent.event.Event()

class Desk(BaseAgent):
    @tool
    def meet(self) -> int:
        arrived.append(gevent.getcurrent())
        if len(arrived) == 20:
            everyone.set()
        assert everyone.wait(30)
        return id(gevent.getcurrent())

    @tool(timeout=30)
    def timed(self) -> int:
        gevent.sleep(0.01)
        return 1

def request():
    response = Desk(model=OpenAIChat("m", base_url=f"http://localhost:{server.server_port}")).run_sync("go")
    return [each.output for each in response.tool_responses] == [id(gevent.getcurrent()), 1]

print(sum(each.get() for each in [gevent.spawn(request) for _ in range(20)]))
"""


def test_run_sync_in_many_greenlets():
    done = subprocess.run([sys.executable, "-c", GREENLETS], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("20\n", "")
