"""Runs every Python block of the README and the docs, and every example's demo, the release's too."""

import io
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from zipfile import ZipFile

import pytest

import rejoinder

ROOT = Path(__file__).parents[1]
RELEASE = "1beaf33"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)

RUNNER = """
import ast, asyncio, inspect, pathlib, sys, types
page = sys.modules["page"] = types.ModuleType("page")
page.__file__ = "page.py"
source = pathlib.Path("page.py").read_bytes()
result = eval(compile(source, "page.py", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(page))
if inspect.iscoroutine(result):
    asyncio.run(result)
"""


def python(*arguments, cwd):
    result = subprocess.run(
        [sys.executable, "-X", "utf8", *arguments], cwd=cwd, capture_output=True, encoding="utf-8"
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_blocks(text, folder):
    (folder / "page.py").write_text("\n\n".join(PYTHON_BLOCK.findall(text)), encoding="utf-8")
    python("-W", "error", "-c", RUNNER, cwd=folder)


@pytest.mark.parametrize("page", [p for p in PAGES if PYTHON_BLOCK.search(TEXTS[p])], ids=lambda p: p.name)
def test_python_blocks_run(page, tmp_path):
    run_blocks(TEXTS[page], tmp_path)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*/")), ids=lambda folder: folder.name)
def test_example_runs_offline(example, tmp_path):
    assert python(example / "demo.py", cwd=tmp_path)


def test_the_releases_programs_run_unchanged(tmp_path):
    """With the files that it generated."""
    command = ["git", "archive", "--format=zip", RELEASE, "README.md", "docs", "examples"]
    archived = shutil.which("git") and subprocess.run(command, cwd=ROOT, capture_output=True).stdout
    if not archived:
        pytest.skip("the release is not in this copy's git history")
    ZipFile(io.BytesIO(archived)).extractall(tmp_path)
    pages = [page for page in tmp_path.rglob("*.md") if PYTHON_BLOCK.search(page.read_text("utf-8"))]
    demos = [*tmp_path.glob("examples/*/demo.py")]
    assert pages and demos
    for file in (*pages, *demos):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        run_blocks(file.read_text("utf-8"), folder) if file in pages else python(file, cwd=folder)


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)#]+)", TEXTS[page])]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
    assert {(page.parent / link).resolve() for page, link in links} >= set(PAGES[1:])


def test_public_names_are_documented():
    docs = "".join(TEXTS.values())
    assert [name for name in rejoinder.__all__ if not re.search(rf"\b{name}\b", docs)] == []
