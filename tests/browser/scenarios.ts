// node scenarios.ts URL NAME, beside the generated clients.
import { deepEqual, ok, rejects } from "node:assert/strict";
import { BatchClient, BatchConnectionError } from "./batch.ts";
import { PlainClient } from "./plain.ts";
import { approve, deny, resolve, ShopClient, ShopHttpError } from "./shop.ts";
import type { ShopOutcome, ShopStreamEvent } from "./shop.ts";

type Fetch = (url: string, init: RequestInit) => Promise<Response>;

const [, , server = "", name = ""] = process.argv;
const ANSWER = "Größe 🫖 done,\r\nwith\u2028data: line ends";

const as = (path: string, user: string, fetch?: Fetch) => ({ baseUrl: server + path, headers: { "x-user": user }, fetch });
const customer = new ShopClient(as("/shop/", name));
const manager = new ShopClient({ baseUrl: `${server}/shop`, headers: async () => ({ "x-user": "manager" }) });
const batch = new BatchClient(as("/batch", name));

async function all<Event>(events: AsyncIterable<Event>, seen: Event[] = []): Promise<Event[]> {
  for await (const event of events) seen.push(event);
  return seen;
}

function decide(paused: ShopOutcome) {
  ok(paused.status === "paused");
  return paused.pending.map((call) => {
    ok(call.tool !== "in_stock");
    return call.tool === "refund" ? approve(call) : resolve(call, { line: "1 Main Street" });
  });
}

function eventStream(body: BodyInit): Response {
  return new Response(body, { headers: { "content-type": "text/event-stream; charset=utf-8" } });
}

function replaying(...chunks: Uint8Array[]): PlainClient {
  const body = new ReadableStream({
    start(stream) {
      for (const chunk of chunks) stream.enqueue(chunk);
      stream.close();
    },
  });
  return new PlainClient(as("", name, async () => eventStream(body)));
}

/** The server's own stream, in each spelling that the standard allows. */
async function recorded() {
  const headers = { "x-user": name, "content-type": "application/json" };
  const response = await fetch(`${server}/plain/runs/stream`, { method: "POST", headers, body: '{"input":"Hi"}' });
  const text = await response.text();
  const loose = "\ufeff" + text.replaceAll('\ndata: {"', '\n: ping\nretry: 5\ndata:{\ndata\ndata: "').replaceAll("\n\n", "\n\n:\n\n");
  const encode = (text: string) => new TextEncoder().encode(text);
  return { plain: encode(text), spellings: ["\n", "\r\n", "\r"].map((end) => encode(loose.replaceAll("\n", end))) };
}

const scenarios: Record<string, () => Promise<void>> = {
  async approval() {
    const asked = await customer.run("Buy");
    const waiting = await customer.resume(asked.run_id, decide(asked));
    ok(waiting.status === "paused");
    deepEqual(waiting.state.cart, ["🫖"]);
    deepEqual(await manager.get(asked.run_id), waiting);
    await rejects(customer.resume(asked.run_id, decide(waiting)), { name: "ShopHttpError", status: 403 });

    const [call] = waiting.pending;
    ok(call?.tool === "refund");
    await rejects(manager.resume(asked.run_id, [approve({ ...call, cents: 5 })]), { status: 409, message: /changed/ });
    const events = await all(manager.resumeStream(asked.run_id, [approve(call)]));
    const last = events.at(-1);
    ok(last?.kind === "outcome" && last.outcome.status === "completed");
    deepEqual(last.outcome.agent_responses[0]?.tool_responses[0]?.output, 500);
    const texts = events.flatMap((each) => (each.kind === "text_delta" && !each.link_path.length ? each.text : []));
    deepEqual(texts.join(""), ANSWER);

    const next = await customer.run("More", { previousRunId: asked.run_id });
    deepEqual([next.session_id, next.state.cart], [asked.session_id, ["🫖", "🫖"]]);
    ok(next.status === "paused");
    const denied = await customer.resume(next.run_id, next.pending.map((each) => deny(each, "No.")));
    deepEqual(denied.failed_calls.map((each) => each.kind), ["denied"]);
  },

  async listAndCancel() {
    const first = await customer.run("Buy", { idempotencyKey: "one" });
    deepEqual(await customer.runInBackground("Buy", { idempotencyKey: "one" }), first);
    const second = await customer.run("Buy");
    const page = await customer.list({ limit: 1 });
    const rest = await customer.list({ cursor: page.next });
    deepEqual([...page.runs, ...rest.runs].map((each) => each.run_id), [first.run_id, second.run_id]);
    deepEqual(rest.next, null);
    deepEqual((await customer.cancel(first.run_id)).status, "cancelled");

    let answered;
    for await (const event of batch.stream({ steps: 1, seconds: 60 })) {
      if (event.kind === "tool_call_start") await batch.cancel(event.run_id);
      if (event.kind === "outcome") answered = event.outcome.status;
    }
    deepEqual(answered, "cancelled");
  },

  async errors() {
    const blocked = await customer.run("off topic"); // 422, as a malformed request is
    ok(blocked.status === "failed");
    deepEqual(blocked.failure, { kind: "blocked", message: "Only orders." });
    await rejects(customer.run(5 as never), (error: unknown) => {
      ok(error instanceof ShopHttpError && Array.isArray(error.detail));
      deepEqual([error.status, error.detail[0]?.loc], [422, ["body", "input"]]);
      return error.message.startsWith("HTTP 422: body.input: ");
    });
    await rejects(all(customer.stream(5 as never)), { name: "ShopHttpError", status: 422 });
    await rejects(all(customer.follow("missing")), { name: "ShopHttpError", status: 404 });
    await rejects(customer.get(`${blocked.run_id}?a#b`), { status: 404 });
    for (const id of ["", ".."]) await rejects(customer.cancel(id), TypeError);

    for (const status of [200, 502]) {
      const page = new ShopClient(as("", name, async () => new Response("<html>", { status })));
      for (const ask of [() => page.run(""), () => page.list(), () => all(page.stream(""))]) {
        await rejects(ask(), { name: "ShopHttpError", status, body: "<html>" });
      }
    }
  },

  async abort() {
    const reason = new Error("Enough.");
    const stopped = { signal: AbortSignal.abort(reason) };
    await rejects(customer.run("Buy", stopped), reason);
    await rejects(all(customer.follow("any", stopped)), reason);

    const controller = new AbortController();
    const ids: string[] = [];
    const job = { steps: 100, seconds: 0.1 };
    for await (const event of batch.stream(job)) if (event.kind === "tool_call_start" && ids.push(event.run_id)) break;
    const aborted = async () => {
      for await (const event of batch.stream(job, controller)) {
        ok(!controller.signal.aborted);
        if (event.kind === "tool_call_start" && ids.push(event.run_id)) controller.abort(reason);
      }
    };
    await rejects(aborted(), reason);
    for (const id of ids) {
      await all(batch.follow(id));
      deepEqual((await batch.get(id)).status, "cancelled");
    }

    const paused = await customer.run("Buy");
    const patient = { throughPauses: true, signal: AbortSignal.timeout(300) };
    await rejects(all(customer.follow(paused.run_id, patient)), { name: "TimeoutError" });
  },

  async anySplit() {
    const { plain, spellings } = await recorded();
    const expected = await all(replaying(plain).stream(""));
    deepEqual(expected.flatMap((each) => (each.kind === "text_delta" ? each.text : [])).join(""), ANSWER);
    for (const bytes of spellings) {
      const single = [...bytes].flatMap((byte) => [Uint8Array.of(byte), Uint8Array.of()]);
      deepEqual(await all(replaying(...single).stream("")), expected);
      for (let at = 0; at < bytes.length; at++) {
        deepEqual(await all(replaying(bytes.slice(0, at), bytes.slice(at)).stream("")), expected, `at ${at}`);
      }
    }
  },

  async anyCut() {
    const { plain } = await recorded();
    for (let at = 0; at < plain.length; at++) {
      await rejects(all(replaying(plain.slice(0, at)).stream("")), { name: "PlainConnectionError" });
    }
  },

  async reconnection() {
    const asked: (string | null)[] = [];
    /** Each connection goes wrong in its own way. The rest are cut in the middle of their third event. */
    const unreliable: Fetch = async (url, init) => {
      const headers = new Headers(init.headers);
      const attempt = asked.push(headers.get("last-event-id"));
      if (attempt === 2) throw new TypeError("fetch failed");
      if (attempt === 4) return new Response("Bad gateway", { status: 502 });
      if (attempt === 6) {
        return eventStream(new ReadableStream({ start: (body) => init.signal?.addEventListener("abort", () => body.error()) }));
      }
      if (attempt === 7) headers.delete("last-event-id");
      const events = (await (await fetch(url, { headers })).text()).split(/(?<=\n\n)/);
      const whole = attempt === 7 ? 8 : 2;
      return eventStream(events.slice(0, whole).join("") + (events[whole] ?? "").slice(0, 60));
    };
    const run = await batch.runInBackground({ steps: 4, seconds: 0.05 });
    deepEqual(run.status, "running");
    const direct = await all(batch.follow(run.run_id));
    deepEqual(direct.filter((each) => each.kind === "tool_call_end").length, 4);
    const client = new BatchClient(as("/batch", name, unreliable));
    deepEqual(await all(client.follow(run.run_id, { retries: 2, silenceMs: 200 })), direct);
    deepEqual(asked, ["0", "2", "2", "4", "4", "6", "6", "8", "10"]);
  },

  async throughPauses() {
    const { run_id } = await customer.runInBackground("Buy");
    const seen: ShopStreamEvent[] = [];
    for await (const event of customer.follow(run_id, { throughPauses: true })) {
      seen.push(event);
      if (event.kind !== "outcome" || event.outcome.status !== "paused") continue;
      const decisions = decide(event.outcome);
      // Later than the next poll, which must not give the pause again.
      setTimeout(() => manager.resumeInBackground(run_id, decisions), 1300);
    }
    const outcomes = seen.flatMap((each) => (each.kind === "outcome" ? each.outcome.status : []));
    deepEqual(outcomes, ["paused", "paused", "completed"]);
    const steps = (events: typeof seen) => events.filter((each) => each.kind !== "outcome");
    deepEqual(steps(seen), steps(await all(customer.follow(run_id))));
  },

  async serverDies() {
    const seen: object[] = [];
    const error = await all(batch.stream({ steps: 1, seconds: 0.3, crash: true }), seen).catch((error) => error);
    ok(error instanceof BatchConnectionError && error.runId);
    deepEqual(seen[0], { kind: "agent_start", run_id: error.runId, link_path: [], agent: "Batch" });
    await rejects(batch.get(error.runId), BatchConnectionError);
    await rejects(all(batch.follow(error.runId, { retries: 1 })), BatchConnectionError);
  },
};

await scenarios[name]!();
console.log("passed");
