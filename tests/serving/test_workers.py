"""Real uvicorn processes that share one database."""

import asyncio
import signal
from collections import Counter

import httpx2
import pytest

from serving.servers import decide, wait_until


@pytest.fixture
async def http():
    async with httpx2.AsyncClient(timeout=60, trust_env=False) as client:
        yield client


async def pause(http, worker):
    response = await http.post(f"{worker.url}/runs", json={"input": "Refund me."})
    assert response.status_code == 202, response.text
    return response.json()


def approve(http, worker, paused):
    request = decide(paused)
    return asyncio.create_task(http.post(worker.url + request["url"], json=request["json"]))


async def read(http, worker, run):
    return (await http.get(f"{worker.url}/runs/{run['run_id']}")).json()


async def until_status(http, worker, run, status):
    async def reached():
        found = await read(http, worker, run)
        return found["status"] == status and found

    return await wait_until(reached)


async def test_races_restarts_and_a_killed_worker(http, start_workers, store_url, ledger):
    first, second = await start_workers(store_url, 2, lease=2)
    # Both workers make the tables at once.
    raced, restarted = await asyncio.gather(pause(http, first), pause(http, second))
    doomed = await pause(http, first)

    answers = await asyncio.gather(*(approve(http, (first, second)[n % 2], raced) for n in range(50)))
    assert Counter(each.status_code for each in answers) == {200: 1, 409: 49}
    assert ledger.entries.count("refund 5") == 1

    ledger.hold.touch()
    resume = approve(http, first, doomed)
    await wait_until(lambda: ledger.entries.count("refund 5") == 2)
    assert (await read(http, second, doomed))["status"] == "running"
    first.kill()
    second.kill()
    ledger.hold.unlink()
    with pytest.raises(httpx2.TransportError):
        await resume

    (third,) = await start_workers(store_url)
    failed = await until_status(http, third, doomed, "failed")
    assert failed["failure"]["kind"] == "abandoned"
    for kept in ("tool_responses", "failed_calls", "usage", "session_id"):
        assert failed[kept] == doomed[kept]
    (cut_off,) = failed["unfinished_agents"][0]["outcome"]["failed_calls"]
    assert (cut_off["call_id"], cut_off["kind"]) == (doomed["pending"][0]["call_id"], "unknown")
    assert (await approve(http, third, doomed)).status_code == 409
    assert ledger.entries.count("refund 5") == 2

    assert await read(http, third, restarted) == restarted
    assert (await approve(http, third, restarted)).json()["final_output"] == "It is refunded."
    assert Counter(ledger.entries) == {"mail ann": 3, "refund 5": 3}


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="freezing a process needs SIGSTOP")
async def test_a_frozen_worker_stops_its_run_when_it_wakes(http, start_workers, store_url, ledger):
    slow, other = await start_workers(store_url, 2, lease=1)
    paused = await pause(http, slow)
    ledger.hold.touch()
    resume = approve(http, slow, paused)
    await wait_until(lambda: "refund 5" in ledger.entries)
    slow.process.send_signal(signal.SIGSTOP)
    await until_status(http, other, paused, "failed")
    slow.process.send_signal(signal.SIGCONT)
    answer = await resume
    assert (answer.status_code, answer.json()["failure"]["kind"]) == (500, "abandoned")
    assert await read(http, other, paused) == answer.json()
    assert ledger.entries == ["mail ann", "refund 5"]


async def test_a_disconnect_lets_a_tool_finish_and_then_cancels(http, start_workers, ledger, tmp_path):
    (worker,) = await start_workers(f"sqlite:///{tmp_path / 'runs.db'}")
    paused = await pause(http, worker)
    ledger.hold.touch()
    request = decide(paused)
    async with http.stream("POST", f"{worker.url}{request['url']}/stream", json=request["json"]):
        await wait_until(lambda: "refund 5" in ledger.entries)
    await asyncio.sleep(0.5)
    assert (await read(http, worker, paused))["status"] == "running"
    ledger.hold.unlink()
    cancelled = await until_status(http, worker, paused, "cancelled")
    assert cancelled["tool_responses"] == paused["tool_responses"]
    assert cancelled["unfinished_agents"][0]["outcome"]["tool_responses"][0]["output"]["amount"] == 5
    assert "Traceback" not in worker.output().partition("MARKER_EXCEPTION\n")[2]


async def test_rejoinder_serve(http, start_process, tmp_path):
    (tmp_path / "greeter.py").write_text(
        "from rejoinder import BaseAgent\nfrom rejoinder.testing import ScriptedModel\n"
        "class Greeter(BaseAgent):\n    model = ScriptedModel(['Hello.'])\n",
        "utf-8",
    )
    server = start_process("-m", "rejoinder", "serve", "greeter.py:Greeter", "--port", "{port}")
    await wait_until(lambda: server.is_listening() and "contract" in server.output())
    urls = [word for word in server.output().split() if word.startswith("http")]
    assert urls == [server.url, f"{server.url}/docs", f"{server.url}/openapi.json"]
    assert (await http.get(urls[1])).status_code == 200
    assert "GreeterResponse" in (await http.get(urls[2])).json()["components"]["schemas"]
    done = (await http.post(f"{server.url}/runs", json={"input": "Hi"})).json()
    assert done["final_output"] == "Hello."
    assert (tmp_path / "rejoinder-runs.db").is_file()
    decision = {"decisions": [{"call_id": "c", "decision": "approve"}]}
    assert (await http.post(f"{server.url}/runs/{done['run_id']}/resume", json=decision)).status_code == 403
    assert (await http.get(urls[2], headers={"host": "other.example"})).status_code == 400

    taken = start_process("-m", "rejoinder", "serve", "greeter.py:Greeter", "--port", server.port)
    assert taken.process.wait(60) == 2
    assert "choose another with --port" in taken.output()

    misspelt = start_process("-m", "rejoinder", "serve", "greeter.py:Greeter", "--model", "gpt", "--port", 0)
    assert misspelt.process.wait(60) == 2
    assert "'gpt' is not a model string" in misspelt.output()
