// Gets the data that a state needs, and adds it up. Samples are filtered here; sums must be asked for anew.

import { type Part, askData } from "./ask";
import type { Data, Span } from "./data";
import { type Figures, figuresOf } from "./figures";
import { type Filter, filterOf, isNarrowing } from "./filter";
import type { State } from "./state";

export interface Scene {
  state: State;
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
let lastWhole: { side: number; data: Data } | undefined;

async function wholeOf({ side, window, follow }: State): Promise<Data> {
  const now = Date.now() * 1000;
  const span: Span | undefined = follow ? [now - follow * 1e6, now] : window;
  const known = lastWhole?.side === side ? lastWhole.data : undefined;
  const covers = (data: Data): boolean =>
    !data.sums && (!data.grows || (span !== undefined && data.span[0] <= span[0] && span[1] <= data.span[1]));
  if (known && covers(known)) return known;
  const data = await askData(known || follow ? { side, span } : { side });
  // Only the first answer tells a file from a daemon.
  if (!known) lastWhole = { side, data };
  return known || !span || covers(data) ? data : askData({ side, span });
}

export async function sceneOf(state: State): Promise<Scene> {
  const [{ side }, filter, whole] = [state, filterOf(state), await wholeOf(state)];
  const window = (state.follow ? undefined : state.window) ?? whole.span;
  const range = state.range ?? window;
  const part = { side, span: range, ...filter };
  const overview = whole.sums && isNarrowing(filter) ? await askData({ ...part, span: window }) : whole;
  const detail = overview.sums && state.range ? await askData(part) : overview;
  const key = JSON.stringify(part);
  if (last?.key !== key || last.detail !== detail) last = { key, detail, figures: figuresOf(detail, range, filter) };
  return { state, filter, whole, overview, window, detail, range, part, figures: last.figures };
}
