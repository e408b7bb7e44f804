"""Each folder of tests/golden has a `project`, and in `expected` what a build writes or reports."""

import shutil

import pytest

from building.projects import CASES, GOLDEN, SAMPLES, copy_built, python, read_tree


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
