// The top of the page: what is shown, how far it can be trusted, downloads, the theme and help.

import { askExport, isReport } from "../ask";
import { actions, box, button, element, fill, messageOf, span, toggle } from "../dom";
import { cpuTime, isWallClock, localTime, printable, samplesText, whole } from "../format";
import type { Scene } from "../scene";
import { change } from "../state";

const FORMATS: Record<string, [text: string, ending: string]> = {
  html: ["This view, as one file", "html"],
  rprof: ["Recording", "rprof"],
  cpuprofile: [".cpuprofile, for DevTools", "cpuprofile"],
  firefox: ["Firefox Profiler", "json"],
  pprof: ["pprof", "pb.gz"],
  folded: ["Folded stacks", "folded"],
  svg: ["SVG flame graph", "svg"],
};
const KEYS = [
  ["Anywhere", "1 to 5 open a tab, / searches, and ? opens this. Tab moves on, and Back undoes."],
  ["Timeline", "← and → move the range, and with Shift resize it. Enter zooms in, - zooms out, and Esc clears it."],
  [
    "Flame graph",
    "The arrows move. Enter or a click zooms in, and Esc zooms out. F or a double click opens the function.",
  ],
  ["Tables", "↑ and ↓ move, and Enter opens a row."],
];

const [line, warnings, notes] = [box("row"), box("warnings"), element("details", { className: "notes" })];
export const bar = element("header", {}, line, warnings);
export const help = element(
  "dialog",
  { ariaLabel: "Keys" },
  element("h2", {}, "Keys"),
  element("dl", {}, ...KEYS.flatMap(([where, keys]) => [element("dt", {}, where), element("dd", {}, keys)])),
  button("Close", () => help.close()),
);

async function download({ part }: Scene, format: string): Promise<void> {
  const status = box("warning", "Preparing the download…");
  warnings.append(status);
  try {
    const { file, notes } = await askExport(part, format);
    const href = URL.createObjectURL(file);
    element("a", { href, download: `profile.${FORMATS[format][1]}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    if (notes.length === 0) status.remove();
    else fill(status, `About the download: ${notes.join("; ")}`);
  } catch (error) {
    fill(status, `The download failed: ${messageOf(error)}`);
  }
}

export function showBar(scene: Scene): void {
  const {
    whole: {
      sides,
      span: [origin],
    },
    detail,
    figures,
    state,
  } = scene;
  const [title, isDark] = [sides[state.side] ?? "", document.body.dataset.theme === "dark"];
  document.title = `${printable(title)} – renderprof`;
  const facts = [
    isWallClock(origin) && localTime(scene.range[0]).slice(0, 10),
    figures.all.cpu > 0 && `${cpuTime(figures.all)} of CPU`,
    samplesText(figures.all.samples),
    `${whole(figures.lost)} lost`,
  ];
  const count = detail.notes.length;
  fill(
    notes,
    element("summary", { key: "notes" }, count === 1 ? "1 note" : `${count} notes`),
    element("ul", {}, ...detail.notes.map((note) => element("li", {}, note))),
  );
  fill(
    line,
    span("brand", "renderprof"),
    sides.length > 1
      ? toggle(
          sides.map((name, side) => [`${side ? "After" : "Before"}: ${name}`, side]),
          state.side,
          (side) => change({ side, window: undefined, range: undefined, pid: undefined, tid: undefined }),
        )
      : element("h1", {}, title),
    element("output", { className: "faint", ariaLabel: "Totals" }, facts.filter(Boolean).join(" · ")),
    count > 0 && notes,
    box("grow"),
    !isReport &&
      actions(
        "Download",
        Object.entries(FORMATS).map(([format, [text]]) => [text, () => void download(scene, format)]),
      ),
    button(isDark ? "Light" : "Dark", () => change({ theme: isDark ? "light" : "dark" }, true), {
      key: "theme",
      title: "Switch the theme",
    }),
    button("Keys", () => help.showModal()),
  );
  const absent = detail.absent.map(({ server }) => server);
  fill(
    warnings,
    absent.length > 0 &&
      box(
        "warning",
        `This answer is partial: ${absent.length} of the hosts failed or lag (${absent.slice(0, 5).join(", ")}).`,
      ),
  );
}
