"""Tool definitions that other projects wrote. Warnings are errors, as everywhere in this suite."""

import json
import subprocess
import sys

import pytest

from importer.importing import exactly, imported, offered, play
from rejoinder.cli import main

SERVERS = ["github", "gorilla_file_system", "kubernetes", "ticket_api", "trading_bot", "travel_booking"]
SERVERS += ["vehicle_control"]


@pytest.mark.parametrize("server", SERVERS)
def test_each_tool_is_offered_as_its_server_describes_it(shared, tmp_path, server):
    path = shared / "corpus" / "mcp" / f"{server}.json"
    tools = imported(tmp_path, str(path)).Tools
    definitions = json.loads(path.read_bytes())["tools"]
    assert list(offered(tools)) == [definition["name"] for definition in definitions]
    for definition, spec in zip(definitions, offered(tools).values(), strict=True):
        source = definition["inputSchema"]
        assert spec.description == definition["description"]
        assert set(spec.parameters["required"]) == set(source.get("required", ()))
        assert list(spec.parameters["properties"]) == list(source.get("properties", ()))
        for name, member in source.get("properties", {}).items():
            if member.get("type") in ("string", "number", "integer", "boolean"):
                shown = dict(spec.parameters["properties"][name])
                if "const" in shown:
                    shown["enum"] = [shown.pop("const")]
                assert {**shown, "default": None} == {**member, "default": None}
    assert tools.Response.model_json_schema(mode="serialization")["$defs"]


async def test_every_benchmark_call_arrives_unchanged(shared, tmp_path):
    for case in map(json.loads, (shared / "corpus" / "bfcl.jsonl").read_bytes().splitlines()):
        (tmp_path / "tools.py").unlink(missing_ok=True)
        tools = imported(tmp_path, case["tools"], "--no-approval").Tools
        calls = [(call["name"], call["arguments"]) for call in case["calls"]]
        response, seen = await play(tools, *calls)
        assert exactly(seen) == exactly(calls), case["id"]
        assert [record.tool for record in response.tool_responses] == [name for name, _ in calls]
        loaded = type(response).model_validate_json(response.model_dump_json())
        assert loaded.tool_responses == response.tool_responses, case["id"]


def test_built_modules_pass_the_linter_and_strict_checkers(shared, tmp_path):
    commands = [
        [
            "import",
            str(shared / "corpus/mcp" / f"{name}.json"),
            "--class",
            "Tools",
            "-o",
            f"{tmp_path / name}.py",
        ]
        for name in SERVERS
    ]
    assert [main(arguments) for arguments in commands] == [0] * len(SERVERS)
    (tmp_path / "pyrightconfig.json").write_text('{"typeCheckingMode": "strict"}', encoding="utf-8")
    for check in (
        ["rejoinder", "build", "."],
        ["ruff", "check", "--isolated", "."],
        ["mypy", "--strict", "."],
        ["basedpyright", "--pythonpath", sys.executable, "."],
    ):
        done = subprocess.run(
            [sys.executable, "-m", *check], cwd=tmp_path, capture_output=True, encoding="utf-8"
        )
        assert done.returncode == 0, done.stdout + done.stderr
    assert [main([*arguments, "--check"]) for arguments in commands] == [0] * len(SERVERS)
