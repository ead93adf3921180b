// Gets the data that a state needs, and adds it up. Samples are filtered here; sums must be asked for anew.

import { type Part, askData, isReport } from "./ask";
import type { Data, Span } from "./data";
import { type Figures, figuresOf } from "./figures";
import { type Filter, filterOf, isNarrowing } from "./filter";
import type { State } from "./state";

export interface Scene {
  state: State;
  /** A report of sums can't be narrowed. */
  isFixed: boolean;
  filter: Filter;
  /** Of the window, unfiltered. */
  whole: Data;
  /** For the timeline. */
  overview: Data;
  window: Span;
  /** For all below it. */
  detail: Data;
  range: Span;
  /** Asks for the same samples as `figures` has. */
  part: Part;
  figures: Figures;
}

let last: { key: string; detail: Data; figures: Figures } | undefined;
const firstAnswers: Data[] = [];
const NOT_NARROWED = { window: undefined, range: undefined, page: "", pid: undefined, tid: undefined, labels: [] };

async function wholeOf({ side, window, follow }: State): Promise<Data> {
  // Only the first answer tells a file from a daemon.
  const first = (firstAnswers[side] ??= await askData({ side }));
  const now = Date.now() * 1000;
  const span: Span | undefined = follow && first.grows ? [now - follow * 1e6, now] : window;
  const covers = (times: Span): boolean => !first.grows || (first.span[0] <= times[0] && times[1] <= first.span[1]);
  return !span || isReport || (!first.sums && covers(span)) ? first : askData({ side, span });
}

export async function sceneOf(wanted: State): Promise<Scene> {
  const whole = await wholeOf(wanted);
  const isFixed = isReport && whole.sums !== undefined;
  const state = isFixed ? { ...wanted, ...NOT_NARROWED } : wanted;
  const [{ side }, filter] = [state, filterOf(state)];
  const window = (state.follow && whole.grows ? undefined : state.window) ?? whole.span;
  const range = state.range ?? window;
  const part = { side, span: range, ...filter };
  const overview = whole.sums && isNarrowing(filter) ? await askData({ ...part, span: window }) : whole;
  const detail = overview.sums && state.range ? await askData(part) : overview;
  const key = JSON.stringify(part);
  if (last?.key !== key || last.detail !== detail) last = { key, detail, figures: figuresOf(detail, range, filter) };
  return { state, isFixed, filter, whole, overview, window, detail, range, part, figures: last.figures };
}
