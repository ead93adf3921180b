// The marks above the timeline: incidents, flaws, markers and compared ranges, in lanes that keep them apart.

import { shortfallOf } from "../coverage";
import { type Span, overlap } from "../data";
import { box, button, fill } from "../dom";
import { length, spanText } from "../format";
import type { Incident } from "../incidents";
import type { Flaw } from "../records";
import type { Scene } from "../scene";
import { type State, change } from "../state";
import { markersOf, rangeAround } from "./events";
import { ratioOf } from "./plots";
import { withRange } from "./time-controls";

const NARROWEST = 9;
const NARROWEST_WITH_TEXT = 60;
const MOST_LANES = { incidents: 5, flaws: 4, markers: 2, sides: 2 };

interface Mark {
  className: string;
  span: Span;
  title: string;
  text?: string;
  /** What a click does. */
  changes: Partial<State>;
}

type Placed = Mark & { left: number; right: number };

export const marks = box("marks");

function ofIncident(incident: Incident, { range, state }: Scene): Mark {
  const { kind, key, span, cause, function: func, pages } = incident;
  const where = func ? ` in ${func.name}` : "";
  const hangs = kind === "stall" && incident.stall.isOngoing;
  const title =
    kind === "death" ? `Death: ${cause}` : `${hangs ? "Hangs for" : "Stall of"} ${length(span[1] - span[0])}`;
  return {
    className: `${kind}${state.opened === key ? " chosen" : ""}`,
    span,
    title: title + where,
    text: [...(kind === "stall" ? [cause] : []), ...pages, `pid ${incident.pid}`].join(" · "),
    changes: { tab: "incidents", opened: key, sort: "", range: overlap(span, range) ? state.range : undefined },
  };
}

/** Neighbours of one kind are one mark. */
function ofFlaws(scene: Scene, pixel: number): Mark[] {
  const { plotted, window } = scene;
  const runs: { flaws: Flaw[]; span: Span }[] = [];
  const flaws = plotted.flaws.filter(({ kind, span }) => kind !== "rounded" && overlap(span, window));
  for (const flaw of flaws.toSorted(
    (one, other) => one.kind.localeCompare(other.kind) || one.span[0] - other.span[0],
  )) {
    const run = runs.at(-1);
    const reach = run && Math.max(run.span[1], run.span[0] + NARROWEST * pixel) + pixel;
    if (run?.flaws[0].kind === flaw.kind && reach && flaw.span[0] <= reach) {
      run.flaws.push(flaw);
      run.span[1] = Math.max(run.span[1], flaw.span[1]);
    } else {
      runs.push({ flaws: [flaw], span: [...flaw.span] });
    }
  }
  return runs.map((run) => {
    const span: Span = [Math.max(run.span[0], window[0]), Math.min(run.span[1], window[1])];
    const { kind, text, explanation } = shortfallOf(run.flaws, span);
    return { className: `flaw ${kind}`, span, title: text, text: explanation, changes: rangeAround(span, scene) };
  });
}

function ofSides(scene: Scene): Mark[] {
  return (["before", "after"] as const).flatMap((name, side) => {
    const span = scene.state[name];
    const isHere = scene.tab === "compare" && (scene.start.titles.length === 1 || scene.state.side === side);
    if (!span || !isHere || !overlap(span, scene.window)) return [];
    return { className: name, span, title: side ? "After" : "Before", changes: withRange(span, scene) };
  });
}

/** Those that find no room share one more lane, where each mark stands for several. */
function inLanes(all: Placed[], most: number, tab: State["tab"], scene: Scene): Placed[][] {
  const [lanes, crowds]: Placed[][][] = [[], []];
  for (const mark of all.toSorted((one, other) => one.left - other.left)) {
    const [lane, crowd] = [lanes.find((others) => others[others.length - 1].right < mark.left), crowds.at(-1)];
    if (lane) lane.push(mark);
    else if (lanes.length < most) lanes.push([mark]);
    else if (crowd && mark.left <= crowd[0].right) {
      crowd.push(mark);
      crowd[0] = {
        ...crowd[0],
        right: Math.max(crowd[0].right, mark.right),
        span: [crowd[0].span[0], Math.max(crowd[0].span[1], mark.span[1])],
      };
    } else crowds.push([mark]);
  }
  const asOne = (crowd: Placed[]): Placed => {
    const [first] = crowd;
    const changes = { ...rangeAround(first.span, scene), tab, opened: "", sort: "" };
    return crowd.length === 1
      ? first
      : { ...first, className: "crowd", title: `${crowd.length} more`, text: "A click lists them.", changes };
  };
  return crowds.length > 0 ? [...lanes, crowds.map(asOne)] : lanes;
}

/** `span` is that from the timeline's left edge to its right. */
export function showMarks(scene: Scene, span: Span, width: number): void {
  const place = (mark: Mark): Placed => {
    const [start, end] = mark.span.map((time) => ratioOf(time, span) * width);
    const left = Math.min(start, width - NARROWEST);
    return { ...mark, left, right: Math.max(left + NARROWEST, end) };
  };
  const markers = markersOf(scene).map(({ span: times, name }): Mark => ({
    className: "marker",
    span: times,
    title: name,
    changes: rangeAround(times, scene),
  }));
  const lanes = [
    ...inLanes(
      scene.marks.map((incident) => place(ofIncident(incident, scene))),
      MOST_LANES.incidents,
      "incidents",
      scene,
    ),
    ...inLanes(markers.map(place), MOST_LANES.markers, "events", scene),
    ...inLanes(ofFlaws(scene, (span[1] - span[0]) / width).map(place), MOST_LANES.flaws, "events", scene),
    ...inLanes(ofSides(scene).map(place), MOST_LANES.sides, "compare", scene),
  ];
  const draw = ({ className, title, text, span: times, left, right, changes }: Placed): HTMLElement => {
    const made = button(right - left < NARROWEST_WITH_TEXT ? "" : title, () => change(changes), {
      key: `${className.split(" ")[0]} ${times[0]}`,
      className: `mark ${className}`,
      ariaLabel: title,
      // The tables have the same, for the keys.
      tabIndex: -1,
      tip: [title, spanText(times, scene.whole.span[0]), text ?? ""],
    });
    [made.style.left, made.style.width] = [`${left}px`, `${right - left}px`];
    return made;
  };
  fill(marks, ...lanes.map((lane) => box("lane", ...lane.map(draw))));
}
