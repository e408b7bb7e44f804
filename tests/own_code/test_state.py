import asyncio
from typing import Annotated, Any

import pandas
import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr, TypeAdapter

from rejoinder import BaseAgent, CheckpointError, Context, hook, state, tool
from rejoinder.testing import ScriptedModel, call, with_state
from scripts import assert_round_trips, calling, collect


class Cart(BaseModel):
    items: list[str] = Field([], max_length=3)


class Shop(BaseAgent):
    cart: Cart = state(public=True)
    token: SecretStr | None = state()
    visits: int = state(default=10)

    def has_items(self) -> bool:
        return bool(self.cart.items)

    @hook.input
    def count(self, input):
        self.visits += 1

    @tool
    async def add(self, sku: str) -> None:
        items = self.cart.items
        await asyncio.sleep(0.001)
        self.cart = Cart.model_construct(items=[*items, sku])
        self.token = SecretStr("MARKER")

    @tool
    def clear(self) -> None:
        self.cart.items.clear()

    @tool(when=has_items, needs_approval=True)
    def checkout(self) -> list[str]:
        return self.cart.items


async def test_state_belongs_to_the_conversation():
    shop = Shop(model=calling(call("add", sku="a"), call("add", sku="b")))
    first, other = await asyncio.gather(shop("go"), shop("go", state={"cart": {"items": ["lid"]}}))
    assert (first.state.cart.items, other.state.cart.items) == (["a", "b"], ["lid", "a", "b"])
    shop.model = calling(call("clear"))
    second = await shop("go", previous=Shop.restore(first.checkpoint()))
    third = await shop("go", previous=first)
    assert (second.state.cart.items, first.state.cart.items) == ([], ["a", "b"])
    assert (third.state.visits, second.state.token.get_secret_value()) == (12, "MARKER")


async def test_only_public_state_is_in_dumps_schemas_and_events():
    events, response = await collect(Shop(model=calling(call("add", sku="a"))).stream("go"))
    assert response.model_dump()["state"] == {"cart": {"items": ["a"]}}
    assert "visits" not in f"{response!r} {Shop.Response.model_json_schema()}"
    [changed] = [event for event in events if event.kind == "state_changed"]
    assert TypeAdapter(Shop.Event).validate_json(changed.model_dump_json()).state == response.state
    assert_round_trips(response)

    class Quiet(BaseAgent):
        notes: list[str] = state()

    response = Quiet(model=ScriptedModel(["ok"])).run_sync("go")
    assert (response.state.notes, "state" in response.model_dump()) == ([], False)


def test_when_is_asked_for_each_offer_and_again_before_a_call():
    model = ScriptedModel([[call("checkout"), call("add", sku="a")], [call("checkout")], "done"])
    shop = Shop(model=model)
    paused = Shop.restore(shop.run_sync("go").checkpoint())
    assert ["checkout" in request.offer.names for request in model.requests] == [False, True]
    assert [each.kind for each in paused.failed_calls] == ["not_run"]
    assert shop.resume_sync(paused, paused.pending[0].approve()).calls("checkout")[0].output == ["a"]

    shop.model = calling(call("checkout"), call("clear"))
    paused = shop.run_sync("go", state={"cart": Cart(items=["a"])})
    assert shop.resume_sync(paused, paused.pending[0].approve()).calls("checkout") == []


def test_when_follows_an_override_and_fails_closed():
    async def in_a_run(self, context: Context):
        return bool(context.run_id)

    class Closed(Shop):
        def has_items(self):
            raise KeyError

        @tool(when=in_a_run)
        def help(self) -> None: ...

    model = ScriptedModel(["ok"])
    Closed(model=model).run_sync("go", state={"cart": Cart(items=["a"])})
    assert [*model.requests[0].offer.names] == ["add", "clear", "help"]


def test_a_links_state_is_fresh_for_each_call():
    class Mall(BaseAgent):
        shop: Shop

    model = calling(*[call("shop", prompt="go")] * 2)
    response = Mall(model=model, shop=Shop(model=calling(call("add", sku="a")))).run_sync("go")
    assert [each.state.cart.items for each in response.agent_responses] == [["a"], ["a"]]


def test_state_that_breaks_its_type_fails_the_run_and_keeps_the_last_good_value():
    failed = Shop(model=calling(*[call("add", sku="a")] * 5)).run_sync("go")
    assert (failed.failure.kind, "`cart`" in failed.failure.message) == ("exception", True)
    assert Shop.restore(failed.checkpoint()).state.cart.items == ["a"] * 3


def test_a_changing_validator_is_applied_only_to_what_the_caller_gives():
    class Till(BaseAgent):
        cents: Annotated[int, AfterValidator(lambda n: n * 100)] = state()

        @tool
        def tip(self) -> None:
            self.cents += 1

    till = Till(model=calling(call("tip")))
    first = till.run_sync("go", state={"cents": 5})
    assert till.run_sync("go", Till.restore(first.checkpoint())).state.cents == 502


def test_state_is_recorded_as_a_result_would_be():
    class Sales(BaseAgent):
        totals: dict[str, Any] = state()

        @tool
        def total(self) -> None:
            self.totals["units"] = pandas.Series([1, 2], index=["a", "b"])

    response = Sales(model=calling(call("total"))).run_sync("go")
    assert Sales.restore(response.checkpoint()).state.totals == {"units": {"a": 1, "b": 2}}


def test_state_across_a_deploy():
    def release(**types):
        return type("Shop", (BaseAgent,), {"__annotations__": types, **{name: state() for name in types}})

    saved = release(a=int, b=str)(model=ScriptedModel(["ok"])).run_sync("go", state={"a": 1}).checkpoint()
    restored = release(a=float, c=list[int]).restore(saved).state
    assert (restored.a, restored.c) == (1.0, [])
    with pytest.raises(CheckpointError, match="state `a` of Shop"):
        release(a=Cart).restore(saved)


def test_state_outside_a_run():
    shop = Shop(model=calling())
    with with_state(shop, cart=Cart(items=["a"])):
        assert (shop.checkout(), shop.visits) == (["a"], 10)
    with pytest.raises(AttributeError, match="with_state"):
        shop.checkout()
    with pytest.raises(TypeError, match="is state"):
        Shop(cart=Cart())
    with pytest.raises(TypeError, match="no state basket"):
        shop.run_sync("go", state={"basket": 1})
    with pytest.raises(ValueError, match="state `visits`"):
        shop.run_sync("go", state={"visits": "many"})
