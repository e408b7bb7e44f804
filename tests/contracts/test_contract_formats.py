"""Real outcomes and events fit every format, and wrong ones fit none."""

import asyncio
import copy
import importlib
import json
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import jsonschema
import openapi_spec_validator
import pytest
from hypothesis import given, settings

from contracts.awkward import EVERYTHING, awkward
from importer.importing import imported, load
from random_agents import random_agents
from rejoinder.contracts import diff, export

SUPPORT = Path(__file__).parents[2] / "examples" / "support"
TSC = ("--strict", "--noEmit", "--target", "es2022", "--lib", "es2015", "--moduleResolution", "bundler")


@dataclass
class Case:
    agent: type
    right: list
    """Pairs of a type's name and JSON data."""
    wrong: list


async def play(agent):
    """The dumps of runs that end in every way that this agent can, and of their events."""
    name, outcomes, events = type(agent).__name__, [], []

    async def watch(stream, cancel=False):
        async with stream as run:
            async for event in run:
                events.append(event)
                if cancel:
                    run.cancel()
        outcomes.append(run.outcome)

    await watch(agent.stream("go"))
    while outcomes[-1].status == "paused":
        pending = outcomes[-1].pending
        decisions = [
            each.approve() if each.waiting_for == "approval" else each.resolve(1) for each in pending
        ]
        await watch(agent.stream_resume(outcomes[-1], decisions))
    assert outcomes[-1].status == "completed"
    await watch(agent.stream("go"), cancel=True)
    agent.token_limit = 1
    outcomes.append(await agent.run("go"))
    return [
        (name + suffix, json.loads(each.model_dump_json()))
        for suffix, group in (("Outcome", outcomes), ("Event", events))
        for each in group
    ]


def spoiled(outcome):
    """Copies that are each wrong in one way."""
    edits = [
        lambda data: data.update(status="finished"),
        lambda data: data.update(agent="Another"),
        lambda data: data.update(run_id=None),
        lambda data: data.pop("usage"),
        lambda data: data["usage"].update(model_calls="1"),
        lambda data: data.pop("final_output"),
        lambda data: data.pop("failure"),
        lambda data: data["tool_responses"][0].update(tool="another"),
        lambda data: data["tool_responses"][0].pop("output"),
        lambda data: data["agent_responses"][0].update(link="another"),
        lambda data: data["agent_responses"][0].pop("final_output"),
        lambda data: data["unfinished_agents"][0]["outcome"].update(status="completed"),
        lambda data: data["pending"][0].update(tool_ref="Another.tool"),
    ]
    for edit in edits:
        try:
            edit(data := copy.deepcopy(outcome))
        except LookupError:
            continue
        yield data


def support_agent(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(SUPPORT)
        aside = {name: sys.modules.pop(name) for name in ("demo", "agents", "shop") if name in sys.modules}
        demo = importlib.import_module("demo")
        for name in ("demo", "agents", "shop"):
            del sys.modules[name]
        sys.modules.update(aside)
    return demo.scripted(demo.Shop(folder / "shop.db"))


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    agents = [support_agent(tmp_path_factory.mktemp("shop")), awkward()]

    @settings(max_examples=16)
    @given(random_agents(gated=True))
    def collect(drawn):
        agents.append(drawn.agent)

    collect()
    found = []
    for agent in agents:
        right = asyncio.run(play(agent))
        wrong = [(name, bad) for name, data in right if name.endswith("Outcome") for bad in spoiled(data)]
        wrong += [(name, data | {"kind": "another"}) for name, data in right[-1:]]
        found.append(Case(type(agent), right, wrong))
    order = found[0].right[0][1]["tool_responses"][0]["output"]
    found[0].wrong += [("Order", order | {field: 5}) for field in order]
    found[0].wrong += [("SupportLookupOrderArguments", {}), ("SupportInput", 1)]
    found[0].right += [
        ("BillingRefundArguments", {"order_id": "0" * 32, "amount": 1.5}),
        ("SupportInput", ""),
    ]
    failed = next(data for _, data in found[0].right if data.get("status") == "failed")
    later = {"kind": "of_a_later_release", "message": ""}
    call = later | {"tool": "t", "call_id": "1", "call_depth": 0, "raw_kwargs": "{}"}
    found[0].right += [("SupportOutcome", failed | {"failure": later, "failed_calls": [call]})]
    found[0].wrong += [("Failure", later | {"kind": 1})]
    everything = json.loads(EVERYTHING.model_dump_json(by_alias=True, exclude={"blob"})) | {"blob": ""}
    found[1].right += [("Everything", everything)]
    found[1].wrong += [("Everything", everything | {"by_side": {"up": 1}})]
    found[1].right += [("AwkwardInput", {"question": "q"})]
    found[1].wrong += [("AwkwardInput", {"question": "q", "sides": ["up"]})]
    return found


def test_the_cases_hold_every_status_and_kind(cases):
    for group in (cases[:2], cases[2:]):
        dumps = [data for case in group for name, data in case.right if name.endswith(("Outcome", "Event"))]
        assert {data["status"] for data in dumps if "kind" not in data} == {
            *("completed", "paused", "failed", "cancelled")
        }
        assert {data.get("kind") for data in dumps} >= {"tool_call_start", "tool_call_end", "partial_output"}
    assert any(
        record["output"]["blob"] for _, data in cases[1].right for record in data.get("tool_responses", ())
    )


def test_json_schema(cases):
    for case in cases:
        document = json.loads(export(case.agent, "json-schema"))
        jsonschema.Draft202012Validator.check_schema(document)
        root = jsonschema.Draft202012Validator(document)

        def validator(name, root=root):
            return root if name.endswith("Outcome") else root.evolve(schema={"$ref": f"#/$defs/{name}"})

        for name, data in case.right:
            validator(name).validate(data)
        assert [data for name, data in case.wrong if validator(name).is_valid(data)] == []


AJV = """
const verdicts = require("./input.json").map(([contract, samples]) => {
  const ajv = new Ajv().addSchema(contract, "contract");
  for (const name in contract.$defs) ajv.getSchema(`contract#/$defs/${name}`);
  const pointer = (name) => (name.endsWith("Outcome") ? "contract" : `contract#/$defs/${name}`);
  return samples.map(([name, data]) => ajv.validate(pointer(name), data));
});
console.log(JSON.stringify(verdicts));
"""


def test_ajv_with_its_default_options(cases, node_tools, tmp_path):
    data = [(json.loads(export(case.agent)), case.right + case.wrong) for case in cases[:6]]
    done = node_tools.with_ajv(AJV, data, tmp_path)
    assert done.returncode == 0, done.stderr
    wanted = [[True] * len(case.right) + [False] * len(case.wrong) for case in cases[:6]]
    assert json.loads(done.stdout) == wanted


def test_a_contract_does_not_differ_from_itself(cases):
    for case in cases:
        resorted = json.dumps(json.loads(export(case.agent)), sort_keys=True)
        assert diff(resorted, case.agent).changes == ()


CONSUMER = """
import importlib, json, sys, warnings
sys.path += [".", sys.argv[1]]
sys.modules.update(dict.fromkeys(["rejoinder", "rejoinder_compiler", "rejoinder_templates"]))
from pydantic import TypeAdapter, ValidationError
warnings.simplefilter("error")

for index, (right, wrong) in enumerate(json.load(sys.stdin)):
    module = importlib.import_module(f"contract{index}")
    adapters = {name: TypeAdapter(getattr(module, name)) for name in {name for name, _ in right + wrong}}
    for name, data in right:
        loaded = adapters[name].validate_json(json.dumps(data))
        assert adapters[name].validate_python(data) == loaded
        if name.endswith("Outcome"):
            assert loaded.status == data["status"]
            assert type(loaded).model_fields.keys() == data.keys()
            for field in ("tool_responses", "failed_calls"):
                tools = [each["tool"] for each in data.get(field, ())]
                assert [each.tool for each in getattr(loaded, field, ())] == tools
            assert adapters[name].validate_python(data | {"added_later": 1}) == loaded
            assert adapters[name].validate_json(loaded.model_dump_json(exclude_unset=True)) == loaded
    for name, data in wrong:
        try:
            adapters[name].validate_json(json.dumps(data))
        except ValidationError:
            continue
        sys.exit(f"{name} took {data}")
print(index + 1)
"""


def test_python_models_without_rejoinder(cases, tmp_path):
    for index, case in enumerate(cases):
        (tmp_path / f"contract{index}.py").write_text(export(case.agent, "python"), "utf-8")
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-c", CONSUMER, sysconfig.get_path("purelib")],
        input=json.dumps([(case.right, case.wrong) for case in cases]),
        cwd=tmp_path,
        capture_output=True,
        encoding="utf-8",
    )
    assert (done.stderr, done.stdout.strip()) == ("", str(len(cases)))


def test_python_models_type_check(cases, tmp_path):
    (tmp_path / "support.py").write_text(export(cases[0].agent, "python"), "utf-8")
    (tmp_path / "odd.py").write_text(export(cases[1].agent, "python"), "utf-8")
    (tmp_path / "use.py").write_text(
        "from decimal import Decimal\nfrom typing import assert_type\nfrom support import SupportOutcome\n"
        "def use(outcome: SupportOutcome) -> None:\n"
        "    if outcome.status == 'paused':\n"
        "        assert_type(outcome.pending[0].amount, Decimal)\n",
        "utf-8",
    )
    command = [sys.executable, "-m", "mypy", "--strict", "support.py", "odd.py", "use.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout


def literals(case, type_of):
    for index, (name, data) in enumerate(case.right):
        yield f"const right{index}: {type_of(name)} = {json.dumps(data)};"
    for index, (name, data) in enumerate(case.wrong):
        yield f"// @ts-expect-error\nconst wrong{index}: {type_of(name)} = {json.dumps(data)};"


def check_typescript(node_tools, folder, *options):
    done = node_tools.run(
        "tsc", *TSC, *options, *sorted(file.name for file in folder.glob("*.ts")), cwd=folder
    )
    assert done.returncode == 0, done.stdout[:3000]


def test_typescript_literals(cases, node_tools, tmp_path):
    for index, case in enumerate(cases):
        (tmp_path / f"contract{index}.ts").write_text(export(case.agent, "typescript"), "utf-8")
        lines = [f'import type * as c from "./contract{index}";', *literals(case, "c.{}".format)]
        (tmp_path / f"use{index}.ts").write_text("\n".join(lines), "utf-8")
    check_typescript(node_tools, tmp_path)


NARROWING = """
type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function is<Wanted>():
  <Found>(value: Found, ...wrong: Same<Wanted, Found> extends true ? [] : [never]) => void;

export function read(outcome: SupportOutcome, event: SupportEvent, odd: AwkwardOutcome) {
  // @ts-expect-error
  outcome.final_output;
  if (outcome.status === "completed") is<string>()(outcome.final_output);
  if (outcome.status === "paused") is<string>()(outcome.pending[0].amount);
  for (const record of outcome.agent_responses[0].tool_responses) {
    // @ts-expect-error
    record.amount;
    if (record.tool === "refund") is<string>()(record.output.amount);
    else is<string>()(record.output[0].amount);
  }
  for (const linked of odd.agent_responses) {
    // @ts-expect-error
    linked.final_output.score;
    if (linked.link === "scorer") is<number | null>()(linked.final_output.score);
    else is<number>()(linked.final_output.minutes);
  }
  // @ts-expect-error
  event.text;
  if (event.kind === "text_delta") is<string>()(event.text);
  if (event.kind === "tool_call_end" && event.call.tool_ref === "Support.lookup_order")
    is<"shipped" | "delivered">()(event.call.output.status);
}
"""


def test_typescript_unions_narrow(cases, node_tools, tmp_path):
    (tmp_path / "support.ts").write_text(export(cases[0].agent, "typescript"), "utf-8")
    (tmp_path / "odd.ts").write_text(export(cases[1].agent, "typescript"), "utf-8")
    imports = 'import type { SupportOutcome, SupportEvent } from "./support";\n'
    imports += 'import type { AwkwardOutcome } from "./odd";\n'
    (tmp_path / "use.ts").write_text(imports + NARROWING, "utf-8")
    check_typescript(node_tools, tmp_path)


def test_openapi_is_valid_and_has_the_same_names(cases):
    for case in cases[:5]:
        document = json.loads(export(case.agent, "openapi"))
        openapi_spec_validator.validate(document, cls=openapi_spec_validator.OpenAPIV31SpecValidator)
        assert list(document["components"]["schemas"]) == list(json.loads(export(case.agent))["$defs"])
    outcome = document["components"]["schemas"]["TopOutcome"]
    assert outcome["discriminator"]["mapping"]["paused"] == "#/components/schemas/TopPaused"


def test_openapi_typescript_makes_unions_that_narrow(cases, node_tools, tmp_path):
    lines = []
    for case in cases[:2]:
        name = case.agent.__name__
        (tmp_path / f"{name}.json").write_text(export(case.agent, "openapi"), "utf-8")
        done = node_tools.run("openapi-typescript", f"{name}.json", "-o", f"{name}.d.ts", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        lines.append(f'import type {{ components as {name} }} from "./{name}";')
        lines += [f'type {name}{each} = {name}["schemas"]["{name}{each}"];' for each in ("Outcome", "Event")]
    lines += literals(cases[0], 'Support["schemas"]["{}"]'.format)
    (tmp_path / "use.ts").write_text("\n".join(lines) + NARROWING, "utf-8")
    # openapi-typescript writes a recursive alias, such as `Tree`, in a way that tsc refuses.
    check_typescript(node_tools, tmp_path, "--skipLibCheck")


def test_tools_that_other_projects_wrote(shared, node_tools, tmp_path):
    for server in ("github", "kubernetes"):
        (folder := tmp_path / server).mkdir()
        tools = imported(folder, str(shared / "corpus" / "mcp" / f"{server}.json")).Tools
        (tmp_path / f"{server}.ts").write_text(export(tools, "typescript"), "utf-8")
        (folder / "models.py").write_text(export(tools, "python"), "utf-8")
        models, contract = load(folder / "models.py"), json.loads(export(tools))
        for name, schema in contract["$defs"].items():
            if name.endswith("Arguments"):
                assert list(getattr(models, name).model_json_schema()["properties"]) == list(
                    schema["properties"]
                )
        assert diff(contract, contract).changes == ()
    check_typescript(node_tools, tmp_path)
