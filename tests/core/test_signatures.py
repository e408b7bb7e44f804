import asyncio
import functools
import sys
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, ClassVar, Generic, TypeVar

import pytest
from annotated_types import Ge
from pydantic import BaseModel, Field
from typing_extensions import TypeAliasType

from rejoinder import BaseAgent, Context, current_context, tool
from rejoinder.testing import call
from scripts import assert_round_trips, calling, offered

if TYPE_CHECKING:
    from a_library_that_is_not_installed import Database

Qty = TypeAliasType("Qty", Annotated[int, Ge(1), Field(le=9)])
T = TypeVar("T")


def define(source):
    namespace = {"__name__": "defined_from_text"}
    exec(textwrap.dedent(source), namespace)
    return namespace


SHOP = """
    from pydantic import BaseModel
    from rejoinder import BaseAgent, tool

    def make():
        class Early(BaseModel):
            size: int

        class Shop(BaseAgent):
            class Inner(BaseModel):
                flag: bool

            @tool
            def list(self, early: Early, late: {q}Late{q}, last: {q}list[Last]{q}, i: Inner) -> {q}Late{q}:
                return late

        class Late(BaseModel):
            name: str

        return Shop

    Shop = make()

    class Last(BaseModel):
        total: float
"""


def test_lazy_and_quoted_annotations_give_the_same_schema():
    quoted = offered(define(SHOP.format(q='"'))["Shop"])["list"].parameters
    future = offered(define("    from __future__ import annotations" + SHOP.format(q=""))["Shop"])
    assert future["list"].parameters == quoted
    assert [each.get("title") for each in quoted["properties"].values()] == ["Early", "Late", None, "Inner"]
    assert set(quoted["$defs"]) == {"Last"}
    if sys.version_info >= (3, 14):
        lazy = define(SHOP.format(q="").replace("def list", "def find"))["Shop"]
        assert offered(lazy)["find"].parameters == quoted


def test_local_dataclass_that_names_a_local_type():
    class Part(BaseModel):
        size: int

    @dataclass
    class Kit:
        part: "Part"

    class Shop(BaseAgent[Kit]):
        @tool
        def echo(self, kit: Kit) -> Kit:
            return kit

    kit = Kit(Part(size=1))
    response = Shop(model=calling(call("echo", kit=kit), then=kit)).run_sync("go")
    assert response.tool_responses[0].output == kit
    assert_round_trips(response)
    assert Shop.Event


def test_dependency_typed_only_for_checkers():
    class Shop(BaseAgent):
        database: "Database"

    assert Shop(database=42).database == 42


def test_every_kind_of_method_and_parameter():
    def logged(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return asyncio.shield(function(*args, **kwargs))

        return wrapper

    class Shop(BaseAgent):
        @tool
        @staticmethod
        def outside(a: int, /, b: int, *, c: int) -> list[int]:
            return [a, b, c]

        @staticmethod
        @tool
        def inside(a: int):
            return {"a": a}

        @tool
        @classmethod
        def named(cls) -> str:
            return cls.__name__

        @tool
        @logged
        async def wrapped(self) -> int:
            return 7

        @tool
        def lazy(self, sizes: Iterable[int]) -> Iterable[int]:
            return (size * 2 for size in sizes)

    calls = call("outside", a=1, b=2, c=3), call("inside", a=1), call("named"), call("wrapped")
    response = Shop(model=calling(*calls, call("lazy", sizes=[1, 2]))).run_sync("go")
    assert [record.output for record in response.tool_responses] == [[1, 2, 3], {"a": 1}, "Shop", 7, [2, 4]]
    assert Shop.outside(1, 2, c=3) == [1, 2, 3]
    assert response.calls(Shop.named) == response.calls("named") == [response.tool_responses[2]]
    assert_round_trips(response)


def test_bounds_are_advertised_and_enforced():
    class Shop(BaseAgent):
        @tool
        def order(self, a: Annotated[int, Ge(1), Field(le=9)], b: Qty, c: int = Field(3, le=9)) -> int:
            return a + b + c

    schema = offered(Shop)["order"].parameters
    assert (
        schema["properties"]["a"]
        == schema["properties"]["b"]
        == {"type": "integer", "minimum": 1, "maximum": 9}
    )
    assert schema["properties"]["c"] == {"type": "integer", "maximum": 9, "default": 3}
    assert schema["required"] == ["a", "b"]
    too_big = [call("order", **{"a": 1, "b": 1, name: 10}) for name in "abc"]
    response = Shop(model=calling(call("order", a=1, b=2), *too_big)).run_sync("go")
    assert [record.output for record in response.tool_responses] == [6]
    assert [failed.kind for failed in response.failed_calls] == ["invalid_arguments"] * 3


def test_awkward_parameter_names_are_recorded_apart():
    class Shop(BaseAgent):
        @tool(name="odd.one")
        def odd(
            self,
            output: int,
            output_: int,
            model_config: int,
            _from: int,
            title: int,
            page_size: Annotated[int, Field(alias="page-size")],
        ) -> int:
            return 0

    sent = {"output": 1, "output_": 2, "model_config": 3, "_from": 4, "title": 5, "page-size": 6}
    assert list(offered(Shop)["odd.one"].parameters["properties"]) == list(sent)
    response = Shop(model=calling(call("odd.one", **sent))).run_sync("go")
    [record] = response.calls(Shop.odd)
    expected = {"output__": 1, "output_": 2, "model_config_": 3, "from_": 4, "title": 5, "page_size": 6}
    assert record.model_dump().items() >= {**expected, "output": 0, "tool_ref": "Shop.odd.one"}.items()
    assert list(record.arguments) == ["output", "output_", "model_config", "_from", "title", "page_size"]
    assert_round_trips(response)


def test_defaults_get_their_declared_type():
    class Shop(BaseAgent):
        @tool
        def find(self, ratio: float = 1, limit: int = None, tags: list[str] = []) -> int:  # noqa: B006, RUF013
            tags.append("seen")
            return len(tags)

    response = Shop(model=calling(call("find"), call("find"))).run_sync("go")
    assert [(r.ratio, r.limit, r.tags, r.output) for r in response.tool_responses] == [(1.0, None, [], 1)] * 2
    assert_round_trips(response)


@pytest.mark.parametrize(
    "docstring",
    [
        "Find it.\n\n    Args:\n        sku: The stock\n            number.\n    ",
        "Find it.\n    Args:\n        sku (str): The stock\n            number.\n    ",
        "Find it.\n\n    Parameters\n    ----------\n    sku : str\n        The stock\n        number.\n    ",
        "Find it.\n\n    :param sku: The stock\n        number.\n    :returns: It.\n    ",
    ],
)
def test_docstring_styles(docstring):
    def find(self, sku: str) -> str: ...

    find.__doc__ = docstring
    spec = offered(type("Shop", (BaseAgent,), {"find": tool(find)}))["find"]
    assert (spec.description, spec.parameters["properties"]["sku"]["description"]) == (
        "Find it.",
        "The stock number.",
    )


def test_context_is_injected_and_hidden():
    class Shop(BaseAgent):
        @tool
        def who(self, context: Context, size: int) -> list[str | int | None]:
            assert current_context().call_id == context.call_id
            return [context.run_id, context.session_id, context.call_id, context.usage.model_calls]

    assert list(offered(Shop)["who"].parameters["properties"]) == ["size"]
    response = Shop(model=calling(call("who", size=1))).run_sync("go")
    [record] = response.tool_responses
    assert record.output == [response.run_id, response.session_id, record.call_id, 1]
    assert current_context() is None


def test_inheritance_mixins_and_overrides():
    class Clock:
        @tool
        def now(self) -> int:
            return 1

    class Base(BaseAgent):
        @tool(needs_approval=True)
        def pay(self, amount: int) -> int: ...

        @tool
        def dropped(self) -> int: ...

    class Shop(Base, Clock):
        dropped = None

        def pay(self, amount: int, note: str) -> int: ...

    tools = offered(Shop)
    assert set(tools) == {"pay", "now"}
    assert tools["pay"].parameters["required"] == ["amount", "note"]
    paused = Shop(model=calling(call("now"), call("pay", amount=1, note=""))).run_sync("go")
    assert [record.tool_ref for record in (*paused.calls(Clock.now), *paused.pending)] == [
        "Shop.now",
        "Shop.pay",
    ]
    assert not issubclass(Shop.Response, Base.Response)


def test_generic_base_agent():
    class Item(BaseModel):
        size: int

    class Page(BaseModel, Generic[T]):
        items: list[T]

    class Finder(BaseAgent[T]):
        @tool
        def page(self, items: list[T]) -> Page[T]:
            return Page(items=items)

    class Shop(Finder[Item]): ...

    response = Shop(model=calling(call("page", items=[{"size": 1}]), then={"size": 2})).run_sync("go")
    assert response.tool_responses[0].output == Page[Item](items=[Item(size=1)])
    assert response.final_output == Item(size=2)


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("system_prompt", "Be brief.", "instructions"),
        ("__system_message__", "Be brief.", "instructions"),
        ("Output", int, "BaseAgent"),
        ("output_type", int, "BaseAgent"),
        ("__response_format__", int, "BaseAgent"),
    ],
)
def test_another_librarys_option_is_not_ignored(name, value, advice):
    with pytest.raises(TypeError, match=f"Ported.{name} is not an option.*{advice}"):
        type("Ported", (BaseAgent,), {name: value})()


def test_another_librarys_option_can_be_a_field():
    class Kept(BaseAgent):
        system_prompt: str = "Be brief."

    class Shared(BaseAgent):
        system_prompt: ClassVar[str] = "Be brief."

    assert Kept().system_prompt == Shared().system_prompt == "Be brief."


def test_constructor():
    class Shop(BaseAgent):
        max_turns = 3
        kind: ClassVar[str] = "shop"
        ledger: dict
        notes: list[str] = []
        seen: set[str] = field(default_factory=set)

    first, second = Shop(ledger={}), Shop(ledger={}, max_turns=4)
    assert (first.max_turns, second.max_turns, first.seen) == (3, 4, set())
    assert first.notes is not second.notes
    for values, message in [
        ({}, "needs `ledger=`"),
        ({"ledger": {}, "kind": "x"}, "has no field kind"),
        ({"ledger": {}, "max_turns": "3"}, "max_turns is a built-in option"),
        ({"ledger": {}, "model": 3}, "provider:name"),
        ({"ledger": {}, "model_settings": {"max_tokens": 3}}, "has no max_tokens.*max_output_tokens"),
    ]:
        with pytest.raises(TypeError, match=message):
            Shop(**values)
    with pytest.raises(ValueError, match="has no model"):
        first.run_sync("go")


@pytest.mark.parametrize(
    "docstring",
    [
        "Pay.\n\nKeyword Args:\n    sum: Euros.\n\nReturns:\n    An id.\n\nNever call it twice.",
        "Pay.\n\nParameters\n----------\nsum : int\n    Euros.\n\nWarnings\n--------\nNever call it twice.",
    ],
)
def test_a_warning_after_the_parameters_is_kept(docstring):
    def pay(self, sum: int) -> str: ...

    pay.__doc__ = docstring
    spec = offered(type("Shop", (BaseAgent,), {"pay": tool(pay)}))["pay"]
    assert spec.description == "Pay.\n\nNever call it twice."
    assert spec.parameters["properties"]["sum"]["description"] == "Euros."
