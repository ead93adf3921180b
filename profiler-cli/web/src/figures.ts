// The numbers of the tables. They equal those of `top` and `handlers`.

import {
  CATEGORIES,
  type Count,
  type Data,
  type Func,
  type FunctionRow,
  type Span,
  type Split,
  TIERS,
  isEngine,
  tierOf,
} from "./data";
import type { Filter } from "./filter";
import { type Counts, Selection, countRows, larger, rowsOf } from "./selection";

export interface Row {
  name: string;
  count: Count;
  function?: Func;
}

export interface Figures {
  all: Count;
  lost: number;
  functions: FunctionRow[];
  category: Row[];
  handler: Row[];
  /** Sums have none. */
  selection?: Selection;
}

export const overlap = (one: Span, other: Span): boolean => one[0] < other[1] && other[0] < one[1];

const named = (counts: Counts, names: string[]): Row[] =>
  counts.ranked().map(([index, count]) => ({ name: names[index], count }));

const ofFunctions = (counts: Counts, functions: Func[]): Row[] =>
  counts.ranked().map(([index, count]) => ({ name: functions[index].name, function: functions[index], count }));

function functionRows(selection: Selection): FunctionRow[] {
  const { data, rows } = selection;
  const { functions, tree, samples } = data;
  // Each function has a place for each tier, and before those one for none.
  const width = TIERS.length + 1;
  const own = countRows(data, rows, functions.length * width, (row) => {
    const owner = tree.owner[samples.node[row]];
    return tree.function[owner] * width + tierOf(tree.style[owner]) + 1;
  });
  const totals = selection.countOnce(functions.length, (node) => tree.function[node]);
  const sum = (numbers: Float64Array, index: number): number =>
    numbers.subarray(index * width, (index + 1) * width).reduce((all, more) => all + more);
  const all = totals.ranked().map(([index, total]) => ({
    function: functions[index],
    own: { samples: sum(own.samples, index), cpu: sum(own.cpu, index) },
    total,
    tiers: TIERS.map((_, tier) => own.samples[index * width + tier + 1]),
  }));
  return all
    .filter((row) => row.own.samples > 0 || row.function.isScript)
    .toSorted((one, other) => larger(one.own, other.own));
}

/** Sums are already of the range and the filter. */
export function figuresOf(data: Data, span: Span, filter: Filter): Figures {
  if (data.sums) {
    const { all, lost, rows, steps } = data.sums;
    const add = (split: Split): Row[] => {
      const counts = new Map<string, Count>();
      for (const [name, samples, cpu] of steps.flatMap((step) => step[split])) {
        const known = counts.get(name) ?? { samples: 0, cpu: 0 };
        counts.set(name, { samples: known.samples + samples, cpu: known.cpu + cpu });
      }
      return Array.from(counts, ([name, count]) => ({ name, count })).toSorted((one, other) =>
        larger(one.count, other.count),
      );
    };
    return { all, lost, functions: rows, category: add("category"), handler: add("handler") };
  }
  const selection = new Selection(data, rowsOf(data, span, filter));
  const add = (column: Uint32Array, names: string[]): Row[] =>
    named(
      countRows(data, selection.rows, names.length, (row) => column[row]),
      names,
    );
  return {
    all: selection.through.at(0),
    lost: data.losses.reduce((lost, loss) => lost + (overlap(loss.span, span) ? loss.samples : 0), 0),
    functions: functionRows(selection),
    category: add(data.samples.category, CATEGORIES),
    handler: add(data.samples.handler, data.handlers),
    selection,
  };
}

export type Details = Record<"callers" | "callees" | "lines" | "handlers", Row[]>;

/** Callers and callees pass over the engine's frames. Lines and handlers are of its own samples. */
export function detailsOf(selection: Selection, wanted: Func): Details {
  const { functions, tree, samples, lines, handlers } = selection.data;
  const index = functions.indexOf(wanted);
  const callerOf = (node: number): number => {
    const caller = tree.owner[tree.caller[node]];
    return caller > 0 && !isEngine(tree.style[node]) ? tree.function[caller] : -1;
  };
  const neighbours = (indexOf: (node: number) => number): Row[] =>
    ofFunctions(selection.countOnce(functions.length, indexOf), functions);
  const own = (column: Uint32Array, names: string[]): Row[] =>
    named(
      countRows(selection.data, selection.rows, names.length, (row) =>
        selection.ownerOf(row) === index ? column[row] : -1,
      ),
      names,
    );
  return {
    callers: neighbours((node) => (tree.function[node] === index ? callerOf(node) : -1)),
    callees: neighbours((node) => (callerOf(node) === index ? tree.function[node] : -1)),
    lines: own(samples.line, ["", ...lines.map(([url, line]) => `${url}:${line}`)]).filter((row) => row.name),
    handlers: own(samples.handler, handlers),
  };
}

export function functionsBehind(selection: Selection, handler: string): Row[] {
  const { functions, samples, handlers } = selection.data;
  const index = handlers.indexOf(handler);
  const ownerOf = (row: number): number => (samples.handler[row] === index ? selection.ownerOf(row) : -1);
  return ofFunctions(countRows(selection.data, selection.rows, functions.length, ownerOf), functions);
}
