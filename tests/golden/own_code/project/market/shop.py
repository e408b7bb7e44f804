"""State, hooks and each kind of link, inherited and in mixins."""

from typing import Any

from pydantic import BaseModel

from rejoinder import BaseAgent, Blocked, Context, Retry, ToolRequest, hook, link, state, tool
from rejoinder.messages import AssistantMessage
from rejoinder.model import ModelRequest

from ._shop_types import ShopState


class Cart(BaseModel):
    items: list[str] = []


class Receipt(BaseModel):
    cents: int


def size_of(kept: ShopState) -> int:
    return len(kept.cart.items)


class Critic(BaseAgent[int]):
    seen: list[str] = state()


class Cashier(BaseAgent[Receipt]):
    """Takes payment."""

    till: int = state(default=100, public=True)

    @tool(final=True, idempotent=True)
    def charge(self, cents: int) -> Receipt:
        return Receipt(cents=cents)


class Audited:
    @hook.tool(tree=True)
    async def audit(self, call: ToolRequest, proceed: hook.NextTool, context: Context) -> Any:
        print(call.tool_ref, context.run_id)
        return await proceed()


class Counting(BaseAgent[Any]):
    visits: int = state()

    @hook.model
    async def count(self, request: ModelRequest, proceed: hook.NextModel) -> AssistantMessage:
        self.visits += 1
        return await proceed(request.replace(messages=request.messages[-20:]))


class Shop(Audited, Counting, BaseAgent[str]):
    cart: Cart = state(public=True)
    coupon: str | None = state(factory=lambda: None)
    critic: Critic = link(offered=False)

    def has_items(self) -> bool:
        return bool(self.cart.items)

    @hook.input
    def on_topic(self, input: str) -> None:
        if "crypto" in input:
            raise Blocked("We sell kettles.")

    @hook.output(stream=True)
    async def is_polite(self, output: str) -> None:
        if (await self.critic(output)).final_output < 3:
            raise Retry("Be kinder.")

    @tool(parallel=True)
    def add(self, sku: str) -> None:
        self.cart.items.append(sku)

    @tool(when=has_items, needs_approval=True)
    def checkout(self) -> Receipt:
        return Receipt(cents=len(self.cart.items))


class Outlet(Shop):
    discount: float = state(default=0.5, public=True)


class Front(BaseAgent[str | Receipt]):
    cashier: Cashier = link(handoff=True)
    shop: Shop | None = link(default=None, description="Fills a cart.")


class Annex(Front):
    floor: int = state(public=True)
