"""Each folder of tests/golden has a `project`, and in `expected` what a build writes or reports."""

import shutil

import pytest

from building.projects import CASES, GOLDEN, SAMPLES, copy_built, python, read_tree

# For each stub: its classes have the fields, and the field types, of the live models.
COMPARE = """
import ast, importlib, pathlib, sys, typing
from pydantic import BaseModel
from rejoinder_compiler.emit.stubs.printing import readable
sys.path[:0] = ["src", "vendor"]
for stub in pathlib.Path().rglob("*.pyi"):
    module = importlib.import_module(".".join(stub.with_suffix("").parts).removeprefix("src."))
    nodes = ast.parse(stub.read_bytes()).body
    classes = {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}
    for name, node in [*classes.items()]:
        classes |= {name.split("Types")[0] + n.name: n for n in node.body if isinstance(n, ast.ClassDef)}
    imported = {a.asname: a.name for n in nodes if isinstance(n, ast.ImportFrom) for a in n.names if a.asname}
    def own(node):
        found = {}
        for base in node.bases:
            found |= own(classes[base.id]) if getattr(base, "id", "").endswith("Run") else {}
        return found | {n.target.id: n.annotation for n in node.body if isinstance(n, ast.AnnAssign)}
    for name, node in classes.items():
        live = None if name.startswith("_") else getattr(module, name)
        if live and issubclass(live, BaseModel):
            fields = {key: hint for key, hint in own(node).items() if ast.unparse(hint) != "NoItems"}
            assert {*fields, *getattr(live.__base__, "__pydantic_fields__", ())} == {*live.model_fields}, name
            for key in fields.keys() - {"waiting_for"}:
                for each in ast.walk(fields[key]):
                    if isinstance(each, ast.Name):
                        each.id = imported.get(each.id, each.id)
                written = ast.unparse(fields[key]).replace("Sequence[", "list[").replace("Order.Line", "Line")
                actual = readable(live.model_fields[key].annotation)
                assert written == actual, (name, key, written, actual)
            print(name)
"""


@pytest.mark.parametrize("case", CASES)
def test_golden(case, build, tmp_path, update_goldens):
    shutil.copytree(GOLDEN / case / "project", tmp_path, dirs_exist_ok=True)
    before = read_tree(tmp_path)
    code, said = build()
    after = read_tree(tmp_path)
    produced = {name: data for name, data in after.items() if before.get(name) != data}
    if code:
        assert after == before
        produced = {"diagnostics.txt": said.encode()}
    else:
        assert build() == (0, "up to date\n")
        assert build("--check")[0] == 0
    expected = GOLDEN / case / "expected"
    if update_goldens:
        shutil.rmtree(expected, ignore_errors=True)
        for name, data in produced.items():
            (expected / name).parent.mkdir(parents=True, exist_ok=True)
            (expected / name).write_bytes(data)
    assert produced == read_tree(expected)


@pytest.mark.parametrize("case", SAMPLES)
def test_stub_fields_equal_the_live_models(case, tmp_path):
    done = python(copy_built(case, tmp_path), "-c", COMPARE)
    assert done.returncode == 0, done.stderr
    assert "Response" in done.stdout


def test_a_script_imports_the_classes_that_its_own_run_fills(tmp_path):
    done = python(copy_built("script", tmp_path), "app.py")
    assert (done.stdout, done.stderr) == ("ok\n", "")


def test_generated_files_pass_ruff(tmp_path):
    for case in SAMPLES:
        copy_built(case, tmp_path / case)
    files = [*tmp_path.rglob("_*_types.py*")]
    for file in files:
        file.write_bytes(file.read_bytes().replace(b"# fmt: off\n", b""))
    for command in (["check"], ["format", "--diff"]):
        done = python(tmp_path, "-m", "ruff", *command, "--isolated", "--no-cache", *files)
        assert done.returncode == 0, done.stdout
