// The menu of downloads.

import { askExport } from "../ask";
import { actions, element, messageOf } from "../dom";
import { NO_FILTER, fieldsOf } from "../filter";
import type { Scene } from "../scene";
import { spell } from "../state";
import { showDownload } from "./banners";

const FORMATS: Record<string, [text: string, ending: string]> = {
  html: ["This view, as one file", "html"],
  rprof: ["Recording", "rprof"],
  cpuprofile: [".cpuprofile, for DevTools", "cpuprofile"],
  firefox: ["Firefox Profiler", "json"],
  pprof: ["pprof", "pb.gz"],
  otlp: ["OTLP, for OpenTelemetry", "otlp.pb"],
  folded: ["Folded stacks", "folded"],
  svg: ["SVG flame graph", "svg"],
};

/** A report holds only what is selected, so its view selects nothing more. */
function viewOfReport({ state, tab, split }: Scene): string {
  const times = { window: undefined, range: undefined, follow: undefined, before: undefined, after: undefined };
  const screen = tab === "compare" ? { tab: "" as const, opened: "" } : { tab };
  return spell({ ...state, ...fieldsOf(NO_FILTER), ...times, ...screen, split, side: 0, own: false });
}

async function download(scene: Scene, format: string): Promise<void> {
  showDownload("Preparing the download…");
  try {
    const { file, notes } = await askExport(scene.part, format, viewOfReport(scene));
    const href = URL.createObjectURL(file);
    element("a", { href, download: `profile.${FORMATS[format][1]}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    showDownload(notes.length > 0 ? "About the download" : undefined, notes.join("; "));
  } catch (error) {
    showDownload("The download failed", messageOf(error));
  }
}

export const downloads = (scene: Scene): HTMLElement =>
  actions(
    "Download",
    Object.entries(FORMATS).map(([format, [text]]) => [text, () => void download(scene, format)]),
  );
