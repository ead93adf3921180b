// Moves the window of a daemon or a store, which can be anywhere in time.

import { actions, box, button, element } from "../dom";
import { localTime, timeOf } from "../format";
import type { Scene } from "../scene";
import { change } from "../state";

const FOLLOWED_SECONDS = 60;
const LAST_MINUTES = { "5 minutes": 5, "15 minutes": 15, Hour: 60, "6 hours": 360, Day: 1440, Week: 10_080 };

let shown: Scene | undefined;
/** A time has been typed, and has not been used yet. */
let isEdited = false;

function showLast(minutes: number): void {
  const now = Math.floor(Date.now() / 1000) * 1e6;
  change({ window: [now - minutes * 60e6, now], range: undefined, follow: undefined });
}

const edges = ["From", "To"].map((ariaLabel) =>
  element("input", { ariaLabel, type: "datetime-local", step: "1", required: true, oninput: () => (isEdited = true) }),
);

function go(event: SubmitEvent): void {
  event.preventDefault();
  const [start, end] = edges.map(({ value }) => timeOf(value)).toSorted((one, other) => one - other);
  change({ window: [start, Math.max(end, start + 1e6)], range: undefined, follow: undefined });
}

const form = element("form", { className: "row", onsubmit: go }, edges[0], "to", edges[1], element("button", {}, "Go"));
const follow = button("Follow", () =>
  change(
    shown?.state.follow
      ? { follow: undefined, window: shown.window }
      : { follow: FOLLOWED_SECONDS, window: undefined, range: undefined },
  ),
);
const last = actions(
  "Last",
  Object.entries(LAST_MINUTES).map(([text, minutes]) => [text, () => showLast(minutes)]),
);
export const windowControls = box("row", form, last, follow);

export function showWindowControls(scene: Scene): void {
  const hasMoved = scene.state.window !== shown?.state.window || scene.state.follow !== shown?.state.follow;
  isEdited &&= !hasMoved;
  if (hasMoved || !(isEdited || form.contains(document.activeElement))) {
    edges.forEach((edge, at) => (edge.value = localTime(scene.window[at]).slice(0, 19)));
  }
  follow.ariaPressed = String(Boolean(scene.state.follow));
  shown = scene;
}
