// What all canvases share: their size and their text.

import { printable } from "../format";

const FONT = "12px system-ui, sans-serif";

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

export function fit(pen: CanvasRenderingContext2D, label: string, room: number): string {
  const text = printable(label.slice(0, room / 3));
  const width = pen.measureText(text).width;
  return width <= room && label.length <= room / 3
    ? text
    : `${text.slice(0, Math.max(1, Math.floor((text.length * (room - 12)) / width)))}…`;
}
