// The top of the page: what is shown, what that lacks, downloads, the theme and help.

import { isReport } from "../ask";
import { type Shortfall, shortfallsIn } from "../coverage";
import { box, button, definitions, element, fill, renew, span, toggle } from "../dom";
import { counted, cpuTime, isWallClock, localTime, printable, samplesText, zoneName } from "../format";
import type { Flaw } from "../records";
import type { Scene } from "../scene";
import { change } from "../state";
import { downloads } from "./downloads";

const notes = element("details", { className: "notes" });
export const bar = element("header", { className: "row" });
export const help = element(
  "dialog",
  { ariaLabel: "Keys" },
  element("h2", {}, "Keys"),
  definitions(
    ["Anywhere", "1 to 9 open a tab, / searches, and ? opens this. Tab moves on, and Back undoes."],
    ["Timeline", "← and → move the range, and with Shift resize it. Enter zooms in, - zooms out, and Esc clears it."],
    [
      "Flame graph",
      "The arrows move. Enter or a click zooms in, and Esc zooms out. F or a double click opens the function.",
    ],
    ["Tables", "↑ and ↓ move, and Enter opens a row."],
  ),
  button("Close", () => help.close()),
);

/** What goes beside a sum. */
function coverage(shortfalls: Shortfall[]): HTMLElement {
  const flaw = ({ kind, text, explanation }: Shortfall): HTMLElement =>
    element("span", { className: `flaw ${kind}`, tip: [text, explanation] }, text);
  const parts = shortfalls.length > 0 ? shortfalls.map(flaw) : [span("faint", "nothing missing")];
  return element("output", { className: "row", ariaLabel: "Coverage" }, ...parts);
}

export function showBar(scene: Scene): void {
  const {
    start: { titles },
    whole,
    detail,
    figures,
    state,
    range,
    ranking = figures.ranking,
  } = scene;
  const [title, isDark] = [titles[state.side], document.body.dataset.theme === "dark"];
  document.title = `${printable(title)} – renderprof`;
  const facts = [
    isWallClock(whole.span[0]) && `${localTime(range[0]).slice(0, 10)}, ${zoneName()}`,
    figures.all.cpu > 0 && `${cpuTime(figures.all)} of CPU`,
    samplesText(figures.all.samples),
  ];
  const lateHosts = (ranking?.missingHosts ?? []).map(({ server, error }): Flaw => ({
    kind: "host",
    span: range,
    samples: 0,
    subject: server,
    explanation: error,
  }));
  const texts = [...new Set([...detail.notes, ...(ranking?.notes ?? [])])];
  renew(
    notes,
    element("summary", { key: "notes" }, counted(texts.length, "note")),
    element("ul", {}, ...texts.map((note) => element("li", {}, note))),
  );
  fill(
    bar,
    span("brand", "renderprof"),
    titles.length > 1
      ? toggle(
          titles.map((name, side) => [`${side ? "After" : "Before"}: ${name}`, side]),
          state.side,
          (side) => change({ side, window: undefined, range: undefined, pid: [], tid: undefined }),
        )
      : element("h1", {}, title),
    element("output", { className: "faint", ariaLabel: "Totals" }, facts.filter(Boolean).join(" · ")),
    coverage(shortfallsIn([...detail.flaws, ...lateHosts], range)),
    texts.length > 0 && notes,
    box("grow"),
    box(
      "row",
      !isReport && downloads(scene),
      button(isDark ? "Light" : "Dark", () => change({ theme: isDark ? "light" : "dark" }, "theme"), {
        key: "theme",
        tip: ["Switch the theme"],
      }),
      button("Keys", () => help.showModal()),
    ),
  );
}
