"""What the engine writes to the `rejoinder` logger."""

import logging
import traceback

from pydantic_core import ValidationError

from rejoinder_compiler.values.api import describe

log = logging.getLogger("rejoinder")


def log_error(what: str, error: BaseException | None) -> None:
    """With its traceback. A validation error's own text quotes the values, which may be secret."""
    if isinstance(error, ValidationError):
        stack = "".join(traceback.format_tb(error.__traceback__))
        log.error("%s\n%sValidationError for %s: %s", what, stack, error.title, describe(error))
    else:
        log.error("%s", what, exc_info=error)
