class ToolError(Exception):
    """Raise it in a tool to show its text to the model and in `failed_calls`."""


class ResumeError(ValueError):
    """A run cannot go on as asked. Nothing ran, and the earlier outcome is as it was."""


class CheckpointError(ValueError):
    """A checkpoint cannot be made or restored."""
