// The line above the timeline: where the time went, and how to move through it.

import { isReport } from "../ask";
import { categoryColour } from "../colours";
import { actions, box, button, element, fill, span, swatch, toggle } from "../dom";
import { localTime, share, spanText } from "../format";
import type { Scene } from "../scene";
import { change } from "../state";

const ZOOM_OUT = 3;
const FOLLOWED_SECONDS = 60;
const LAST_MINUTES = { "5 minutes": 5, "15 minutes": 15, Hour: 60, "6 hours": 360, Day: 1440, Week: 10_080 };

export const timeControls = box("row");

export const hasTimes = ({ whole }: Scene): boolean => whole.span[1] - whole.span[0] > 1;
export const isSelectable = (scene: Scene): boolean => hasTimes(scene) && !scene.isFixed;

export function zoomIn({ state }: Scene): void {
  if (state.range) change({ window: state.range, range: undefined, follow: undefined });
}

const canZoomOut = ({ whole, state }: Scene): boolean => (whole.grows && !isReport) || state.window !== undefined;

export function zoomOut(scene: Scene): void {
  if (!canZoomOut(scene)) return;
  if (!scene.whole.grows || isReport) return change({ window: undefined });
  const [start, end] = scene.window;
  const later = Math.min(Date.now() * 1000, end + Math.round(((end - start) * (ZOOM_OUT - 1)) / 2));
  change({ window: [later - (end - start) * ZOOM_OUT, later], follow: undefined });
}

function showLast(minutes: number): void {
  const now = Date.now() * 1000;
  change({ window: [now - minutes * 60e6, now], range: undefined, follow: undefined });
}

/** For a daemon or a store, whose window can be anywhere. */
export function windowControls({ window, state }: Scene): HTMLElement[] {
  const edges = ["From", "To"].map((label, at) => {
    const value = localTime(window[at]).slice(0, 19);
    return element("input", { key: label, ariaLabel: label, type: "datetime-local", step: "1", required: true, value });
  });
  const go = (event: SubmitEvent): void => {
    event.preventDefault();
    const [start, end] = edges
      .map((edge) => new Date(edge.value).getTime() * 1000)
      .toSorted((one, other) => one - other);
    change({ window: [start, Math.max(end, start + 1e6)], range: undefined, follow: undefined });
  };
  const follow = (): void =>
    change(
      state.follow ? { follow: undefined, window } : { follow: FOLLOWED_SECONDS, window: undefined, range: undefined },
    );
  return [
    element(
      "form",
      { className: "row", onsubmit: go },
      edges[0],
      "to",
      edges[1],
      element("button", { key: "Go" }, "Go"),
    ),
    actions(
      "Last",
      Object.entries(LAST_MINUTES).map(([text, minutes]) => [text, () => showLast(minutes)]),
    ),
    button("Follow", follow, { ariaPressed: String(Boolean(state.follow)) }),
  ];
}

export function showTimeControls(scene: Scene): void {
  const { state, figures, overview, whole } = scene;
  const usualHint = isSelectable(scene) && "Drag to select a range";
  const hint = state.heat && !overview.sums ? "Time runs up each column; stronger is busier" : usualHint;
  const legend = figures.category.map(({ name, count }) =>
    span("entry", swatch(categoryColour(name)), `${name} `, span("faint", share(count, figures.all))),
  );
  fill(
    timeControls,
    box("legend grow", ...legend),
    state.range ? span("selected", spanText(state.range, whole.span[0])) : span("faint", hint),
    state.range && button("Clear", () => change({ range: undefined })),
    state.range && button("Zoom in", () => zoomIn(scene)),
    canZoomOut(scene) && button("Zoom out", () => zoomOut(scene)),
    !overview.sums &&
      toggle(
        [
          ["Timeline", false],
          ["Heat map", true],
        ],
        state.heat,
        (heat) => change({ heat }),
      ),
  );
}
