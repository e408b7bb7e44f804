"""The command: its sources, its options, and the file that it writes."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from importer.importing import command, imported, load, offered, play, tool
from rejoinder.cli import main
from rejoinder.testing import ScriptedModel

SCHEMA = {"type": "object", "properties": {"città": {"type": "string", "description": "東京"}}}
MCP = {"name": "weather", "description": "Forecast.", "inputSchema": SCHEMA}
FUNCTION = {"name": "weather", "description": "Forecast.", "parameters": SCHEMA}


def written(folder):
    return (folder / "tools.py").read_bytes()


@pytest.mark.parametrize(
    "source",
    [
        {"tools": [MCP]},
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [MCP]}},
        MCP,
        [MCP, MCP],
        [{"type": "function", "function": FUNCTION}],
        [{"type": "function", "strict": True, **FUNCTION}],
        {"model": "any", "tools": [{"name": "weather", "description": "Forecast.", "input_schema": SCHEMA}]},
    ],
)
def test_every_shape_of_source_gives_the_same_module(tmp_path, source):
    assert command(tmp_path, source) == 0
    assert command(tmp_path, [MCP], "--check") == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it_gives_the_same_module(tmp_path, encoding):
    command(tmp_path, [MCP])
    clean = written(tmp_path)
    (tmp_path / "tools.py").unlink()
    saved = tmp_path / "my tools (1).txt"
    saved.write_text(json.dumps([MCP], indent=2, ensure_ascii=False), encoding=encoding, newline="\r\n")
    assert command(tmp_path, str(saved)) == 0
    assert written(tmp_path) == clean


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{\n "tools": [,]}', "source.json:2:12: not valid JSON"),
        (b"", "not valid JSON"),
        (b'["caf\xe9"]', "save the file as UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"a": 1}', "holds no tools"),
        (b'{"tools": []}', "lists no tools"),
        (b'{"tools": [{"name": "a"}], "nextCursor": "2"}', "one page of a longer list"),
        (b'[{"name": "a"}, 7]', "entry 2 of the list"),
        (b'[{"name": "a", "inputschema": {"type": "object"}}]', "a: it has no `inputSchema`"),
        (
            b'[{"name": "web_search", "type": "web_search_20250305"}]',
            "web_search: it is built into a provider",
        ),
        (b'[{"name": "a"}, {"name": "a", "description": "b"}]', "a: a different tool has the same name"),
        (json.dumps([{"name": f"t{n}"} for n in range(5_001)]).encode(), "limit of 5,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_explained_and_the_previous_file_stays(tmp_path, capsys, data, message):
    command(tmp_path, [MCP])
    before = written(tmp_path)
    (tmp_path / "source.json").write_bytes(data)
    assert command(tmp_path, str(tmp_path / "source.json")) == 2
    assert message in capsys.readouterr().err
    assert written(tmp_path) == before


def test_a_missing_source_and_an_unusable_class_name(tmp_path, capsys):
    assert command(tmp_path, str(tmp_path / "missing.json")) == 2
    assert command(tmp_path, [MCP], "--class", "my-tools") == 2
    missing, name = capsys.readouterr().err.splitlines()
    assert "no file or command" in missing and "--class 'my-tools'" in name


def test_a_file_of_the_users_own_is_not_replaced(tmp_path, capsys):
    (tmp_path / "tools.py").write_bytes(b"mine = 1\n")
    assert command(tmp_path, [MCP]) == 2
    assert written(tmp_path) == b"mine = 1\n" and "not written by" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        (["--only", "drop", "list_b"], ["list_b", "drop"]),
        (["--only", "drop,list_b"], ["list_b", "drop"]),
        (["--only", "list_*", "--exclude", "list_a"], ["list_b"]),
        (["--exclude", "broken", "--exclude", "drop"], ["list_b", "list_a"]),
    ],
)
def test_only_and_exclude_choose_tools_in_the_sources_order(tmp_path, options, chosen):
    source = [tool("list_b"), tool("broken", x=7), tool("list_a"), tool("drop")]
    assert list(offered(imported(tmp_path, source, *options).Tools)) == chosen


def test_a_misspelt_exclusion_is_an_error(tmp_path, capsys):
    assert command(tmp_path, [tool("read"), tool("delete_repo")], "--exclude", "delete_rep") == 2
    assert "did you mean 'delete_repo'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("annotations", "gated"),
    [
        (None, True),
        ({"readOnlyHint": False}, True),
        ({"destructiveHint": True}, True),
        ({"readOnlyHint": "false", "destructiveHint": None}, True),
        ({"readOnlyHint": True}, False),
        ({"readOnlyHint": False, "destructiveHint": False}, False),
    ],
)
async def test_a_tool_that_may_be_destructive_waits(tmp_path, capsys, annotations, gated):
    source = [MCP | {"annotations": annotations}]
    outcome, seen = await play(imported(tmp_path, source).Tools, ("weather", {}))
    assert (outcome.status, len(seen)) == (("paused", 0) if gated else ("completed", 1))
    assert f"1 tool, {int(gated)} gated" in capsys.readouterr().out
    assert (b"needs_approval=True" in written(tmp_path)) == gated
    assert (b"parallel=True" in written(tmp_path)) == (annotations == {"readOnlyHint": True})


async def test_no_approval_is_visible_in_the_module(tmp_path, capsys):
    outcome, _ = await play(imported(tmp_path, [MCP], "--no-approval").Tools, ("weather", {}))
    assert outcome.status == "completed" and b"--no-approval" in written(tmp_path)
    assert "0 gated" in capsys.readouterr().out


def test_check_shows_what_changed_and_writes_nothing(tmp_path, capsys):
    command(tmp_path, [tool("kept"), tool("gone"), tool("edited", n={"type": "integer"})])
    before = written(tmp_path)
    capsys.readouterr()
    assert (
        command(tmp_path, [tool("kept"), tool("edited", n={"type": "string"}), tool("new")], "--check") == 1
    )
    report = capsys.readouterr().out
    for line in ("removed tool gone", "added tool new", "changed tool edited", "+        n: Omittable[str]"):
        assert line in report
    assert "kept" not in report and written(tmp_path) == before


def test_check_ignores_layout_but_not_order_or_approval(tmp_path):
    source = [MCP, tool("b")]
    assert command(tmp_path, source, "--check") == 1
    command(tmp_path, source)
    reformatted = ast.unparse(ast.parse(written(tmp_path)))
    (tmp_path / "tools.py").write_text(reformatted, encoding="utf-8-sig", newline="\r\n")
    assert command(tmp_path, source, "--check") == 0
    assert command(tmp_path, source[::-1], "--check") == 1
    assert command(tmp_path, source, "--check", "--no-approval") == 1


@pytest.mark.parametrize("with_tools", [True, False])
async def test_an_output_schema_becomes_the_agents_output(tmp_path, with_tools):
    schema = {"properties": {"risk-level": {"enum": ["low", "high"]}}, "required": ["risk-level"]}
    (tmp_path / "answer.json").write_text(json.dumps(schema), encoding="utf-8")
    options = ["--output-schema", str(tmp_path / "answer.json")]
    if with_tools:
        assert command(tmp_path, [MCP], *options) == 0
    else:
        assert main(["import", "--class", "Tools", "-o", str(tmp_path / "tools.py"), *options]) == 0
    module = load(tmp_path / "tools.py")
    response = await module.Tools(model=ScriptedModel([{"risk-level": "none"}, {"risk-level": "low"}]))("go")
    assert response.final_output == module.Output(risk_level="low")


async def test_an_output_schema_may_be_a_list(tmp_path):
    (tmp_path / "answer.json").write_text('{"items": {"properties": {"n": "integer"}}}', encoding="utf-8")
    module = imported(tmp_path, [MCP], "--output-schema", str(tmp_path / "answer.json"))
    response = await module.Tools(model=ScriptedModel(['[{"n": 1}]']))("go")
    assert response.final_output == [module.OutputItem(n=1)]


def test_it_needs_neither_the_mcp_package_nor_a_utf8_locale(tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps([tool("天気", x={"type": "é"})]), encoding="utf-8")
    program = """if True:
        import sys
        sys.modules["mcp"] = sys.modules["mcp_types"] = None
        from rejoinder.cli import main
        assert main(["import", "tools.json", "--class", "Tools", "-o", "tools.py"]) == 0
        import tools
        tools.Tools()
        assert main(["import", "http://127.0.0.1:1/mcp", "--class", "Tools", "-o", "tools.py"]) == 2
    """
    env = {
        **os.environ,
        "PYTHONIOENCODING": "ascii",
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
    }
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"the `mcp` extra" in done.stderr


def test_the_example_runs_and_matches_its_source():
    folder = Path(__file__).parents[2] / "examples" / "mcp_tools"
    paths = [str(folder / "tools.json"), "-o", str(folder / "library_tools.py")]
    assert main(["import", *paths, "--class", "LibraryTools", "--check"]) == 0
    printed = subprocess.check_output([sys.executable, folder / "demo.py"], encoding="utf-8")
    assert "Middlemarch, due 01 March 2025" in printed and "Loan 7 is closed." in printed
