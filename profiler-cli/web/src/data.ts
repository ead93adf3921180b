// What the Rust side sends: a line of JSON, and then columns of varints. Times are Unix microseconds.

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

export type Split = "category" | "handler";

export type Step = { span: Span } & Record<Split, [name: string, samples: number, cpu: number][]>;

export interface Sums {
  all: Count;
  lost: number;
  rows: FunctionRow[];
  pages: string[];
  steps: Step[];
}

export interface Header {
  sides: string[];
  /** It is of a daemon or a store, not of a file. */
  grows: boolean;
  span: Span;
  notes: string[];
  absent: { server: string; error: string }[];
  stalls: { span: Span; thread: Thread; function: string; cause: string; share: number }[];
  markers: { span: Span; name: string; pid: number | null; tid: number | null }[];
  gaps: Span[];
  losses: { span: Span; samples: number }[];
  threads: Thread[];
  functions: Func[];
  handlers: string[];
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
}

/** In order of time. */
export interface Rows {
  time: Float64Array;
  case: Uint32Array;
}

export type Exact = Header & { sums?: undefined; tree: Tree; cases: Cases; rows: Rows };
export type Data = Exact | (Header & { sums: Sums });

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
  const header: Header & { sums?: Sums } = JSON.parse(new TextDecoder().decode(bytes.subarray(0, at)));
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
  };
  const rows = { time: large(), case: small() };
  addUp(cases.node, 0);
  addUp(rows.time, header.span[0]);
  return { ...header, sums: undefined, tree, cases, rows };
}
