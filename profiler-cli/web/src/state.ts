// All that the page shows follows from this, and it lives in the URL's fragment.

import type { Span } from "./data";

export interface State {
  tab: string;
  /** Which of two files. */
  side: number;
  /** What the timeline spans. */
  window?: Span;
  /** What is selected on it. */
  range?: Span;
  /** The window is the last so many seconds, and moves. */
  follow?: number;
  heat: boolean;
  page: string;
  pid?: number;
  tid?: number;
  labels: string[];
  search: string;
  inverted: boolean;
  allFrames: boolean;
  /** The keys of the flame graph's boxes, from its root. */
  zoom: string;
  function: string;
  handler: string;
  allHandlers: boolean;
  /** A column's title, after a minus if its order is reversed. */
  sort: string;
  before?: Span;
  after?: Span;
  by: string;
  theme: string;
}

function parse(fragment: string): State {
  const fields = new URLSearchParams(fragment.slice(1));
  const text = (name: keyof State, usual = ""): string => fields.get(name) ?? usual;
  const number = (name: keyof State): number | undefined =>
    /^\d{1,9}$/.test(text(name)) ? Number(text(name)) : undefined;
  const span = (name: keyof State): Span | undefined => {
    const [start, end] = text(name).split("..").map(Number);
    return Number.isSafeInteger(start) && Number.isSafeInteger(end) && start < end ? [start, end] : undefined;
  };
  return {
    tab: text("tab"),
    side: number("side") ?? 0,
    window: span("window"),
    range: span("range"),
    follow: number("follow"),
    heat: fields.has("heat"),
    page: text("page"),
    pid: number("pid"),
    tid: number("tid"),
    labels: fields.getAll("labels"),
    search: text("search"),
    inverted: fields.has("inverted"),
    allFrames: fields.has("allFrames"),
    zoom: text("zoom"),
    function: text("function"),
    handler: text("handler"),
    allHandlers: fields.has("allHandlers"),
    sort: text("sort", "Self"),
    before: span("before"),
    after: span("after"),
    by: text("by", "function"),
    theme: text("theme"),
  };
}

function spell(state: State): string {
  const [fields, usual] = [new URLSearchParams(), parse("")];
  for (const name of Object.keys(usual) as (keyof State)[]) {
    const value = state[name];
    if (name === "labels") state.labels.forEach((label) => fields.append(name, label));
    else if (value !== usual[name]) fields.set(name, Array.isArray(value) ? value.join("..") : String(value));
  }
  return `#${fields}`;
}

let current = parse(location.hash);
let listener = (): void => {};

export const state = (): State => current;

/** A passing change, such as a letter that is typed, is no step for the Back button. */
export function change(changes: Partial<State>, isPassing = false): void {
  const old = spell(current);
  current = { ...current, ...changes };
  if (spell(current) !== old) history[isPassing ? "replaceState" : "pushState"](null, "", spell(current));
  listener();
}

export function watchState(onChange: () => void): void {
  listener = onChange;
  addEventListener("popstate", () => {
    current = parse(location.hash);
    onChange();
  });
}
