"""What state, hooks and workflows add to a contract, and what they keep out of it."""

import json
import runpy
from pathlib import Path

import pytest
from fastapi import FastAPI
from jsonschema import validate
from pydantic import BaseModel, Field, TypeAdapter

from contracts.making import agent, model, plain, private, public
from rejoinder import BaseAgent, Workflow, hook, link, state, tool
from rejoinder.contracts import FORMATS, diff, export
from rejoinder.fastapi import agent_router
from rejoinder.store import RunStore
from rejoinder.testing import ScriptedModel, call


class ShopState(BaseModel):
    """It has the name of a generated class."""

    items: list[str] = []


class Hush(BaseModel):
    hush_code: int = 0


class Wallet(BaseModel):
    cents: int = 0
    hush_pin: int = Field(0, exclude=True)


class Packing(Workflow):
    hush_box: Hush = state()

    async def flow(self, input):
        return input


class Shop(BaseAgent):
    cart: ShopState = state(public=True)
    wallet: Wallet = state(public=True)
    hush_notes: Hush = state()
    packing: Packing | None = link(default=None, offered=False)

    @hook.output(stream=True)
    def hush_check(self, output):
        return output.upper()

    @tool
    def add(self, sku: str) -> None:
        self.cart.items.append(sku)


def served(folder):
    app = FastAPI()
    app.include_router(agent_router(Shop(), store=RunStore(f"sqlite:///{folder}/runs.db")))
    return json.dumps(app.openapi())


@pytest.mark.parametrize("format", [*FORMATS, "router"])
def test_public_state_and_events_are_in_and_private_state_is_out(format, tmp_path):
    text = served(tmp_path) if format == "router" else export(Shop, format)
    assert all(word in text for word in ("ShopStateChanged", "output_rejected", "cart", "cents"))
    assert "hush" not in text.lower() and "PackingState" not in text


async def test_real_dumps_fit_the_exports(tmp_path):
    async with Shop(model=ScriptedModel([[call("add", sku="lid")], "done"])).stream("go") as run:
        events = [event async for event in run]
    assert {"state_changed", "output_rejected"} <= {event.kind for event in events}
    contract = json.loads(export(Shop))
    (tmp_path / "models.py").write_text(export(Shop, "python"), "utf-8")
    models = runpy.run_path(str(tmp_path / "models.py"))
    for name, each in [*(("ShopEvent", event) for event in events), ("ShopOutcome", run.outcome)]:
        validate(each.model_dump(mode="json"), contract | {"$ref": f"#/$defs/{name}"})
        adapter = TypeAdapter(models[name])
        adapter.rebuild(_types_namespace=models)
        loaded = adapter.validate_json(each.model_dump_json())
    assert loaded.state.cart.items == ["lid"]


def test_an_agent_that_uses_none_of_it_has_none_of_it():
    contract = export(agent(find=plain(), billing=agent("Billing")))
    assert [
        word for word in ("state", "rejected", "blocked", "diverged", "handoff") if word in contract
    ] == []
    assert '"blocked"' in export(Shop) and '"diverged"' in export(Shop)


def keeping(kept=int):
    packing = agent("Packing", base=Workflow, box=private(model(sizes=list[model("Size", cm=kept)])))
    return agent(cart=public(kept), notes=private(list[kept]), packing=(packing, link(handoff=True)))


def test_a_saved_contract_can_still_be_compared():
    saved = Path(__file__).parent / "saved" / "version-2-state.json"
    assert diff(saved, keeping()).changes == ()
    rules = {change.rule for change in diff(saved, keeping(str)).changes}
    assert rules == {"type-changed", "stored-state-changed", "stored-private-state-changed"}
