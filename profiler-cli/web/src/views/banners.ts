// What goes above the view and stays until it no longer holds: failures, staleness, and news of links and downloads.

import { box, button, element, fill, renew, span } from "../dom";
import { counted, localTime } from "../format";
import type { Health } from "../health";

const [health, failure, complaints] = [0, 1, 2].map(() => element("div", { role: "alert" }));
const download = element("div", { role: "status" });
export const banners = box("banners", health, failure, complaints, download);

const causesOfStaleness = new Set<HTMLElement>();

function markStale(cause: HTMLElement, isStale: boolean): void {
  causesOfStaleness[isStale ? "add" : "delete"](cause);
  document.body.classList.toggle("stale", causesOfStaleness.size > 0);
}

const banner = (title: string, text: string, ...actions: HTMLElement[]): HTMLElement =>
  box("warning row", element("strong", {}, title), span("grow", text), ...actions);

export function showHealth({ silence, missing }: Health): void {
  markStale(health, silence !== undefined);
  const since = silence && localTime(silence.since).slice(11, 19);
  const servers = missing.slice(0, 5).map(({ server }) => server);
  renew(
    health,
    silence &&
      banner("Stale", `No answer since ${since}, so nothing here is newer. It goes on by itself. ${silence.cause}`),
    missing.length > 0 &&
      banner("Partial", `No answer now from ${counted(missing.length, "host")}: ${servers.join(", ")}`),
  );
}

/** Without one, the last is taken away. */
export function showFailure(failed?: { cause: string; hasOlderView: boolean; retry(): void }): void {
  markStale(failure, failed?.hasOlderView ?? false);
  renew(
    failure,
    failed &&
      banner(
        failed.hasOlderView ? "Stale: this is still the last view that could be read" : "This view can't be shown",
        failed.cause,
        button("Try again", failed.retry),
        button("Reset the view", () => location.assign("#")),
      ),
  );
}

export function showComplaints(texts: string[]): void {
  const close = button("Dismiss", () => fill(complaints));
  fill(complaints, texts.length > 0 && banner("This is the nearest view to the link", `${texts.join("; ")}.`, close));
}

/** Without a title, the last is taken away. */
export function showDownload(title?: string, text = ""): void {
  fill(
    download,
    title &&
      banner(
        title,
        text,
        button("Dismiss", () => fill(download)),
      ),
  );
}
