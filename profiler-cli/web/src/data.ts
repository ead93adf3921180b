// What the Rust side sends: a line of JSON, and then columns of varints. Times are Unix microseconds.

import type { Flaw, ProcessList, Pulse, Stall, Start } from "./records";

/** The end is not included. */
export type Span = [start: number, end: number];

export interface Count {
  samples: number;
  /** In nanoseconds. Zero if the source does not say. */
  cpu: number;
}

/** In the order of their numbers. */
export const CATEGORIES = [
  "javascript",
  "wasm",
  "regexp",
  "gc",
  "compile",
  "runtime",
  "dom",
  "style",
  "layout",
  "paint",
  "other",
  "unknown",
  "print",
  "network",
  "gpu",
  "ipc",
  "startup",
];
export const TIERS = ["interpreted", "sparkplug", "liftoff", "maglev", "turbofan"];

export interface Func {
  key: string;
  name: string;
  place: string;
  isScript?: boolean;
  isNameless?: boolean;
  /** It stands for all code with no name, which nearly every stack has. */
  isCatchAll?: boolean;
}

export interface Thread {
  pid: number;
  process: string;
  tid: number;
  name: string;
  page: string;
  labels: [key: string, value: string][];
}

export interface FunctionRow {
  function: Func;
  own: Count;
  total: Count;
  /** Own samples. */
  tiers: number[];
}

/** A name that is `null` stands for all that the others leave. */
export type NamedCounts = [name: string | null, samples: number, cpu: number][];

/** The rows of `top`, by one key. */
export interface Ranking {
  all: Count;
  rows: FunctionRow[];
  /** Smaller rows are left out. */
  isCut?: boolean;
  /** Of its first rows, where it is of sums by page or by a label. */
  steps?: { span: Span; counts: NamedCounts }[];
  notes?: string[];
  missingHosts?: Pulse["missing"] | null;
}

export interface Sums {
  all: Count;
  /** The time that they are of, which may have been rounded outward. */
  span: Span;
  steps: { span: Span; category: NamedCounts; handler: NamedCounts }[];
  /** By their keys. Others have to be asked for. */
  rankings: Partial<Record<string, Ranking>>;
}

export interface Header {
  span: Span;
  notes: string[];
  flaws: Flaw[];
  stalls: Stall[];
  /** They could not be searched for. */
  lacksStalls: boolean;
  processes: ProcessList;
  markers: { span: Span; name: string; pid: number | null; tid: number | null }[];
  threads: Thread[];
  usualSplit: string;
  formatLacksHandlers: boolean;
  /** Only in a report. */
  start?: Start;
}

/** What the numbers in the columns stand for. */
interface Names {
  functions: Func[];
  handlers: string[];
  tasks: string[];
  lines: [url: string, line: number][];
}

/** Each node is followed by all that it calls. The root is 0, and stands for no function. */
export interface Tree {
  caller: Uint32Array;
  /** Where the nodes that it calls end. */
  end: Uint32Array;
  function: Uint32Array;
  style: Uint32Array;
  /** The nearest node that is not the engine's, which may be itself. */
  owner: Uint32Array;
}

/** All of a sample but its time, in the order of their nodes. */
export interface Cases {
  node: Uint32Array;
  /** How many like samples it stands for. */
  count: Float64Array;
  weight: Float64Array;
  thread: Uint32Array;
  category: Uint32Array;
  handler: Uint32Array;
  /** One more than its index, or 0 if unknown. */
  line: Uint32Array;
  task: Uint32Array;
}

/** In order of time. */
export interface Rows {
  time: Float64Array;
  case: Uint32Array;
}

export type Exact = Header & Names & { sums?: undefined; tree: Tree; cases: Cases; rows: Rows };
export type Data = Exact | (Header & { sums: Sums });

export const overlap = (one: Span, other: Span): boolean => one[0] < other[1] && other[0] < one[1];

export const categoryOf = (style: number): number => style & 31;
/** -1 if it has none. */
export const tierOf = (style: number): number => ((style >> 5) & 7) - 1;
export const isEngine = (style: number): boolean => style >> 8 === 0;
/** It is no frame, but the row that a sample is charged to, such as `[gc]`. */
export const isCharge = (style: number): boolean => style >> 8 === 2;

function readTree(column: () => Uint32Array): Tree {
  const [caller, functions, style] = [column(), column(), column()];
  const [end, owner] = [new Uint32Array(caller.length), new Uint32Array(caller.length)];
  for (let node = 1; node < caller.length; node++) {
    caller[node] = node - caller[node];
    owner[node] = isEngine(style[node]) ? owner[caller[node]] : node;
  }
  for (let node = caller.length - 1; node >= 0; node--) {
    end[node] ||= node + 1;
    end[caller[node]] ||= end[node];
  }
  return { caller, end, function: functions, style, owner };
}

/** Each returns where its column ends. One function for both would be slower. */
function readSmall(bytes: Uint8Array, start: number, column: Uint32Array): number {
  let at = start;
  for (let index = 0; index < column.length; index++) {
    let number = bytes[at] & 127;
    for (let shift = 7; bytes[at++] > 127; shift += 7) number |= (bytes[at] & 127) << shift;
    column[index] = number;
  }
  return at;
}

function readLarge(bytes: Uint8Array, start: number, column: Float64Array): number {
  let at = start;
  for (let index = 0; index < column.length; index++) {
    let number = bytes[at] & 127;
    for (let scale = 128; bytes[at++] > 127; scale *= 128) number += (bytes[at] & 127) * scale;
    column[index] = number;
  }
  return at;
}

function addUp(column: Uint32Array | Float64Array, start: number): void {
  for (let index = 0, last = start; index < column.length; index++) column[index] = last += column[index];
}

export function decode(bytes: Uint8Array): Data {
  let at = bytes.indexOf(10) + 1;
  const header: Header & Names & { sums?: Sums } = JSON.parse(new TextDecoder().decode(bytes.subarray(0, at)));
  if (header.sums) return { ...header, sums: header.sums };

  const small = (length: number = small(1)[0]): Uint32Array => {
    const column = new Uint32Array(length);
    at = readSmall(bytes, at, column);
    return column;
  };
  const large = (): Float64Array => {
    const column = new Float64Array(small(1)[0]);
    at = readLarge(bytes, at, column);
    return column;
  };
  const tree = readTree(small);
  const cases = {
    node: small(),
    count: large(),
    weight: large(),
    thread: small(),
    category: small(),
    handler: small(),
    line: small(),
    task: small(),
  };
  const rows = { time: large(), case: small() };
  addUp(cases.node, 0);
  addUp(rows.time, header.span[0]);
  return { ...header, sums: undefined, tree, cases, rows };
}
