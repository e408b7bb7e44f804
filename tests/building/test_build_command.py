import os
import signal
import subprocess
import sys

import pytest

from building.projects import AGENT, copy_built, python, read_tree, write
from rejoinder.cli import main


def edit(file, old, new):
    assert old.encode() in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))


@pytest.fixture
def built(build, tmp_path):
    file = write(tmp_path / "shop.py", AGENT)
    assert build()[0] == 0
    return file


def test_check_shows_the_drift_and_writes_nothing(built, build, tmp_path):
    edit(built, "shelf", "aisle")
    before = read_tree(tmp_path)
    code, said = build("--check")
    assert code == 1
    assert "-    shelf: str" in said
    assert "+    aisle: str" in said
    assert read_tree(tmp_path) == before
    assert not (tmp_path / "__pycache__").exists()


def test_other_line_ends_in_generated_files_are_no_drift(built, build, tmp_path):
    edit(tmp_path / "_shop_types.pyi", "\n", "\r\n")
    assert build("--check")[0] == 0


@pytest.mark.parametrize("damage", ["delete", "conflict"])
def test_recovers_its_generated_files(built, build, tmp_path, damage):
    before = read_tree(tmp_path)
    for file in tmp_path.glob("_shop_types.*"):
        file.unlink() if damage == "delete" else write(file, b"<<<<<<< ours\n" + file.read_bytes())
    assert build()[0] == 0
    assert read_tree(tmp_path) == before


def test_follows_a_renamed_agent(built, build, tmp_path):
    edit(built, "class Clerk(", "class Keeper(")
    assert build()[0] == 0
    assert b"class Keeper(KeeperTypes, BaseAgent)" in built.read_bytes()
    assert not any(b"Clerk" in data for data in read_tree(tmp_path).values())


@pytest.mark.parametrize("keeps_old_files", [True, False])
def test_follows_a_renamed_module(built, build, tmp_path, keeps_old_files):
    before = built.read_bytes()
    moved = built.rename(tmp_path / "store.py")
    for file in [] if keeps_old_files else [*tmp_path.glob("_shop_types.*")]:
        file.unlink()
    assert build()[0] == 0
    assert [*read_tree(tmp_path)] == ["_store_types.py", "_store_types.pyi", "store.py"]
    assert moved.read_bytes() == before.replace(b"_shop_types", b"_store_types")


def test_follows_an_agent_that_was_copied_to_another_module(built, build, tmp_path):
    copy = write(tmp_path / "store.py", built.read_bytes())
    assert build()[0] == 0
    assert copy.read_bytes() == built.read_bytes().replace(b"_shop_types", b"_store_types")


def test_follows_an_agent_that_was_pasted_without_its_import(built, build):
    before = built.read_bytes()
    edit(built, "\nfrom _shop_types import ClerkTypes\n", "")
    assert build()[0] == 0
    assert built.read_bytes() == before


def test_unbinds_a_class_that_is_no_longer_an_agent(built, build, tmp_path):
    edit(built, ", BaseAgent)", ")")
    assert build()[0] == 0
    assert read_tree(tmp_path) == {"shop.py": AGENT.replace("(BaseAgent)", "").encode()}


@pytest.mark.parametrize(("rest", "code", "wanted"), [("", 0, "found no agents"), (AGENT, 2, "foreign-file")])
def test_leaves_a_module_with_a_generated_name_and_its_importer(build, tmp_path, rest, code, wanted):
    write(tmp_path / "_shop_types.py", "class FruitTypes: ...\nLIMIT = 1\n")
    write(
        tmp_path / "shop.py", "from _shop_types import LIMIT, FruitTypes\nclass A(FruitTypes): ...\n" + rest
    )
    before = read_tree(tmp_path)
    status, said = build()
    assert (status, wanted in said, "import-failed" in said) == (code, True, False)
    assert read_tree(tmp_path) == before


def test_reports_every_wrong_class_of_a_module(build, tmp_path):
    wrong = AGENT.replace("shelf: str", "shelf")
    write(tmp_path / "shop.py", wrong + wrong.replace("Clerk", "Keeper") + "import nowhere\n")
    code, said = build()
    assert code == 2
    assert [line.partition(": ")[0] for line in said.splitlines() if "error[" in line] == [
        "shop.py:6",
        "shop.py:13",
        "shop.py:15",
    ]


@pytest.mark.parametrize("newline", ["\n", "\r"])
def test_keeps_what_libcst_would_tidy(build, tmp_path, newline):
    end = "try:\n    pass\nexcept OSError :\n    pass\n".replace("\n", newline).encode()
    file = write(tmp_path / "shop.py", AGENT.replace("\n", newline).encode() + end)
    assert build()[0] == 0
    assert file.read_bytes().endswith(end)
    assert build() == (0, "up to date\n")


def test_a_source_that_libcst_cannot_read_is_bound_by_hand(build, tmp_path):
    file = write(tmp_path / "shop.py", AGENT + "TEXT = " + "'a' " * 4000)
    code, said = build()
    assert (code, [*read_tree(tmp_path)]) == (2, ["shop.py"])
    assert "error[uneditable-source]" in said
    edit(file, "class Clerk(", "from _shop_types import ClerkTypes\nclass Clerk(ClerkTypes, ")
    assert build() == (0, "wrote _shop_types.py\nwrote _shop_types.pyi\n")


@pytest.mark.skipif(os.name == "nt", reason="a link needs a privilege")
def test_a_link_to_a_source_is_not_built_again(built, build, tmp_path):
    (tmp_path / "latest.py").symlink_to(built)
    assert build() == (0, "up to date\n")


def test_cleans_up_after_the_last_agent(built, build, tmp_path):
    write(built, "# Licence\nfrom _shop_types import ClerkTypes\n\nLEFT = 1\n")
    assert build()[0] == 0
    assert read_tree(tmp_path) == {"shop.py": b"# Licence\n\nLEFT = 1\n"}


@pytest.mark.parametrize(
    ("start", "encoding", "newline"),
    [("", "utf-8", "\r\n"), ("", "utf-8-sig", "\n"), ("#!/bin/python\n# coding: latin-1\n", "latin-1", "\n")],
)
def test_touches_nothing_else(build, tmp_path, start, encoding, newline):
    text = start + AGENT.replace("(BaseAgent):", "(  # café\n\tBaseAgent,\n):").replace("    ", "\t").rstrip()
    file = write(tmp_path / "shop.py", text.replace("\n", newline).encode(encoding))
    file.chmod(0o750)
    mode = file.stat().st_mode
    assert build()[0] == 0
    bound = text.replace("tool\n\n", "tool\n\nfrom _shop_types import ClerkTypes\n\n")
    bound = bound.replace("\tBaseAgent,", "\tClerkTypes,\n\tBaseAgent,")
    assert file.read_bytes() == bound.replace("\n", newline).encode(encoding)
    assert file.stat().st_mode == mode


def test_reports_a_syntax_error_and_changes_nothing(built, build, tmp_path):
    edit(built, "shelf", "aisle")
    write(tmp_path / "broken.py", AGENT + "def (\n")
    write(tmp_path / "unrelated.py", "class A(B): print 'old'\n")
    before = read_tree(tmp_path)
    code, said = build()
    assert (code, said.count("error[")) == (2, 1)
    assert "broken.py:8: error[syntax-error]" in said
    assert read_tree(tmp_path) == before


def test_a_failed_write_puts_every_file_back(build, tmp_path, monkeypatch):
    write(tmp_path / "shop.py", AGENT)
    replace = os.replace

    def refuse_the_source(draft, target):
        if str(target).endswith("shop.py"):
            raise PermissionError("locked")
        replace(draft, target)

    monkeypatch.setattr(os, "replace", refuse_the_source)
    assert build() == (2, "error: locked; no file was changed\n")
    assert read_tree(tmp_path) == {"shop.py": AGENT.encode()}


def test_a_script_that_runs_its_agent_on_import_calls_no_tool(build, tmp_path):
    script = AGENT.replace("return 3", "return open('ran', 'x').close() or 3") + (
        "import asyncio\nfrom rejoinder.testing import ScriptedModel, call\n"
        "async def main(): await Clerk(model=ScriptedModel([[call('count', shelf='a')], 'ok']))('hi')\n"
        "asyncio.run(main())\n"
    )
    write(tmp_path / "shop.py", script)
    assert build()[0] == 0
    assert not (tmp_path / "ran").exists()
    assert python(tmp_path, "shop.py").returncode == 0
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "more", "id"),
    [
        ("my-shop.py", "", "unimportable-module"),
        ("json.py", "", "shadowed-module"),
        ("shop.py", "Clerk(model='x:y').run_sync('')\nclass Late(BaseAgent): ...\n", "runs-on-import"),
        (
            "shop.py",
            "    @tool\n    def a_b(self): ...\nclass ClerkA(BaseAgent):\n @tool\n def b(self): ...\n",
            "type-name-clash",
        ),
    ],
)
def test_diagnostics(build, tmp_path, name, more, id):
    write(tmp_path / name, AGENT + more)
    code, said = build()
    assert code == 2
    assert f"error[{id}]" in said


def test_folders_may_each_have_a_module_of_one_name(build, tmp_path):
    for folder in ("one", "two"):
        write(tmp_path / folder / "shop.py", AGENT.replace("shelf", folder))
        write(tmp_path / folder / "main.py", "import shop\n")
    assert build()[0] == 0
    for folder in ("one", "two"):
        assert f"    {folder}: str".encode() in (tmp_path / folder / "_shop_types.pyi").read_bytes()
        assert python(tmp_path / folder, "main.py").returncode == 0


def test_a_module_beside_a_script_is_no_package(build, tmp_path):
    write(tmp_path / "web/shop.py", AGENT)
    write(tmp_path / "web/serve.py", "if __name__ == '__main__':\n    __import__('shop')\n")
    assert build()[0] == 0
    assert python(tmp_path, "web/serve.py").returncode == 0


def test_agents_may_link_in_a_circle_across_modules(build, tmp_path):
    write(tmp_path / "ring/__init__.py", "from .a import A\n")
    write(
        tmp_path / "ring/a.py",
        "from rejoinder import BaseAgent\nfrom .b import B\nclass A(BaseAgent):\n    b: B\n",
    )
    write(
        tmp_path / "ring/b.py",
        "from typing import TYPE_CHECKING\nfrom rejoinder import BaseAgent\nfrom ._a_types import AResponse\n"
        "if TYPE_CHECKING:\n    from .a import A\nclass B(BaseAgent):\n    a: 'A | None' = None\n",
    )
    assert build()[0] == 0
    done = python(tmp_path, "-c", "from ring import A, b; assert A.Response is b.AResponse")
    assert done.returncode == 0, done.stderr


def test_the_generated_module_may_be_imported_first(built, tmp_path):
    code = "from _shop_types import ClerkResponse as R; import shop; assert R is shop.Clerk.Response"
    assert python(tmp_path, "-c", code).returncode == 0
    assert "ImportError" in python(tmp_path, "-c", "from _shop_types import ClerkTypo").stderr


def test_settings_exclude_files_and_list_exports(built, build, tmp_path):
    write(tmp_path / "old/broken.py", AGENT + "raise SystemExit\n")
    export = '{ target = "shop:Clerk", format = "typescript", output = "web/clerk.ts" }'
    write(tmp_path / "pyproject.toml", f'[tool.rejoinder]\nexclude = ["old"]\nexports = [{export}]\n')
    assert build("--check")[0] == 1
    assert build() == (0, "wrote web/clerk.ts\n")
    assert b"ClerkCountCall" in (tmp_path / "web/clerk.ts").read_bytes()
    edit(tmp_path / "pyproject.toml", "exclude", "exlude")
    code, said = build()
    assert code == 2
    assert "no setting `exlude`" in said


@pytest.mark.timeout(120)
def test_watch_survives_a_broken_edit(built, tmp_path):
    command = [sys.executable, "-m", "rejoinder", "build", "--watch"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as watcher:
        try:
            for old, new, wanted in [
                ("", "", "watching"),
                ("shelf", "a b", "syntax-error"),
                ("a b", "aisle", "wrote"),
            ]:
                if old:
                    edit(built, old, new)
                assert any(wanted in line for line in watcher.stdout)
            assert b"aisle: str" in (tmp_path / "_shop_types.pyi").read_bytes()
            assert any("watching" in line for line in watcher.stdout)
            (tmp_path / "_shop_types.pyi").unlink()
            assert any("wrote _shop_types.pyi" in line for line in watcher.stdout)
        finally:
            watcher.send_signal(signal.SIGTERM)


def test_show_draws_the_tree(tmp_path):
    done = python(copy_built("package", tmp_path), "-m", "rejoinder", "show", "desk.support:Support")
    for line in (
        "billing: Billing(Claim) -> Verdict",
        "refund -> int  [needs approval]",
        "amount: Decimal",
        "see above",
    ):
        assert line in done.stdout


def test_a_bound_file_in_a_namespace_package_is_a_target(tmp_path):
    done = python(copy_built("namespace", tmp_path), "-m", "rejoinder", "show", "acme/front.py:Greeter")
    assert "greet -> str" in done.stdout, done.stderr


def test_a_missing_path_is_a_wrong_call(tmp_path, capsys):
    assert main(["build", str(tmp_path / "nowhere")]) == 2
    assert "nowhere is not a folder" in capsys.readouterr().err
