// The class behind `useChat`, against the app of chats.py. It prints what the page would hold after each step.
import * as ai from "ai";

const url = process.argv[2];
const ANN = { "x-user": "ann" };
const MANAGER = { "x-role": "manager" };

class Chat extends ai.AbstractChat {
  constructor(path, headers = ANN) {
    const state = {
      status: "ready",
      messages: [],
      pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
      popMessage: () => (state.messages = state.messages.slice(0, -1)),
      replaceMessage: (index, message) => (state.messages = state.messages.with(index, structuredClone(message))),
      snapshot: (value) => structuredClone(value),
    };
    const asked = [];
    const waiting = [];
    super({
      state,
      transport: new ai.DefaultChatTransport({ api: `${url}${path}/ai-sdk`, headers }),
      sendAutomaticallyWhen: (chat) =>
        ai.lastAssistantMessageIsCompleteWithApprovalResponses(chat) ||
        ai.lastAssistantMessageIsCompleteWithToolCalls(chat),
      onToolCall: ({ toolCall }) => void asked.push(toolCall.toolName),
      onFinish: () => waiting.shift()?.(),
    });
    Object.assign(this, { asked, waiting });
  }

  part(name) {
    return this.lastMessage.parts.find((part) => part.type === `tool-${name}`);
  }

  /** An answer is sent by itself, after the call that gives it has returned. */
  async until(answering) {
    await Promise.all([new Promise((done) => this.waiting.push(done)), answering()]);
  }

  decide(name, approved, reason) {
    return this.until(() => this.addToolApprovalResponse({ id: this.part(name).approval.id, approved, reason }));
  }

  give(tool, result) {
    return this.until(() => this.addToolOutput({ tool, toolCallId: this.part(tool).toolCallId, ...result }));
  }
}

const seen = {};

async function note(name, chat) {
  // A request that should not be sent by itself would have begun by now.
  await new Promise((done) => setTimeout(done));
  const { parts, metadata } = chat.lastMessage;
  if (parts.length) await ai.validateUIMessages({ messages: chat.messages.filter((each) => each.parts.length) });
  seen[name] = structuredClone({
    parts: parts.filter((part) => part.type !== "step-start"),
    metadata,
    count: chat.messages.length,
    status: chat.status,
    error: chat.error?.statusCode ?? chat.error?.message,
    asked: chat.asked,
  });
}

async function start(text, path = "/acme", headers = ANN) {
  const chat = new Chat(path, headers);
  await chat.sendMessage({ text });
  return chat;
}

let chat = await start("refund", "/acme", { ...ANN, ...MANAGER });
await note("paused", chat);
await chat.decide("refund", true);
await note("approved", chat);
await chat.sendMessage({ text: "And now?" });
await note("second turn", chat);
await chat.regenerate();
await note("regenerated", chat);

chat = await start("refund");
await chat.decide("refund", false, "Too much.");
await note("denied", chat);

chat = await start("refund");
await chat.decide("refund", true);
await note("approved by its owner", chat);

for (const decision of ["approve", "deny"]) {
  chat = await start("refund");
  await chat.sendMessage();
  await note("still paused", chat);
  await fetch(`${url}/acme/runs/${chat.lastMessage.metadata.run_id}/resume`, {
    method: "POST",
    headers: { ...MANAGER, "content-type": "application/json" },
    body: JSON.stringify({ decisions: [{ call_id: chat.part("refund").toolCallId, decision }] }),
  });
  await chat.sendMessage();
  await note(`${decision} elsewhere`, chat);
}

chat = await start("ask");
await chat.give("ask", { output: "The red one." });
await note("answered", chat);

chat = await start("ask");
await chat.give("ask", { state: "output-error", errorText: "No idea." });
await note("not answered", chat);

chat = await start("both", "/acme", { ...ANN, ...MANAGER });
await chat.give("ask", { output: "This." });
await note("one of two", chat);
await chat.decide("refund", true);
await note("two of two", chat);

chat = await start("wire", "/acme", { ...ANN, ...MANAGER });
await chat.decide("wire", true);
await chat.give("wire", { output: true });
await note("approved and answered", chat);

chat = await start("Buy crypto.");
await note("blocked", chat);
await chat.sendMessage({ text: "Sorry." });
await note("after blocked", chat);

for (const text of ["add", "clerk", "consult"]) await note(text, await start(text));
for (const path of ["polite", "audit", "judge"]) await note(path, await start('{"orders": 2}', `/${path}`));

console.log(JSON.stringify(seen));
