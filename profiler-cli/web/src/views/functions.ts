// The table of functions, and what one of them did.

import { isReport } from "../ask";
import { tierColour } from "../colours";
import { type FunctionRow, TIERS } from "../data";
import { advice, box, element, fact, span, swatch } from "../dom";
import { type Figures, type Row, detailsOf } from "../figures";
import { cpuTime, percent, share, samplesText } from "../format";
import type { Scene } from "../scene";
import { change } from "../state";
import { type Column, breakdown, countColumns, functionCell, matcher, openFunction, openRow, table } from "./table";

export const NEEDS_STACKS =
  "This range has too many samples, or its stacks have expired. " +
  (isReport
    ? "Export a shorter one, or use renderprof view."
    : "Select a shorter or a later one on the timeline, or filter.");

/** `all` may include samples whose tier was not read. */
export function tierSplit(
  tiers: number[],
  all: number = tiers.reduce((sum, samples) => sum + samples, 0),
): [name: string, ratio: number][] {
  const split = tiers.map((samples, tier): [string, number] => [TIERS[tier], samples / all]);
  return split.filter(([, ratio]) => ratio > 0).toSorted((one, other) => other[1] - one[1]);
}

function tierCell({ tiers }: FunctionRow): HTMLElement {
  const [main] = tierSplit(tiers);
  return main ? span("entry", swatch(tierColour(main[0])), main[0]) : span("");
}

function searchedRows({ figures, state }: Scene): FunctionRow[] {
  const matches = matcher(state.search);
  return figures.functions.filter((row) => matches(row.function.name, row.function.place));
}

function list(name: string, scene: Scene, columns: Column<FunctionRow>[], more: object): HTMLElement {
  const rows = searchedRows(scene);
  if (rows.length === 0) return advice("No function matches", "Search for a part of a name or a URL.");
  const named: Column<FunctionRow> = {
    title: "Function",
    cell: (row) => functionCell(row.function),
    compare: (one, other) => one.function.name.localeCompare(other.function.name),
  };
  return table({
    name,
    rows,
    columns: [named, ...columns],
    keyOf: (row) => row.function.key,
    choose: (row) => openFunction(row.function),
    ...more,
  });
}

/** Beside the flame graph. */
export function topFunctions(scene: Scene): HTMLElement {
  const [self, time] = countColumns<FunctionRow>("Self", (row) => row.own, scene.figures.all);
  return list("Top functions", scene, [self, time], { firstRows: 50 });
}

export function functionDetails(
  { function: func, own, total, tiers }: FunctionRow,
  { all, selection }: Figures,
  hasLinks = true,
): HTMLElement[] {
  const facts = [["Self", own] as const, ["Total", total] as const].map(([name, count]) =>
    fact(name, share(count, all), `${cpuTime(count)} · ${samplesText(count.samples)}`),
  );
  const split = tierSplit(tiers, own.samples).map(([name, ratio]) =>
    span("entry", swatch(tierColour(name)), `${name} `, span("faint", percent(ratio))),
  );
  const head = [
    element("h2", {}, func.name),
    element("p", { className: "faint" }, func.place),
    box("row facts", ...facts),
    box("legend tiers", ...split),
  ];
  if (!selection) return [...head, advice("Callers and lines need stacks", NEEDS_STACKS)];
  const { callers, callees, lines, handlers } = detailsOf(selection, func);
  const openHandler = ({ name }: Row): void =>
    change({ tab: "handlers", handler: name, search: "", opened: "", allHandlers: name.startsWith("[") });
  const none = (text: string): HTMLElement => element("p", { className: "faint none" }, text);
  return [
    ...head,
    handlers.length > 0
      ? breakdown("Handlers it ran", handlers, own, hasLinks && openHandler)
      : none("It has no samples of its own."),
    callers.length > 0 ? breakdown("Callers", callers, total, hasLinks && openRow) : none("No script called it."),
    callees.length > 0
      ? breakdown("Callees", callees, total, hasLinks && openRow)
      : none("It called no other function."),
    lines.length > 0
      ? breakdown("Hot lines", lines, own)
      : none(func.isScript ? "No running lines are known. They come with record --jitdump, for optimized code." : ""),
  ];
}

export function functionsTab(scene: Scene): [HTMLElement, HTMLElement] {
  const { figures, state } = scene;
  const chosen = state.function
    ? figures.functions.find((row) => row.function.key === state.function)
    : searchedRows(scene)[0];
  const [total, , totalSamples] = countColumns<FunctionRow>("Total", (row) => row.total, figures.all);
  const [self, time, samples] = countColumns<FunctionRow>("Self", (row) => row.own, figures.all);
  const columns: Column<FunctionRow>[] = [
    self,
    time,
    { ...samples, needs: "medium" },
    total,
    { ...totalSamples, title: "Total samples", width: 7.5, needs: "medium" },
    { title: "Main tier", cell: tierCell, width: 7.5, needs: "medium" },
  ];
  return [
    list("Functions", scene, columns, { sort: [state.sort, "Self"], isChosen: (row: FunctionRow) => row === chosen }),
    chosen
      ? box("details", ...functionDetails(chosen, figures))
      : advice("That function is not in this selection", "Pick another, or widen the range or the filters."),
  ];
}
