from typing import Literal, assert_never, assert_type

from rejoinder import hook
from rejoinder.events import OutputRejected
from rejoinder.messages import AssistantMessage, UserMessage
from rejoinder.model import ModelRequest
from rejoinder.testing import ScriptedModel

from ._press_types import ArticleOutcome, ArticlePublishCall
from ._shop_types import CashierState, OutletState, ShopOutcome, ShopState, ShopStateChanged
from .press import Article, Brief, Echo, Editor, Report, Writer
from .shop import Annex, Cart, Cashier, Critic, Front, Outlet, Receipt, Shop


async def state(shop: Shop, outlet: Outlet, annex: Annex) -> None:
    outcome = assert_type(await shop.run("a", state={"cart": Cart(), "coupon": None}), ShopOutcome)
    assert_type(outcome.state, ShopState)
    assert_type(outcome.state.cart, Cart)
    assert_type(outcome.state.coupon, str | None)
    assert_type(outcome.state.visits, int)
    cheaper = await outlet("a", previous=outcome, state={"visits": 1, "discount": 0.1})
    assert_type(cheaper.state, OutletState)
    assert_type(cheaper.state.cart, Cart)
    assert_type(annex.run_sync("a", state={"floor": 2}).state.floor, int)
    print(outcome.state.kart)  # mistake
    print(outcome.state.discount)  # mistake: only a subclass has it
    await shop.run("a", state={"kart": Cart()})  # mistake
    await shop("a", state={"cart": 3})  # mistake


async def no_state(front: Front) -> None:
    outcome = await front.run("a", history=[UserMessage(("hi",)), {"role": "assistant", "content": "hello"}])
    print(outcome.state)  # mistake
    print(outcome.state.cart)  # mistake
    await front.run("a", state={"cart": Cart()})  # mistake
    await front.run("a", history=3)  # mistake


async def links(front: Front) -> None:
    response = await front("a")
    assert_type(response.final_output, str | Receipt)
    for linked in response.agent_responses:
        if linked.link == "cashier":
            assert_type(linked.state, CashierState)
            assert_type(linked.calls("charge")[0].output, Receipt)
        elif linked.link == "shop":
            assert_type(linked.agent_responses[0].state.seen, list[str])
        else:
            assert_never(linked)


async def events(shop: Shop, front: Front) -> None:
    async with shop.stream("a", state={"visits": 2}) as run:
        async for event in run:
            if event.kind == "state_changed":
                assert_type(event, ShopStateChanged)
                assert_type(event.state.cart, Cart)
            elif event.kind == "output_rejected":
                assert_type(event, OutputRejected)
    async with front.stream("a") as other:
        async for each in other:
            if each.kind == "output_rejected":
                assert_type(each.link_path, list[str])


async def workflows(article: Article, editor: Editor) -> None:
    outcome = assert_type(await article.run(Brief(topics=["tea"])), ArticleOutcome)
    assert_type(outcome.state.drafts, int)
    if outcome.status == "paused":
        assert_type(outcome.pending[0].text, str)
        assert_type(outcome.pending[0].tool_ref, Literal["Article.publish"])
    [linked] = (await editor("a")).agent_responses
    assert_type(linked.final_output, Report)
    assert_type(linked.tool_responses[0], ArticlePublishCall)
    assert_type((await Echo()("a")).final_output, str)
    print(linked.tool_responses[0].context)  # mistake: no record has it
    await article.run(Report(url="", score=1))  # mistake
    await article.publish(3)  # mistake


async def proceeding(request: ModelRequest, to_model: hook.NextModel, to_tool: hook.NextTool) -> None:
    assert_type(await to_model(request), AssistantMessage)
    await to_model()  # mistake
    await to_tool(request)  # mistake: a hook cannot change arguments


def constructors() -> None:
    print(Front(cashier=Cashier(), model=["openai:gpt-5", ScriptedModel([])]))
    print(Outlet(critic=Critic()), Article(writer=Writer(), critic=Critic()))
    print(Front())  # mistake: a handoff is still required
    print(Annex())  # mistake
    print(Shop())  # mistake
    print(Front(cashier=Critic()))  # mistake
    print(Shop(critic=Critic(), cart=Cart()))  # mistake: state belongs to a run
    print(Outlet(critic=Critic(), visits=1))  # mistake
    print(Writer(model=[3]))  # mistake
