"""Contracts as they are found on disk: from an earlier release, saved another way, or damaged."""

import copy
import json
import random
from decimal import Decimal
from pathlib import Path
from typing import Literal

import pytest

from contracts.library_types import Archive
from contracts.making import agent, gated, model, plain, with_answer
from rejoinder.contracts import ContractError, diff, export

# Never write these again: add files for each new format version.
SAVED = Path(__file__).parent / "saved"
VERSION_1 = SAVED / "version-1.json"


def shop(state=Literal["open", "paid"], amount=Decimal):
    order = model(state=state, lines=list[model("Line", sku=str)], note=(str | None, None))
    billing = agent("Billing", output=model("Verdict", refunded=bool), refund=gated(amount=amount))
    return agent(input=model("Question", text=str), find=plain(order, id=int), billing=billing)


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_can_still_be_compared(version):
    saved = SAVED / f"version-{version}.json"
    assert diff(saved, shop()).changes == ()
    report = diff(saved, shop(state=Literal["open", "paid", "lost"], amount=int))
    assert {(change.rule, change.path) for change in report.changes} == {
        ("enum-value-added", "Shop.tool_responses[find].output.state"),
        ("type-changed", "Shop.agent_responses[billing].tool_responses[refund].amount"),
        ("paused-type-changed", "BillingRefundArguments.amount"),
    }


def test_an_upgrade_changes_no_contract():
    assert diff(SAVED / "version-1-library-types.json", Archive).changes == ()


def answering(schema, version):
    contract = json.loads(VERSION_1.read_bytes())
    contract["x-rejoinder"]["version"] = version
    contract["$defs"]["Answer"] = schema
    for name, field in (("ShopResponse", "final_output"), ("Question", "text")):
        contract["$defs"][name]["properties"][field] = {"$ref": "#/$defs/Answer"}
    return contract


MOMENT, LOCAL = ({"type": "string", "format": each} for each in ("date-time", "date-time-local"))
FLAG, MAP = {"type": "integer", "enum": [1, 4]}, {"type": "object"}


@pytest.mark.parametrize(
    ("loose", "exact", "changed"),
    [
        (MOMENT, {"anyOf": [MOMENT, LOCAL]}, {"type": "string"}),
        (MOMENT, LOCAL, {"type": "string", "format": "time-local"}),
        (FLAG, *({"type": "integer", "minimum": 0, "maximum": each} for each in (5, 7))),
        (MAP, *(MAP | {"propertyNames": {"enum": list(each)}} for each in ("12", "ab"))),
    ],
)
def test_what_version_1_described_loosely(loose, exact, changed):
    assert diff(answering(loose, 1), answering(exact, 2)).changes == ()
    assert not diff(answering(loose, 1), answering(changed, 2)).ok
    assert not diff(answering(loose, 2), answering(exact, 2)).ok


@pytest.mark.parametrize("name", ["Failure", "FailedCall"])
def test_new_kinds_of_failure_are_no_change(name):
    earlier = json.loads(VERSION_1.read_bytes())
    del earlier["$defs"][name]["properties"]["kind"]["enum"][2:]
    assert diff(earlier, shop()).changes == diff(earlier, VERSION_1).changes == ()


def test_the_kinds_of_a_users_own_failure_still_count():
    old, new = (agent(find=plain(model("Failure", kind=Literal["a", each]))) for each in "bc")
    assert [change.rule for change in diff(old, new).changes] == ["enum-value-added"]


def backwards(pairs):
    return dict(reversed(pairs))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: "\ufeff" + text,
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: json.dumps(json.loads(text), sort_keys=True),
        lambda text: json.loads(text, object_pairs_hook=backwards),
    ],
)
def test_how_it_was_saved_makes_no_difference(save):
    text = VERSION_1.read_text("utf-8")
    assert diff(save(text), text).changes == diff(text, save(text)).changes == ()
    changed = export(shop(amount=int))
    assert set(diff(save(text), changed).changes) == set(diff(text, changed).changes)


def doubling(levels):
    return {f"D{n}": {"anyOf": [{"$ref": f"#/$defs/D{n + 1}"}] * 2} for n in range(levels)} | {
        f"D{levels}": {}
    }


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        (b"\xff\xff\xff", "not UTF-8"),
        ("[]", "is not a contract"),
        ('{"type": "object"}', "is not a contract"),
        (export(agent(), "openapi"), "it is an OpenAPI document"),
        (export(agent(), "typescript"), "--format json-schema"),
        ('{"x-rejoinder": {"version": 3}}', "version 3; this release reads up to 2, so upgrade"),
        ({"$comment": '{"x-rejoinder": {"version": 3}}'}, "version 3; this release reads up to 2"),
        ({"$comment": '{"x-rejoinder": {"vers'}, "is not a contract"),
        (json.dumps(with_answer({"const": "\ud800"})), "surrogates not allowed"),
        (with_answer({"$ref": "#/$defs/Gone"}), "refers to 'Gone'"),
        (with_answer({"minimum": "3"}), r"damaged: \$defs/ShopResponse/properties/final_output/minimum"),
        (with_answer({"$ref": "#/$defs/A"}, {"A": {"$ref": "#/$defs/A"}}), "in a circle"),
        (with_answer({"$ref": "#/$defs/D0"}, doubling(30)), "more than the limit"),
        (Path("no-such-contract.json"), "cannot read no-such-contract.json"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_is_not_a_contract(source, cause):
    with pytest.raises(ContractError, match=cause):
        diff(source, agent())


JUNK = [
    *(
        None,
        True,
        False,
        0,
        -1,
        0.5,
        10**400,
        float("nan"),
        float("inf"),
        "",
        "x",
        "\ud800",
        "object",
        "Shop",
    ),
    *([], [[]], [None], ["x"], [float("inf")], {}, {"x": 1}, {"x": {}}, "#", "#/$defs/ShopOutcome"),
    *({"$ref": "#/$defs/ShopOutcome"}, {"propertyName": "usage"}, {"propertyName": "call_depth"}, [{}, True]),
]
KEYWORDS = """
    $ref $defs type const enum allOf oneOf anyOf not items prefixItems properties required multipleOf
    minimum exclusiveMaximum maxItems additionalProperties propertyNames discriminator title format
""".split()  # noqa: SIM905


def containers(value):
    if isinstance(value, dict | list) and value:
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from containers(inner)


def damaged(rng, text):
    if rng.random() < 0.1:
        data, start = text.encode(), rng.randrange(len(text))
        return (
            data[:start] + rng.randbytes(rng.randint(0, 2)) + data[start + rng.choice([1, 40, len(data)]) :]
        )
    document = json.loads(text)
    places = list(containers(rng.choice([document] * 9 + [document["x-rejoinder"]])))
    for place in rng.sample(places, rng.randint(1, 3)):
        key = rng.choice(list(place) if isinstance(place, dict) else range(len(place)))
        if (roll := rng.random()) < 0.3:
            del place[key]
        else:
            key = rng.choice(KEYWORDS) if roll < 0.7 and isinstance(place, dict) else key
            place[key] = copy.deepcopy(rng.choice(JUNK))
    return json.dumps(document)


def check_damage(seed, rounds):
    rng, text = random.Random(seed), VERSION_1.read_text("utf-8")
    refused = 0
    for _ in range(rounds):
        broken = damaged(rng, text)
        try:
            report = diff(*rng.choice([(broken, text), (text, broken), (broken, broken)]))
        except ContractError:
            refused += 1
        else:
            assert str(report).encode() and json.loads(report.to_json())["ok"] == report.ok
    return refused


def test_damage_gives_only_the_documented_error():
    assert 50 < check_damage(seed=1, rounds=400) < 380
