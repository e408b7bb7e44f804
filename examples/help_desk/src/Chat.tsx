import { useEffect, useState } from "react";
import { customer, messageOf } from "./api";
import { Pending, Step, type StepEvent } from "./Calls";
import { Composer } from "./Composer";
import type { SupportOutcome } from "./support";

/** All that the tab keeps. The rest is read from the server again after a reload. */
type Message = { key: string; text: string; previousRunId?: string };

const EXAMPLE = "I would like a refund for order 7.";

export function Chat() {
  const [messages, setMessages] = useState<Message[]>(() => JSON.parse(sessionStorage.getItem("chat") ?? "[]"));
  const [ended, setEnded] = useState<Record<string, string>>({});
  const last = messages.at(-1);
  const previousRunId = last && ended[last.key];

  function save(messages: Message[]) {
    sessionStorage.setItem("chat", JSON.stringify(messages));
    setMessages(messages);
  }
  const say = (text: string) => save([...messages, { key: crypto.randomUUID(), text, previousRunId }]);

  return (
    <section className="panel chat" aria-label="Customer">
      <header>
        <h2>Customer</h2>
        {last && <button className="quiet" onClick={() => save([])}>New conversation</button>}
      </header>
      <div className="scroll">
        <div className="stack" role="log">
          {!last && (
            <div className="empty">
              <p>Ask about order 7 or 8.</p>
              <button onClick={() => say(EXAMPLE)}>{EXAMPLE}</button>
            </div>
          )}
          {messages.map((each) => (
            <Turn key={each.key} message={each} onEnd={(id) => setEnded((old) => ({ ...old, [each.key]: id }))} />
          ))}
        </div>
      </div>
      <footer>
        <Composer label="Write a message" action="Send" disabled={!!last && !previousRunId} onSend={say} />
      </footer>
    </section>
  );
}

/** One message, and the run that answers it. */
function Turn({ message, onEnd }: { message: Message; onEnd: (runId: string) => void }) {
  const [steps, setSteps] = useState(new Map<string, StepEvent>());
  const [outcome, setOutcome] = useState<SupportOutcome>();
  const [error, setError] = useState("");

  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    async function follow() {
      // After a reload, the key gives the same run and starts none.
      const options = { idempotencyKey: message.key, previousRunId: message.previousRunId, signal };
      const run = await customer.runInBackground(message.text, options);
      for await (const event of customer.follow(run.run_id, { throughPauses: true, signal })) {
        setOutcome(event.kind === "outcome" ? event.outcome : undefined);
        if ("call" in event) setSteps((old) => new Map(old).set(event.call.call_id, event));
      }
      onEnd(run.run_id);
    }
    follow().catch((error) => signal.aborted || setError(messageOf(error)));
    return () => controller.abort();
  }, [message]);

  return (
    <>
      <p className="bubble mine">{message.text}</p>
      {[...steps].map(([id, event]) => <Step key={id} event={event} />)}
      {error ? <p role="alert">{error}</p> : <Ending outcome={outcome} />}
    </>
  );
}

function Ending({ outcome }: { outcome?: SupportOutcome }) {
  switch (outcome?.status) {
    case undefined:
      return <p className="bubble working">Working…</p>;
    case "paused":
      return outcome.pending.map((call) => <Pending key={call.call_id} runId={outcome.run_id} call={call} />);
    case "completed":
      return <p className="bubble answer">{outcome.final_output}</p>;
    case "failed":
      return <p role="alert">{outcome.failure.message}</p>;
    case "cancelled":
      return <p role="alert">This request was cancelled.</p>;
  }
}
