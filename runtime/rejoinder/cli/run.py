"""`rejoinder run`: streams a run to the terminal, and asks for its approvals."""

import argparse
from dataclasses import replace
from typing import Any

from pydantic_core import from_json
from rich.console import Console
from rich.text import Text

from rejoinder_compiler.compiled import compiled

from .._concurrency.threads import run_blocking
from .._declare.agent import BaseAgent
from .._engine.stream import RunStream
from .._types.display import printable, signature
from .._types.outcomes import AgentOutcome, AgentPaused
from .._types.records import Decision, PendingCall
from . import target
from .errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help=f"{target.HELP}; it may also name an instance")
    parser.add_argument(
        "prompt", metavar="PROMPT", help="text, or a JSON object for an agent with an Input model"
    )
    parser.add_argument("--model", help="PROVIDER:NAME, in place of the agent's own")
    parser.add_argument(
        "--json", action="store_true", help="print the outcome as JSON; progress goes to stderr"
    )


def run(args: argparse.Namespace) -> int:
    agent = target.load_agent(args.target, args.model)
    console = Console(stderr=args.json, highlight=False)
    try:
        stream = agent.stream(_input(agent, args.prompt))
    except ValueError as error:
        raise UsageError(str(error)) from None
    outcome = _watch(stream, console)
    while isinstance(outcome, AgentPaused) and (resumed := _ask(agent, outcome, console)):
        outcome = _watch(resumed, console)
    if args.json:
        print(outcome.model_dump_json(indent=2, ensure_ascii=True))
    else:
        console.print("", outcome)
    return 0 if outcome.status == "completed" else 1


def _input(agent: BaseAgent[Any, Any], prompt: str) -> Any:
    declared = compiled(type(agent)).ir.input
    if declared.annotation is str or not prompt.lstrip().startswith("{"):
        return prompt
    return declared.check_json(from_json(prompt))


def _watch(stream: RunStream[Any, Any], console: Console) -> AgentOutcome[Any]:
    try:
        run_blocking(_show_events(stream, console))
    except KeyboardInterrupt:
        console.print()
    return stream.outcome  # type: ignore[no-any-return]


async def _show_events(stream: RunStream[Any, Any], console: Console) -> None:
    mid_line = False
    async with stream:
        async for event in stream:
            if event.kind in ("text_delta", "thinking_delta"):
                style = "dim" if event.link_path or event.kind == "thinking_delta" else ""
                console.print(Text(printable(event.text), style), end="", soft_wrap=True)
                mid_line = True
            elif event.kind != "partial_output":
                if mid_line:
                    console.print()
                mid_line = False
                if event.kind == "tool_call_start":
                    console.print(Text(f"> {'.'.join([*event.link_path, signature(event.call)])}", "cyan"))
                elif event.kind == "tool_call_failed":
                    console.print(Text(printable(f"! {event.call.tool}: {event.call.message}"), "red"))


def _ask(
    agent: BaseAgent[Any, Any], paused: AgentPaused[Any], console: Console
) -> RunStream[Any, Any] | None:
    """The resumed run, or `None` if there is nobody to answer."""
    while True:
        try:
            return agent.stream_resume(paused, [_decide(call, console) for call in paused.pending])
        except (EOFError, KeyboardInterrupt):
            console.print()
            return None
        except ValueError as error:
            console.print(Text(printable(str(error)), "red"))


def _decide(call: PendingCall, console: Console) -> Decision:
    console.print(Text(f"? {'.'.join([*call.link_path, signature(call)])}", "bold yellow"))
    if call.waiting_for == "result":
        answer = console.input("Its result, as JSON (empty to deny): ").strip()
        return replace(call.resolve(from_json(answer)), value_is_json=True) if answer else call.deny()
    if console.input(Text("Approve? [y/N] ")).strip().lower() in ("y", "yes"):
        return call.approve()
    return call.deny(console.input("Reason: ").strip())
