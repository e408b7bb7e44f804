"""Rejoinder alone, through each interface, small and ten times larger.

python benchmarks/wide.py                    every row; it takes some minutes
python benchmarks/wide.py "links-*" dump     the rows that match
"""

import argparse
import gc
import itertools
import sys
import time
import traceback
import tracemalloc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from statistics import median

import wide_processes as processes
import wide_runs as runs
from environments import REJOINDER
from model_server import model_server
from report import figure, machine, table, table_line
from wide_runs import Bench, Work

SAMPLE_SECONDS = 0.25
MIN_GOES = 3
SLOW_PROCESS_SECONDS = 2


def _ready(work: Work) -> Callable[[], object]:
    return partial(work.timed, work.prepare()) if work.prepare else work.timed


def cpu_ms(work: Work) -> float:
    _ready(work)()
    gc.collect()
    samples, deadline = [], time.process_time() + SAMPLE_SECONDS
    while len(samples) < MIN_GOES or time.process_time() < deadline:
        timed = _ready(work)
        start = time.process_time()
        timed()
        samples.append(time.process_time() - start)
    return median(samples) * 1000


def allocated_megabytes(work: Work) -> float:
    timed = _ready(work)
    tracemalloc.start()
    try:
        timed()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def median_of_a_few(measure: Callable[[], float]) -> float:
    """A slow process is measured once."""
    start = time.perf_counter()
    first = measure()
    more = 0 if time.perf_counter() - start > SLOW_PROCESS_SECONDS else MIN_GOES - 1
    return median([first, *(measure() for _ in range(more))])


def profile(work: Work) -> None:
    import cProfile
    import pstats

    _ready(work)()
    profiler = cProfile.Profile()
    for _ in range(MIN_GOES):
        profiler.runcall(_ready(work))
    stats = pstats.Stats(profiler).strip_dirs()
    stats.sort_stats("tottime").print_stats(20)
    stats.sort_stats("cumulative").print_stats(40)


def series(values: Sequence[float], unit: str) -> list[str]:
    growth = [f"{larger / smaller:.1f}x" for smaller, larger in itertools.pairwise(values)]
    return [f"{' / '.join(map(figure, values))} {unit}", " / ".join(growth)]


@dataclass(frozen=True)
class RunRow:
    title: str
    sizes: Sequence[int]
    make_work: Callable[[Bench, int], Work]

    def cells(self, bench: Bench) -> list[str]:
        works = [self.make_work(bench, size) for size in self.sizes]
        times = [cpu_ms(work) for work in works]
        return series(times, "ms CPU") + series([allocated_megabytes(work) for work in works], "MB")


@dataclass(frozen=True)
class ProcessRow:
    title: str
    sizes: Sequence[int]
    measure: Callable[..., float]
    unit: str = "ms wall"

    def cells(self, bench: Bench) -> list[str]:
        REJOINDER.install()
        measure = partial(self.measure, bench.server)
        goes = [partial(measure, size) for size in self.sizes] or [measure]
        values = [median_of_a_few(go) for go in goes]
        return [*series(values, self.unit), "", ""]


ROWS: dict[str, RunRow | ProcessRow] = {}
for name in runs.PROTOCOLS:
    ROWS[f"{name}-plain"] = RunRow("turns of 2 KB", (3, 30), partial(runs.turns, protocol=name))
    ROWS[f"{name}-stream"] = RunRow(
        "deltas, after 3 calls", (200, 2000), partial(runs.streamed, protocol=name)
    )
ROWS |= {
    "run-sync": RunRow("turns of 2 KB", (3, 30), runs.run_sync),
    "turns": RunRow("turns of 2 KB", (50, 500), runs.turns),
    "concurrency": RunRow("runs at once", (50, 500), runs.concurrent),
    "calls-async": RunRow("parallel calls", (10, 100), partial(runs.parallel_calls, keyword="async def")),
    "calls-sync": RunRow("parallel calls", (10, 100), partial(runs.parallel_calls, keyword="def")),
    "nested-arguments": RunRow("order lines, in and out", (100, 1000), runs.nested_arguments),
    "partial-output": RunRow("order lines, 4 characters a delta", (50, 500), runs.partial_output),
    "agent-shared": RunRow("tools", (10, 100), runs.shared_agent),
    "agent-for-each-request": RunRow("tools; a new model object too", (10, 100), runs.agent_for_each_request),
    "first-run": RunRow("tools, defined and run", (10, 100), runs.first_run),
    "first-dump": RunRow("tools of a new class", (10, 100), runs.first_dump),
    "dump": RunRow("turns of 2 KB", (10, 100), runs.dump),
    "validate": RunRow("records", (10, 100), runs.validate),
    "checkpoint": RunRow("turns of 2 KB", (10, 100), runs.checkpoint),
    "restore": RunRow("turns of 2 KB", (10, 100), runs.restore),
}
for shape in ("deep", "wide"):
    ROWS[f"links-{shape}"] = RunRow("links", (3, 30), partial(runs.links, shape=shape))
    ROWS[f"links-{shape}-new"] = RunRow(
        "links, defined, run and dumped", (3, 30), partial(runs.new_links, shape=shape)
    )
for until in ("run", "dump") if processes.HAS_PEAK_MEMORY else ():
    ROWS[f"memory-{until}"] = ProcessRow(
        "tools", (10, 100), partial(processes.peak_megabytes, until=until), "MB resident"
    )
for name in ("build", "show", "export", "diff", "import", "run", "serve"):
    ROWS[f"help-{name}"] = ProcessRow("start-up", (), partial(processes.start_up_ms, command=name))
for name in processes.COMMANDS:
    ROWS[f"command-{name}"] = ProcessRow(
        "tools", (10, 100, 1000), partial(processes.command_ms, command=name)
    )


def print_table(bench: Bench, rows: dict[str, RunRow | ProcessRow]) -> bool:
    """Whether every row could be measured."""
    head = ["Row", "Size", "Cost", "Growth", "Peak allocation", "Growth"]
    print(f"{machine()}.\n\n{table(head)}")
    all_ran = True
    for name, row in rows.items():
        try:
            cells = row.cells(bench)
        except Exception:
            traceback.print_exc(limit=-3)
            cells, all_ran = ["**failed**", "", "", ""], False
        size = f"{' / '.join(f'{size:,}' for size in row.sizes)} {row.title}".strip()
        print(table_line([name, size, *cells]), flush=True)
    return all_ran


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", metavar="ROW", default=["*"], help="a name, or a pattern")
    parser.add_argument("--profile", action="store_true", help="profile the larger size of in-process rows")
    args = parser.parse_args()
    for pattern in args.patterns:
        if not any(fnmatch(name, pattern) for name in ROWS):
            parser.error(f"no row matches {pattern!r}; the rows are {', '.join(ROWS)}")
    rows = {name: row for name, row in ROWS.items() if any(fnmatch(name, each) for each in args.patterns)}
    with model_server() as server:
        bench = Bench(server)
        if not args.profile:
            return 0 if print_table(bench, rows) else 1
        for name, row in rows.items():
            if isinstance(row, RunRow):
                print(f"## {name}")
                profile(row.make_work(bench, row.sizes[-1]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
