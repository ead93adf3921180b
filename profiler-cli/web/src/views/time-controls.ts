// The line above the timeline: where the time went, and how to move through it.

import { isReport } from "../ask";
import { categoryColour } from "../colours";
import type { Span } from "../data";
import { box, button, fill, span, swatch, toggle } from "../dom";
import { share, spanText } from "../format";
import type { Scene } from "../scene";
import { type State, change } from "../state";

const ZOOM_OUT = 3;

export const timeControls = box("row");

export const hasTimes = ({ whole }: Scene): boolean => whole.span[1] - whole.span[0] > 1;
export const isSelectable = (scene: Scene): boolean => hasTimes(scene) && !scene.isFixed;
export const showsHeat = ({ state, plotted, tab }: Scene): boolean => state.heat && !plotted.sums && tab !== "overview";

/** A window that moves would carry the range away. */
export const withRange = (range: Span | undefined, { start, window }: Scene): Partial<State> =>
  start.grows && !isReport ? { range, window, follow: undefined } : { range };

export function zoomIn({ state }: Scene): void {
  if (state.range) change({ window: state.range, range: undefined, follow: undefined });
}

const canZoomOut = ({ start, state }: Scene): boolean => (start.grows && !isReport) || state.window !== undefined;

export function zoomOut(scene: Scene): void {
  if (!canZoomOut(scene)) return;
  if (!scene.start.grows || isReport) return change({ window: undefined });
  const [start, end] = scene.window;
  const later = Math.min(Date.now() * 1000, end + Math.round(((end - start) * (ZOOM_OUT - 1)) / 2));
  change({ window: [later - (end - start) * ZOOM_OUT, later], follow: undefined });
}

/** `lead` takes the place of the categories. */
export function showTimeControls(scene: Scene, lead?: HTMLElement): void {
  const { state, figures, plotted, whole, start } = scene;
  const isZoomed = state.window && (!start.grows || isReport);
  const usualHint = isZoomed
    ? `Only ${spanText(scene.window, whole.span[0])}`
    : isSelectable(scene) && "Drag to select a range";
  const hint = showsHeat(scene) ? "Time runs up each column; stronger is busier" : usualHint;
  const legend = figures.category.map(({ name, count }) =>
    span("entry", swatch(categoryColour(name)), `${name} `, span("faint", share(count, figures.all))),
  );
  fill(
    timeControls,
    lead ?? box("legend grow", ...legend),
    state.range ? span("selected", spanText(state.range, whole.span[0])) : span("faint", hint),
    state.range && button("Clear", () => change({ range: undefined })),
    state.range && button("Zoom in", () => zoomIn(scene)),
    canZoomOut(scene) && button("Zoom out", () => zoomOut(scene)),
    !plotted.sums &&
      !lead &&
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
