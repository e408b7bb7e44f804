"""Makes a list of messages that the user's code supplied or cut into one that providers accept."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from ..messages import AssistantMessage, Message, ToolResult, UserMessage

GO_ON = UserMessage(("Go on.",))

_LEFT_OUT = UserMessage(("(Earlier messages are left out.)",))


def sendable(messages: Iterable[Message], original: Sequence[Message] | None = None) -> list[Message]:
    """It starts with a user message, and each call is followed by its one result.

    A provider signs its thinking over all that came before, so replies after an edit of the `original`
    lose their native form.
    """
    given = [*messages]
    valid: list[Message] = []
    for index, message in enumerate(given):
        if not isinstance(message, UserMessage | AssistantMessage | ToolResult):
            raise TypeError(
                f"a message is one of the classes in rejoinder.messages, not a {type(message).__name__}"
            )
        if message.role == "tool":
            continue
        if message.role == "assistant" and not valid:
            valid.append(_LEFT_OUT)
        valid.append(message)
        if message.role == "assistant" and message.calls:
            results = _results_after(given, index)
            for call in message.calls:
                valid.append(
                    results.get(call.id) or ToolResult(call.id, call.name, "(The result is left out.)")
                )
    if original is not None:
        same = next(
            (n for n, pair in enumerate(zip(valid, original, strict=False)) if pair[0] != pair[1]),
            len(original),
        )
        valid[same:] = map(_without_native, valid[same:])
    return valid or [_LEFT_OUT]


def _results_after(messages: Sequence[Message], index: int) -> dict[str, ToolResult]:
    results = {}
    while (index := index + 1) < len(messages) and not isinstance(found := messages[index], AssistantMessage):
        if isinstance(found, ToolResult):
            results[found.call_id] = found
    return results


def _without_native(message: Message) -> Message:
    return replace(message, native=None) if message.role == "assistant" and message.native else message


def without_calls(messages: Iterable[Message], names: Collection[str]) -> list[Message]:
    """For another agent to read. Stored handoffs are rebuilt with it, so its result must never change."""
    kept: list[Message] = []
    for message in messages:
        if message.role == "assistant":
            calls = tuple(call for call in message.calls if call.name not in names)
            # What was said or thought beside such a call may repeat it.
            text = message.text if calls == message.calls else ""
            if text or calls:
                kept.append(AssistantMessage(text, calls))
        elif message.role == "user" or message.name not in names:
            kept.append(message)
    return kept
