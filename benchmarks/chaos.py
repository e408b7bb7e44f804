"""The test suite's chaos test at full size. It needs the `dev` group, PostgreSQL and `temporal`."""

import argparse
import asyncio
import statistics
import sys
import tempfile
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1] / "tests")  # this folder has a `serving` of its own

from serving.chaos import Chaos  # noqa: E402
from serving.conftest import running_postgres, running_temporal  # noqa: E402


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=120, help="over which the runs start")
    parser.add_argument("--strikes", type=int, default=24, help="kills and freezes, in turn")
    parser.add_argument("--heartbeat", type=float, default=5, help="the store's heartbeat_seconds")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="rejoinder-chaos-"))
    print(f"logs: {folder}", flush=True)
    with running_postgres() as postgres, running_temporal(folder) as temporal:
        chaos = Chaos(postgres, temporal, folder, seed=options.seed, heartbeat=options.heartbeat)
        report = asyncio.run(chaos.run(options.runs, over_seconds=options.seconds, strikes=options.strikes))
    for name, count in sorted(report.counts.items()):
        print(f"{name}: {count}")
    if times := sorted(report.takeover_seconds):
        median, high = statistics.median(times), times[len(times) * 95 // 100]
        print(f"takeovers: {len(times)}; median {median:.1f} s, 95% {high:.1f} s, longest {times[-1]:.1f} s")
    print(f"faults: {len(report.faults)}", *report.faults, sep="\n")
    return bool(report.faults)


if __name__ == "__main__":
    sys.exit(main())
