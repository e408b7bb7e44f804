// Never run. tsc fails if a line that is marked as a mistake compiles, or if any other does not.
import { BankClient, approve as approveAsk, resolve as resolveAsk } from "./bank.ts";
import type { BankClientModel } from "./bank.ts";
import { BatchClient } from "./batch.ts";
import { PlainClient } from "./plain.ts";
import { approve, deny, resolve, ShopClient } from "./shop.ts";

const options = { baseUrl: "" };
const [shop, batch, plain] = [new ShopClient(options), new BatchClient(options), new PlainClient(options)];

new ShopClient({ baseUrl: "", fetch, headers: new Headers() });
// @ts-expect-error
new ShopClient({});
// @ts-expect-error
await shop.run({ text: "a model for text" });
// @ts-expect-error
await batch.run("text for a model");
// @ts-expect-error
await batch.run({ seconds: 1 });

const job = await batch.run({ steps: 1 });
// @ts-expect-error
job.final_output;
if (job.status === "completed") job.final_output.total satisfies number;

for await (const event of shop.stream("")) {
  // @ts-expect-error
  event.text;
  // @ts-expect-error
  event.kind === "thinking_delta";
  if (event.kind === "state_changed") {
    event.state.cart satisfies string[];
    // @ts-expect-error
    event.state.notes;
  } else if (event.kind === "tool_call_end" && event.call.tool === "refund") {
    event.call.cents satisfies number;
    // @ts-expect-error
    event.call.item;
  } else if (event.kind === "outcome" && event.outcome.status === "paused") {
    for (const call of event.outcome.pending) {
      deny(call);
      // @ts-expect-error
      resolve(call, true);
      if (call.tool === "in_stock") {
        resolve(call, true);
        // @ts-expect-error
        resolve(call, { line: "another tool's result" });
        // @ts-expect-error
        approve(call);
      } else if (call.tool === "ask_address") {
        resolve(call, { line: "as it is read" });
        // @ts-expect-error
        resolve(call, { street: "as it is dumped", floor: 0 });
      } else {
        approve(call);
        // @ts-expect-error
        resolve(call, 5);
      }
    }
  }
}

await shop.resume("id", [{ call_id: "id", decision: "approve" }]);
// @ts-expect-error
await shop.resume("id", [{ call_id: "id", decision: "aprove" }]);
// @ts-expect-error
await shop.resume("id", [{ call_id: "id", decision: "resolve", value: "no tool gives text" }]);
// @ts-expect-error
await plain.resume("id", [{ call_id: "id", decision: "deny" }]);
// @ts-expect-error
(await shop.get("id")).usage;

const bank = await new BankClient(options).run("");
if (bank.status === "completed") bank.final_output.of_BänkClient satisfies BankClientModel;
if (bank.status === "paused") {
  bank.pending.map(approveAsk);
  // @ts-expect-error
  bank.pending.map((call) => resolveAsk(call, { value: 1 }));
}
