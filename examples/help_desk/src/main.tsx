import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { Chat } from "./Chat";
import { Inbox } from "./Inbox";

const view = new URLSearchParams(location.search).get("view") ?? "";
const views = { "": "Side by side", customer: "Customer", manager: "Manager" };

createRoot(document.getElementById("root")!).render(
  <StrictMode>
    <header className="top">
      <h1>Help desk</h1>
      <nav>
        {Object.entries(views).map(([name, label]) => (
          <a key={name} href={name ? `?view=${name}` : "."} aria-current={name === view ? "page" : undefined}>
            {label}
          </a>
        ))}
      </nav>
    </header>
    <main>
      {view !== "manager" && <Chat />}
      {view !== "customer" && <Inbox />}
    </main>
  </StrictMode>,
);
