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
        importer = next((each.f_code for each in frames() if each.f_code.co_name == "<module>"), None)
        if importer is None or not Path(importer.co_filename).name:
            return None
        file, _ = generated_files(Path(importer.co_filename))
        for imported in importer.co_names:
            if imported.rpartition(".")[2] == file.stem and is_generated(file):
                if imported == name:
                    return spec_from_file_location(name, file)
                if imported.startswith(f"{name}."):  # empty, so that nothing else runs or becomes importable
                    return ModuleSpec(name, None, is_package=True)
        return None


sys.meta_path.append(GeneratedModuleFinder())
