import pytest

pytest.importorskip("temporalio", reason="the `temporal` extra is absent")

from serving.chaos import Chaos


async def test_runs_end_whole_while_workers_die_and_the_database_restarts(postgres, temporal, tmp_path):
    chaos = Chaos(postgres, temporal, tmp_path, seed=1, heartbeat=3)
    report = await chaos.run(16, over_seconds=10, strikes=4)
    assert report.faults == []
    assert (report.counts["completed"], report.counts["database restarts"]) == (16, 1)
    assert report.counts["kills"] and report.counts["freezes"] and report.takeover_seconds
