"""All that Temporal knows of a run. It replays this code, so a change here needs `workflow.patched`."""

from contextlib import suppress
from datetime import timedelta
from typing import Literal, TypeAlias

from temporalio import workflow
from temporalio.common import RetryPolicy

Progress: TypeAlias = Literal["done", "under_way", "not_queued"]

ADVANCE = "rejoinder.advance"
SECONDS_TO_BE_QUEUED = 120
"""The workflow is woken before its run is stored as queued, and looks for it for this long."""

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.2, 30
_RETRIES = RetryPolicy(
    initial_interval=timedelta(seconds=_FIRST_PAUSE_SECONDS),
    maximum_interval=timedelta(seconds=_LONGEST_PAUSE_SECONDS),
)


@workflow.defn(name="rejoinder.run", sandboxed=False)  # it runs none of the user's code
class RunWorkflow:
    """A run has at most one at a time. It ends at a pause too, so a run that waits keeps nothing open."""

    def __init__(self) -> None:
        self._is_woken = False
        self._woken_at = workflow.time()
        self._pause = _FIRST_PAUSE_SECONDS

    @workflow.signal
    def wake(self) -> None:
        self._is_woken, self._woken_at, self._pause = True, workflow.time(), _FIRST_PAUSE_SECONDS

    @workflow.run
    async def run(self, run_id: str, heartbeat_seconds: float) -> None:
        while True:
            self._is_woken = False
            is_last_look = workflow.time() > self._woken_at + SECONDS_TO_BE_QUEUED
            progress: Progress = await workflow.execute_activity(
                ADVANCE,
                run_id,
                start_to_close_timeout=timedelta(days=365),
                heartbeat_timeout=timedelta(seconds=heartbeat_seconds),
                retry_policy=_RETRIES,
            )
            if not self._is_woken and (progress == "done" or (progress == "not_queued" and is_last_look)):
                return
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self._is_woken, timeout=self._pause)
                continue
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
