"""Keeps the import that `rejoinder build` adds from breaking a program that is started another way.

One file may be run as a script, imported from its folder or imported as part of a package, and no
spelling of an import holds in all three. A build picks one. Where Python cannot follow it, this does.
"""

import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import FrameType

from rejoinder_compiler.emit.stubs.naming import generated_files, is_generated


def frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        yield frame
        frame = frame.f_back


class GeneratedModuleFinder:
    """Asked last, and only answers a file that imports its own generated module."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        # The name alone cannot rule an import out: Python asks for `shop` before `shop._agents_types`.
        importer = next((each.f_code for each in frames() if each.f_code.co_name == "<module>"), None)
        if importer is None or not importer.co_filename.endswith(".py"):
            return None
        for imported in importer.co_names:
            if imported.endswith("_types") and f"{imported}.".startswith(f"{name}."):
                file, _ = generated_files(Path(importer.co_filename))
                if imported.rpartition(".")[2] != file.stem or not is_generated(file):
                    continue
                if imported == name:
                    return spec_from_file_location(name, file)
                # An empty package, so that nothing else runs or becomes importable.
                return ModuleSpec(name, None, is_package=True)
        return None


sys.meta_path.append(GeneratedModuleFinder())
