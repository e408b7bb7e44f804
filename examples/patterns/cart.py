"""A cart that belongs to the conversation, and whose checkout needs approval."""

from _cart_types import TillTypes
from pydantic import BaseModel

from rejoinder import BaseAgent, state, tool
from rejoinder.testing import ScriptedModel, call


class Receipt(BaseModel):
    items: list[str]


class Till(TillTypes, BaseAgent):
    cart: list[str] = state(public=True)

    def has_items(self) -> bool:
        return bool(self.cart)

    @tool
    def add(self, sku: str) -> None:
        """Put an item in the cart."""
        self.cart.append(sku)

    @tool(when=has_items, needs_approval=True)
    def checkout(self) -> Receipt:
        """Buy all that is in the cart."""
        bought, self.cart = self.cart, []
        return Receipt(items=bought)


async def main() -> None:
    first = await Till(model=ScriptedModel([[call("add", sku="kettle")], "Added."], strict=True))("A kettle")
    print(f"Cart: {first.state.cart}")
    till = Till(model=ScriptedModel([[call("checkout")], "Thank you."], strict=True))
    outcome = await till.run("Pay", previous=first)
    outcome = Till.restore(outcome.checkpoint())  # as another process would
    if outcome.status == "paused":
        print(f"Approving {outcome.pending[0].tool_ref}")
        outcome = await till.resume(outcome, outcome.pending[0].approve())
    print(f"Bought: {outcome.calls('checkout')[0].output.items}. Cart: {outcome.state.cart}")
