"""`[tool.rejoinder]`, from the nearest pyproject.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class SettingsError(ValueError):
    """pyproject.toml cannot be read, or `[tool.rejoinder]` is wrong."""


@dataclass(frozen=True, slots=True)
class Settings:
    folder: Path
    """What every path in the settings is relative to."""
    paths: tuple[str, ...] = ()
    """Where `rejoinder build` looks when it is given no path."""
    exclude: tuple[str, ...] = ()
    """Glob patterns of files and folders in which it does not look."""
    import_roots: tuple[str, ...] = ()
    """Folders that modules are imported from, where that cannot be told from the files."""
    exports: Any = ()
    """As written. `rejoinder export` checks it."""
    diff: Any = None
    """As written, or `None`. `rejoinder diff` checks it."""

    @property
    def file(self) -> Path:
        return self.folder / "pyproject.toml"


_LISTS = ("paths", "exclude", "import-roots")
_RAW = ("exports", "diff")


def load_settings(start: Path | None = None) -> Settings:
    """The settings for a file or folder: the working folder by default. Raises `SettingsError`."""
    start = (start or Path.cwd()).resolve()
    folder = next((each for each in (start, *start.parents) if (each / "pyproject.toml").is_file()), None)
    if folder is None:
        return Settings(start if start.is_dir() else start.parent)
    file = folder / "pyproject.toml"
    try:
        table = tomllib.loads(file.read_text("utf-8-sig")).get("tool", {}).get("rejoinder", {})
        unknown = sorted(table.keys() - {*_LISTS, *_RAW})
    except (OSError, ValueError, AttributeError) as error:
        raise SettingsError(f"cannot read [tool.rejoinder] in {file}: {error}") from None
    if unknown:
        known = ", ".join((*_LISTS, *_RAW))
        raise SettingsError(f"{file}: [tool.rejoinder] has no setting `{unknown[0]}`; it takes: {known}")
    values = {key: table[key] for key in _RAW if key in table}
    for key in _LISTS:
        value = table.get(key, [])
        if not (isinstance(value, list) and all(isinstance(each, str) for each in value)):
            raise SettingsError(f"{file}: `{key}` in [tool.rejoinder] must be a list of strings")
        values[key.replace("-", "_")] = tuple(value)
    return Settings(folder, **values)
