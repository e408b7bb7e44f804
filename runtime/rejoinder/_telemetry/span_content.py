"""The prompts, arguments and results that spans hold with the opt-in.

A transcript is private: it has secrets, private calls and refused answers. Only the journal of the run that
added a message can tell which it is, so those of earlier runs, and those that a hook wrote, are left out.
"""

import json
from collections.abc import Hashable
from typing import Any

from pydantic_core import from_json

from .._journal.entries import Replied
from .._journal.journal import Call, Journal
from ..messages import AssistantMessage, Message, ToolCall, encodable
from ..model import ModelRequest


class Content:
    def __init__(self, journal: Journal, has_output_hook: bool) -> None:
        self._journal = journal
        # A reply may yet be refused or replaced, or may spell out a secret that the output type masks.
        self._shows_text = not (has_output_hook or journal.agent.ir.output.is_sensitive)

    def of_run(self) -> dict[str, str | None]:
        journal, prompt = self._journal, self._journal.prompt
        answer = {"role": "assistant", "parts": [_text(journal.answer or "")], "finish_reason": "stop"}
        return {
            "gen_ai.input.messages": _json([self._message(prompt)]) if prompt else None,
            "gen_ai.output.messages": _json([answer]) if journal.status == "completed" else None,
        }

    def of_tool(self, call: Call) -> dict[str, str | None]:
        arguments = self._arguments(ToolCall(call.id, call.name, call.text))
        return {
            "gen_ai.tool.call.arguments": arguments and encodable(arguments),
            "gen_ai.tool.call.result": _result(call),
        }

    def of_chat(self, request: ModelRequest, reply: AssistantMessage | None) -> dict[str, str | None]:
        journal = self._journal
        replies = [entry.message for entry in journal.entries if isinstance(entry, Replied)]
        results = [each for each in journal.messages[len(journal.history) :] if each.role == "tool"]
        own = {*map(_identity, filter(None, [journal.prompt, *replies, *results]))}
        # The reply to a hook's own words is the hook's to keep, as a summary is.
        is_hooks_own = not {*map(_identity, request.messages)} <= {*map(_identity, journal.messages)}
        sent = [self._message(each) for each in request.messages if _identity(each) in own]
        said = self._message(reply) if reply and not is_hooks_own else None
        instructions = request.instructions
        return {
            "gen_ai.system_instructions": _json([_text(instructions)]) if instructions else None,
            "gen_ai.input.messages": _json([each for each in sent if each["parts"]]),
            "gen_ai.output.messages": _json([said]) if said and said["parts"] else None,
        }

    def _message(self, message: Message) -> dict[str, Any]:
        if message.role == "user":
            parts = [
                _text(part) if isinstance(part, str) else {"type": "media", "mime_type": part.media_type}
                for part in message.parts
            ]
        elif message.role == "tool":
            result = _result(self._journal.calls[message.call_id])
            parts = [{"type": "tool_call_response", "id": message.call_id, "response": result}]
        else:
            calls = [(call, self._arguments(call)) for call in message.calls]
            # What is said along with a call may repeat its arguments.
            shows_text = self._shows_text and all(shown == call.arguments for call, shown in calls)
            parts = [_text(message.text)] if message.text and shows_text else []
            parts += (
                {"type": "tool_call", "id": call.id, "name": call.name, "arguments": _parsed(shown)}
                for call, shown in calls
            )
        return {"role": message.role, "parts": parts}

    def _arguments(self, sent: ToolCall) -> str | None:
        """None for a link, whose own span has its input as its hooks left it."""
        target, call = self._journal.agent.call_targets.get(sent.name), self._journal.calls.get(sent.id)
        if not (target and target.tool) or target.tool.private:
            return None
        if call and (call.private or (call.sensitive and not target.arguments.is_sensitive)):
            return None  # as the tool was declared when the run was saved
        return target.arguments.masked(sent.arguments)


def _result(call: Call) -> str | None:
    """None for a failed call, whose result is an exception's text or quotes its arguments."""
    return encodable(call.result) if call.phase == "done" and not call.private else None


def _identity(message: Message) -> Hashable:
    """It outlasts the copy that drops a reply's native form."""
    return (message.text, id(message.calls)) if message.role == "assistant" else id(message)


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "content": text}


def _parsed(arguments: str | None) -> Any:
    try:
        return arguments and from_json(encodable(arguments), allow_inf_nan=False)
    except ValueError:
        return arguments


def _json(value: Any) -> str:
    return encodable(json.dumps(value, ensure_ascii=False))
