"""`run_code`: a model's script asks for steps, as a workflow's `flow` does."""

import asyncio
import base64
import re
from collections.abc import Collection, Sequence
from time import perf_counter
from typing import Any

from pydantic_core import from_json

from .._content.values import MAX_ARGUMENT_CHARS, MAX_MEDIA_BYTES
from .._engine.asking.replay import Replay
from .._engine.failures import RunFailed
from .._engine.run import Run, Step
from .._engine.steps.calls import ToolStep
from .._engine.steps.link import LinkStep
from .._journal.entries import BuiltInSucceeded, closing_call, effects_of, elapsed_ms, failed
from .._journal.journal import Call, Entry
from .._telemetry.logs import log
from ..messages import Media, encodable
from .sandbox import Sandbox

MAX_SECONDS = 2
MAX_MEMORY = 256 * 2**20
MAX_CALLS = 1000
MAX_OUTPUT_CHARS = 20_000


class Script(Replay):
    def __init__(self, run: Run, call: Call, tools: Collection[str]) -> None:
        """`tools` are those that it may call."""
        super().__init__(run, call.id)
        self._call = call
        self._stubs = run.journal.agent.script_stubs
        self._tools = {each.name: tool for tool, each in self._stubs.functions.items() if tool in tools}
        self._is_waiting = asyncio.Event()

    async def result_of(self, code: str) -> Entry | None:
        """`None` if the script has to wait for a decision."""
        started, call, sandbox = perf_counter(), self._call, Sandbox()
        try:
            task = await self.play(self._drive(sandbox, self._job(code)))
        finally:
            await sandbox.close()
        if task is None:
            return None
        self.run.check()
        for each in call.made:
            if not each.finished_at:
                self.run.record(closing_call(each, self.run.add))
        ending = task.result()
        if "refused" in ending:
            told = f"The script does not type-check, so nothing ran.\n{_cut(ending['refused'])}"
            return failed(call, "invalid_arguments", told)
        lines = [f"Printed:\n{_cut(ending['printed'])}"] if ending["printed"] else []
        if "error" in ending:
            lines += [f"The script failed.\n{_cut(ending['error'])}", effects_of(call)]
            return failed(call, "tool_error", "\n".join(lines))
        result, media = _without_media(ending["result"], call.made)
        lines.append(f"Result:\n{_cut(result)}" if lines else _cut(result))
        if unsent := ", ".join(dict.fromkeys(ending["unsent"])):
            lines.append(f"A call that is never awaited does not run, as happened to: {unsent}.")
        return BuiltInSucceeded(call.id, encodable("\n".join(lines)), elapsed_ms(started), media)

    def _job(self, code: str) -> dict[str, Any]:
        # Only what the script mentions is declared, so a check costs the same with any number of tools.
        stubs, words = self._stubs, dict.fromkeys(re.findall(r"\w+", code))
        functions = {
            name: stubs.functions[self._tools[name]].parameters for name in words if name in self._tools
        }
        classes = [name for name in words if name in stubs.class_names]
        declared = f"{stubs.imports_line}\n{stubs.source([*classes, *functions])}"
        return {
            "code": code,
            # One that has made calls has passed the check, and must not now be told that nothing ran.
            "stubs": None if self._call.made else declared,
            "functions": functions,
            "classes": classes,
            "seed": self.run.journal.run_id + self._call.id,
            "max_seconds": MAX_SECONDS,
            "max_memory": MAX_MEMORY,
            "max_calls": MAX_CALLS,
            "max_argument_chars": MAX_ARGUMENT_CHARS,
            "max_result_chars": MAX_MEDIA_BYTES * 4 // 3,
            "max_printed_chars": MAX_OUTPUT_CHARS + 1,
        }

    async def _drive(self, sandbox: Sandbox, job: dict[str, Any]) -> dict[str, Any]:
        """Stands in for the script on this event loop, with a task for each call that it waits for."""
        finished: asyncio.Queue[asyncio.Task[Call]] = asyncio.Queue()
        ids: dict[asyncio.Task[Call], int] = {}
        try:
            said = await sandbox.exchange(job)
            while "calls" in said:
                for id, function, text in said["calls"]:
                    task = asyncio.create_task(
                        self.call(self._tools[function], self.key(text), text, self._step_for)
                    )
                    task.add_done_callback(finished.put_nowait)
                    task.add_done_callback(lambda task: task.cancelled() or task.exception())
                    ids[task] = id
                self._is_waiting.set()
                task = await finished.get()
                self._is_waiting.clear()
                said = await sandbox.exchange({"id": ids.pop(task), "result": self._told(task.result())})
            return said
        except RunFailed:  # the run has been stopped, and `play` raises that
            return {}
        except OSError as error:
            log.error("the sandbox of call %s was lost", self._call.id, exc_info=error)
            return {"error": "Its sandbox was lost.", "printed": ""}
        finally:
            self._is_waiting.set()

    async def _let_code_react(self) -> None:
        """The sandbox says when the script can do no more, however long that takes."""
        await super()._let_code_react()
        if not self._is_waiting.is_set():
            await self._is_waiting.wait()
            await super()._let_code_react()

    def _step_for(self, call: Call) -> Step:
        return (ToolStep if call.target and call.target.tool else LinkStep)(self.run, call)

    def _told(self, call: Call) -> dict[str, Any]:
        child = call.child
        if child and child.failure and child.failure.kind in ("link_depth", "call_limit"):
            self.run.stop(RunFailed(child.failure.kind, child.failure.message))
        if call.phase == "failed":
            return {"exc_type": "RuntimeError", "message": f"{call.name}: {call.result}"}
        declared, output = (
            (child.agent.ir.output, child.output) if child else (call.tool.returns, call.output)
        )
        return {"return_value": from_json(declared.dump_json(output))}


def _without_media(result: str, calls: Sequence[Call]) -> tuple[str, tuple[Media, ...]]:
    """The model is shown those of the calls' images and files that the script gave back."""
    shown: list[Media] = []
    for media in dict.fromkeys(each for call in calls for each in call.media):
        if media.url and media.url in result:
            shown.append(media)
        elif media.data:
            for text in {media.as_base64(), base64.urlsafe_b64encode(media.data).decode()}:
                if text in result:
                    shown.append(media)
                    result = result.replace(text, f"(attachment {len(shown)})")
    return result, (*shown,)


def _cut(text: str) -> str:
    if len(text) <= MAX_OUTPUT_CHARS:
        return text
    half = MAX_OUTPUT_CHARS // 2
    return f"{text[:half]}\n(Cut here: the limit is {MAX_OUTPUT_CHARS:,} characters.)\n{text[-half:]}"
