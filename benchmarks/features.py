"""Hooks, tracing, state, workflows and the store, at a usual size and a larger one, in CPU milliseconds.

python benchmarks/features.py                              every row
python benchmarks/features.py "workflow-*" --profile       profiles of the rows that match
python benchmarks/features.py --postgres URL               also the store's rows on that database
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from statistics import median

import feature_runs as runs
import wide_runs
import workload
from compare import SAMPLE_SECONDS, ask, start_worker, write_tools
from environments import CONTENDERS, REJOINDER
from model_server import ModelServer, model_server
from report import figure, machine, table, table_line
from wide import RunRow, cpu_ms, profile, series

from rejoinder.store import RunStore

TURNS = (3, 30)
PASSES = 3
PEERS = ("pydantic-ai", "openai-agents")
COMPARED = {
    "plain": "turns of 2 KB; no hooks, tracing off",
    "hooks": "turns; on input, output, model and tool",
    "tracing": "turns; spans without content",
}


def compared_rows(server: ModelServer, folder: Path, names: Sequence[str]) -> Iterator[list[str]]:
    """Each cell has a process of its own. They take turns, so a noisy spell falls on all of them."""
    contenders = [  # not the environments of `make bench`, where another package would slow the start
        replace(each, name=f"{each.name}-traced", requirements=(*each.requirements, "opentelemetry-sdk"))
        for each in (REJOINDER, *map(CONTENDERS.__getitem__, PEERS))
    ]
    for contender in contenders:
        contender.install()
        write_tools(folder, contender)
    samples = defaultdict(list)
    with ExitStack() as stack:
        workers = {
            (name, each): stack.enter_context(start_worker(each, server, folder))
            for name in names
            for each in contenders
        }
        for (name, _), worker in workers.items():
            if name != "plain":
                ask(worker, ("turn_on", {"feature": name}))
        for turns in TURNS * PASSES:
            script = workload.long_run(turns)
            play = {"prompt": server.prompt_for(script), "answer": script.answer, "calls": turns - 1}
            # One for each model call and tool call, and a span for the run or a hook at each end.
            fewest = {"plain": 0, "hooks": 2 * turns + 1, "tracing": 2 * turns}
            for (name, contender), worker in workers.items():
                job = ("noticed_runs", {"play": play, "seconds": SAMPLE_SECONDS, "fewest": fewest[name]})
                samples[name, contender, turns].append(ask(worker, job) * 1000)
    for name in names:
        ours, *theirs = ([median(samples[name, each, turns]) for turns in TURNS] for each in contenders)
        peers = [" / ".join(map(_with_ratio, times, ours)) for times in theirs]
        yield [name, _size(TURNS, COMPARED[name]), *series(ours, "ms"), *peers]


def _with_ratio(theirs: float, ours: float) -> str:
    return f"{figure(theirs)} ms ({theirs / ours:.1f}x)"


def _size(sizes: Sequence[int], title: str) -> str:
    return f"{' / '.join(f'{size:,}' for size in sizes)} {title}"


def own_rows(store_urls: dict[str, str]) -> dict[str, RunRow]:
    rows = {
        f"state-{name}": RunRow(
            f"order lines; 10 calls that {verb} them", (10, 1000), partial(runs.with_state, tool_name=name)
        )
        for name, verb in (("read", "leave"), ("change", "add to"))
    }
    for name, work in (("workflow", runs.workflow), ("replay", runs.replay)):
        rows[f"{name}-sequence"] = RunRow("steps", (10, 100, 1000), partial(work, at_once=False))
        rows[f"{name}-at-once"] = RunRow("steps", (10, 100, 1000), partial(work, at_once=True))
    for name, url in store_urls.items():
        store = RunStore(url)
        rows |= {
            f"{name}-run": RunRow("turns of 2 KB, stored", TURNS, partial(runs.stored, store=store)),
            f"{name}-follow": RunRow(
                "turns, stored and followed", TURNS, partial(runs.followed, store=store)
            ),
            f"{name}-get": RunRow("turns, read back", TURNS, partial(runs.read_back, store=store)),
        }
    return rows | {"first-dump": RunRow("tools of a new class", (10, 100), wide_runs.first_dump)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", metavar="ROW", default=["*"], help="a name, or a pattern")
    parser.add_argument("--postgres", metavar="URL", help="a scratch database: the runs are left in it")
    parser.add_argument("--profile", action="store_true", help="profile the largest size of in-process rows")
    args = parser.parse_args()
    with model_server() as server, tempfile.TemporaryDirectory() as folder:
        urls = {"sqlite": f"sqlite:///{folder}/runs.db"} | (
            {"postgres": args.postgres} if args.postgres else {}
        )
        bench, rows = wide_runs.Bench(server), own_rows(urls)
        known = [*COMPARED, *rows]
        for pattern in args.patterns:
            if not any(fnmatch(name, pattern) for name in known):
                parser.error(f"no row matches {pattern!r}; the rows are {', '.join(known)}")
        names = [name for name in known if any(fnmatch(name, each) for each in args.patterns)]
        rows = {name: row for name, row in rows.items() if name in names}
        if args.profile:
            for name, row in rows.items():
                print(f"## {name}")
                profile(row.make_work(bench, row.sizes[-1]))
            return
        print(f"Client CPU. {machine()}.\n\n{table(['Row', 'Size', 'Rejoinder', 'Growth', *PEERS])}")
        if compared := [name for name in names if name in COMPARED]:
            for cells in compared_rows(server, Path(folder), compared):
                print(table_line(cells), flush=True)
        for name, row in rows.items():
            times = [cpu_ms(row.make_work(bench, size)) for size in row.sizes]
            print(table_line([name, _size(row.sizes, row.title), *series(times, "ms"), "", ""]), flush=True)


if __name__ == "__main__":
    main()
