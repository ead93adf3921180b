// All below the timeline: the tabs, their tools, and the panes of the one that is open.

import { isReport } from "../ask";
import { advice, box, button, element, fill, toggle } from "../dom";
import { isNarrowing } from "../filter";
import type { Scene } from "../scene";
import { change } from "../state";
import { compareTab } from "./compare";
import { eventsOf, eventsTab } from "./events";
import { clearFilters } from "./filters";
import { flameGraph, showFlame } from "./flame";
import { NEEDS_STACKS, functionsTab, topFunctions } from "./functions";
import { handlersTab } from "./handlers";

interface Contents {
  /** One or two. */
  panes: HTMLElement[];
  tools?: (HTMLElement | false)[];
  /** For a canvas, once it has its size. */
  draw?(): void;
}

interface Tab {
  name: string;
  title: string;
  needsSamples: boolean;
  contents(scene: Scene): Contents;
}

function flameTab(scene: Scene): Contents {
  const {
    state,
    figures: { selection },
  } = scene;
  if (!selection) return { panes: [advice("A flame graph needs stacks", NEEDS_STACKS), topFunctions(scene)] };
  return {
    panes: [flameGraph, topFunctions(scene)],
    tools: [
      state.zoom !== "" && button("Reset zoom", () => change({ zoom: "" })),
      toggle(
        [
          ["JS only", false],
          ["All frames", true],
        ],
        state.allFrames,
        (allFrames) => change({ allFrames, zoom: "" }),
      ),
      button("Invert", () => change({ inverted: !state.inverted, zoom: "" }), { ariaPressed: String(state.inverted) }),
    ],
    draw: () => showFlame(scene, selection),
  };
}

const handlerTools = ({ state }: Scene): HTMLElement[] => [
  toggle(
    [
      ["Interpreter", false],
      ["All samples", true],
    ],
    state.allHandlers,
    (allHandlers) => change({ allHandlers }),
  ),
];

const TABS: Tab[] = [
  { name: "flame", title: "Flame graph", needsSamples: true, contents: flameTab },
  { name: "functions", title: "Functions", needsSamples: true, contents: (scene) => ({ panes: functionsTab(scene) }) },
  {
    name: "handlers",
    title: "Handlers",
    needsSamples: true,
    contents: (scene) => ({ ...handlersTab(scene), tools: handlerTools(scene) }),
  },
  { name: "events", title: "Events", needsSamples: false, contents: (scene) => ({ panes: [eventsTab(scene)] }) },
  { name: "compare", title: "Compare", needsSamples: false, contents: (scene) => ({ panes: [compareTab(scene)] }) },
];

export const tabsOf = (): Tab[] => TABS.filter(({ name }) => !(isReport && name === "compare"));

export const search = element("input", {
  type: "search",
  ariaLabel: "Search",
  placeholder: "Search",
  oninput: () => change({ search: search.value }, true),
});
const [names, tools] = [element("div", { className: "names grow", role: "tablist" }), box("row")];
const panes = [box("pane"), box("pane")];
const panel = element("div", { className: "panel", role: "tabpanel" }, ...panes);
export const tabs = box("tabs", box("row", names, tools, search), panel);

export function focusPanel(): void {
  const stop = panel.querySelector<HTMLElement>('[tabindex="0"], button:enabled');
  (stop ?? names.querySelector<HTMLElement>('[aria-selected="true"]'))?.focus({ preventScroll: true });
}

function nothingSelected({ state, filter, whole }: Scene): HTMLElement {
  const actions = [
    state.range && button("Clear the range", () => change({ range: undefined })),
    isNarrowing(filter) && button("Clear filters", clearFilters),
  ];
  const idle = whole.grows
    ? "No Chrome process used the CPU in this window. Pick a longer one, or follow and load a page."
    : "Nothing ran in what was selected. Zoom out, or select more on the command line.";
  return advice(
    "No samples here",
    actions.some(Boolean)
      ? "Nothing ran in this range, with these filters. A process that is blocked or idle leaves no samples."
      : idle,
    ...actions,
  );
}

export function showTabs(scene: Scene): void {
  const wanted = scene.state.tab || (scene.whole.sides.length > 1 ? "compare" : "flame");
  const open = tabsOf().find(({ name }) => name === wanted) ?? TABS[0];
  const stalls = eventsOf(scene).filter(({ kind }) => kind === "stall").length;
  const tab = ({ name, title }: Tab): HTMLElement => {
    const made = button(title, () => change({ tab: name }), { role: "tab", ariaSelected: String(name === open.name) });
    if (name === "events" && stalls > 0)
      made.append(element("span", { className: "badge stall" }, stalls === 1 ? "1 stall" : `${stalls} stalls`));
    return made;
  };
  fill(names, ...tabsOf().map(tab));
  if (search.value !== scene.state.search) search.value = scene.state.search;
  search.hidden = !open.needsSamples;
  const contents: Contents =
    open.needsSamples && scene.figures.all.samples === 0 ? { panes: [nothingSelected(scene)] } : open.contents(scene);
  fill(tools, ...(contents.tools ?? []));
  const isAnother = panel.dataset.tab !== open.name;
  panel.dataset.tab = open.name;
  panes.forEach((pane, at) => {
    pane.hidden = !contents.panes[at];
    fill(pane, contents.panes[at]);
    if (isAnother) pane.scrollTop = 0;
  });
  contents.draw?.();
}
