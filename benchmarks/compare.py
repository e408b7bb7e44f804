"""Rejoinder beside a bare aiohttp loop and four agent libraries, against a scripted model on loopback.

make bench
make bench BENCH="--rows run turns --contenders bare rejoinder"
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import workload
from chart import bar_chart
from environments import (
    BARE,
    BENCHMARKS,
    CONTENDERS,
    REJOINDER,
    VARIABLES,
    Contender,
    compile_bytecode,
)
from model_server import ModelServer, Script, model_server
from report import figure, machine, table

Job = tuple[str, dict[str, Any]]
"""A method of `worker.Worker`, and its arguments."""
Samples = dict[str, dict[str, list[float]]]
"""Seconds, by row and contender."""

HUNDRED_TOOLS = workload.make_tools(100, seed=2)
SAMPLE_SECONDS = 0.1


@dataclass(frozen=True)
class Row:
    title: str
    goal: tuple[str, float] | None = None
    """A peer, and how many times faster than it to be."""
    unit: str = "ms"
    passes: int = 1
    """How often the contenders take turns within a round."""

    def scaled(self, seconds: float) -> float:
        return seconds * {"ms": 1e3, "μs": 1e6}[self.unit]


ROWS = {
    "dumped": Row("One run and its JSON, priced; the others only run", ("agentroute", 3), passes=5),
    "run": Row("One run: 10 tools; 2 parallel calls, 1 more, text", ("agentroute", 3.3), passes=5),
    "concurrent": Row("Each of 100 such runs at once, 50 ms latency", ("agentroute", 7)),
    "turns": Row("50 turns with 2 KB results", ("agentroute", 4)),
    "stream": Row("Streaming, for each text delta", ("agno", 14), "μs"),
    "define": Row("Define 100 tools and make the first request", ("agentroute", 1.5)),
    "start": Row("Process start to first answer (wall time)", ("agentroute", 1.25)),
    "start-dumped": Row("Process start to first JSON, priced (wall time)"),
}
STARTS = ("start-dumped", "start")
"""The rows that each need a new process. That of the last one goes on to do the other rows."""


def make_jobs(server: ModelServer) -> dict[str, Job]:
    """In the order they run: definition comes while a process has seen only its first ten tools, and the
    price list is loaded last."""

    def play(script: Script) -> dict[str, Any]:
        calls = sum(map(len, script.turns))
        return {"prompt": server.prompt_for(script), "answer": script.answer, "calls": calls}

    short, streamed = play(workload.short_run()), workload.plain_answer(2000)
    first_request, check = workload.plain_answer(20, HUNDRED_TOOLS), workload.short_run(HUNDRED_TOOLS)
    dumped, repeated = short | {"dump": True}, {"seconds": SAMPLE_SECONDS}
    return {
        "start-dumped": ("first_answer", {"play": dumped}),
        "start": ("first_answer", {"play": short}),
        "define": ("definition", {"play": play(first_request), "check": play(check)}),
        "run": ("runs", {"play": short, **repeated}),
        "turns": ("runs", {"play": play(workload.long_run(50)), **repeated}),
        "stream": ("deltas", {"prompt": server.prompt_for(streamed), "pieces": streamed.pieces, **repeated}),
        "concurrent": ("runs", {"play": play(workload.short_run(latency=0.05)), "at_once": 100, **repeated}),
        "dumped": ("runs", {"play": dumped, **repeated}),
    }


def write_tools(folder: Path, contender: Contender) -> None:
    package = folder / contender.write_tools.__name__
    package.mkdir(exist_ok=True)
    for name, tools in (("ten", workload.TEN_TOOLS), ("hundred", HUNDRED_TOOLS)):
        (package / f"{name}.py").write_text(contender.write_tools(tools), encoding="utf-8")


def start_worker(contender: Contender, server: ModelServer, folder: Path) -> subprocess.Popen[str]:
    arguments = [contender.module, server.url, contender.write_tools.__name__]
    return subprocess.Popen(
        [contender.python, BENCHMARKS / "worker.py", *arguments],
        env=VARIABLES | {"PYTHONPATH": str(folder)},
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    )


def ask(worker: subprocess.Popen[str], job: Job, profile_title: str | None = None) -> float:
    assert worker.stdin and worker.stdout
    print(json.dumps([*job, profile_title]), file=worker.stdin, flush=True)
    if not (line := worker.stdout.readline()):
        sys.exit(f"error: a contender failed its job `{job[0]}`; its traceback is above")
    return float(line)


def take_turns(
    workers: Mapping[str, subprocess.Popen[str]], row: str, job: Job, profile: bool
) -> dict[str, float]:
    passes = [
        {name: ask(worker, job, f"{name}: {row}" if profile else None) for name, worker in workers.items()}
        for _ in range(1 if profile else ROWS[row].passes)
    ]
    return {name: median(seconds[name] for seconds in passes) for name in workers}


def measure(contenders: list[Contender], rows: Sequence[str], rounds: int, profile: bool) -> Samples:
    """Each round starts a new process for every contender, and they take turns at each row."""
    samples: Samples = defaultdict(lambda: defaultdict(list))
    with model_server() as server, tempfile.TemporaryDirectory() as temporary:
        folder, jobs = Path(temporary), make_jobs(server)
        for contender in contenders:
            write_tools(folder, contender)
        compile_bytecode(folder)
        for number in range(rounds):
            print(f"Round {number + 1} of {rounds}", file=sys.stderr)
            with ExitStack() as stack:
                workers = {}
                for row in (row for row in STARTS if row in rows or row == "start"):
                    stack.close()
                    for contender in contenders[:: -1 if number % 2 else 1]:
                        start = time.perf_counter()
                        workers[contender] = stack.enter_context(start_worker(contender, server, folder))
                        ask(workers[contender], jobs[row])
                        samples[row][contender.name].append(time.perf_counter() - start)
                for row in (row for row in jobs if row in rows and row not in STARTS):
                    able = {each.name: workers[each] for each in workers if each.streams or row != "stream"}
                    for name, seconds in take_turns(able, row, jobs[row], profile).items():
                        samples[row][name].append(seconds)
    return {row: samples[row] for row in ROWS if row in rows and samples[row]}


def figures_table(medians: Mapping[str, Mapping[str, float]], contenders: Sequence[Contender]) -> str:
    head = [f"{'bare aiohttp' if each is BARE else each.name} {each.version}" for each in contenders]
    lines = []
    for key, seconds in medians.items():
        row, ours = ROWS[key], seconds.get(REJOINDER.name)
        cells = {
            name: f"{figure(row.scaled(value))} {row.unit}"
            + (f" ({value / ours:.2f}x)" if ours and name != REJOINDER.name else "")
            for name, value in seconds.items()
        }
        lines.append([row.title, *(cells.get(each.name, "none") for each in contenders)])
    return table(["Work (times Rejoinder's)", *head], lines)


def goal_lines(samples: Samples) -> Iterator[list[str]]:
    for key, seconds in samples.items():
        row = ROWS[key]
        if row.goal and seconds.keys() >= {row.goal[0], REJOINDER.name}:
            peer, factor = row.goal
            theirs, ours = seconds[peer], seconds[REJOINDER.name]
            ratio = median(theirs) / median(ours)
            by_round = [first / second for first, second in zip(theirs, ours, strict=True)]
            spread = f"{min(by_round):.2f} to {max(by_round):.2f}"
            met = "yes" if ratio >= factor else "**no**"
            yield [row.title, f"{factor:g}x {peer}", f"{ratio:.2f}x", spread, met]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of this many")
    parser.add_argument("--svg", type=Path, metavar="FILE", help="also write a chart")
    parser.add_argument("--profile", action="store_true", help="print one round's profiles, and no figures")
    parser.add_argument("--reinstall", action="store_true", help="make the environments again")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    contenders = [contender for name, contender in CONTENDERS.items() if name in args.contenders]
    for contender in contenders:
        contender.install(args.reinstall)
    samples = measure(contenders, args.rows, 1 if args.profile else args.rounds, args.profile)
    if args.profile:
        return
    medians = {
        key: {each.name: median(row[each.name]) for each in contenders if each.name in row}
        for key, row in samples.items()
    }
    caption = f"Client CPU, median of {args.rounds} rounds; less is better. {machine()}."
    print(f"{caption}\n\n{figures_table(medians, contenders)}")
    if goals := list(goal_lines(samples)):
        print(f"\n{table(['Work', 'Goal', 'Measured', 'By round', 'Met'], goals)}")
    if args.svg:
        panels = [
            (ROWS[key].title, ROWS[key].unit, {name: ROWS[key].scaled(value) for name, value in row.items()})
            for key, row in medians.items()
        ]
        args.svg.write_text(bar_chart(panels, REJOINDER.name, caption), encoding="utf-8")


if __name__ == "__main__":
    main()
