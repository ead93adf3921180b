// The timeline: draws a plot and its events, and selects a range by pointer or keys.

import { themed } from "../colours";
import type { Span } from "../data";
import { box, element } from "../dom";
import { clock, length, spanText } from "../format";
import type { Scene } from "../scene";
import { change } from "../state";
import { fit, hideTooltip, prepare, showTooltip } from "./canvas";
import { AXIS_HEIGHT, drawAxis } from "./chart";
import { type Event, eventsOf, selectEvent } from "./events";
import { type Plot, heatPlot, ratioOf, stackedPlot } from "./plots";
import { hasTimes, isSelectable, showTimeControls, timeControls, zoomIn, zoomOut } from "./time-controls";

const LANE_HEIGHT = 18;
const SHORTEST_DRAG = 4;
const STEPS_BY_KEY = 20;

const canvas = element("canvas", { tabIndex: 0, role: "application", ariaLabel: "Timeline" });
export const timeline = box("timeline", timeControls, canvas);

let shown: { scene: Scene; plot: Plot; key: string; events: Event[]; lanes: string[] } | undefined;
let drag: { x: number; y: number; time: number; range?: Span } | undefined;

const laneOf = ({ kind }: Event): string => (kind === "marker" ? "marker" : "stall");
const edgesOf = (event: Event, plot: Plot): number[] =>
  event.span.map((time) => ratioOf(time, plot.span) * canvas.clientWidth);

function drawEvent(pen: CanvasRenderingContext2D, event: Event, plot: Plot, top: number): void {
  const [left, right] = edgesOf(event, plot);
  pen.fillStyle = themed(event.kind);
  pen.beginPath();
  pen.roundRect(left, top + 1, Math.max(2, right - left - 1), LANE_HEIGHT - 3, 3);
  pen.fill();
  if (right - left < 30) return;
  pen.fillStyle = "#fff";
  const kind = event.kind === "stall" ? `Stall of ${length(event.span[1] - event.span[0])} in ` : "";
  pen.fillText(fit(pen, kind + event.title, right - left - 10), left + 5, top + LANE_HEIGHT / 2);
}

function draw(): void {
  if (!shown) return;
  const [{ scene, plot, events, lanes }, [pen, width, height]] = [shown, prepare(canvas)];
  const [top, bottom, range] = [lanes.length * LANE_HEIGHT, height - AXIS_HEIGHT, drag?.range ?? scene.state.range];
  if (!hasTimes(scene) && scene.figures.all.samples > 0) {
    pen.fillStyle = themed("faint");
    pen.fillText("This file has no times, so it has no timeline.", 0, height / 2);
    return;
  }
  pen.beginPath();
  for (const gap of scene.overview.gaps) plot.trace(pen, gap);
  pen.fillStyle = themed("hover");
  pen.fill();
  plot.draw(pen);
  drawAxis(pen, plot.span, scene.whole.span[0], width, bottom, plot.shortestStep);
  for (const event of events) drawEvent(pen, event, plot, lanes.indexOf(laneOf(event)) * LANE_HEIGHT);
  if (!range) return;
  pen.beginPath();
  plot.trace(pen, range);
  pen.strokeStyle = themed("accent");
  if (!scene.state.heat) pen.stroke();
  pen.rect(0, top, width, bottom - top);
  pen.fillStyle = themed("veil");
  pen.fill("evenodd");
}

export function showTimeline(scene: Scene): void {
  showTimeControls(scene);
  const events = eventsOf(scene);
  const lanes = ["stall", "marker"].filter((lane) => events.some((event) => laneOf(event) === lane));
  const area = {
    width: canvas.clientWidth,
    top: lanes.length * LANE_HEIGHT,
    bottom: canvas.clientHeight - AXIS_HEIGHT,
  };
  const isHeat = scene.state.heat && !scene.overview.sums;
  const key = JSON.stringify([area, isHeat, scene.window, scene.filter]);
  const known = shown?.key === key && shown.scene.overview === scene.overview ? shown.plot : undefined;
  shown = { scene, events, lanes, key, plot: known ?? (isHeat ? heatPlot : stackedPlot)(scene, area) };
  draw();
}

function eventAt(x: number, y: number): Event | undefined {
  if (!shown) return undefined;
  const { events, lanes, plot } = shown;
  return events.findLast((event) => {
    const [left, right] = edgesOf(event, plot);
    return laneOf(event) === lanes[Math.floor(y / LANE_HEIGHT)] && left - 2 <= x && x <= right + 2;
  });
}

function select(range: Span | undefined, isPassing = false): void {
  // A window that moves would carry the range away.
  change({ range, ...(shown?.scene.whole.grows ? { window: shown.scene.window, follow: undefined } : {}) }, isPassing);
}

canvas.addEventListener("pointerdown", ({ button, offsetX: x, offsetY: y, pointerId }) => {
  if (button !== 0 || !shown || !isSelectable(shown.scene)) return;
  canvas.setPointerCapture(pointerId);
  canvas.classList.add("dragging");
  drag = { x, y, time: shown.plot.timeAt(x, y) };
});

canvas.addEventListener("pointermove", ({ offsetX: x, offsetY: y }) => {
  if (!shown) return;
  const [time, origin, event] = [shown.plot.timeAt(x, y), shown.scene.whole.span[0], eventAt(x, y)];
  canvas.style.cursor = event && !drag ? "pointer" : "";
  if (drag && Math.hypot(x - drag.x, y - drag.y) >= SHORTEST_DRAG && time !== drag.time) {
    drag.range = [Math.min(time, drag.time), Math.max(time, drag.time)];
    draw();
    showTooltip(canvas, x, y, [spanText(drag.range, origin)]);
  } else if (event) {
    showTooltip(canvas, x, y, [event.title, `${event.kind}: ${spanText(event.span, origin)}`, event.text]);
  } else {
    showTooltip(canvas, x, y, [
      clock(time, Math.min(1e6, (shown.plot.span[1] - shown.plot.span[0]) / 1000), origin),
      ...shown.plot.describe(time),
    ]);
  }
});

canvas.addEventListener("lostpointercapture", () => {
  const ended = drag;
  drag = undefined;
  canvas.classList.remove("dragging");
  if (!ended || !shown) return;
  const event = ended.range ? undefined : eventAt(ended.x, ended.y);
  if (event) selectEvent(event, shown.scene);
  else if (ended.range || shown.scene.state.range) select(ended.range);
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
    select(event.shiftKey ? [range[0], resized] : [range[0] + shift, range[1] + shift], true);
  } else if (event.key === "Escape") select(undefined);
  else if (event.key === "Enter" || event.key === "+") zoomIn(scene);
  else if (event.key === "-") zoomOut(scene);
  else return;
  event.preventDefault();
});
