// Whose CPU it is: the rankings by page, label, category and task.

import { isReport } from "../ask";
import { REST_COLOUR, ROW_COLOURS, categoryColour } from "../colours";
import { CATEGORIES, type FunctionRow, type Ranking } from "../data";
import { advice, box, element, menu, span, swatch } from "../dom";
import { onlyRow } from "../filter";
import { whole } from "../format";
import type { Scene } from "../scene";
import { change } from "../state";
import type { Layers } from "./plots";
import { countColumns, matcher, table } from "./table";

const TITLES: Partial<Record<string, string>> = {
  page: "Page",
  category: "Category",
  task: "Task",
  "label:process_type": "Process type",
  "label:host": "Host",
};

const titleOf = (by: string): string => TITLES[by] ?? `Label ${by.slice("label:".length)}`;

export const CATEGORY_LAYERS: Layers = { by: "category", names: CATEGORIES, colours: CATEGORIES.map(categoryColour) };

/** The window's largest rows have a colour each. */
export function layersOf({ split, plottedRanking: ranking }: Scene): Layers {
  if (!ranking || split === "category") return CATEGORY_LAYERS;
  const names = ranking.rows.slice(0, ROW_COLOURS.length).map((row) => row.function.name);
  return { by: split, names, colours: [...ROW_COLOURS.slice(0, names.length), REST_COLOUR], ranking };
}

export function splitMenu({ whole: { threads, sums }, split }: Scene): HTMLElement {
  const labels = threads
    .flatMap((thread) => thread.labels.map(([key]) => `label:${key}`))
    .filter((by) => !by.includes(","));
  const all = new Set(["page", ...labels.filter((by) => !TITLES[by]).toSorted(), "category", ...labels, split]);
  const offered = [...all].filter((by) => !isReport || !sums || by in sums.rankings);
  const choices = offered.map((by): [string, string] => [
    by,
    `CPU by ${titleOf(by).replace(/^./, (first) => first.toLowerCase())}`,
  ]);
  return box(
    "grow",
    menu("Split", choices, split, (by) => change({ split: by })),
  );
}

function rankingTable(
  scene: Scene,
  by: string,
  { rows, all, isCut }: Ranking,
  colourOf?: (name: string) => string,
): HTMLElement {
  const [{ state, isFixed }, title, matches] = [scene, titleOf(by), matcher(scene.state.search)];
  const found = rows.filter((row) => matches(row.function.name));
  if (found.length === 0) return advice("No row matches", "Search for a part of a name.");
  const cell = ({ function: { name } }: FunctionRow): HTMLElement =>
    element(
      "span",
      { tip: [name, isFixed ? "" : "A click shows only this, on every screen."] },
      colourOf && swatch(colourOf(name)),
      span("name", name),
    );
  const list = table<FunctionRow>({
    name: colourOf ? "Overview" : "Tasks",
    rows: found,
    columns: [
      { title, cell, compare: (one, other) => one.function.name.localeCompare(other.function.name) },
      ...countColumns<FunctionRow>("Share", (row) => row.own, all),
    ],
    keyOf: (row) => row.function.name,
    choose: isFixed
      ? undefined
      : (row) => change({ ...onlyRow(by, row.function.name, state), tab: "flame", search: "", sort: "" }),
    sort: [state.sort, "Share"],
  });
  return box(
    "ranking",
    list,
    isCut && element("p", { className: "faint remark" }, `Only the ${whole(rows.length)} largest rows are listed.`),
  );
}

export function overviewTab(scene: Scene, ranking: Ranking): HTMLElement {
  const { names, colours } = layersOf(scene);
  return rankingTable(scene, scene.split, ranking, (name) => colours[names.indexOf(name)] ?? REST_COLOUR);
}

export const tasksTab = (scene: Scene, ranking: Ranking): HTMLElement => rankingTable(scene, "task", ranking);
