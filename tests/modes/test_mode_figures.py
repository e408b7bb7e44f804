"""The figures of docs/large-tool-sets.md. Run with `-s` to see them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from importer.importing import imported, recording
from modes.shop import scripted
from providers import fake
from rejoinder.cli import main
from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses
from rejoinder.testing import ScriptedModel, call

# Model-labelled: what a user might ask for, written without reading the tools' descriptions.
REWORDED = {
    "merge_pull_request": "land an approved PR",
    "create_branch": "start a new feature branch",
    "fork_repository": "make my own copy of someone's repo",
    "get_me": "who am I logged in as",
    "list_commits": "show the history of a branch",
    "search_code": "grep for a function across repos",
    "get_file_contents": "read the README",
    "delete_file": "remove a file from the repo",
    "add_issue_comment": "reply on a bug report",
    "create_pull_request": "open a PR with my changes",
    "list_tags": "which versions are tagged",
    "get_latest_release": "newest published version",
    "star_repository": "bookmark a project as a favourite",
    "list_notifications": "what is in my inbox",
    "search_users": "find a person by name",
    "create_repository": "set up a new project",
    "push_files": "upload several files at once",
    "get_job_logs": "why did the CI build fail",
    "list_dependabot_alerts": "vulnerable dependencies",
    "list_secret_scanning_alerts": "leaked credentials",
    "create_gist": "share a snippet",
    "get_team_members": "who is on the team",
    "update_pull_request_branch": "bring my PR up to date with main",
    "list_branches": "what branches exist",
    "mark_all_notifications_read": "clear everything unread",
    "search_issues": "look for bug reports about a crash",
    "request_copilot_review": "have the AI check my PR",
    "list_discussions": "forum threads of a repo",
    "get_commit": "what changed in this SHA",
    "search_repositories": "find popular Rust projects",
}


@pytest.fixture(scope="module")
def sets(shared):
    servers = {
        file.stem: json.loads(file.read_bytes())["tools"] for file in (shared / "corpus/mcp").iterdir()
    }
    cases = map(json.loads, (shared / "corpus/bfcl.jsonl").read_bytes().splitlines())
    bfcl = [each for case in cases for each in case["tools"]]
    every = [*(each for name in sorted(servers) for each in servers[name]), *bfcl]
    lists = {"github": servers["github"], "bfcl": bfcl, "all": every}
    return {name: {each["name"]: each for each in tools} for name, tools in lists.items()}


@pytest.fixture(scope="module")
def agents(sets, tmp_path_factory):
    return {
        name: recording(imported(tmp_path_factory.mktemp(name), [*tools.values()], "--no-approval").Tools)[0]
        for name, tools in sets.items()
    }


@pytest.mark.parametrize("name", ["github", "all"])
@pytest.mark.parametrize(
    ("codec", "model"),
    [
        (OpenAIChat, "gpt-5.6"),
        (OpenAIResponses, "gpt-5.6"),
        (Gemini, "gemini-3-flash"),
        (Anthropic, "claude-sonnet-5-6"),
    ],
)
async def test_the_first_request_is_ten_times_smaller(sets, agents, name, codec, model):
    sizes = {}
    async with fake.FakeServer() as server:
        for mode in ("direct", "search", "code"):
            server.script(fake.says(codec, "done"))
            await agents[name](model=fake.named(codec, model, server), tool_mode=mode)("go")
            # Anthropic is sent the deferred tools too, and keeps them from the model.
            body = server.last | {
                "tools": [each for each in server.last["tools"] if "defer_loading" not in each]
            }
            sizes[mode] = len(json.dumps(body, separators=(",", ":")))
    print(name, len(sets[name]), codec.__name__, sizes)
    assert sizes["direct"] >= 10 * max(sizes["search"], sizes["code"])


async def recall(agent, queries):
    hits = firsts = 0
    for name, query in queries.items():
        model = ScriptedModel([call("search_tools", query=query), "done"])
        await agent(model=model, tool_mode="search")("go")
        _, *found = model.requests[-1].offer.names
        assert len(found) <= 10
        hits, firsts = hits + (name in found), firsts + ([name] == found[:1])
    print(f"of {len(queries)}: {hits} found, {firsts} first")
    return hits / len(queries)


@pytest.mark.parametrize("count", [4, 6])
async def test_the_first_words_of_a_description_find_its_tool(sets, agents, count):
    queries = {name: " ".join(each["description"].split()[:count]) for name, each in sets["bfcl"].items()}
    assert await recall(agents["bfcl"], queries) >= 0.9


@pytest.mark.parametrize(("name", "documented"), [("github", 15), ("all", 12)])
async def test_other_words_find_it_as_often_as_the_docs_say(sets, agents, name, documented):
    assert REWORDED.keys() <= sets["github"].keys()
    assert await recall(agents[name], REWORDED) >= documented / len(REWORDED)


async def test_past_a_size_a_script_looks_its_functions_up(agents):
    model = scripted('await get_me()\nawait list_tags(owner="a", repo="b", page="1")', "await get_me()")
    model.steps.insert(0, call("search_tools", query="list_tags"))
    response = await agents["github"](model=model, tool_mode="code")("go")
    assert [*model.requests[-1].offer.names] == ["run_code", "search_tools"]
    assert "async def list_tags(owner: str, repo: str, page: " in response.messages[2].content
    assert "invalid-argument-type" in response.messages[4].content
    assert [each.tool for each in response.tool_responses] == ["get_me"]


async def test_every_benchmark_call_passes_the_check_and_arrives_unchanged(shared, sets, agents):
    cases = map(json.loads, (shared / "corpus/bfcl.jsonl").read_bytes().splitlines())
    calls = [each for case in cases for each in case["calls"] if sets["bfcl"][each["name"]] in case["tools"]]
    functions, lines = agents["bfcl"].__rejoinder__.script_stubs.functions, []
    for each in calls:
        function = functions[each["name"]]
        spelled = {key: name for name, key in function.parameters.items()}
        arguments = ", ".join(f"{spelled[key]}={value!r}" for key, value in each["arguments"].items())
        lines.append(f"await {function.name}({arguments})")
    agent, seen = recording(agents["bfcl"])
    scripts = ["\n".join(lines[start : start + 400]) for start in range(0, len(lines), 400)]
    response = await agent(model=scripted(*scripts), tool_mode="code")("go")
    assert [each.content for each in response.messages if each.role == "tool" and each.is_error] == []
    assert seen == [(each["name"], each["arguments"]) for each in calls]


def test_show_gives_each_modes_size(shared, tmp_path, capsys):
    imported(tmp_path, str(shared / "corpus/mcp/github.json"))
    assert main(["show", f"{tmp_path / 'tools.py'}:Tools"]) == 0
    line = capsys.readouterr().out.splitlines()[-1]
    print(line)
    sizes = {mode: float(size) for mode, size in re.findall(r"(\w+) ([\d.]+) kB", line)}
    assert sizes["direct"] > 10 * sizes["code"] > 10 * sizes["search"] > 0


def test_a_script_sends_ten_times_fewer_bytes():
    table = subprocess.check_output(
        [sys.executable, Path(__file__).parents[2] / "benchmarks/modes.py"], text=True
    )
    print(table)
    rows = {
        mode: [*map(int, cells)]
        for mode, *cells in (re.findall(r"\w+", line.replace(",", "")) for line in table.splitlines()[2:])
    }
    assert [row[2:] for row in rows.values()] == [[21, 20, 1]] * 3
    assert rows["direct"][1] >= 10 * rows["code"][1]
