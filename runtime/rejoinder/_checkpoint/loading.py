"""Reads a checkpoint of any version, and gives its data the types that the agent has now."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from rejoinder_compiler.api import CompiledAgent, Tool
from rejoinder_compiler.values.api import ValueType, describe

from .._journal.entries import Answered, CallFailed, Linked, Prompted, Started, StateSet, Succeeded, Waiting
from .._journal.journal import Call, Entry, Journal
from .._types.errors import CheckpointError
from .format import FORMAT, VERSION, Checkpoint


def load(agent: CompiledAgent, text: str | bytes) -> Journal:
    checkpoint = parse(text)
    if checkpoint.agent != agent.ir.name:
        raise CheckpointError(f"this is a checkpoint of {checkpoint.agent!r}, not of {agent.ir.name}")
    journal = replay(agent, checkpoint)
    if not all(map(_has_ended, journal.tree())):
        raise _damaged(journal)
    return journal


def replay(agent: CompiledAgent, checkpoint: Checkpoint, *, only_to_continue: bool = False) -> Journal:
    """The journal as far as it was saved. To continue its conversation, its records need not fit any more."""
    journal = Journal(agent, checkpoint.run_id, checkpoint.session_id, _untagged(checkpoint.history))
    journals = {run_id: _untagged(entries) for run_id, entries in checkpoint.journals.items()}
    loader = _Loader(journals, checkpoint.version)
    try:
        loader.fill(journal)
    except (LookupError, AssertionError):  # an entry about something that is not there
        raise _damaged(journal) from None
    if loader.misfits and (loader.has_lost_state or not only_to_continue):
        misfits = "".join(f"\n- {misfit}" for misfit in dict.fromkeys(loader.misfits))
        raise CheckpointError(f"the checkpoint no longer fits {agent.ir.name}:{misfits}")
    return journal


def restored(journal: Journal, entry: Entry, version: int) -> Entry | None:
    """The journal's next entry with the types that the agent has now, or `None` if it no longer fits."""
    loader = _Loader({}, version)
    entry = loader._typed(journal, entry)
    return None if loader.misfits else entry


def _damaged(journal: Journal) -> CheckpointError:
    return CheckpointError(f"the checkpoint is damaged: run {journal.run_id!r} contradicts its own status")


def _untagged(saved: Sequence[Mapping[str, Any]]) -> list[Any]:
    return [value for each in saved for value in each.values()]


def parse(text: str | bytes) -> Checkpoint:
    if not isinstance(text, str | bytes):
        raise CheckpointError(
            f"a checkpoint is the text that `checkpoint()` gave, not a {type(text).__name__}"
        )
    try:
        text = (text.encode() if isinstance(text, str) else text).decode("utf-8-sig")
        header = from_json(text)
    except ValueError as error:
        raise CheckpointError(f"the checkpoint is damaged: it is not JSON ({error})") from None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise CheckpointError("this is not a checkpoint; make one with `outcome.checkpoint()`, not a dump")
    version = header.get("version")
    try:
        if version == VERSION:
            return Checkpoint.model_validate_json(text)
        if version == 1:
            from .version_1 import migrate

            return migrate(text)
    except ValidationError as error:
        reason = describe(error)
        raise CheckpointError(f"the checkpoint is damaged: {reason} (format version {version})") from None
    raise CheckpointError(
        f"the checkpoint has format version {version!r}; this release reads up to {VERSION}: upgrade it"
    )


def _has_ended(journal: Journal) -> bool:
    """Whether its entries add up to a run that has ended, or is paused."""
    phases = {"completed": "done", "paused": "linked"}
    return (
        journal.status is not None
        and math.isfinite(journal.duration_ms + sum(call.duration_ms for call in journal.calls.values()))
        and (journal.status == "failed") == (journal.failure is not None)
        and (journal.status == "paused") == bool(journal.unfinished)
        and (journal.status != "completed" or journal.answer is not None)
        and all(
            call.phase == phases.get(call.child.status or "", "failed")
            if call.child
            else call.phase in ("done", "failed", "needs_approval", "needs_result")
            and (call.phase == "failed") == (call.kind is not None)
            and (call.phase == "failed" or _has_its_arguments(call))
            for call in journal.calls.values()
            # A search or a script has no tool. A script stays open while its calls wait.
            if call.target or not (call.private and (call.phase == "done" or call.made))
        )
    )


def _has_its_arguments(call: Call) -> bool:
    tool = call.target.tool if call.target else None
    return tool is not None and len(call.arguments) == len(tool.parameters)


class _Loader:
    """Replays saved entries, and notes all that no longer fits the agent."""

    def __init__(self, journals: dict[str, list[Entry]], version: int) -> None:
        self.journals = journals
        self.version = version
        self.misfits: list[str] = []
        self.has_lost_state = False

    def fill(self, journal: Journal) -> None:
        entries = self.journals.pop(journal.run_id, [])
        # Only the arguments that an outcome shows have to fit: a call's last, unless it failed.
        last = {each.call_id: each for each in entries if isinstance(each, Waiting | Started | CallFailed)}
        states = {name: each for each in entries if isinstance(each, StateSet) for name in each.values}
        for entry in entries:
            if isinstance(entry, StateSet):  # likewise, only its last value
                entry = replace(
                    entry,
                    values={name: value for name, value in entry.values.items() if states[name] is entry},
                )
            if isinstance(entry, Waiting | Started) and last[entry.call_id] is not entry:
                entry = replace(entry, arguments={})
            elif isinstance(entry, Linked) and not self._target(journal, entry.call_id, "link"):
                continue
            else:
                entry = self._typed(journal, entry)
            journal.add(entry)
            if isinstance(entry, Linked) and (child := journal.calls[entry.call_id].child):
                self.fill(child)
        for call in journal.unfinished.values():
            if (tool := call.target and call.target.tool) and call.asked and not tool.can_pause:
                self.misfits.append(
                    f"a call waits on {tool.ref}, which no longer needs approval and is not external"
                )

    def _typed(self, journal: Journal, entry: Entry) -> Entry:
        declared = journal.agent.ir
        match entry:
            case Prompted() if entry.input is not None:
                return replace(
                    entry, input=self._value(declared.input, entry.input, f"the input of {declared.name}")
                )
            case StateSet():
                known = len(self.misfits)
                values = {
                    each.name: self._value(
                        each.type, entry.values[each.name], f"state `{each.name}` of {declared.name}"
                    )
                    for each in declared.states
                    if each.name in entry.values
                }
                self.has_lost_state |= len(self.misfits) > known and not journal.link_path
                return replace(entry, values=values)
            case Waiting() | Started() if tool := self._target(journal, entry.call_id, "tool"):
                return replace(entry, arguments=self._arguments(tool, entry.arguments))
            case Succeeded() if tool := self._target(journal, entry.call_id, "tool"):
                return replace(
                    entry, output=self._value(tool.returns, entry.output, f"the output of {tool.ref}")
                )
            case Answered() if entry.text is not None or declared.output.annotation is not str:
                if entry.text is None:
                    entry.apply(journal)
                    entry = Answered(journal.answer, journal.output)
                where = f"the final output of {declared.name}"
                return replace(entry, output=self._value(declared.output, entry.output, where))
        return entry

    def _target(self, journal: Journal, call_id: str, kind: str) -> Any:
        call = journal.calls[call_id]
        if not (found := getattr(call.target, kind, None)):
            self.misfits.append(f"{journal.agent.ir.name} has no {kind} `{call.name}` any more")
        return found

    def _arguments(self, tool: Tool, saved: dict[str, Any]) -> dict[str, Any]:
        for name in saved.keys() - {parameter.name for parameter in tool.parameters}:
            self.misfits.append(f"{tool.ref} has no parameter `{name}` any more")
        arguments = {}
        for parameter in tool.parameters:
            name, where = parameter.name, f"parameter `{parameter.name}` of {tool.ref}"
            if name in saved:
                arguments[name] = self._value(parameter.type, saved[name], where)
            elif parameter.required:
                self.misfits.append(f"{where} is new and has no default")
            else:
                arguments[name] = parameter.make_default()
        return arguments

    def _value(self, declared: ValueType, data: Any, where: str) -> Any:
        try:
            return declared.restore_version_1(data) if self.version == 1 else declared.restore(data)
        except ValidationError as error:
            self.misfits.append(f"{where}: {describe(error)}")
