import ast
import graphlib
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BELOW_THE_ENGINE = ("_journal", "_content", "_concurrency", "_telemetry")


def module_name(file):
    return ".".join(file.relative_to(ROOT).with_suffix("").parts[1:]).removesuffix(".__init__")


FILES = {
    module_name(file): file
    for top in ("runtime", "compiler", "templates")
    for file in (ROOT / top).rglob("*.py")
}


def imports_of(name):
    """Wherever they stand: in functions and under `TYPE_CHECKING` too."""
    file = FILES[name]
    package = name if file.stem == "__init__" else name.rpartition(".")[0]
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from (
                f"{source}.{each.name}" if f"{source}.{each.name}" in FILES else source for each in node.names
            )


IMPORTS = {name: set(imports_of(name)) for name in FILES}


def imported_by(package, but=None):
    inside = [name for name in FILES if f"{name}.".startswith(f"{package}.")]
    assert inside
    return set().union(*(IMPORTS[name] for name in inside if not (but and name.startswith(but))))


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("rejoinder_templates", ("rejoinder.", "rejoinder_compiler.")),
        ("rejoinder_compiler", ("rejoinder.",)),
        ("rejoinder._types", ("rejoinder._engine.", "rejoinder._declare.", "rejoinder._checkpoint.")),
        ("rejoinder._engine", ("rejoinder._declare.", "rejoinder.store.", "rejoinder.fastapi.")),
        *((f"rejoinder.{part}", ("rejoinder._engine.", "rejoinder._declare.")) for part in BELOW_THE_ENGINE),
        ("rejoinder", ("unittest.", "ctypes.")),
        ("rejoinder_compiler", ("unittest.", "ctypes.")),
    ],
)
def test_what_a_part_may_not_import(package, forbidden):
    assert [name for name in imported_by(package) if f"{name}.".startswith(forbidden)] == []


def test_imports_make_no_circle():
    graphlib.TopologicalSorter({name: found & FILES.keys() for name, found in IMPORTS.items()}).prepare()


def test_the_runtime_reaches_the_compiler_through_few_modules():
    reached = {name for name in imported_by("rejoinder", but="rejoinder.cli") if "_compiler" in name}
    assert 0 < len(reached) <= 8, reached


def test_only_documented_modules_are_at_the_top():
    docs = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    top = [each for each in (ROOT / "runtime/rejoinder").iterdir() if each.suffix in ("", ".py")]
    hidden = {each.name for each in top if each.name.startswith("_") and each.is_file()}
    assert hidden == {"__init__.py", "__main__.py"}
    assert [each for each in top if each.name[0] != "_" and f"rejoinder.{each.stem}" not in docs] == []


def test_no_class_is_given_other_bases():
    for file in FILES.values():
        for node in ast.walk(ast.parse(file.read_bytes())):
            assert not (getattr(node, "attr", "") == "__bases__" and isinstance(node.ctx, ast.Store)), file


RUN = """
import sys
from rejoinder import BaseAgent, tool
from rejoinder.testing import ScriptedModel, call

class Shop(BaseAgent):
    @tool
    def ping(self) -> str:
        return "pong"

assert Shop(model=ScriptedModel([[call("ping")], "done"])).run_sync("go").tool_responses
print(*sys.modules)
"""


def test_a_run_loads_no_heavy_library():
    loaded = set(subprocess.check_output([sys.executable, "-c", RUN], encoding="utf-8").split())
    heavy = {"jinja2", "libcst", "datamodel_code_generator", "genai_prices", "rich", "jsonschema", "fastapi"}
    assert "pydantic" in loaded
    assert loaded & heavy == set()
