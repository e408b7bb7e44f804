"""Times `rejoinder import`, as a fresh process, on a tool list and on larger lists made of renamed copies.

python benchmarks/importing.py TOOLS.json [COUNT ...]
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def seconds(*arguments: str, folder: Path) -> tuple[float, float]:
    """On the clock, and of CPU."""
    start, used = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start, sum(os.times()[2:4]) - used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="an MCP tools/list result")
    parser.add_argument("counts", type=int, nargs="*", default=[1_000])
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    tools = json.loads(args.source.read_bytes())["tools"]
    print(f"{'tools':>6} {'import s':>9} {'CPU s':>6} {'load, CPU s':>12}")
    for count in (1, len(tools), *args.counts):
        copies = zip(range(count), itertools.cycle(tools))
        listed = [tool | {"name": f"{tool['name']}_{number}"} for number, tool in copies]
        imports, loads = [], []
        for _ in range(args.repeats):
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                (folder / "tools.json").write_text(json.dumps(listed), encoding="utf-8")
                command = ("import", "tools.json", "--class", "Tools", "-o", "tools.py")
                imports.append(seconds("-m", "rejoinder", *command, folder=folder))
                loads.append(seconds("-c", "import tools", folder=folder))
        took, cpu = map(statistics.median, zip(*imports, strict=True))
        print(f"{count:>6} {took:>9.2f} {cpu:>6.2f} {statistics.median(used for _, used in loads):>12.2f}")


if __name__ == "__main__":
    main()
