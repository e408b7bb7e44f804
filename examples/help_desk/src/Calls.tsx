// Each tool call, drawn from its typed record. Rename a parameter in agent.py, and this stops compiling.
import type { ReactElement, ReactNode } from "react";
import { customer, useDecision } from "./api";
import { Composer } from "./Composer";
import { resolve } from "./support";
import type { SupportAskCustomerPending, SupportEvent, SupportWaiting, SupportToolCallEnd } from "./support";

export type StepEvent = Extract<SupportEvent, { call: unknown }>;

type CardProps = { tool: string; status: string; tone: "done" | "waiting" | "failed"; children?: ReactNode };

export function Card({ tool, status, tone, children }: CardProps) {
  return (
    <article className={`card ${tone}`} aria-label={`${tool}: ${status}`}>
      <header>
        <code>{tool}</code>
        <span className="badge">{status}</span>
      </header>
      {children}
    </article>
  );
}

export function Line({ title, note, dollars }: { title: string; note: string; dollars: string }) {
  return (
    <div className="line">
      <div>
        <strong>{title}</strong>
        <p className="note">{note}</p>
      </div>
      <span className="amount">{Number(dollars).toLocaleString("en-US", { style: "currency", currency: "USD" })}</span>
    </div>
  );
}

export function Step({ event }: { event: StepEvent }) {
  switch (event.kind) {
    case "tool_call_start":
      return <Card tool={event.call.tool} status="Running" tone="waiting" />;
    case "tool_call_end":
      return <Card tool={event.call.tool} status="Done" tone="done"><Result call={event.call} /></Card>;
    case "tool_call_failed":
      return (
        <Card tool={event.call.tool} status={event.call.kind === "denied" ? "Declined" : "Failed"} tone="failed">
          <p className="note">{event.call.message}</p>
        </Card>
      );
  }
}

function Result({ call }: { call: SupportToolCallEnd["call"] }): ReactElement {
  switch (call.tool) {
    case "lookup_order":
      return <Line title={call.output.item} note={`Order ${call.order_id}`} dollars={call.output.total} />;
    case "ask_customer":
      return (
        <div>
          <strong>{call.question}</strong>
          <p className="note">{call.output}</p>
        </div>
      );
    case "refund":
      return <Line title="Refunded" note={`Order ${call.order_id}, ${call.output.item}`} dollars={call.amount} />;
  }
}

export function Pending({ runId, call }: { runId: string; call: SupportWaiting }) {
  if (call.tool === "ask_customer") return <Question runId={runId} call={call} />;
  return (
    <Card tool={call.tool} status="Waiting for a manager" tone="waiting">
      <Line title={`Refund of order ${call.order_id}`} note={call.reason} dollars={call.amount} />
    </Card>
  );
}

function Question({ runId, call }: { runId: string; call: SupportAskCustomerPending }) {
  const { busy, error, send } = useDecision();
  const answer = (text: string) => send(customer.resumeInBackground(runId, [resolve(call, text)]));
  return (
    <Card tool={call.tool} status="Waiting for you" tone="waiting">
      <strong>{call.question}</strong>
      <div className="row choices">
        {call.suggestions.map((each, index) => (
          <button key={index} disabled={busy} onClick={() => answer(each)}>{each}</button>
        ))}
      </div>
      <Composer label="Or in your own words" action="Answer" disabled={busy} onSend={answer} />
      {error && <p role="alert">{error}</p>}
    </Card>
  );
}
