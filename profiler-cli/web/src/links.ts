// Turns a link into the nearest view that there is, and says where that differs.

import { isReport } from "./ask";
import { Flame, pathOf } from "./boxes";
import { type Data, type Span, overlap } from "./data";
import { NO_FILTER, fieldsOf, filterOf, isNarrowing, within } from "./filter";
import type { Start } from "./records";
import type { Scene } from "./scene";
import { type State, parse } from "./state";

const FIRST_WINDOW = 15 * 60e6;

export interface Link {
  state: State;
  complaints: string[];
}

/** What the link leaves open is as the command line has it. */
function withGiven(state: State, { given: { since, until, filter }, grows }: Start, whole?: Span): State {
  if (isReport || state.own || (since === null && until === null && !isNarrowing(filter))) return state;
  const end = until ?? whole?.[1] ?? Date.now() * 1000;
  const start = since ?? (grows ? end - FIRST_WINDOW : (whole?.[0] ?? 0));
  const hasWindow = (since ?? until) !== null && !state.follow && start < end;
  const ofLink = filterOf(state);
  const isFree = ([key]: [string, string]): boolean => ofLink.labels.every(([own]) => own !== key);
  const both = within(ofLink, { ...filter, labels: filter.labels.filter(isFree) });
  return { ...state, ...fieldsOf(both), window: state.window ?? (hasWindow ? [start, end] : undefined), own: true };
}

/** `allOf` gives all that a side holds, unless it grows. */
export async function readLink(
  fragment: string,
  start: Start,
  allOf: (side: number) => Promise<Data> | undefined,
): Promise<Link> {
  let [state, wrong] = parse(fragment.length > 1 ? fragment : (start.view ?? ""));
  const complaints = wrong.length > 0 ? [`these parts of it make no sense, and are left out: ${wrong.join(", ")}`] : [];
  const mend = (isWrong: unknown, changes: Partial<State>, complaint: string): void => {
    if (!isWrong) return;
    state = { ...state, ...changes };
    complaints.push(complaint);
  };
  mend(state.side >= start.titles.length, { side: 0 }, "there is no second file");
  mend(isReport && state.tab === "compare", { tab: "" }, "a report can't compare");
  const data = await allOf(state.side);
  const [whole, rankings] = [data?.span, isReport ? data?.sums?.rankings : undefined];
  mend(rankings && state.split && !rankings[state.split], { split: "" }, `this report has no sums by ${state.split}`);
  mend(state.follow !== undefined && (whole || !state.follow), { follow: undefined }, "there is nothing to follow");
  mend(state.follow && (state.range ?? state.window), { follow: undefined }, "a fixed time can't be followed");
  const isNarrowed = state.window ?? state.range ?? isNarrowing(filterOf(state));
  const all = { ...fieldsOf(NO_FILTER), window: undefined, range: undefined };
  mend(rankings && isNarrowed, all, "this report holds only sums, which can't be narrowed");
  const bounds: Span = whole ?? [0, Date.now() * 1000];
  for (const name of ["window", "range"] as const) {
    const times = state[name];
    mend(times && !overlap(times, bounds), { [name]: undefined }, `its ${name} lies outside the source's time`);
  }
  const { window, range } = state;
  // The window moves to where the range is.
  const isAstray = range && (window ? !overlap(range, window) : !whole && range[1] < bounds[1] - FIRST_WINDOW);
  if (isAstray) state = { ...state, window: range };
  return { state: withGiven(state, start, whole), complaints };
}

/** For what only the data can tell. */
export function mendByData({ state, tab, figures, openedIsGone }: Scene): Link {
  const { selection, functions, handler } = figures;
  if (openedIsGone) return { state: { ...state, opened: "" }, complaints: ["what it opens is not in this range"] };
  if (tab === "functions" && state.function && !functions.some((row) => row.function.key === state.function)) {
    return { state: { ...state, function: "" }, complaints: ["its function is not in this range"] };
  }
  if (tab === "handlers" && state.handler && !handler.some(({ name }) => name === state.handler)) {
    return { state: { ...state, handler: "" }, complaints: ["its handler is not in this range"] };
  }
  if (tab === "flame" && state.zoom) {
    const zoom = selection ? pathOf(Flame.of(selection, state.allFrames, state.inverted).find(state.zoom)) : "";
    if (zoom !== state.zoom) return { state: { ...state, zoom }, complaints: ["its box is not in this flame graph"] };
  }
  return { state, complaints: [] };
}
