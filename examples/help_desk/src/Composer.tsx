import { useState } from "react";

type Props = { label: string; action: string; disabled: boolean; onSend: (text: string) => void };

export function Composer({ label, action, disabled, onSend }: Props) {
  const [text, setText] = useState("");
  return (
    <form
      className="row"
      onSubmit={(event) => {
        event.preventDefault();
        onSend(text.trim());
        setText("");
      }}
    >
      <input aria-label={label} placeholder={label} value={text} onChange={(event) => setText(event.target.value)} />
      <button className="primary" disabled={disabled || !text.trim()}>{action}</button>
    </form>
  );
}
