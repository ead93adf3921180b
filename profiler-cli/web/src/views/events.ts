// The list of markers, and of all that the data lacks.

import { shortfallOf } from "../coverage";
import { type Span, overlap } from "../data";
import { advice, element, span } from "../dom";
import { length, moment } from "../format";
import type { Scene } from "../scene";
import { type State, change } from "../state";
import { table } from "./table";
import { withRange } from "./time-controls";

interface Event {
  kind: string;
  span: Span;
  name: string;
  text: string;
}

export function markersOf({ plotted, filter: { pids, tid }, window }: Scene): { name: string; span: Span }[] {
  const markers = plotted.markers.filter(
    (marker) =>
      marker.pid === null || ((tid ?? marker.tid) === marker.tid && (pids.length === 0 || pids.includes(marker.pid))),
  );
  const all = markers.map(({ name, span: [start, end] }): { name: string; span: Span } => ({
    name,
    span: [start, end + 1],
  }));
  return all.filter((marker) => overlap(marker.span, window));
}

/** An instant gets some time around it. */
export function rangeAround([start, end]: Span, scene: Scene): Partial<State> {
  const margin = end - start > 1 ? 0 : Math.ceil((scene.window[1] - scene.window[0]) / 100);
  return scene.isFixed ? {} : withRange([start - margin, end + margin], scene);
}

export function eventsTab(scene: Scene): HTMLElement {
  const { detail, range, whole, window } = scene;
  const flaws = detail.flaws.map((flaw): Event => {
    const times: Span = [Math.max(flaw.span[0], window[0]), Math.min(flaw.span[1], window[1])];
    return { kind: flaw.kind, span: times, name: shortfallOf([flaw], times).text, text: flaw.explanation };
  });
  const markers = markersOf(scene).map((marker): Event => ({ kind: "marker", ...marker, text: "" }));
  const events = [...flaws, ...markers].filter((event) => overlap(event.span, range));
  if (events.length === 0) return advice("No markers, and nothing is missing", "Widen the range to see more.");
  return table<Event>({
    name: "Events",
    rows: events.toSorted((one, other) => one.span[0] - other.span[0]),
    columns: [
      { title: "Start", cell: (event) => moment(event.span[0], 1000, whole.span[0], window), width: 10 },
      { title: "Length", cell: (event) => length(event.span[1] - event.span[0]), width: 5, isNumber: true },
      { title: "Kind", cell: ({ kind }) => span(kind === "marker" ? "badge marker" : `flaw ${kind}`, kind), width: 6 },
      { title: "Name", cell: (event) => event.name },
      {
        title: "Details",
        cell: ({ text }) => element("span", { className: "faint", tip: [text] }, text),
        needs: "medium",
      },
    ],
    keyOf: (event) => `${event.kind} ${event.span} ${event.name}`,
    choose: (event) => change({ ...rangeAround(event.span, scene), tab: "flame" }),
  });
}
