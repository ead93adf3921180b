// All that the page shows follows from this, and it lives in the URL's fragment.

import { CATEGORIES, type Span } from "./data";

export const TABS = [
  "overview",
  "incidents",
  "processes",
  "tasks",
  "flame",
  "functions",
  "handlers",
  "events",
  "compare",
] as const;
export type TabName = (typeof TABS)[number];
export const GROUPINGS = ["function", "category", "handler", "page", "task", "tier"];

export interface State {
  /** Empty for the one that suits the source. */
  tab: TabName | "";
  /** Which of two files. */
  side: number;
  /** What the timeline spans. */
  window?: Span;
  /** What is selected on it. */
  range?: Span;
  /** The window is the last so many seconds, and moves. */
  follow?: number;
  heat: boolean;
  /** Any of these pages and processes, and all of these labels. */
  page: string[];
  pid: number[];
  tid?: number;
  labels: string[];
  category: string;
  task: string;
  /** What the overview is by, as `top --by` spells it. Empty for what suits the data. */
  split: string;
  search: string;
  inverted: boolean;
  allFrames: boolean;
  /** The keys of the flame graph's boxes, from its root. */
  zoom: string;
  function: string;
  handler: string;
  allHandlers: boolean;
  /** The key of the incident, the process or the compared row whose details are open. */
  opened: string;
  /** A column's title, after a minus if its order is reversed. */
  sort: string;
  before?: Span;
  after?: Span;
  by: string;
  /** Empty for rates if the ranges differ in length, and else sums. */
  amounts: string;
  theme: string;
  /** What the command line has selected is already part of it, or was cleared. */
  own: boolean;
}

/** How a field is spelled in the fragment. */
interface Spelling<Value> {
  usual: Value;
  /** `null` if the texts make no sense. */
  read(texts: string[]): Value | null;
  write(value: Value): string[];
}

const text = <Text extends string>(isValid: (text: string) => boolean = () => true, usual = ""): Spelling<Text> => ({
  usual: usual as Text,
  read: ([first]) => (first === usual || isValid(first) ? (first as Text) : null),
  write: (value) => (value === usual ? [] : [value]),
});
const oneOf = <Text extends string>(choices: readonly string[], usual?: string): Spelling<Text> =>
  text((choice) => choices.includes(choice), usual);
const isNumber = (digits: string): boolean => /^\d{1,9}$/.test(digits);
const number = <Usual extends number | undefined>(usual: Usual): Spelling<number | Usual> => ({
  usual,
  read: ([first]) => (isNumber(first) ? Number(first) : null),
  write: (value) => (value === usual ? [] : [String(value)]),
});
const list = <Item>(isValid: (text: string) => boolean, item: (text: string) => Item): Spelling<Item[]> => ({
  usual: [],
  read: (texts) => (texts.every(isValid) ? texts.map(item) : null),
  write: (items) => items.map(String),
});
const flag: Spelling<boolean> = { usual: false, read: () => true, write: (isSet) => (isSet ? ["true"] : []) };
const span: Spelling<Span | undefined> = {
  usual: undefined,
  read([first]) {
    const [start, end] = first.split("..").map(Number);
    return Number.isSafeInteger(start) && Number.isSafeInteger(end) && start < end ? [start, end] : null;
  },
  write: (times) => (times ? [times.join("..")] : []),
};

const SPELLINGS: { [Name in keyof Required<State>]: Spelling<State[Name]> } = {
  tab: oneOf(TABS),
  side: number(0),
  window: span,
  range: span,
  follow: number(undefined),
  heat: flag,
  page: list(Boolean, String),
  pid: list(isNumber, Number),
  tid: number(undefined),
  labels: list((label) => label.indexOf("=") > 0, String),
  category: oneOf(CATEGORIES),
  task: text(),
  split: text((by) => /^(page|category|label:[^,]+)$/.test(by)),
  search: text(),
  inverted: flag,
  allFrames: flag,
  zoom: text(),
  function: text(),
  handler: text(),
  allHandlers: flag,
  opened: text(),
  sort: text(),
  before: span,
  after: span,
  by: oneOf(GROUPINGS, "function"),
  amounts: oneOf(["sums", "rates"]),
  theme: oneOf(["light", "dark"]),
  own: flag,
};
const FIELDS = Object.entries(SPELLINGS) as [keyof State, Spelling<unknown>][];

/** Also returns the names of the fields that make no sense, and are left out. */
export function parse(fragment: string): [State, string[]] {
  const given = new URLSearchParams(fragment.slice(1));
  const wrong = new Set([...given.keys()].filter((name) => !Object.hasOwn(SPELLINGS, name)));
  const fields = FIELDS.map(([name, { usual, read }]) => {
    const value = given.has(name) ? read(given.getAll(name)) : usual;
    if (value === null) wrong.add(name);
    return [name, value ?? usual];
  });
  return [Object.fromEntries(fields), [...wrong]];
}

export const spell = (state: State): string =>
  `#${new URLSearchParams(FIELDS.flatMap(([name, { write }]) => write(state[name]).map((value) => [name, value])))}`;

let [current] = parse("");
let lastGesture: string | undefined;
let listener = (): void => {};

export const state = (): State => current;

/** Changes of one `gesture` in a row, such as the letters of a search, are one step for the Back button. */
export function change(changes: Partial<State>, gesture?: string): void {
  const old = spell(current);
  current = { ...current, ...changes };
  if (spell(current) !== old) {
    history[gesture && gesture === lastGesture ? "replaceState" : "pushState"](null, "", spell(current));
    lastGesture = gesture;
  }
  listener();
}

/** It is no step, and nobody is told. */
export function replace(mended: State): void {
  [current, lastGesture] = [mended, undefined];
  if (spell(current) !== (location.hash || "#")) history.replaceState(null, "", spell(current));
}

export function watchState(onChange: () => void): void {
  listener = onChange;
}
