// The one tooltip, for canvases and for elements that have a tip.

import { box, element, fill, tips } from "../dom";

export const tooltip = element("div", { className: "tooltip", role: "status", hidden: true });
let pointer: { clientX: number; clientY: number } | undefined;

/** Near a point of the element. The first line is the title. */
export function showTooltip(owner: Element, x: number, y: number, lines: (string | false | undefined)[]): void {
  fill(tooltip, ...lines.map((line) => (line ? box("", line) : undefined)));
  tooltip.hidden = false;
  const { left, top } = owner.getBoundingClientRect();
  const isLow = top + y + 20 + tooltip.offsetHeight > innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(left + x + 12, innerWidth - tooltip.offsetWidth - 8))}px`;
  tooltip.style.top = `${top + y + (isLow ? -tooltip.offsetHeight - 12 : 20)}px`;
}

export function hideTooltip(): void {
  tooltip.hidden = true;
}

/** For when what lies under the pointer has changed. */
export function renewTooltip(): void {
  hideTooltip();
  const under = pointer && document.elementFromPoint(pointer.clientX, pointer.clientY);
  under?.dispatchEvent(new PointerEvent("pointermove", { ...pointer, bubbles: true }));
}

addEventListener("pointermove", ({ target, clientX, clientY }) => {
  pointer = { clientX, clientY };
  let owner = target instanceof Element ? target : null;
  while (owner && !tips.has(owner)) owner = owner.parentElement;
  if (owner) {
    const { left, top } = owner.getBoundingClientRect();
    showTooltip(owner, clientX - left, clientY - top, tips.get(owner) ?? []);
  } else if (!(target instanceof HTMLCanvasElement && target.role === "application")) {
    hideTooltip();
  }
});
// The keys have their own place on the page.
addEventListener("keydown", () => (pointer = undefined), { capture: true });
document.documentElement.addEventListener("pointerleave", () => {
  pointer = undefined;
  hideTooltip();
});
