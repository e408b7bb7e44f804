"""The format, with the entry and message classes. A field that holds its default is left out."""

from typing import Annotated, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from .._journal import entries
from ..messages import AssistantMessage, ToolResult, UserMessage

FORMAT = "rejoinder.checkpoint"
VERSION = 2

CONFIG = ConfigDict(
    extra="forbid", ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="strings"
)


@with_config(CONFIG)
class _Entry(TypedDict, total=False):
    began: entries.Began
    prompted: entries.Prompted
    instructed: entries.Instructed
    state_set: entries.StateSet
    model_called: entries.ModelCalled
    replied: entries.Replied
    called: entries.Called
    dropped: entries.Dropped
    sent_back: entries.SentBack
    waiting: entries.Waiting
    approved: entries.Approved
    started: entries.Started
    succeeded: entries.Succeeded
    built_in_succeeded: entries.BuiltInSucceeded
    call_failed: entries.CallFailed
    linked: entries.Linked
    link_ended: entries.LinkEnded
    answered: entries.Answered
    stopped: entries.Stopped
    ended: entries.Ended


@with_config(CONFIG)
class _Message(TypedDict, total=False):
    user: UserMessage
    assistant: AssistantMessage
    tool: ToolResult


SavedEntry = Annotated[_Entry, Field(min_length=1, max_length=1)]
"""An entry under the name of its kind. The user's values in it are JSON data."""
SavedMessage = Annotated[_Message, Field(min_length=1, max_length=1)]

ENTRY_NAMES: dict[type, str] = {cls: name for name, cls in get_type_hints(_Entry).items()}


class Checkpoint(BaseModel):
    model_config = CONFIG

    format: str
    version: int
    agent: str
    session_id: str
    run_id: str
    history: list[SavedMessage] = []
    journals: dict[str, list[SavedEntry]]
    """Of the run and of each linked run, by id."""
