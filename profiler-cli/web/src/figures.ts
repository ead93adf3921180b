// The numbers of the tables. They equal those of `top` and `handlers`.

import {
  CATEGORIES,
  type Count,
  type Data,
  type Exact,
  type Func,
  type FunctionRow,
  type Ranking,
  type Span,
  TIERS,
} from "./data";
import { TIER_PLACES, callers, owners, ownersAndTiers } from "./derived";
import { rowOf } from "./filter";
import type { Filter } from "./records";
import { type Counts, Selection, countCases, larger, samplesOf } from "./selection";

export interface Row {
  name: string;
  count: Count;
  function?: Func;
}

export interface Figures {
  all: Count;
  functions: FunctionRow[];
  category: Row[];
  handler: Row[];
  /** Sums have none. */
  selection?: Selection;
  /** Where the functions of sums are from. */
  ranking?: Ranking;
}

const named = (counts: Counts, names: string[]): Row[] =>
  counts.ranked().map(([index, count]) => ({ name: names[index], count }));

const ofFunctions = (counts: Counts, functions: Func[]): Row[] =>
  counts.ranked().map(([index, count]) => ({ name: functions[index].name, function: functions[index], count }));

function functionRows(selection: Selection): FunctionRow[] {
  const [{ functions, tree }, width] = [selection.data, TIER_PLACES];
  const own = selection.count(ownersAndTiers(selection.data), functions.length * width);
  const totals = selection.countOnce(tree.function, functions.length);
  const rows: FunctionRow[] = [];
  functions.forEach((func, index) => {
    const count = { samples: 0, cpu: 0 };
    for (let place = index * width; place < (index + 1) * width; place++) {
      count.samples += own.samples[place];
      count.cpu += own.cpu[place];
    }
    if (count.samples === 0 && !(func.isScript && totals.samples[index] > 0)) return;
    const tiers = TIERS.map((_, tier) => own.samples[index * width + tier + 1]);
    rows.push({ function: func, own: count, total: func.isCatchAll ? count : totals.at(index), tiers });
  });
  return rows.toSorted((one, other) => larger(one.own, other.own) || larger(one.total, other.total));
}

/** Adds up those with the same name, and puts the largest first. */
function merged(rows: Row[]): Row[] {
  const counts = new Map<string, Count>();
  for (const { name, count } of rows) {
    const known = counts.get(name) ?? { samples: 0, cpu: 0 };
    counts.set(name, { samples: known.samples + count.samples, cpu: known.cpu + count.cpu });
  }
  return Array.from(counts, ([name, count]) => ({ name, count })).toSorted((one, other) =>
    larger(one.count, other.count),
  );
}

/** The column that has each case's row of `top --by`, and the names of its values. */
export function columnOf({ cases, threads, tasks, handlers }: Exact, by: string): [Uint32Array, string[]] {
  if (by === "category") return [cases.category, CATEGORIES];
  if (by === "handler") return [cases.handler, handlers];
  return by === "task" ? [cases.task, tasks] : [cases.thread, threads.map((thread) => rowOf(thread, by))];
}

/** `samples` are those of each case. */
export function rankingOf(data: Exact, samples: Float64Array, by: string): Ranking {
  const [column, names] = columnOf(data, by);
  const rows = merged(named(countCases(data, samples, column, names.length), names));
  const [all] = merged(rows.map(({ count }) => ({ name: "", count })));
  return {
    all: all?.count ?? { samples: 0, cpu: 0 },
    rows: rows.map(({ name, count }) => ({
      function: { key: name, name, place: "" },
      own: count,
      total: count,
      tiers: [],
    })),
  };
}

/** Sums are already of the range and the filter. Their functions have to be asked for. */
export function figuresOf(data: Data, span: Span, filter: Filter): Figures {
  if (data.sums) {
    const { all, steps } = data.sums;
    const add = (by: "category" | "handler"): Row[] =>
      merged(
        steps.flatMap((step) =>
          step[by].map(([name, samples, cpu]) => ({ name: name ?? "", count: { samples, cpu } })),
        ),
      );
    return { all, functions: [], category: add("category"), handler: add("handler") };
  }
  const selection = new Selection(data, samplesOf(data, span, filter));
  const add = (column: Uint32Array, names: string[]): Row[] => named(selection.count(column, names.length), names);
  return {
    all: selection.through.at(0),
    functions: functionRows(selection),
    category: add(data.cases.category, CATEGORIES),
    handler: add(data.cases.handler, data.handlers),
    selection,
  };
}

export type Details = Record<"callers" | "callees" | "lines" | "handlers", Row[]>;

/** Callers and callees pass over the engine's frames. Lines and handlers are of its own samples. */
export function detailsOf(selection: Selection, wanted: Func): Details {
  const { data } = selection;
  const [{ functions, tree, cases, lines, handlers }, index] = [data, data.functions.indexOf(wanted)];
  const neighbours = (by: Uint32Array, from: Uint32Array): Row[] =>
    ofFunctions(selection.countOnce(by, functions.length, [from, index]), functions);
  const own = (column: Uint32Array, names: string[]): Row[] =>
    named(selection.count(column, names.length, [owners(data), index]), names);
  return {
    callers: neighbours(callers(data), tree.function),
    callees: neighbours(tree.function, callers(data)),
    lines: own(cases.line, ["", ...lines.map(([url, line]) => `${url}:${line}`)]).filter((row) => row.name),
    handlers: own(cases.handler, handlers),
  };
}

export function functionsBehind(selection: Selection, handler: string): Row[] {
  const { functions, cases, handlers } = selection.data;
  return ofFunctions(
    selection.count(owners(selection.data), functions.length, [cases.handler, handlers.indexOf(handler)]),
    functions,
  );
}
