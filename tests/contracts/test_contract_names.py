"""What a contract holds, and under which names."""

import ast
import json
import os
import subprocess
import sys
from decimal import Decimal
from enum import IntEnum, IntFlag
from pathlib import Path
from typing import Literal

import pytest
from pydantic import create_model

from contracts.awkward import HOSTILE, Awkward
from contracts.making import agent, gated, model, plain
from rejoinder import BaseAgent
from rejoinder.contracts import FORMATS, diff, export


def definitions(cls):
    return json.loads(export(cls))["$defs"]


def test_every_format_has_the_same_names():
    names = definitions(Awkward).keys()
    suffixes = "Response Paused Outcome Event Input ReadCall ReadArguments AskPending ScorerLink"
    assert names >= {"ScorerResponse", *(f"Awkward{suffix}" for suffix in suffixes.split())}
    lines = export(Awkward, "typescript").splitlines()
    for_chat = {"AwkwardUIMetadata", "AwkwardUIData", "AwkwardUITools"}
    assert {line.split()[2] for line in lines if line.startswith("export type")} == names | for_chat
    module = ast.parse(export(Awkward, "python"))
    classes = {node.name for node in module.body if isinstance(node, ast.ClassDef)}
    aliases = {node.id for node in ast.walk(module) if isinstance(getattr(node, "ctx", 0), ast.Store)}
    assert classes | aliases >= names


@pytest.mark.parametrize("format", FORMATS)
def test_nothing_private_is_exported(format):
    assert "confidential" not in export(Awkward, format).lower()


def test_descriptions_stay_text():
    assert definitions(Awkward)["Field"]["properties"]["date"]["description"] == HOSTILE
    module = ast.parse(export(Awkward, "python"))
    field = next(node for node in module.body if getattr(node, "name", "") == "Field")
    assert 'ends */ here; """ \\ <b>{{ x }}</b>' in ast.get_docstring(field)
    typescript = export(Awkward, "typescript")
    assert "ends *\\/ here" in typescript
    assert " @internal" not in typescript and " @ts-ignore" not in typescript


def test_two_classes_of_one_name_are_told_apart_whichever_comes_first():
    sales = create_model("Order", __module__="app.sales", total=int)
    stock = create_model("Order", __module__="app.stock", shelf=str)
    for first, second in ((sales, stock), (stock, sales)):
        found = definitions(agent(a=plain(first), b=plain(second)))
        assert list(found["SalesOrder"]["properties"]) == ["total"]
        assert list(found["StockOrder"]["properties"]) == ["shelf"]
        assert "Order" not in found


def test_a_users_class_yields_to_a_generated_name():
    own = create_model("ShopResponse", __module__="app", text=str)
    found = definitions(agent(output=own))
    assert found["ShopResponse"]["properties"]["final_output"]["$ref"] == "#/$defs/AppShopResponse"


def test_generated_names_that_collide_stay_apart():
    found = definitions(agent(card_pay=plain(), card=agent("ShopCard", pay=plain())))
    refs = [
        found[name]["properties"]["tool_ref"]["const"] for name in ("ShopCardPayCall", "ShopCardPayCall2")
    ]
    assert refs == ["Shop.card_pay", "ShopCard.pay"]


def test_a_type_that_is_read_and_dumped_differently_has_two_definitions():
    price, label = model("Price", amount=Decimal), model("Label", text=str)
    order = model(price=price, label=label)
    found = definitions(agent(pay=plain(order, order=order)))
    assert found["ShopPayArguments"]["properties"]["order"] == {"$ref": "#/$defs/OrderInput"}
    assert found["OrderInput"]["properties"]["price"] == {"$ref": "#/$defs/PriceInput"}
    assert found["OrderInput"]["properties"]["label"] == {"$ref": "#/$defs/Label"}


def test_a_field_with_a_default_is_always_in_a_dump():
    assert definitions(agent(output=model(note=(str, ""))))["Order"]["required"] == ["note"]


def test_an_agent_that_many_paths_reach_is_defined_once():
    below = agent("Leaf", pay=gated())
    for level in range(40):
        below = agent(f"Level{level}", left=below, right=below)
    text = export(below)
    assert text.count('"const": "Leaf"') == len(("completed", "paused", "failed", "cancelled"))
    assert diff(text, text).changes == ()


def test_exports_are_the_same_in_every_process():
    script = (
        "from contracts.awkward import *; from rejoinder.contracts import *\n"
        "print(ascii([export(Awkward, each) for each in FORMATS]))"
    )
    here = ascii([export(Awkward, each) for each in FORMATS])
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        done = subprocess.run(
            [sys.executable, "-c", script],
            cwd=Path(__file__).parents[1],
            env=environment,
            capture_output=True,
        )
        assert done.stdout.decode().strip() == here


def test_wrong_calls():
    with pytest.raises(ValueError, match="no format 'yaml'"):
        export(Awkward, "yaml")
    for wrong in (int, BaseAgent):
        with pytest.raises(TypeError, match="is not an agent"):
            export(wrong)


@pytest.mark.parametrize(
    ("key", "names"),
    [
        (IntEnum("Level", ["LOW", "HIGH"]), {"enum": ["1", "2"]}),
        (Literal[1, "all"], {"enum": ["1", "all"]}),
        (IntFlag("Rights", ["READ", "WRITE"]), None),  # 3 is a key too
    ],
)
def test_numbered_keys_are_listed_as_json_writes_them(key, names):
    found = definitions(agent(count=plain(model(totals=dict[key, int]), by=dict[key, int])))
    assert found["Order"]["properties"]["totals"].get("propertyNames") == names
    assert found["ShopCountArguments"]["properties"]["by"].get("propertyNames") == names
