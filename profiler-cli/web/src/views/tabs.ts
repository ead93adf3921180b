// The tabs, their tools, and the panes of the one that is open.

import { isReport } from "../ask";
import { coveredBy, shortfallsIn } from "../coverage";
import { advice, box, button, element, fill, span, toggle } from "../dom";
import { isNarrowing } from "../filter";
import { counted } from "../format";
import type { Scene } from "../scene";
import { TABS, type TabName, change } from "../state";
import { compareTab, compareTools } from "./compare";
import { eventsTab } from "./events";
import { clearFilters } from "./filters";
import { flameGraph, showFlame } from "./flame";
import { NEEDS_STACKS, functionsTab, topFunctions } from "./functions";
import { handlersTab } from "./handlers";
import { incidentsTab } from "./incidents";
import { overviewTab, tasksTab } from "./overview";
import { processesTab } from "./processes";

interface Contents {
  /** One or two. */
  panes: HTMLElement[];
  tools?: (HTMLElement | false)[];
  /** For a canvas, once it has its size. */
  draw?(): void;
}

interface Tab {
  title: string;
  needsSamples?: boolean;
  hasNoSearch?: boolean;
  contents(scene: Scene): Contents;
  badges?(scene: Scene): (HTMLElement | false)[];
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

const badge = (kind: string, count: number, text = counted(count, kind)): HTMLElement | false =>
  count > 0 && span(`badge ${kind}`, text);

const CONTENTS: Record<TabName, Tab> = {
  overview: {
    title: "Overview",
    needsSamples: true,
    contents: (scene) => ({ panes: scene.ranking ? [overviewTab(scene, scene.ranking)] : [] }),
  },
  incidents: {
    title: "Incidents",
    contents: incidentsTab,
    badges: ({ incidents }) =>
      ["stall", "death"].map((kind) => badge(kind, incidents.filter((it) => it.kind === kind).length)),
  },
  processes: {
    title: "Processes",
    contents: processesTab,
    badges({ processes }) {
      const count = processes.rows.filter(({ isLeftover }) => isLeftover).length;
      return [badge("leftover", count, `${count} left behind`)];
    },
  },
  tasks: {
    title: "Tasks",
    needsSamples: true,
    contents: (scene) => ({ panes: scene.ranking ? [tasksTab(scene, scene.ranking)] : [] }),
  },
  flame: { title: "Flame graph", needsSamples: true, contents: flameTab },
  functions: { title: "Functions", needsSamples: true, contents: (scene) => ({ panes: functionsTab(scene) }) },
  handlers: {
    title: "Handlers",
    needsSamples: true,
    contents: (scene) => ({ ...handlersTab(scene), tools: handlerTools(scene) }),
  },
  events: { title: "Events", hasNoSearch: true, contents: (scene) => ({ panes: [eventsTab(scene)] }) },
  compare: {
    title: "Compare",
    hasNoSearch: true,
    contents: (scene) => ({ panes: compareTab(scene), tools: compareTools(scene) }),
  },
};

export const tabsOf = (): TabName[] => TABS.filter((name) => !(isReport && name === "compare"));

export const search = element("input", {
  type: "search",
  ariaLabel: "Search",
  placeholder: "Search",
  oninput: () => change({ search: search.value }, "search"),
});
const [names, tools] = [element("div", { className: "names grow", role: "tablist" }), box("row")];
const panes = [box("pane"), box("pane")];
export const panel = element("div", { className: "panel", role: "tabpanel" }, ...panes);
export const tabRow = box("tabs row", names, box("row", tools, search));

export function focusPanel(): void {
  const stop = panel.querySelector<HTMLElement>('[tabindex="0"], button:enabled');
  (stop ?? names.querySelector<HTMLElement>('[aria-selected="true"]'))?.focus({ preventScroll: true });
}

function nothingSelected({ state, filter, start, detail, range }: Scene): HTMLElement {
  const actions = [
    state.range && button("Clear the range", () => change({ range: undefined })),
    isNarrowing(filter) && button("Clear filters", clearFilters),
  ];
  const gaps = detail.flaws.filter(({ kind }) => kind === "gap");
  if (gaps.length > 0 && coveredBy(gaps, range) >= range[1] - range[0] - 1) {
    return advice("This time was not recorded", `${gaps[0].explanation} Anything may have run.`, ...actions);
  }
  const missing = shortfallsIn(detail.flaws, range).filter(({ kind }) => kind !== "rounded");
  if (missing.length > 0) {
    const text = `That says nothing of what is missing: ${missing.map((it) => it.text).join("; ")}.`;
    return advice("No samples are held here", text, ...actions);
  }
  const idle = start.grows
    ? "No Chrome process used the CPU in this window. Pick a longer one, or follow and load a page."
    : "Nothing ran in this window. Zoom out.";
  return advice(
    "No samples here",
    actions.some(Boolean)
      ? "Nothing ran in this range, with these filters. A process that is blocked or idle leaves no samples."
      : idle,
    ...actions,
  );
}

export function showTabs(scene: Scene): void {
  const open = CONTENTS[scene.tab];
  const tab = (name: TabName): HTMLElement => {
    const { title, badges } = CONTENTS[name];
    const choose = (): void => change(name === scene.tab ? { tab: name } : { tab: name, opened: "", sort: "" });
    const properties = { key: title, role: "tab", ariaSelected: String(name === scene.tab), onclick: choose };
    return element("button", properties, title, ...(badges?.(scene) ?? []));
  };
  fill(names, ...tabsOf().map(tab));
  if (search.value !== scene.state.search) search.value = scene.state.search;
  search.hidden = open.hasNoSearch ?? false;
  const contents: Contents =
    open.needsSamples && scene.figures.all.samples === 0 ? { panes: [nothingSelected(scene)] } : open.contents(scene);
  fill(tools, ...(contents.tools ?? []));
  const isAnother = panel.dataset.tab !== scene.tab;
  panel.dataset.tab = scene.tab;
  panes.forEach((pane, at) => {
    pane.hidden = !contents.panes[at];
    fill(pane, contents.panes[at]);
    if (isAnother) pane.scrollTop = 0;
  });
  drawPanes = contents.draw;
}

let drawPanes: Contents["draw"];

/** Call it once all around the panes has its size. */
export const drawTabs = (): void => drawPanes?.();
