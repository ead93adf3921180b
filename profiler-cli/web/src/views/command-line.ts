// The foot of the page: the command that prints the same numbers.

import { commandsOf } from "../command";
import { button, element, renew, span } from "../dom";
import type { Scene } from "../scene";

const code = element("code", { ariaLabel: "Command" });
const copy = button("Copy", async () => {
  getSelection()?.selectAllChildren(code);
  // A report that is served over plain HTTP has no clipboard, and the selection has to do.
  await navigator.clipboard?.writeText(code.textContent ?? "").catch(() => {});
});
export const commandLine = element("footer");

export function showCommand(scene: Scene): void {
  const text = commandsOf(scene).join("; ");
  // It is all printable, and must not be cut.
  if (code.textContent !== text) code.textContent = text;
  renew(commandLine, ...(text ? [span("faint", "The same numbers:"), code, copy] : []));
}
