"""A before and an after for each rule, and changes that break nothing."""

import dataclasses
import enum
import hashlib
import re
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired
from uuid import UUID

import pytest
from pydantic import BaseModel, Discriminator, Field
from typing_extensions import TypedDict

from contracts.making import agent, gated, model, plain, private, public, with_answer
from random_agents import make_tool
from rejoinder import BaseAgent, CheckpointError, Workflow, hook, link, tool
from rejoinder.contracts import RULES, diff
from rejoinder.testing import ScriptedModel, call

CAT, DOG, FOX = (model(name.title(), kind=Literal[name]) for name in ("cat", "dog", "fox"))
TWO_PETS = Annotated[CAT | DOG, Discriminator("kind")]
THREE_PETS = Annotated[CAT | DOG | FOX, Discriminator("kind")]


def at_most(limit):
    return Annotated[int, Field(le=limit)]


def found(old, new):
    return [(change.rule, change.path) for change in diff(old, new).changes]


def typed_dict(**fields):
    return TypedDict("Order", fields)


OUTPUT_CASES = [
    ("field-removed", ".b", model(a=int, b=str), model(a=int)),
    ("field-renamed", ".a", model(a=int), model(b=int)),
    ("field-made-optional", ".a", typed_dict(a=int), typed_dict(a=NotRequired[int])),
    ("field-added-to-closed", ".b", model(extra="forbid", a=int), model(extra="forbid", a=int, b=int)),
    ("type-changed", ".a", model(a=int), model(a=str)),
    ("type-changed", "", int, float),
    ("type-changed", "", int, int | str),
    ("type-changed", "", UUID, str),
    ("type-changed", "", Decimal, str),
    ("type-changed", "", model(a=int), list[int]),
    ("type-changed", "[1]", tuple[int, int], tuple[int, str]),
    ("type-changed", ".*", dict[str, int], dict[str, str]),
    ("made-nullable", "[].a", list[model(a=int)], list[model(a=int | None)]),
    ("made-nullable", "", model(a=int), model(a=int) | None),
    ("constant-changed", "", Literal["a"], Literal["b"]),
    ("enum-value-added", "", enum.Enum("State", {"A": "a"}), enum.Enum("State", {"A": "a", "B": "b"})),
    ("enum-value-added", "", Literal["a", "b"], str),
    ("enum-value-added", "", Literal[True], bool),
    ("enum-value-added", ".(key)", dict[Literal["a", "b"], int], dict[Literal["a", "b", "c"], int]),
    ("variant-added", "", TWO_PETS, THREE_PETS),
    ("variant-added", "", model(a=int), model(a=int) | model("Other", b=int)),
    ("field-removed", ".b", CAT | model(a=int, b=int), CAT | model(a=int)),
    ("limit-loosened", "", at_most(5), at_most(6)),
    ("limit-loosened", "", Annotated[float, Field(gt=0)], Annotated[float, Field(ge=0)]),
    ("limit-loosened", "", Annotated[int, Field(multiple_of=4)], Annotated[int, Field(multiple_of=2)]),
    ("limit-loosened", "", Annotated[str, Field(pattern="^a")], str),
    ("limit-loosened", "", set[int], list[int]),
    ("limit-loosened", "", model(extra="forbid", a=int), model(extra="allow", a=int)),
    ("cannot-judge", "", Annotated[str, Field(pattern="^a")], Annotated[str, Field(pattern="^b")]),
]
INPUT_CASES = [
    ("required-field-added", ".b", model(a=int), model(a=int, b=int)),
    ("field-made-required", ".a", model(a=(int, 1)), model(a=int)),
    ("field-removed", ".b", model(extra="forbid", a=int, b=int), model(extra="forbid", a=int)),
    ("field-renamed", ".a", model(a=int), model(b=int)),
    ("type-changed", ".a", model(a=float), model(a=int)),
    ("null-refused", ".a", model(a=int | None), model(a=int)),
    ("constant-changed", ".a", model(a=Literal[1]), model(a=Literal[2])),
    ("enum-value-removed", ".a", model(a=Literal["x", "y"]), model(a=Literal["x"])),
    ("variant-removed", ".a", model(a=THREE_PETS), model(a=TWO_PETS)),
    ("limit-tightened", ".a", model(a=at_most(6)), model(a=at_most(5))),
]
FIND, BILLING = "Shop.tool_responses[find]", "Shop.agent_responses[billing]"
CART = "Shop.state.cart"
CART_DIGEST = hashlib.sha256(b'"cart"').hexdigest()[:16]
AGENT_CASES = [
    ([("tool-added", FIND)], agent(), agent(find=plain())),
    ([("tool-added", FIND)], agent(pay=gated()), agent(pay=gated(), find=gated())),
    ([("tool-removed", FIND)], agent(a=plain(), find=plain()), agent(a=plain())),
    ([("tool-removed", FIND), ("field-removed", "Shop.tool_responses")], agent(find=plain()), agent()),
    ([("link-added", BILLING)], agent(), agent(billing=agent("Billing", pay=gated()))),
    ([("link-removed", BILLING)], agent(a=(linked := agent("B")), billing=linked), agent(a=linked)),
    ([("wait-added", FIND)], agent(find=plain()), agent(find=gated())),
    ([("field-renamed", f"{FIND}.a")], agent(find=plain(a=int)), agent(find=plain(b=int))),
    (
        [("input-field-ignored", "ShopInput.b")],
        agent(input=model(a=int, b=int)),
        agent(input=model(a=int)),
    ),
    (
        [("tool-removed", FIND), ("paused-tool-removed", FIND)],
        agent(pay=gated(), find=gated()),
        agent(pay=gated()),
    ),
    ([("paused-wait-removed", FIND)], agent(pay=gated(), find=gated()), agent(pay=gated(), find=plain())),
    (
        [("link-removed", BILLING), ("paused-link-removed", BILLING)],
        agent(a=(linked := agent("A", b=agent("B", pay=gated()))), billing=linked),
        agent(a=linked),
    ),
    (
        [("constant-changed", "Shop.agent"), ("paused-agent-renamed", "Shop")],
        agent(billing=linked),
        agent("Store", billing=linked),
    ),
    (
        [("paused-earlier-call", "ShopFindArguments.a")],
        agent(pay=gated(), find=plain()),
        agent(pay=gated(), find=plain(a=int)),
    ),
    (
        [("paused-earlier-call", "Shop.find.output.b")],
        agent(pay=gated(), find=plain(model(a=int))),
        agent(pay=gated(), find=plain(model(a=int, b=int))),
    ),
    (
        [("paused-required-field-added", "BillingInput.b")],
        agent(billing=agent("Billing", input=model(a=int), pay=gated())),
        agent(billing=agent("Billing", input=model(a=int, b=int), pay=gated())),
    ),
    ([("state-added", CART), ("event-added", "ShopEvent[state_changed]")], agent(), agent(cart=public(int))),
    (
        [("state-added", CART)],
        agent(a=public(str), cart=private(int)),
        agent(a=public(str), cart=public(int)),
    ),
    ([("field-removed", "Shop.state")], agent(cart=public(int)), agent()),
    ([("field-removed", CART)], *(agent(a=public(str), cart=each(int)) for each in (public, private))),
    (
        [("type-changed", CART), ("stored-state-changed", CART)],
        *(agent(cart=public(each)) for each in (int, str)),
    ),
    (
        [("stored-state-changed", f"{CART}.b")],
        *(agent(cart=public(each)) for each in (model(a=int), model(a=int, b=int))),
    ),
    ([], *(agent(cart=public(each)) for each in (model(a=int), model(a=int, b=(int, 0))))),
    (
        [("stored-private-state-changed", f"Shop.state.(private {CART_DIGEST})")],
        *(agent(cart=private(model(lines=list[model("Line", a=each)]))) for each in (int, str)),
    ),
    (
        [("field-removed", "Shop.state"), ("stored-private-state-changed", CART)],
        agent(cart=public(int)),
        agent(cart=private(str)),
    ),
    (
        [],
        agent(cart=private(model(a=model("A", x=int), title=model("B", y=Literal[1, 2])))),
        agent(cart=private(model("Bag", title=model("C", y=Literal[2, 1]), a=model("D", x=int)))),
    ),
    ([], agent(a=private(int)), agent(b=private(str))),
    ([], *(agent(billing=agent("Billing", cart=private(each))) for each in (int, str))),
    (
        [("stored-state-changed", f"{BILLING}.state.cart")],
        *(agent(billing=agent("Billing", pay=gated(), cart=public(each))) for each in (float, int)),
    ),
    *(
        ([("paused-link-changed", BILLING)], agent(billing=(linked, old)), agent(billing=(linked, new)))
        for old, new in [
            (link(), link(handoff=True)),
            (link(handoff=True), link()),
            (link(), link(offered=False)),
        ]
    ),
    ([], agent(billing=(linked, link(offered=False))), agent(billing=linked)),
    ([], agent(billing=agent("Billing")), agent(billing=(agent("Billing"), link(handoff=True)))),
    ([("paused-workflow-changed", "Shop")], agent(billing=linked), agent(base=Workflow, billing=linked)),
    ([("paused-workflow-changed", "Shop")], agent(base=Workflow, billing=linked), agent(billing=linked)),
    ([], agent(), agent(base=Workflow)),
    ([], agent(), agent(check=hook.output(lambda self, output: None))),
    (
        [("event-added", "ShopEvent[output_rejected]")],
        agent(),
        agent(check=hook.output(stream=True)(lambda self, output: None)),
    ),
]


@pytest.mark.parametrize(("rule", "step", "old", "new"), OUTPUT_CASES)
def test_what_breaks_readers(rule, step, old, new):
    report = diff(agent(find=plain(old)), agent(find=plain(new)))
    assert [(each.rule, each.path, each.affects) for each in report.changes] == [
        (rule, f"{FIND}.output{step}", "readers")
    ]
    assert not report.ok


@pytest.mark.parametrize(("rule", "step", "old", "new"), INPUT_CASES)
def test_what_breaks_callers(rule, step, old, new):
    report = diff(agent(input=old), agent(input=new))
    assert [(each.rule, each.path, each.affects) for each in report.breaking] == [
        (f"input-{rule}", f"ShopInput{step}", "callers")
    ]


@pytest.mark.parametrize(("rule", "step", "old", "new"), INPUT_CASES)
def test_what_breaks_paused_runs(rule, step, old, new):
    report = diff(*(agent(billing=agent("Billing", pay=gated(order=each))) for each in (old, new)))
    assert [(each.rule, each.path) for each in report.breaking if each.affects == "paused runs"] == [
        (f"paused-{rule}", f"BillingPayArguments.order{step}")
    ]


@pytest.mark.parametrize(("expected", "old", "new"), AGENT_CASES)
def test_tools_and_links(expected, old, new):
    assert found(old, new) == expected


def test_every_rule_has_a_case_and_is_documented():
    covered = {case[0] for case in OUTPUT_CASES} | {rule for case in AGENT_CASES for rule, _ in case[0]}
    covered |= {prefix + case[0] for case in INPUT_CASES for prefix in ("input-", "paused-")}
    assert covered == RULES.keys()
    page = (Path(__file__).parents[2] / "docs" / "contracts.md").read_text("utf-8")
    assert RULES.keys() - set(re.findall(r"`([a-z-]+)`", page)) == set()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (model(a=int), model("Purchase", a=int)),
        (model(a=int), dataclasses.make_dataclass("Order", [("a", int)])),
        (model(a=(int, Field(description="One"))), model(a=(int, Field(description="Two", title="A")))),
        (model(a=int, b=str), model(b=str, a=int)),
        (model(a=int), model(a=int, b=str)),
        (model(a=int), model(a=(int, 3))),
        (Literal["a", "b"], enum.Enum("State", {"B": "b", "A": "a"})),
        (Literal["a", "b"], Literal["a"]),
        (int | None, int),
        (int | str, str | int),
        (float, int),
        (str, UUID),
        (Any, model(a=list[int])),
        (THREE_PETS, TWO_PETS),
        (TWO_PETS, CAT | DOG),
        (CAT | DOG, DOG),
        (at_most(5), Literal[1, 5]),
        (Annotated[int, Field(ge=1)], Annotated[int, Field(gt=0)]),
        (list[int], tuple[int, int]),
    ],
)
def test_what_readers_do_not_notice(old, new):
    assert found(agent(find=plain(old)), agent(find=plain(new))) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (model(a=int), model(a=int, b=(int, 0))),
        (model(a=int), model(a=(int, 0))),
        (model(a=int), model(a=float | None)),
        (model(a=Literal["x"]), model("Renamed", a=str)),
    ],
)
def test_what_callers_do_not_notice(old, new):
    assert found(agent(input=old), agent(input=new)) == []


def test_a_notice_fails_only_a_strict_check():
    old, new = agent(), agent(find=plain())
    assert diff(old, new).ok
    assert not diff(old, new, strict=True).ok
    assert diff(old, new, strict=True, ignore=["tool-added"]).ok


def test_ignoring_one_rule_leaves_the_others():
    report = diff(agent(find=gated(a=int)), agent(find=gated(b=int)), ignore=["field-renamed"])
    assert [each.rule for each in report.ignored] == ["field-renamed"]
    assert [each.rule for each in report.changes] == ["paused-field-renamed"]
    with pytest.raises(ValueError, match="the closest is 'field-renamed'"):
        diff(agent(), agent(), ignore=["field-renamd"])


def recursive(leaf):
    class Node(BaseModel):
        children: list["Node"]
        value: leaf

    class Helper(BaseAgent):
        boss: "Boss | None" = None

        @tool
        def tree(self) -> Node: ...

    class Boss(BaseAgent):
        helper: Helper

    return Boss


def test_recursive_types_and_links():
    assert found(recursive(int), recursive(int)) == []
    path = "Boss.agent_responses[helper].tool_responses[tree].output.value"
    assert found(recursive(int), recursive(str)) == [("type-changed", path)]


def test_a_change_to_a_type_that_holds_itself_is_named_once_and_directly():
    def shop(total):
        return agent(find=plain(model(parent=("Order | None", None), total=total, **{total.__name__: total})))

    assert found(shop(int), shop(str)) == [
        ("field-removed", "Shop.tool_responses[find].output.int"),
        ("type-changed", "Shop.tool_responses[find].output.total"),
    ]


@pytest.mark.parametrize("new", [{"a": at_most(5)}, {"a": int, "b": int}, {"b": int}, {}])
async def test_a_break_for_paused_runs_is_real(new):
    before, after = agent(pay=gated(a=int)), agent(pay=make_tool(new, str, "", needs_approval=True))
    paused = await before(model=ScriptedModel([[call("pay", a=9)]])).run("go")
    assert "paused runs" in {change.affects for change in diff(before, after).breaking}
    with pytest.raises(CheckpointError):
        after.restore(paused.checkpoint())


@pytest.mark.parametrize("kind", [public, private])
async def test_a_break_for_stored_conversations_is_real(kind):
    before, after = agent(cart=kind(list)), agent(cart=kind(int))
    outcome = await before(model=ScriptedModel(["done"])).run("go")
    assert "stored conversations" in {change.affects for change in diff(before, after).breaking}
    with pytest.raises(CheckpointError):
        after.restore(outcome.checkpoint())


UNJUDGED = [
    ({"not": {"const": 1}}, {"not": {"const": 2}}),
    ({"type": "object"}, {"type": "object", "if": {"required": ["a"]}, "then": {"required": ["b"]}}),
    ({"type": "array", "contains": {"const": 1}}, {"type": "array"}),
    ({"patternProperties": {"a": {"type": "string"}}}, {"patternProperties": {"a": {}}}),
    ({"oneOf": [{"minimum": 0}, {"maximum": 5}]}, {"oneOf": [{"minimum": 0}, {"maximum": 4}]}),
    ({"allOf": [{"minimum": 0}, {"minimum": 5}]}, {"allOf": [{"minimum": 0}, {"minimum": 4}]}),
    ({"$ref": "other.json"}, {"$ref": "another.json"}),
    ({"enum": [[1]]}, {"enum": [[2]]}),
]


@pytest.mark.parametrize(("old", "new"), UNJUDGED)
def test_what_cannot_be_judged_fails_unless_it_is_unchanged(old, new):
    report = diff(with_answer(old), with_answer(new))
    assert ("cannot-judge", "Shop.final_output") in [(each.rule, each.path) for each in report.breaking]
    assert found(with_answer(old), with_answer(old | {"description": "Reworded."})) == []


def test_a_change_behind_a_keyword_that_cannot_be_judged():
    def negated(name, kind):
        return with_answer({"not": {"$ref": f"#/$defs/{name}"}}, {name: {"type": kind}})

    assert found(negated("A", "string"), negated("B", "string")) == []
    assert found(negated("A", "string"), negated("A", "null")) == [("cannot-judge", "Shop.final_output")]


def test_a_limit_beside_a_list_of_values_counts():
    old, new = with_answer({"enum": [1, 2], "maximum": 1}), with_answer({"enum": [1, 2]})
    assert found(old, new) == [("limit-loosened", "Shop.final_output")]
    assert found(old, old) == found(new, old) == []
