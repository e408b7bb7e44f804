// Asks for a refund as the customer, follows the stream, and approves as the manager.
// Write the types first: rejoinder export app.py:Desk --format typescript -o desk.ts
import type { DeskEvent, DeskOutcome, DeskPaused } from "./desk.ts";

// All that this file needs of Node's own types.
declare const process: { env: Record<string, string | undefined>; stdout: { write(text: string): void } };

const { SERVICE_URL = "http://127.0.0.1:8000", CUSTOMER_TOKEN = "", MANAGER_TOKEN = "" } = process.env;

/** Posts to a streaming route, shows each event, and returns the outcome that ends the stream. */
async function follow(path: string, token: string, body: object): Promise<DeskOutcome> {
  const response = await fetch(SERVICE_URL + path, {
    method: "POST",
    headers: { "content-type": "application/json", authorization: `Bearer ${token}` },
    body: JSON.stringify(body),
  });
  if (!response.ok || !response.body) throw new Error(`${response.status}: ${await response.text()}`);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      const data: DeskEvent | DeskOutcome = JSON.parse(line.slice("data: ".length));
      if (!("kind" in data)) return data;
      show(data);
    }
  }
  throw new Error("The stream ended before its outcome.");
}

function show(event: DeskEvent): void {
  if (event.kind === "text_delta") {
    process.stdout.write(event.text);
  } else if (event.kind === "tool_call_end" && event.call.tool === "lookup_order") {
    console.log(`Found order ${event.call.order_id}: ${event.call.output.item}, ${event.call.output.total}.`);
  } else if (event.kind === "tool_call_end" && event.call.tool === "refund") {
    console.log(`Refunded ${event.call.amount}.`);
  } else if (event.kind === "tool_call_failed") {
    console.log(`${event.call.tool} failed: ${event.call.message}`);
  }
}

function approve(paused: DeskPaused): Promise<DeskOutcome> {
  const decisions = paused.pending.map((call) => {
    console.log(`The manager approves ${call.amount} for order ${call.order_id}.`);
    return { call_id: call.call_id, decision: "approve", shown: call };
  });
  return follow(`/runs/${paused.run_id}/resume/stream`, MANAGER_TOKEN, { decisions });
}

let outcome = await follow("/runs/stream", CUSTOMER_TOKEN, { input: "Order 7 arrived cracked. Refund it, please." });
while (outcome.status === "paused") outcome = await approve(outcome);
if (outcome.status === "failed") throw new Error(outcome.failure.message);
console.log(`\nThe run is ${outcome.status}, after ${outcome.usage.model_calls} model calls.`);
