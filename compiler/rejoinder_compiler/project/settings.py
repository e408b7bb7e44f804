"""`[tool.rejoinder]`, from the nearest pyproject.toml."""

import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class SettingsError(ValueError):
    """pyproject.toml cannot be read, or `[tool.rejoinder]` is wrong."""


@dataclass(frozen=True, slots=True)
class Settings:
    folder: Path
    """What every path in the settings is relative to."""
    paths: Sequence[str] = ()
    """Where `rejoinder build` looks when it is given no path."""
    exclude: Sequence[str] = ()
    """Glob patterns of files and folders in which it does not look."""
    import_roots: Sequence[str] = ()
    """Folders that modules are imported from, where that cannot be told from the files."""
    import_timeout: float | None = None
    django_settings: str = ""
    exports: Any = ()
    """As written. `rejoinder export` checks it."""
    diff: Any = None
    """As written, or `None`. `rejoinder diff` checks it."""

    @property
    def file(self) -> Path:
        return self.folder / "pyproject.toml"


_TEXTS = lambda value: type(value) is list and all(type(each) is str for each in value), "a list of strings"
_KINDS: dict[str, tuple[Callable[[Any], bool], str]] = {
    **dict.fromkeys(("paths", "exclude", "import-roots"), _TEXTS),
    "import-timeout": (lambda value: type(value) in (int, float) and value > 0, "seconds, more than 0"),
    "django-settings": (lambda value: type(value) is str, "the name of a module"),
    **dict.fromkeys(("exports", "diff"), (lambda value: True, "")),
}


def load_settings(start: Path | None = None) -> Settings:
    """The settings for a file or folder: the working folder by default. Raises `SettingsError`."""
    start = (start or Path.cwd()).resolve()
    folder = next((each for each in (start, *start.parents) if (each / "pyproject.toml").is_file()), None)
    if folder is None:
        return Settings(start if start.is_dir() else start.parent)
    file = folder / "pyproject.toml"
    try:
        table = tomllib.loads(file.read_text("utf-8-sig")).get("tool", {}).get("rejoinder", {})
        unknown = sorted(table.keys() - _KINDS.keys())
    except (OSError, ValueError, AttributeError) as error:
        raise SettingsError(f"cannot read [tool.rejoinder] in {file}: {error}") from None
    if unknown:
        known = ", ".join(_KINDS)
        raise SettingsError(f"{file}: [tool.rejoinder] has no setting `{unknown[0]}`; it takes: {known}")
    for key, value in table.items():
        is_valid, wanted = _KINDS[key]
        if not is_valid(value):
            raise SettingsError(f"{file}: `{key}` in [tool.rejoinder] must be {wanted}")
    return Settings(folder, **{key.replace("-", "_"): value for key, value in table.items()})
