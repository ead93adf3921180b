// The two sides of a comparison, and what came of it.

import { type Part, askDiff } from "./ask";
import { messageOf } from "./dom";
import { filterOf } from "./filter";
import type { ChangedRow, Comparison, Filter, Start } from "./records";
import type { State } from "./state";

/** The ratio up to which two ranges count as equally long. */
const LIKE_LENGTHS = 1.01;

export interface Pairing {
  filter: Filter;
  asRates: boolean;
  parts: [before: Part, after: Part];
  /** A text says why there is none. */
  comparison: Comparison | string;
  opened?: ChangedRow;
}

export const keyOfRow = ({ keys }: ChangedRow): string => keys.join(".");

export function wantsRates({ amounts, before, after }: State): boolean {
  if (amounts) return amounts === "rates";
  // A part of one file is hardly as long as all of another.
  if (!before || !after) return before !== after;
  const [shorter, longer] = [before, after].map(([start, end]) => end - start).toSorted((one, other) => one - other);
  return longer > LIKE_LENGTHS * shorter;
}

/** There is none until both sides are chosen. */
export async function pairingOf(state: State, { titles }: Start): Promise<Pairing | undefined> {
  const areFiles = titles.length > 1;
  if (!areFiles && !(state.before && state.after)) return undefined;
  // Two recordings share no process.
  const filter = areFiles ? { ...filterOf(state), pids: [], tid: undefined } : filterOf(state);
  const parts: Pairing["parts"] = [
    { ...filter, side: 0, span: state.before },
    { ...filter, side: titles.length - 1, span: state.after },
  ];
  const asRates = wantsRates(state);
  const comparison = await askDiff(...parts, state.by, asRates).catch(messageOf);
  if (typeof comparison === "string") return { filter, asRates, parts, comparison };
  parts.forEach((part, side) => (part.pages = comparison.pages[side]));
  const rows = comparison.refusal ? [] : [...comparison.regressions, ...comparison.improvements];
  return { filter, asRates, parts, comparison, opened: rows.find((row) => keyOfRow(row) === state.opened) };
}
