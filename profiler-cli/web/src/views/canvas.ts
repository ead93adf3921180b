// What all canvases share: their size, and the tooltip.

import { box, element, fill } from "../dom";
import { printable } from "../format";

const FONT = "12px system-ui, sans-serif";
export const tooltip = element("div", { className: "tooltip", role: "status", hidden: true });

/** Clears it, and scales it so that a unit is a CSS pixel. */
export function prepare(canvas: HTMLCanvasElement): [pen: CanvasRenderingContext2D, width: number, height: number] {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
  const pen = canvas.getContext("2d");
  if (!pen) throw new Error("This browser can't draw on a canvas.");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = FONT;
  pen.textBaseline = "middle";
  return [pen, width, height];
}

/** Near a point of the canvas. The first line is the title. */
export function showTooltip(
  canvas: HTMLCanvasElement,
  x: number,
  y: number,
  lines: (string | false | undefined)[],
): void {
  fill(tooltip, ...lines.map((line) => (line ? box("", line) : undefined)));
  tooltip.hidden = false;
  const { left, top } = canvas.getBoundingClientRect();
  const isLow = top + y + 20 + tooltip.offsetHeight > innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(left + x + 12, innerWidth - tooltip.offsetWidth - 8))}px`;
  tooltip.style.top = `${top + y + (isLow ? -tooltip.offsetHeight - 12 : 20)}px`;
}

export function hideTooltip(): void {
  tooltip.hidden = true;
}

export function fit(pen: CanvasRenderingContext2D, label: string, room: number): string {
  const text = printable(label.slice(0, room / 3));
  const width = pen.measureText(text).width;
  return width <= room && label.length <= room / 3
    ? text
    : `${text.slice(0, Math.max(1, Math.floor((text.length * (room - 12)) / width)))}…`;
}
