"""Serves orders on Temporal while its workers are killed and frozen, and then audits every one."""

import asyncio
import json
import os
import random
import signal
import sys
import time
from collections import Counter, namedtuple
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

import httpx2
from sqlalchemy.exc import DBAPIError

from serving.desk import MANAGER, Ledger
from serving.orders import EFFECTS
from serving.servers import Process, free_port, query, wait_until

WORKERS = 3
SAVED = """
    select run_id, position, md5(entries) from rejoinder_entries join rejoinder_runs using (run_id)
    where position < length"""

Note = namedtuple("Note", "time pid order what name")


@dataclass
class Report:
    faults: list = field(default_factory=list)
    """Broken promises. There must be none."""
    counts: Counter = field(default_factory=Counter)
    takeover_seconds: list = field(default_factory=list)


class Chaos:
    def __init__(self, postgres, temporal, folder, *, seed, heartbeat):
        self.postgres, self.folder, self.heartbeat = postgres, folder, heartbeat
        self.random = random.Random(seed)
        self.url = postgres.new_database()
        self.env = os.environ | {
            "PYTHONPATH": str(Path(__file__).parents[1]),
            "FOLDER": str(folder),
            "STORE": self.url,
            "TEMPORAL": temporal.address,
            "TASK_QUEUE": uuid4().hex,
            "HEARTBEAT": str(heartbeat),
        }
        self.report = Report()
        self.processes = ExitStack()
        self.orders = {}  # by run id
        self.approved_at = {}  # by order and effect
        self.struck = []  # each time and pid
        self.saved = set()  # records seen in the database on the way

    async def run(self, runs, *, over_seconds, strikes):
        """The runs start evenly over that time, in which the workers are struck and the database restarts."""
        with self.processes:
            web = self._start(
                "-m", "uvicorn", "--factory", "serving.orders:web", "--host", "127.0.0.1", "--port"
            )
            self.workers = [self._start("-m", "serving.orders") for _ in range(WORKERS)]
            await wait_until(lambda: web.is_listening() and all("ready" in w.output() for w in self.workers))
            async with httpx2.AsyncClient(base_url=web.url, timeout=60, trust_env=False) as self.client:
                began = time.monotonic()
                async with asyncio.timeout(2 * over_seconds + 120), asyncio.TaskGroup() as self.tasks:
                    for number in range(runs):
                        self.tasks.create_task(self._order(number, number * over_seconds / runs))
                    self.tasks.create_task(self._strike(strikes, over_seconds / strikes))
                    self.tasks.create_task(self._restart_database(over_seconds / 2))
                    await self._approve_until_ended(runs)
                self.report.counts["seconds"] = round(time.monotonic() - began)
                await self._audit()
        return self.report

    def _start(self, *arguments):
        port = free_port()
        process = Process(
            [sys.executable, *arguments, str(port)], port, self.folder / f"{port}.log", env=self.env
        )
        self.processes.callback(process.kill)
        return process

    def _notes(self):
        rows = (line.split("|") for line in Ledger(self.folder).entries)
        return [Note(float(row[0]), int(row[1]), *row[2:]) for row in rows if len(row) == 5]

    async def _query(self, statement):
        with suppress(DBAPIError):  # it is down, or has no tables yet
            return await asyncio.to_thread(query, self.url, statement)
        return []

    async def _order(self, number, after_seconds):
        await asyncio.sleep(after_seconds)
        tenant, user = f"tenant{number % 3}", f"user{number}"
        headers = {"x-user": user, "prefer": "respond-async", "idempotency-key": "order"}
        while True:
            answer = await self.client.post(f"/{tenant}/runs", json={"input": "Go."}, headers=headers)
            if answer.status_code != 503:
                break
            self.report.counts["requests refused in the outage"] += 1
            await asyncio.sleep(0.5)
        self.orders[answer.raise_for_status().json()["run_id"]] = f"{tenant}/{user}"

    async def _approve_until_ended(self, runs):
        """It watches the table itself, so that no request but an approval can be what moves a run on."""
        while True:
            statuses = dict(await self._query("select run_id, status from rejoinder_runs"))
            assert not {"abandoned", "failed", "cancelled"} & {*statuses.values()}, statuses
            if [*statuses.values()].count("completed") == runs:
                return
            paused = [id for id, status in statuses.items() if status == "paused" and id in self.orders]
            await asyncio.gather(*map(self._approve, paused), asyncio.sleep(0.2))

    async def _approve(self, run_id):
        order = self.orders[run_id]
        url = f"/{order.split('/')[0]}/runs/{run_id}"
        answer = await self.client.get(url, headers=MANAGER)
        if answer.status_code != 503:
            (pending,) = answer.raise_for_status().json()["pending"]
            self.approved_at.setdefault((order, pending["name"]), time.time())
            body = {"decisions": [{"call_id": pending["call_id"], "decision": "approve"}]}
            answer = await self.client.post(
                f"{url}/resume", json=body, headers=MANAGER | {"prefer": "respond-async"}
            )
        assert answer.status_code in (200, 202, 503), answer.text
        self.report.counts[
            "requests refused in the outage" if answer.status_code == 503 else "approvals"
        ] += 1

    async def _strike(self, strikes, seconds_apart):
        for number in range(strikes):
            await asyncio.sleep(self.random.uniform(0.5, 1.5) * seconds_apart * (0.9 if number else 0.3))
            self.saved.update(await self._query(SAVED))
            if not self.workers:  # all are frozen
                continue
            held = self._held_at(self._notes(), time.time())
            busy = [each for each in self.workers if each.process.pid in held.values()]
            worker = self.random.choice(busy or self.workers)
            self.workers.remove(worker)
            self.struck.append((time.time(), worker.process.pid))
            if number % 2:
                self.tasks.create_task(self._freeze(worker, self.random.uniform(0.5, 2.5) * self.heartbeat))
            else:
                worker.kill()
                self.report.counts["kills"] += 1
                self.workers.append(self._start("-m", "serving.orders"))

    async def _freeze(self, worker, seconds):
        worker.process.send_signal(signal.SIGSTOP)
        self.report.counts["freezes"] += 1
        await asyncio.sleep(seconds)
        worker.process.send_signal(signal.SIGCONT)
        self.workers.append(worker)

    async def _restart_database(self, after_seconds):
        await asyncio.sleep(after_seconds)
        self.saved.update(await self._query(SAVED))
        await asyncio.to_thread(self.postgres.stop)
        try:
            await asyncio.sleep(2)
        finally:
            await asyncio.to_thread(self.postgres.start)
        self.report.counts["database restarts"] += 1

    @staticmethod
    def _held_at(notes, moment):
        """The pid of the worker that has each order."""
        held = {}
        for note in notes:
            if note.time <= moment and note.what == "taken":
                held[note.order] = note.pid
            elif note.time <= moment and note.what == "left" and held.get(note.order) == note.pid:
                del held[note.order]
        return held

    async def _audit(self):
        notes, report = self._notes(), self.report
        if lost := self.saved - set(query(self.url, SAVED)):
            report.faults.append(f"saved records were lost or changed: {lost}")
        if strangers := {note.order for note in notes} - {*self.orders.values()}:
            report.faults.append(f"work was done for {strangers}")
        for run_id, order in self.orders.items():
            tenant, user = order.split("/")
            outcome = (await self.client.get(f"/{tenant}/runs/{run_id}", headers={"x-user": user})).json()
            report.counts[outcome["status"]] += 1
            its_own = [note for note in notes if note.order == order]
            report.faults += [f"{order}: {fault}" for fault in self._faults_of(order, outcome, its_own)]
        for moment, pid in self.struck:
            for order in (order for order, holder in self._held_at(notes, moment).items() if holder == pid):
                later = (
                    n for n in notes if n.order == order and n.time > moment and n.what in ("taken", "left")
                )
                if (first := next(later, None)) and first.pid != pid:
                    report.takeover_seconds.append(first.time - moment)

    def _faults_of(self, order, outcome, notes):
        tree = [outcome]
        for run in tree:
            tree += run.get("agent_responses", [])
        if [run.get("final_output") for run in tree] != ["Done.", "Shipped.", "Paid."]:
            yield f"its runs ended as {tree}"
        results = Counter(call["output"] for run in tree for call in run["tool_responses"])
        failures = [call for run in tree for call in run["failed_calls"]]
        unknown = Counter(
            json.loads(call["raw_kwargs"])["name"] for call in failures if call["kind"] == "unknown"
        )
        if results + unknown != Counter([*EFFECTS, "address", "stock", "price"]) or unknown.keys() - {
            *EFFECTS
        }:
            yield f"its calls are {results} and {failures}"
        ran = Counter(note.name for note in notes if note.what == "ran")
        returned = {note.name for note in notes if note.what == "returned"}
        yield from (f"{name} ran {times} times" for name, times in ran.items() if times > 1)
        yield from (f"{name} has a result, but never returned" for name in results.keys() - returned)
        used = {note.name for note in notes if note.what == "used"} - {"Shipped."}
        yield from (f"the result of {name} was used, and then lost" for name in used - results.keys())
        for note in notes:
            is_guarded = note.what == "ran" and note.name in ("pay", "ship")
            if is_guarded and note.time < self.approved_at.get((order, note.name), float("inf")):
                yield f"{note.name} ran without approval"
        looked = [note.name for note in notes if note.what == "looked"]
        self.report.counts.update(
            {
                "calls with a result": results.total(),
                "calls cut off, and recorded as unknown": unknown.total(),
                "idempotent calls run again": len(looked) - len({*looked}),
            }
        )
