"""A conversation is stored once, however many runs it has."""

import asyncio
import random
import subprocess
import sys
from datetime import timedelta

import pytest
from pydantic import SecretStr

from rejoinder import BaseAgent, tool
from rejoinder.store import RunNotFound
from rejoinder.testing import ScriptedModel, call
from serving.desk import Desk, desk
from serving.servers import approve, execute, query


class Chat(BaseAgent):
    @tool
    async def password(self) -> SecretStr:
        return SecretStr("MARKER_SECRET")


async def say(store, text, previous=None, steps=("Noted.",)):
    return await store.run(
        Chat(model=ScriptedModel(steps)), text, previous_run_id=previous and previous.run_id
    )


def found_in(folder, texts):
    """In another process, since closing a file here would drop SQLite's locks on it."""
    script = (
        "import pathlib, sys; data = b''.join(map(pathlib.Path.read_bytes, pathlib.Path().iterdir()));"
        "print(*(text for text in sys.argv[1:] if text.encode() in data))"
    )
    return subprocess.check_output([sys.executable, "-c", script, *texts], cwd=folder, text=True).split()


async def test_the_store_is_at_most_three_times_what_was_said(open_store, tmp_path):
    noise, sizes = random.Random(1), {}
    for count in (20, 200):
        (folder := tmp_path / str(count)).mkdir()
        store, last = open_store(f"sqlite:///{folder / 'runs.db'}"), None
        for _ in range(count // 2):
            last = await say(store, noise.randbytes(500).hex(), last, [noise.randbytes(500).hex()])
        store.close()
        sizes[count] = sum(file.stat().st_size for file in folder.iterdir())
    assert sizes[200] <= 3 * 200 * 1000 and sizes[200] <= 10 * sizes[20]
    read = await open_store(f"sqlite:///{folder / 'runs.db'}").get(Chat, last.run_id)
    assert read.outcome.messages == last.messages and len(last.messages) == 200


async def test_deleting_or_expiring_an_early_run_leaves_later_ones_whole(open_store, store_url):
    store = open_store(store_url)
    first = await say(store, "One", steps=[[call("password")], "Found."])
    second = await say(store, "Two", first)
    third, branch = await say(store, "Three", second), await say(store, "Other", first)
    execute(store_url, f"update rejoinder_runs set updated_at = 0 where run_id = '{first.run_id}'")
    assert [await store.expire(timedelta(days=1)) for _ in range(2)] == [1, 0]
    assert await store.delete(second.run_id) == 1
    for gone in (first, second):
        with pytest.raises(RunNotFound):
            await say(store, "More", gone)
    other = open_store(store_url)
    for kept in (third, branch):
        assert (await other.get(Chat, kept.run_id)).outcome.messages == kept.messages
    assert (await say(other, "Four", third)).messages[:-2] == third.messages
    assert "MARKER" not in repr(
        [query(store_url, f"select * from rejoinder_{x}") for x in ("runs", "entries")]
    )
    assert await store.delete(session_id=first.session_id) == 3
    assert [query(store_url, f"select * from rejoinder_{each}") for each in ("runs", "entries")] == [[], []]


async def test_the_history_of_linked_and_cancelled_runs_reads_back(open_store, store_url, ledger):
    store, agent = open_store(store_url), desk(ledger)
    done = await approve(store, agent, (await store.run(agent, "Refund me.")).run_id)
    paused = await store.run(agent, "Again.", previous_run_id=done.run_id)
    await store.cancel(await store.get(Desk, paused.run_id))
    last = await store.run(desk(ledger, steps=["Bye."]), "Bye.", previous_run_id=paused.run_id)
    assert (await open_store(store_url).get(Desk, last.run_id)).outcome.messages == last.messages


async def test_a_run_never_starts_from_one_that_is_being_deleted(open_store, store_url):
    store, other = open_store(store_url), open_store(store_url)

    async def race(delay):
        first = await say(store, "One")

        async def delete():
            await asyncio.sleep(delay)
            await other.delete(first.run_id)

        second, _ = await asyncio.gather(say(store, "Two", first), delete(), return_exceptions=True)
        if not isinstance(second, RunNotFound):
            assert (await other.get(Chat, second.run_id)).outcome.messages == second.messages

    for step in range(15):
        await race(step / 2000)


async def test_what_is_deleted_leaves_the_files_of_an_open_store(open_store, tmp_path):
    store, noise = open_store(f"sqlite:///{tmp_path / 'runs.db'}"), random.Random(1)
    words = [f"word{number}x" for number in range(120)]
    runs = await asyncio.gather(*(say(store, f"{word} " * noise.choice((1, 60, 900))) for word in words))
    assert found_in(tmp_path, words) == words
    for run in runs[::2]:
        await store.delete(run.run_id)
    assert found_in(tmp_path, words) == words[1::2]
