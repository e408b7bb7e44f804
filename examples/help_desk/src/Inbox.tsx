import { useEffect, useState } from "react";
import { manager, messageOf, useDecision } from "./api";
import { Card, Line } from "./Calls";
import { approve, deny, SupportHttpError } from "./support";
import type { SupportDecision, SupportPaused, SupportRefundPending } from "./support";

type Refund = { run: SupportPaused; call: SupportRefundPending };

async function refundsOf(runId: string): Promise<Refund[]> {
  try {
    const run = await manager.get(runId);
    if (run.status !== "paused") return [];
    return run.pending.flatMap((call) => (call.tool === "refund" ? [{ run, call }] : []));
  } catch (error) {
    // A manager can read a run only while it is paused, and this one has just gone on.
    if (error instanceof SupportHttpError && error.status === 404) return [];
    throw error;
  }
}

export function Inbox() {
  const [refunds, setRefunds] = useState<Refund[]>();
  const [error, setError] = useState("");
  const [round, setRound] = useState(0);

  useEffect(() => {
    async function load() {
      const { runs } = await manager.list();
      setRefunds((await Promise.all(runs.map((each) => refundsOf(each.run_id)))).flat());
      setError("");
    }
    const next = () => setRound(round + 1);
    const timer = setTimeout(() => load().catch((error) => setError(messageOf(error))).then(next), round && 1000);
    return () => clearTimeout(timer);
  }, [round]);

  return (
    <section className="panel inbox" aria-label="Manager">
      <header>
        <h2>Manager</h2>
        <span className="note">{refunds && `${refunds.length} to approve`}</span>
      </header>
      <div className="scroll">
        <div className="stack">
          {error && <p role="alert">{error}</p>}
          {refunds?.length === 0 && <p className="empty">No refund is waiting.</p>}
          {refunds?.map((each) => <Request key={each.run.run_id + JSON.stringify(each.call)} {...each} />)}
        </div>
      </div>
    </section>
  );
}

function Request({ run, call }: Refund) {
  const { busy, error, send } = useDecision();
  const decide = (decision: SupportDecision) => send(manager.resumeInBackground(run.run_id, [decision]));
  const order = run.tool_responses
    .flatMap((each) => (each.tool === "lookup_order" ? [each.output] : []))
    .find((each) => each.id === call.order_id);
  return (
    <Card tool={call.tool} status="Needs approval" tone="waiting">
      <Line title={order?.item ?? "Refund"} note={`Order ${call.order_id}`} dollars={call.amount} />
      <blockquote>{call.reason}</blockquote>
      <div className="row">
        <button className="primary" disabled={busy} onClick={() => decide(approve(call))}>Approve</button>
        <button disabled={busy} onClick={() => decide(deny(call, "A manager declined the refund."))}>Decline</button>
      </div>
      {error && <p role="alert">{error}</p>}
    </Card>
  );
}
