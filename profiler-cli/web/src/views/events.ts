// Stalls, markers and gaps: what the timeline shows above its plot, and the tab that lists them.

import type { Span } from "../data";
import { advice, span } from "../dom";
import { passes } from "../filter";
import { length, moment, percent, samplesText } from "../format";
import type { Scene } from "../scene";
import { change } from "../state";
import { table } from "./table";

export interface Event {
  kind: "stall" | "marker" | "gap";
  span: Span;
  title: string;
  text: string;
  tid?: number;
  pid?: number;
}

export function eventsOf({ whole, overview, filter, window }: Scene): Event[] {
  // Picking one stall sets the process and the thread, and must not hide the others.
  const stalls = whole.stalls.filter((stall) => passes(stall.thread, { page: filter.page, labels: filter.labels }));
  const events: Event[] = [
    ...overview.gaps.map((times): Event => ({
      kind: "gap",
      span: times,
      title: "No data",
      text: "The daemon was not running or could not store, or this time has expired.",
    })),
    ...overview.losses.map((loss): Event => ({
      kind: "gap",
      span: loss.span,
      title: `${samplesText(loss.samples)} lost`,
      text: "",
    })),
    ...overview.markers
      .filter(
        (marker) =>
          marker.tid === null ||
          ((filter.tid ?? marker.tid) === marker.tid && (filter.pid ?? marker.pid) === marker.pid),
      )
      .map((marker): Event => ({
        kind: "marker",
        span: [marker.span[0], marker.span[1] + 1],
        title: marker.name,
        text: "",
      })),
    ...stalls.map(({ span: times, thread, function: name, cause, share }): Event => {
      const text = `${cause} · ${percent(share)} in this function · ${thread.page || "no page"} · ${thread.process}`;
      return { kind: "stall", span: [times[0], times[1] + 1], title: name, text, pid: thread.pid, tid: thread.tid };
    }),
  ];
  return events.filter((event) => event.span[0] < window[1] && window[0] < event.span[1]);
}

/** A stall is of one thread, so the others are filtered out. An instant gets some time around it. */
export function selectEvent({ span: [start, end], pid, tid }: Event, { window, whole }: Scene): void {
  const margin = end - start > 1 ? 0 : Math.ceil((window[1] - window[0]) / 100);
  const stillness = whole.grows ? { window, follow: undefined } : {};
  change({ range: [start - margin, end + margin], ...stillness, ...(tid === undefined ? {} : { pid, tid }) });
}

export function eventsTab(scene: Scene): HTMLElement {
  const events = eventsOf(scene).toSorted((one, other) => one.span[0] - other.span[0]);
  if (events.length === 0) {
    return advice(
      "No stalls, markers or gaps",
      "No task of a page's main thread took over a second here. Widen the window or the filters to see more.",
    );
  }
  const list = table<Event>({
    name: "Events",
    rows: events,
    columns: [
      { title: "Start", cell: (event) => moment(event.span[0], 1000, scene.whole.span[0], scene.window), width: 10 },
      { title: "Length", cell: (event) => length(event.span[1] - event.span[0]), width: 5, isNumber: true },
      { title: "Kind", cell: (event) => span(`badge ${event.kind}`, event.kind), width: 5 },
      { title: "Name", cell: (event) => event.title },
      { title: "Details", cell: (event) => span("faint", event.text) },
    ],
    keyOf: (event) => `${event.kind} ${event.span} ${event.pid}`,
    isChosen: (event) => String(event.span) === String(scene.state.range),
    choose(event) {
      selectEvent(event, scene);
      change({ tab: "flame" }, true);
    },
  });
  return list;
}
