// Wires the views to the state.

import { askData, askStart, isReport } from "./ask";
import { advice, box, element, fill, messageOf } from "./dom";
import { useZone } from "./format";
import { watchHealth } from "./health";
import { mendByData, readLink } from "./links";
import type { Start } from "./records";
import { type Scene, sceneOf } from "./scene";
import { change, replace, state, watchState } from "./state";
import { banners, showComplaints, showFailure, showHealth } from "./views/banners";
import { bar, help, showBar } from "./views/bar";
import { commandLine, showCommand } from "./views/command-line";
import { filters, showFilters } from "./views/filters";
import { drawTabs, focusPanel, panel, search, showTabs, tabRow, tabsOf } from "./views/tabs";
import { showTimeline, timeline } from "./views/timeline";
import { renewTooltip, tooltip } from "./views/tooltip";

const FOLLOW_PAUSE_MS = 1000;

const content = element("main", {}, advice("Reading the profile…", "A long range can take some seconds."));
const screen = box("screen", timeline, panel);
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let start: Start | undefined;
let scene: Scene | undefined;
/** The fragment, until the view that it names has been shown. */
let link: string | undefined = location.hash;
let [turn, finishedTurn, timer] = [0, 0, 0];

function show(): void {
  document.body.dataset.theme = state().theme || (prefersDark.matches ? "dark" : "light");
  if (!scene) return;
  const hadFocus = document.activeElement !== document.body;
  fill(content, tabRow, filters, screen, commandLine);
  screen.dataset.tab = scene.tab;
  for (const view of [showBar, showFilters, showCommand, showTabs, showTimeline, drawTabs]) view(scene);
  renewTooltip();
  // What was used may be gone, and the keyboard must not start over.
  if (hadFocus && document.activeElement === document.body) focusPanel();
}

async function sceneOfLink(fragment: string, known: Start): Promise<[Scene, complaints: string[]]> {
  const read = await readLink(fragment, known, (side) => (known.grows && !isReport ? undefined : askData({ side })));
  const first = await sceneOf(read.state, known);
  const { state: mended, complaints } = mendByData(first);
  return [complaints.length > 0 ? await sceneOf(mended, known) : first, [...read.complaints, ...complaints]];
}

async function load(): Promise<void> {
  const own = ++turn;
  clearTimeout(timer);
  // While it follows, new data is no news.
  const isRenewal = link === undefined && scene?.state === state() && Boolean(state().follow);
  document.body.ariaBusy = String(!isRenewal);
  try {
    start ??= await askStart();
    useZone(start.zone);
    const [loaded, complaints] = link === undefined ? [await sceneOf(state(), start)] : await sceneOfLink(link, start);
    if (own !== turn) return;
    if (complaints) replace(loaded.state);
    if (complaints ?? scene?.state !== loaded.state) showComplaints(complaints ?? []);
    link = undefined;
    showFailure();
    if (!isRenewal || !isInUse()) {
      scene = loaded;
      show();
    }
  } catch (error) {
    if (own !== turn) return;
    showFailure({ cause: messageOf(error), hasOlderView: scene !== undefined, retry: load });
    if (!scene) fill(content);
  }
  [finishedTurn, document.body.ariaBusy] = [own, "false"];
  if (state().follow) timer = window.setTimeout(follow, FOLLOW_PAUSE_MS);
}

/** Not while nobody looks, nor under a press or an open menu. */
function isInUse(): boolean {
  const menu = CSS.supports("selector(:open)") ? "select:open" : "select:focus";
  return document.hidden || document.querySelector(`:active, .actions[open], .dragging, ${menu}`) !== null;
}

function follow(): void {
  if (isInUse()) timer = window.setTimeout(follow, FOLLOW_PAUSE_MS);
  else void load();
}

addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !scene) return;
  const tab = tabsOf()[Number(event.key) - 1];
  if (tab) change({ tab, opened: "", sort: "" });
  else if (event.key === "/") search.focus();
  else if (event.key === "?") help.showModal();
  else return;
  event.preventDefault();
});
addEventListener("resize", show);
addEventListener("popstate", () => {
  link = location.hash;
  void load();
});
prefersDark.addEventListener("change", show);
watchState(() => {
  link = undefined;
  const { opened, window: times, follow: seconds } = state();
  // The last minutes move on, and a link to what is open must not.
  if (scene?.start.grows && !isReport && opened && !times && !seconds) replace({ ...state(), window: scene.window });
  void load();
});
document.body.append(bar, banners, content, box("progress"), help, tooltip);
show();
if (!isReport) watchHealth({ show: showHealth, isLoading: () => finishedTurn !== turn, reload: () => void load() });
void load();
