"""Why a user's module did not import: the cause and the last line of their code, in place of a traceback."""

import sysconfig
import traceback
from pathlib import Path

from rejoinder_compiler import diagnostics
from rejoinder_compiler.diagnostics import Diagnostic, Location
from rejoinder_compiler.project.settings import Settings

from .._engine.building import RunRefused

_LIBRARIES = (
    Path(__file__).parents[1],
    Path(diagnostics.__file__).parent,
    Path(sysconfig.get_path("stdlib")),
)
_DJANGO_NOT_SET_UP = (
    "django.core.exceptions.ImproperlyConfigured",
    "django.core.exceptions.AppRegistryNotReady",
)


def is_library(file: str) -> bool:
    return (
        file.startswith("<")
        or not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
        or any(map(Path(file).is_relative_to, _LIBRARIES))
    )


def import_failure(error: BaseException, file: str, settings: Settings, fix: str) -> Diagnostic:
    """`file` is blamed if no code of the user's ran, and `fix` is given if the cause has no better one."""
    if isinstance(error, SyntaxError):
        place = Location(error.filename or file, error.lineno or 1)
        return Diagnostic("syntax-error", place, error.msg, "correct it and try again")
    frames = traceback.extract_tb(error.__traceback__)
    own = [each for each in frames if each.filename == file or not is_library(each.filename)]
    place = Location(own[-1].filename, own[-1].lineno or 1) if own else Location(file, 1)
    kind = type(error)
    cause = "it runs an agent" if kind is RunRefused else f"{kind.__name__}: {error}"
    if f"{kind.__module__}.{kind.__name__}" in _DJANGO_NOT_SET_UP and not settings.django_settings:
        fix = 'name your settings module in pyproject.toml: `django-settings = "mysite.settings"`'
        return Diagnostic("django-not-set-up", place, cause, f"{fix} under [tool.rejoinder]")
    return Diagnostic("import-failed", place, cause, fix)
