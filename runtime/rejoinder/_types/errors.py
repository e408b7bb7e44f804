class ToolError(Exception):
    """Raise it in a tool to show its text to the model and in `failed_calls`."""


class Retry(ToolError):
    """Raise it in an output hook to send the answer back to the model, with this text."""


class Blocked(Exception):
    """Raise it in a hook or a tool to end the run as `blocked`. Its text is shown to the user."""


class ResumeError(ValueError):
    """A run cannot go on as asked. Nothing ran, and the earlier outcome is as it was."""


class CheckpointError(ValueError):
    """A checkpoint cannot be made or restored."""
