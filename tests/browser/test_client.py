"""The generated client, under tsc and under Node against a real server."""

import shutil
from pathlib import Path

import pytest

from browser.agents import Batch, Bänk, Plain, Shop
from contracts.awkward import Awkward
from rejoinder.contracts import export

AGENTS = {"shop": Shop, "batch": Batch, "plain": Plain, "bank": Bänk, "awkward": Awkward}
STRICTEST = """--strict --noEmit --target es2022 --module nodenext --allowImportingTsExtensions
--exactOptionalPropertyTypes --noUncheckedIndexedAccess --noImplicitOverride --noImplicitReturns
--noUnusedLocals --noUnusedParameters --noPropertyAccessFromIndexSignature --erasableSyntaxOnly
--verbatimModuleSyntax"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clients")
    for name, agent in AGENTS.items():
        (folder / f"{name}.ts").write_text(export(agent, "typescript-client"), "utf-8")
    for script in Path(__file__).parent.glob("*.ts"):
        shutil.copy(script, folder)
    (folder / "package.json").write_text('{"type": "module"}', "utf-8")
    return folder


@pytest.fixture(scope="module")
def server(uvicorn, folder):
    with uvicorn("browser.agents:app", folder) as server:
        yield server


def test_clients_compile_and_mistakes_do_not(node_tools, folder):
    checked = node_tools.run("tsc", *STRICTEST.split(), *folder.glob("*.ts"), cwd=folder)
    assert (checked.returncode, checked.stdout) == (0, "")


def test_a_client_compiles_with_no_settings(node_tools, folder):
    checked = node_tools.run("tsc", "--strict", "--noEmit", "shop.ts", cwd=folder)
    assert (checked.returncode, checked.stdout) == (0, "")


def test_it_includes_the_plain_types():
    _, _, types = export(Awkward, "typescript").partition("\n")
    assert types in export(Awkward, "typescript-client")


@pytest.mark.parametrize(
    "scenario",
    ["approval", "listAndCancel", "errors", "abort", "anySplit", "anyCut", "reconnection", "throughPauses"],
)
def test_against_a_server(node_tools, folder, server, scenario):
    ran = node_tools.run("node", "scenarios.ts", server.url, scenario, cwd=folder, timeout=60)
    assert (ran.returncode, ran.stdout) == (0, "passed\n"), ran.stderr


def test_a_server_that_dies_is_an_error(node_tools, folder, uvicorn, tmp_path):
    with uvicorn("browser.agents:app", tmp_path) as server:
        ran = node_tools.run("node", "scenarios.ts", server.url, "serverDies", cwd=folder, timeout=60)
    assert (ran.returncode, ran.stdout) == (0, "passed\n"), ran.stderr
