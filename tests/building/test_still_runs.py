"""However a program was started before a build, it starts that way afterwards."""

import pytest

from building.projects import AGENT, python, write

GUARD = "if __name__ == '__main__':\n    pass\n"
APP = "from fastapi import FastAPI\n" + AGENT + "app = FastAPI()\n"
PROJECT = {"pyproject.toml": ""}
PACKAGE = {"shop/__init__.py": ""}
FROM_THE_FOLDER = (
    "shop",
    "-c",
    "import agents, _agents_types as t; assert t.ClerkPaused is agents.Clerk.Paused",
)
FROM_ABOVE = (
    ".",
    "-c",
    "from shop import agents, _agents_types as t; assert t.ClerkPaused is agents.Clerk.Paused",
)
AS_A_FILE = ".", "shop/agents.py"
BY_ITS_PATH = ".", "-c", "import runpy; runpy.run_path('shop/agents.py')"

CASES = {
    "lone": ({"shop/agents.py": AGENT}, [FROM_THE_FOLDER, FROM_ABOVE, BY_ITS_PATH]),
    "lone in a project": (PROJECT | {"shop/agents.py": AGENT}, [FROM_THE_FOLDER, FROM_ABOVE]),
    "named as its folder": (PROJECT | {"shop/shop.py": AGENT}, [("shop", "-c", "import shop")]),
    "folder named as a library": (PROJECT | {"code/agents.py": AGENT}, [("code", "-c", "import agents")]),
    "two of one name": (
        {"shop/agents.py": AGENT, "bank/agents.py": AGENT.replace("Clerk", "Teller")},
        [(".", "-c", "import shop.agents, bank.agents")],
    ),
    "script in a package": (
        PACKAGE | {"shop/agents.py": AGENT + GUARD},
        [AS_A_FILE, (".", "-m", "shop.agents")],
    ),
    "script with no guard": (PACKAGE | {"shop/agents.py": AGENT + "repr(Clerk)\n"}, [AS_A_FILE]),
    "script named as its package": (
        PACKAGE | {"shop/shop.py": AGENT + GUARD},
        [(".", "shop/shop.py"), (".", "-m", "shop.shop")],
    ),
    "app in a package": (PACKAGE | {"shop/agents.py": APP}, [FROM_THE_FOLDER]),
    "package that imports by bare name": (
        PACKAGE | {"shop/agents.py": AGENT, "shop/base.py": "", "shop/main.py": "import agents, base\n"},
        [(".", "shop/main.py")],
    ),
    "package whose agent imports by bare name": (
        PACKAGE | {"shop/agents.py": "import base\n" + AGENT, "shop/base.py": ""},
        [FROM_THE_FOLDER],
    ),
    "script that extends its path": (
        PROJECT
        | PACKAGE
        | {
            "shop/base.py": "",
            "shop/agents.py": "import sys\nsys.path.append('.')\nimport shop.base\n" + AGENT,
        },
        [AS_A_FILE],
    ),
    "test module": (
        PROJECT | {"tests/test_it.py": AGENT + "def test_it(): ...\n"},
        [(".", "-P", "-m", "pytest", "--disable-plugin-autoload", "-p", "no:cacheprovider")],
    ),
}


@pytest.mark.parametrize(("files", "starts"), CASES.values(), ids=CASES)
def test_starts_as_it_did(files, starts, build, tmp_path):
    for name, text in files.items():
        write(tmp_path / name, text)
    code, said = build()
    assert (code, "wrote" in said) == (0, True), said
    for folder, *arguments in starts:
        done = python(tmp_path / folder, *arguments)
        assert done.returncode == 0, done.stdout + done.stderr
    assert build() == (0, "up to date\n")


def test_a_lone_module_is_built_alike_from_anywhere(build, tmp_path):
    built = set()
    for arguments in ([], ["."], ["shop"], ["shop/agents.py"]):
        file = write(tmp_path / "shop/agents.py", AGENT)
        assert build(*arguments)[0] == 0
        built.add(file.read_text("utf-8"))
    assert len(built) == 1
    assert "\nfrom _agents_types import ClerkTypes\n" in built.pop()


def test_a_folder_that_is_built_from_inside_stays_plain(build, tmp_path):
    write(tmp_path / "pyproject.toml", "")
    file = write(tmp_path / "shop/agents.py", AGENT)
    assert python(tmp_path / "shop", "-m", "rejoinder", "build").returncode == 0
    assert b"from _agents_types import" in file.read_bytes()
    assert build("--check")[0] == 0


def test_a_project_in_a_folder_named_src_keeps_its_plain_folders(build, tmp_path):
    write(tmp_path / "src/pyproject.toml", "")
    write(tmp_path / "src/tests/fakes.py", AGENT)
    assert build("src")[0] == 0
    done = python(tmp_path / "src/tests", "-c", "import fakes")
    assert done.returncode == 0, done.stderr


def test_other_imports_fail_as_they_did(build, tmp_path):
    write(tmp_path / "pyproject.toml", "")
    write(tmp_path / "shop/agents.py", AGENT)
    assert build()[0] == 0
    done = python(tmp_path / "shop", "-c", "import agents, shop.agents")
    assert "ModuleNotFoundError" in done.stderr
