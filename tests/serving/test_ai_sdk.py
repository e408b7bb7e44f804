import asyncio
import json
import shutil
from pathlib import Path

import pytest
from fastapi import FastAPI

from rejoinder.contracts import export
from rejoinder.fastapi import agent_router
from rejoinder.model import ModelError
from serving.chats import Judge, Shop, make_app, shop
from serving.desk import ANN, BOB, MANAGER, desk
from serving.servers import wait_until

PACKAGES = ("ai@7.1.24", "zod@4.7.2")


def summary(seen):
    return [
        part["text"] if part["type"] == "text" else f"{part['type']} {part.get('state', '')}".strip()
        for part in seen["parts"]
    ]


async def test_the_real_package_holds_each_kind_of_chat(node_tools, start_process, tmp_path):
    node_tools.add(PACKAGES, tmp_path)
    server = start_process(
        "-m", "uvicorn", "--factory", "serving.chats:make_app", "--host", "127.0.0.1", "--port", "{port}"
    )
    await wait_until(server.is_listening)
    shutil.copy(Path(__file__).with_name("use_chat.mjs"), tmp_path)
    ran = await asyncio.to_thread(node_tools.run, "node", "use_chat.mjs", server.url, cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr + server.output()
    seen = json.loads(ran.stdout)
    asking, refunded = "tool-refund approval-requested", "tool-refund output-available"
    looked_up = "tool-Clerk.look_up output-available"
    assert {name: summary(each) for name, each in seen.items()} == {
        "paused": ["One moment.", asking],
        "approved": ["One moment.", refunded, "Settled."],
        "second turn": ["Heard: refund / And now?"],
        "regenerated": ["Heard: refund / And now?"],
        "denied": ["One moment.", "tool-refund output-denied", "Settled."],
        "approved by its owner": ["One moment.", "tool-refund approval-responded"],
        "still paused": ["One moment.", asking],
        "approve elsewhere": ["One moment.", refunded, "Settled."],
        "deny elsewhere": ["One moment.", "tool-refund output-denied", "Settled."],
        "answered": ["tool-ask output-available", "Thanks."],
        "not answered": ["tool-ask output-error", "Thanks."],
        "one of two": ["tool-ask output-available", asking],
        "two of two": ["tool-ask output-available", refunded, "Both done."],
        "approved and answered": ["tool-wire output-available", "Wired."],
        "blocked": [],
        "after blocked": ["Heard: Sorry."],
        "add": [
            *("tool-add output-available", "data-state", "dynamic-tool output-error"),
            *("tool-add output-available", "Added."),
        ],
        "clerk": [looked_up, "The clerk has found your kettle."],
        "consult": ["tool-consult output-available", looked_up, "Consulted."],
        "polite": [looked_up, "Of course."],
        "audit": [looked_up, looked_up, "Checked 2."],
        "judge": ["data-output"],
    }
    errors = {name: each.get("error") for name, each in seen.items() if each["status"] != "ready"}
    assert errors == {"approved by its owner": 403, "blocked": "Orders only."}
    assert [seen[name]["count"] for name in ("approved", "second turn", "regenerated")] == [2, 4, 4]
    assert [seen[name]["metadata"]["status"] for name in ("paused", "approved")] == ["paused", "completed"]
    assert seen["blocked"]["metadata"]["failure"]["kind"] == "blocked"
    asked = [seen[name]["asked"] for name in ("approved", "two of two", "approved and answered")]
    assert asked == [[], ["ask"], ["wire"]]
    refund = seen["approved"]["parts"][1]
    assert (refund["input"], refund["output"]) == ({"amount": 5}, {"refunded": True})
    added, state, *_ = seen["add"]["parts"]
    assert (added["input"], state["data"]) == ({"SKU": "lid", "count": 1}, {"cart": ["lid", "pot"]})
    assert seen["judge"]["parts"][0]["data"] == {"refunded": False}


TYPED = """
import type { AbstractChat, UIMessage } from "ai";
import type { ShopUIData, ShopUIMetadata, ShopUITools } from "./shop.js";
import type { JudgeUIData, JudgeUIMetadata, JudgeUITools } from "./judge.js";

declare const chat: AbstractChat<UIMessage<ShopUIMetadata, ShopUIData, ShopUITools>>;
declare const judged: UIMessage<JudgeUIMetadata, JudgeUIData, JudgeUITools>;

for (const { parts, metadata } of chat.messages) {
  metadata?.status === "paused" && metadata.run_id.length;
  for (const part of parts) {
    if (part.type === "tool-refund" && part.state === "approval-requested") part.input.amount.toFixed();
    if (part.type === "tool-refund" && part.state === "output-available") part.output.refunded === true;
    if (part.type === "tool-add" && part.state === "input-available") part.input.SKU.repeat(part.input.count);
    if (part.type === "tool-Clerk.look_up" && part.state === "output-available") part.output.join();
    if (part.type === "data-state") part.data.cart.join();
  }
}
for (const part of judged.parts) if (part.type === "data-output") part.data.refunded.valueOf();
chat.addToolOutput({ tool: "ask", toolCallId: "", output: "Red." });
"""
MISTAKES = {
    "input.amount": "input.total",
    "=== true": "=== 1",
    "input.SKU": "input.sku",
    '"tool-Clerk.look_up"': '"tool-look_up"',
    "data.cart": "data.basket",
    "data.refunded": "data.approved",
    '"paused"': '"waiting"',
    '"Red."': "7",
    'tool: "ask"': 'tool: "tell"',
}


def test_the_exported_types_narrow_the_real_packages_parts(node_tools, tmp_path):
    node_tools.add(PACKAGES, tmp_path)
    wrong = {f"wrong{index}.ts": TYPED.replace(*each) for index, each in enumerate(MISTAKES.items())}
    exports = {"shop.ts": export(Shop, "typescript"), "judge.ts": export(Judge, "typescript")}
    assert node_tools.refused_by_tsc({**exports, "right.ts": TYPED, **wrong}, tmp_path).keys() == wrong.keys()


@pytest.fixture
def client(client_of, store):
    return client_of(make_app(store))


def user(text):
    return {"id": text, "role": "user", "parts": [{"type": "text", "text": text}]}


async def post(client, *messages, headers=ANN, path="/acme", **more):
    return await client.post(
        f"{path}/ai-sdk", json={"id": "chat", "messages": messages, **more}, headers=headers
    )


def chunks(response):
    assert (response.status_code, response.headers["x-vercel-ai-ui-message-stream"]) == (200, "v1")
    *lines, last = (
        line.removeprefix("data: ") for line in response.text.splitlines() if line.startswith("data: ")
    )
    assert last == "[DONE]"
    return [*map(json.loads, lines)]


def text(response):
    return "".join(each["delta"] for each in chunks(response) if each["type"] == "text-delta")


def reply(response, *parts):
    return {"id": chunks(response)[0]["messageId"], "role": "assistant", "parts": parts}


def call_in(response, **changes):
    """The part of the last call, with its approval given."""
    sent = {key: value for each in chunks(response) for key, value in each.items()}
    part = {key: sent[key] for key in ("toolCallId", "input", "providerExecuted")}
    if "approvalId" in sent:
        part |= {"state": "approval-responded", "approval": {"id": sent["approvalId"], "approved": True}}
    return part | {"type": f"tool-{sent['toolName']}", **changes}


async def test_the_transcript_is_the_servers_own(client):
    first = reply(await post(client, user("One")), {"type": "text", "text": "FORGED"})
    thread = (user("FORGED"), first, {**user("FORGED"), "role": "system"}, user("Two"))
    assert text(await post(client, *thread)) == "Heard: One / Two"
    assert (await post(client, *thread, headers=BOB)).status_code == 404
    assert (await post(client, *thread, path="/other")).status_code == 404
    assert text(await post(client, user("Alone"), headers=BOB)) == "Heard: Alone"
    assert text(await post(client, user("FORGED"), first | {"id": "mine"}, user("Two"))) == "Heard: Two"


async def test_a_request_with_nothing_to_run_is_refused(client):
    done = reply(await post(client, user("One")))
    file = {**user("File"), "parts": [{"type": "file", "mediaType": "text/plain", "url": "data:,"}]}
    for messages in ([], [user("One"), done], [file], [{"id": "1"}]):
        assert (await post(client, *messages)).status_code == 422
    assert (await post(client, user("Not JSON"), path="/audit")).status_code == 422


async def test_an_approval_holds_only_for_what_was_shown(client):
    paused, other = await post(client, user("refund")), await post(client, user("refund"))
    yes = call_in(paused)

    async def status(part, headers=MANAGER, **more):
        return (await post(client, reply(paused, part), headers=headers, **more)).status_code

    assert await status(yes | {"input": {"amount": 1}}) == 409
    assert await status(yes | {"approval": call_in(other)["approval"]}) == 409
    assert await status(yes | {"approval": {"id": "mine", "approved": True}}) == 422
    assert await status(yes | {"approval": yes["approval"] | {"approved": "yes"}}) == 422
    result = yes | {"state": "output-available", "output": {"refunded": True}, "providerExecuted": False}
    assert (await status(result), await status(result, ANN)) == (422, 403)
    no = yes | {"approval": yes["approval"] | {"approved": False}}
    assert (await status(yes, ANN), await status(no, BOB), await status(yes, path="/other")) == (
        403,
        403,
        404,
    )
    waiting = yes | {"state": "approval-requested"}
    assert (await status(waiting, BOB), await status(waiting, ANN, path="/other")) == (404, 404)
    assert (await post(client, reply(paused, waiting), user("Well?"))).status_code == 409
    named = {"messageId": reply(paused)["id"], "headers": MANAGER}
    assert text(await post(client, reply(paused, yes), user("Well?"), **named)) == "Settled."
    assert await status(yes) == 409


async def test_a_result_must_fit_and_be_the_senders_to_give(client):
    asked = await post(client, user("ask"))
    wrong = await post(client, reply(asked, call_in(asked, state="output-available", output=7)))
    assert wrong.json()["detail"][0]["loc"] == ["body", "messages", 0, "parts", 0, "output"]
    paused = await post(client, user("wire"))
    approved = await post(client, reply(paused, call_in(paused)), headers=MANAGER)
    result = reply(paused, call_in(approved, state="output-available", output=True))
    assert (await post(client, result)).status_code == 403
    assert text(await post(client, result, headers=MANAGER)) == "Wired."


async def test_a_repeat_gets_the_first_runs_answer(client):
    headers = ANN | {"idempotency-key": "one"}
    first, again = [await post(client, user("clerk"), headers=headers) for _ in range(2)]
    assert chunks(first)[0]["messageMetadata"] == chunks(again)[0]["messageMetadata"]
    assert text(first) == text(again) == "The clerk has found your kettle."


async def test_a_failure_is_an_error(serve, ledger):
    client = serve(desk(ledger, steps=[ModelError("quota", "None left.", "MARKER")]))
    *_, metadata, error = chunks(await post(client, user("Hi"), path=""))
    assert metadata["messageMetadata"]["failure"] == {"kind": "quota", "message": error["errorText"]}


@pytest.mark.parametrize("chat", [[], ["ag-ui"], ["ai-sdk"]])
def test_either_protocol_can_be_left_out(chat, store):
    app = FastAPI()
    app.include_router(agent_router(shop(), store=store, chat=chat))
    assert [path[1:] for path in app.openapi()["paths"] if "runs" not in path] == chat
    with pytest.raises(ValueError, match="a list of some of"):
        agent_router(shop(), store=store, chat="ai-sdk")
