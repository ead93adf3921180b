// The timeline: draws a plot under its marks, and selects a range by pointer or keys.

import { themed } from "../colours";
import { type Span, overlap } from "../data";
import { box, element } from "../dom";
import { clock, spanText } from "../format";
import type { Scene } from "../scene";
import { change } from "../state";
import { prepare } from "./canvas";
import { AXIS_HEIGHT, drawAxis } from "./chart";
import { marks, showMarks } from "./marks";
import { layersOf, splitMenu } from "./overview";
import { type Plot, heatPlot, stackedPlot } from "./plots";
import {
  hasTimes,
  isSelectable,
  showTimeControls,
  showsHeat,
  timeControls,
  withRange,
  zoomIn,
  zoomOut,
} from "./time-controls";
import { hideTooltip, showTooltip } from "./tooltip";

const SHORTEST_DRAG = 4;
const STEPS_BY_KEY = 20;
const STRIPE = 8;

const canvas = element("canvas", { tabIndex: 0, role: "application", ariaLabel: "Timeline" });
export const timeline = box("timeline", timeControls, marks, canvas);

let shown: { scene: Scene; plot: Plot; key: string } | undefined;
let drag: { x: number; y: number; time: number; range?: Span } | undefined;

/** Time that was not recorded must not look like time in which nothing ran. */
function drawGaps(
  pen: CanvasRenderingContext2D,
  { plotted, window }: Scene,
  plot: Plot,
  width: number,
  height: number,
): void {
  pen.save();
  pen.beginPath();
  for (const { kind, span } of plotted.flaws) if (kind === "gap" && overlap(span, window)) plot.trace(pen, span);
  pen.clip();
  pen.beginPath();
  for (let x = 0; x < width + height; x += STRIPE) {
    pen.moveTo(x, 0);
    pen.lineTo(x - height, height);
  }
  pen.strokeStyle = themed("line");
  pen.stroke();
  pen.restore();
}

function drawSides(pen: CanvasRenderingContext2D, { state, start }: Scene, plot: Plot): void {
  (["before", "after"] as const).forEach((name, side) => {
    const times = state[name];
    if (!times || !overlap(times, plot.span) || (start.titles.length > 1 && state.side !== side)) return;
    pen.beginPath();
    plot.trace(pen, times);
    pen.fillStyle = `${themed(name)}30`;
    pen.fill();
  });
}

function draw(): void {
  if (!shown) return;
  const [{ scene, plot }, [pen, width, height]] = [shown, prepare(canvas)];
  const [bottom, range] = [height - AXIS_HEIGHT, drag?.range ?? scene.state.range];
  if (!hasTimes(scene) && scene.figures.all.samples > 0) {
    pen.fillStyle = themed("faint");
    pen.fillText("This file has no times, so it has no timeline.", 0, height / 2);
    return;
  }
  drawGaps(pen, scene, plot, width, height);
  if (scene.tab === "compare") drawSides(pen, scene, plot);
  plot.draw(pen);
  drawAxis(pen, plot.span, scene.whole.span[0], width, bottom, plot.shortestStep);
  if (!range) return;
  pen.beginPath();
  plot.trace(pen, range);
  pen.strokeStyle = themed("accent");
  if (!showsHeat(scene)) pen.stroke();
  pen.rect(0, 0, width, bottom);
  pen.fillStyle = themed("veil");
  pen.fill("evenodd");
}

export function showTimeline(scene: Scene): void {
  showTimeControls(scene, scene.tab === "overview" ? splitMenu(scene) : undefined);
  const [isHeat, layers, width] = [showsHeat(scene), layersOf(scene), canvas.clientWidth];
  // The marks take their height from the plot's, and a heat map has its own edges.
  showMarks(scene, scene.window, width);
  const area = { width, top: 0, bottom: canvas.clientHeight - AXIS_HEIGHT };
  const key = JSON.stringify([area, isHeat, scene.window, scene.filter, layers.by]);
  const known = shown?.key === key && shown.scene.plotted === scene.plotted ? shown.plot : undefined;
  shown = { scene, key, plot: known ?? (isHeat ? heatPlot(scene, area) : stackedPlot(scene, area, layers)) };
  if (isHeat) showMarks(scene, shown.plot.span, width);
  draw();
}

function select(range: Span | undefined, gesture?: string): void {
  if (shown) change(withRange(range, shown.scene), gesture);
}

canvas.addEventListener("pointerdown", ({ button, offsetX: x, offsetY: y, pointerId }) => {
  if (button !== 0 || !shown || !isSelectable(shown.scene)) return;
  canvas.setPointerCapture(pointerId);
  canvas.classList.add("dragging");
  drag = { x, y, time: shown.plot.timeAt(x, y) };
});

canvas.addEventListener("pointermove", ({ offsetX: x, offsetY: y }) => {
  if (!shown) return;
  const { plot, scene } = shown;
  const [time, origin] = [plot.timeAt(x, y), scene.whole.span[0]];
  if (drag && Math.hypot(x - drag.x, y - drag.y) >= SHORTEST_DRAG && time !== drag.time) {
    drag.range = [Math.min(time, drag.time), Math.max(time, drag.time)];
    draw();
    return showTooltip(canvas, x, y, [spanText(drag.range, origin)]);
  }
  const gap = scene.plotted.flaws.find(({ kind, span }) => kind === "gap" && overlap(span, [time, time + 1]));
  const [amount, parts] = plot.describe(time);
  const lines = gap ? ["Not recorded", gap.explanation, parts && amount] : [amount, parts];
  showTooltip(canvas, x, y, [clock(time, Math.min(1e6, (plot.span[1] - plot.span[0]) / 1000), origin), ...lines]);
});

canvas.addEventListener("lostpointercapture", () => {
  const ended = drag;
  drag = undefined;
  canvas.classList.remove("dragging");
  if (ended && (ended.range || shown?.scene.state.range)) select(ended.range);
});
canvas.addEventListener("pointerleave", hideTooltip);

canvas.addEventListener("keydown", (event) => {
  if (!shown || !isSelectable(shown.scene) || event.ctrlKey || event.metaKey || event.altKey) return;
  const { scene } = shown;
  const [[first, last], { range }] = [scene.window, scene.state];
  const step = Math.ceil((last - first) / STEPS_BY_KEY);
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (direction && !range) select([first, first + step]);
  else if (direction && range) {
    const shift = Math.max(first - range[0], Math.min(last - range[1], direction * step));
    const resized = Math.min(last, Math.max(range[0] + step, range[1] + direction * step));
    select(event.shiftKey ? [range[0], resized] : [range[0] + shift, range[1] + shift], "keys");
  } else if (event.key === "Escape") select(undefined);
  else if (event.key === "Enter" || event.key === "+") zoomIn(scene);
  else if (event.key === "-") zoomOut(scene);
  else return;
  event.preventDefault();
});
