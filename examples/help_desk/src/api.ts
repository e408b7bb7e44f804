import { useState } from "react";
import { SupportClient } from "./support";

// The header stands in for a sign-in.
export const customer = new SupportClient({ baseUrl: "/api", headers: { "x-role": "customer" } });
export const manager = new SupportClient({ baseUrl: "/api", headers: { "x-role": "manager" } });

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

/** For buttons that decide on a call. They stay off after a success, since the call is then gone. */
export function useDecision() {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState("");
  function send(request: Promise<unknown>) {
    setBusy(true);
    setError("");
    request.catch((error) => {
      setBusy(false);
      setError(messageOf(error));
    });
  }
  return { busy, error, send };
}
