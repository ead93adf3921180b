// One process: how it ended, and its memory on the way there.

import { themed } from "../colours";
import type { Span, Thread } from "../data";
import { type Child, box, button, definitions, element, fact, span } from "../dom";
import { NO_LABEL, labelOf, withLabel } from "../filter";
import { cpuTime, megabytes, moment, nanoseconds } from "../format";
import type { Process } from "../records";
import type { Scene } from "../scene";
import { type State, change } from "../state";
import { prepare } from "./canvas";
import { AXIS_HEIGHT, drawAxis } from "./chart";
import { ratioOf } from "./plots";
import { functionCell } from "./table";

/** The daemon sets these by itself. */
const USUAL_LABELS = new Set([
  "host",
  "user",
  "browser_version",
  "unit",
  "container",
  "namespace",
  "pod",
  "container_name",
  "process_type",
]);
const REASONS: Partial<Record<string, string>> = {
  "heap-limit": "V8 gave up, since the JavaScript heap had reached its limit.",
  "out-of-memory": "The kernel killed it, since its cgroup or the host had run out of memory.",
  crashed: "It crashed by a fault of its own.",
  signal: "Another process sent it a signal.",
  exited: "It exited by itself.",
  unknown: "Its end was not recorded.",
};

const canvas = element("canvas", { className: "chart", role: "img", ariaLabel: "Memory over time" });

type Labelled = Pick<Thread, "labels">;

const labelsText = (labels: Labelled["labels"]): string => labels.map((pair) => pair.join("=")).join(" ");
export const jobOf = ({ labels }: Labelled): string => labelsText(labels.filter(([key]) => !USUAL_LABELS.has(key)));
export const hostOf = (owner: Labelled): string => labelOf(owner, "host").replace(NO_LABEL, "");
/** For a narrow cell, where the scheme would crowd out what tells pages apart. */
export const pagesText = ({ pages }: { pages: string[] }): string =>
  pages.map((page) => page.replace(/^https?:\/\//, "")).join(" ");
export const areOfSeveralHosts = (owners: Labelled[]): boolean => new Set(owners.map(hostOf)).size > 1;

export const labelDefinitions = (owner: Labelled): [string, Child][] => [
  ["Job", jobOf(owner)],
  ["Labels", labelsText(owner.labels.filter(([key]) => USUAL_LABELS.has(key) && key !== "process_type"))],
];

/** In a fleet, a pid alone may be of several hosts. */
export function onlyProcess(owner: Labelled & { pid: number }, { state, whole }: Scene): Partial<State> {
  const labels = areOfSeveralHosts(whole.threads)
    ? withLabel(state.labels, "host", labelOf(owner, "host"))
    : state.labels;
  return { pid: [owner.pid], tid: undefined, labels, tab: "flame", opened: "", sort: "", search: "" };
}

function drawMemory({ memory, peak, exit, lastSeen }: Process, { whole }: Scene): void {
  const [pen, width, height] = prepare(canvas);
  const times: Span = [memory[0][0], Math.max(lastSeen, memory[memory.length - 1][0], memory[0][0] + 1e6)];
  const [top, bottom, highest] = [16, height - AXIS_HEIGHT, Math.max(peak, ...memory.map(([, bytes]) => bytes))];
  const points = memory.map(([time, bytes]) => [
    ratioOf(time, times) * width,
    bottom - ((bottom - top) * bytes) / highest,
  ]);
  const line = new Path2D();
  // It is drawn as it was last read, up to when the process was last seen.
  for (const [x, y] of [...points, [ratioOf(lastSeen, times) * width, points[points.length - 1][1]]]) line.lineTo(x, y);
  const area = new Path2D(line);
  area.lineTo(ratioOf(lastSeen, times) * width, bottom);
  area.lineTo(0, bottom);
  pen.fillStyle = themed("tint");
  pen.fill(area);
  [pen.strokeStyle, pen.lineWidth] = [themed("accent"), 2];
  pen.stroke(line);
  pen.fillStyle = themed("line");
  pen.fillRect(0, top, width, 1);
  pen.fillStyle = themed("faint");
  pen.fillText(`Memory, with its peak of ${megabytes(highest)}`, 0, 7);
  drawAxis(pen, times, whole.span[0], width, bottom);
  pen.fillStyle = themed("death");
  if (exit?.isDeath) pen.fillRect(ratioOf(lastSeen, times) * width - 3, top, 3, bottom - top);
}

export function processDetails(process: Process, scene: Scene): { pane: HTMLElement; draw?: () => void } {
  const { exit, memory, peak, count, waiting, throttled, isLeftover } = process;
  const when = (time: number): string =>
    moment(time, 1e6, scene.whole.span[0], [process.start ?? time, scene.window[1]]);
  const running = isLeftover ? "It still runs, though the program that launched it has ended." : "It still runs.";
  const pane = box(
    "details",
    element(
      "h2",
      {},
      `${process.type} ${process.pid} `,
      exit?.isDeath && span("badge death", exit.text),
      isLeftover && span("badge leftover", "left behind"),
    ),
    element("p", {}, exit ? (exit.text === "closed" ? "Its browser closed it." : REASONS[exit.reason]) : running),
    box(
      "row facts",
      fact("CPU", cpuTime(count)),
      waiting > 0 &&
        fact("Waiting for a CPU", nanoseconds(waiting), throttled > 0 ? `${nanoseconds(throttled)} throttled` : ""),
      peak > 0 && fact("Peak memory", megabytes(peak)),
    ),
    memory.length > 0 ? canvas : element("p", { className: "faint" }, "Its memory was not recorded."),
    definitions(
      ["Function", exit?.isDeath && exit.function && functionCell(exit.function)],
      ["Started", process.start !== null && when(process.start)],
      ["Ended", exit && when(process.lastSeen)],
      ["Pages", process.pages.join(" ")],
      ...labelDefinitions(process),
    ),
    !scene.isFixed &&
      count.samples > 0 &&
      box(
        "row",
        button("Show what it ran", () => change(onlyProcess(process, scene))),
      ),
  );
  return { pane, draw: memory.length > 0 ? () => drawMemory(process, scene) : undefined };
}
