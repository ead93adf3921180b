// Wires the views to the state.

import { isReport } from "./ask";
import { advice, box, button, element, fill, messageOf } from "./dom";
import { type Scene, sceneOf } from "./scene";
import { change, state, watchState } from "./state";
import { bar, help, showBar } from "./views/bar";
import { hideTooltip, tooltip } from "./views/canvas";
import { filters, showFilters } from "./views/filters";
import { focusPanel, search, showTabs, tabs, tabsOf } from "./views/tabs";
import { showTimeline, timeline } from "./views/timeline";

const FOLLOW_PAUSE_MS = 1000;

const failure = element("div", { role: "alert", className: "failure" });
const content = element("main", {}, advice("Reading the profile…", "A long range can take some seconds."));
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let scene: Scene | undefined;
let [turn, timer] = [0, 0];

function show(): void {
  document.body.dataset.theme = state().theme || (prefersDark.matches ? "dark" : "light");
  if (!scene) return;
  const hadFocus = document.activeElement !== document.body;
  fill(content, filters, timeline, tabs);
  hideTooltip();
  for (const view of [showBar, showFilters, showTimeline, showTabs]) view(scene);
  // What was used may be gone, and the keyboard must not start over.
  if (hadFocus && document.activeElement === document.body) focusPanel();
}

async function load(): Promise<void> {
  const own = ++turn;
  clearTimeout(timer);
  // While it follows, new data is no news.
  const isRenewal = scene?.state === state() && Boolean(state().follow);
  document.body.ariaBusy = String(!isRenewal);
  try {
    const loaded = await sceneOf(state());
    if (own !== turn) return;
    if (isRenewal && isInUse()) return follow();
    scene = loaded;
    fill(failure);
    show();
  } catch (error) {
    if (own !== turn) return;
    const reset = button("Reset the view", () => location.assign("#"));
    fill(failure, advice("This view can't be shown", messageOf(error), button("Try again", load), reset));
    if (!scene) fill(content);
  }
  document.body.ariaBusy = "false";
  if (state().follow && scene?.whole.grows && !isReport) timer = window.setTimeout(follow, FOLLOW_PAUSE_MS);
}

/** Not while nobody looks, nor under a press, an open menu or a text that is being typed. */
function isInUse(): boolean {
  const menu = CSS.supports("selector(:open)") ? "select:open" : "select:focus";
  return (
    document.hidden ||
    document.querySelector(`:active, .actions[open], .dragging, .filters input:focus, ${menu}`) !== null
  );
}

function follow(): void {
  if (isInUse()) timer = window.setTimeout(follow, FOLLOW_PAUSE_MS);
  else void load();
}

addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !scene) return;
  const tab = tabsOf()[Number(event.key) - 1];
  if (tab) change({ tab: tab.name });
  else if (event.key === "/") search.focus();
  else if (event.key === "?") help.showModal();
  else return;
  event.preventDefault();
});
addEventListener("resize", show);
prefersDark.addEventListener("change", show);
watchState(load);
document.body.append(bar, failure, content, box("progress"), help, tooltip);
show();
void load();
