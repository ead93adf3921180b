// What the Rust side sends besides samples. Times are Unix microseconds, and lengths of time nanoseconds.

import type { Count, Func, Span, Thread } from "./data";

/** Something that an answer lacks, and when. */
export interface Flaw {
  kind: "gap" | "lost" | "expired" | "rounded" | "host" | "layer" | "damaged";
  span: Span;
  /** Those that were lost. */
  samples: number;
  /** Which host or layer. */
  subject: string;
  explanation: string;
}

export interface Stall {
  key: string;
  span: Span;
  thread: Thread;
  function: Func;
  /** The part of its time that passed in that function. */
  share: number;
  cause: string | null;
  /** Why the cause is left open. */
  causeNote: string | null;
  isOngoing: boolean;
  /** `throttled` is a part of `waiting`. */
  times: { cpu: number; waiting: number; throttled: number; blocked: number; offCpu: number };
  task: { kind: string; postedFrom: string; interface: string } | null;
  /** Leaf first. */
  stack: Func[] | null;
}

export interface Process {
  key: string;
  pid: number;
  type: string;
  start: number | null;
  /** If it has an exit, this is when it ended. */
  lastSeen: number;
  pages: string[];
  labels: Thread["labels"];
  count: Count;
  waiting: number;
  throttled: number;
  memory: [time: number, bytes: number][];
  peak: number;
  isLeftover: boolean;
  exit: { reason: string; text: string; isDeath: boolean; function: Func | null } | null;
}

export interface ProcessList {
  rows: Process[];
  notes: string[];
  /** Why there is no list. */
  failure?: string;
}

/** As the command line's options select. */
export interface Filter {
  pages: string[];
  pids: number[];
  tid?: number | null;
  labels: [key: string, value: string][];
  category?: string | null;
  task?: string | null;
}

/** What holds for all that the page will show. */
export interface Start {
  /** One, or two for two files. */
  titles: string[];
  /** It is of a daemon or a store, not of a file. */
  grows: boolean;
  /** That of the notes and of the commands' tables. The offset is in seconds. */
  zone: { name: string | null; offset: number };
  /** What the command line has selected. A report holds nothing else. */
  given: { since: number | null; until: number | null; filter: Filter };
  /** These two name the source in a command. */
  files: string[];
  options: string[];
  /** The fragment with which a report opens. */
  view?: string;
}

export interface Pulse {
  /** For each file or host, a text that changes when its past does. */
  versions: Record<string, string>;
  missing: { server: string; error: string }[];
}

export interface Change {
  before: number;
  after: number;
  change: number;
  interval: [number, number];
}

export interface ChangedRow extends Change {
  name: string;
  url: string;
  line: number | null;
  functions: number;
  /** Its function's on each side. */
  keys: [before: string | null, after: string | null];
}

/** As `diff --json` prints it, and a little more. */
export interface Comparison {
  regressions: ChangedRow[];
  improvements: ChangedRow[];
  unit: "cpu_seconds" | "samples";
  per_second: boolean;
  total: Change;
  before: { samples: number; lost: number };
  after: { samples: number; lost: number };
  /** Those that each side was filtered by, whose ports may differ. */
  pages: [before: string[], after: string[]];
  /** Why it has no verdict. */
  refusal: string | null;
  notes: string[];
}
