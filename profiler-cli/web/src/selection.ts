// The samples of a range and a filter, and their sums by stack.

import type { Count, Exact, Span } from "./data";
import { type Filter, passes } from "./filter";

/** A count for each index. */
export class Counts {
  readonly samples: Float64Array;
  readonly cpu: Float64Array;

  constructor(length: number) {
    this.samples = new Float64Array(length);
    this.cpu = new Float64Array(length);
  }

  add(index: number, samples: number, cpu: number): void {
    this.samples[index] += samples;
    this.cpu[index] += cpu;
  }

  at(index: number): Count {
    return { samples: this.samples[index], cpu: this.cpu[index] };
  }

  /** Those that are not zero, the largest first. */
  ranked(): [index: number, count: Count][] {
    const rows: [number, Count][] = [];
    this.samples.forEach((samples, index) => samples > 0 && rows.push([index, this.at(index)]));
    return rows.toSorted((one, other) => larger(one[1], other[1]));
  }
}

/** As the command line ranks. */
export const larger = (one: Count, other: Count): number => other.cpu - one.cpu || other.samples - one.samples;

/** CPU time where the source has it. */
export const amount = (count: Count): number => count.cpu || count.samples;

function firstAtOrAfter(times: Float64Array, time: number): number {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function rowsOf({ samples, threads }: Exact, span: Span, filter: Filter): Uint32Array {
  const [first, end] = span.map((time) => firstAtOrAfter(samples.time, time));
  const isKept = Uint8Array.from(threads, (thread) => Number(passes(thread, filter)));
  const rows = new Uint32Array(Math.max(0, end - first));
  let length = 0;
  for (let row = first; row < end; row++) if (isKept[samples.thread[row]]) rows[length++] = row;
  return rows.subarray(0, length);
}

/** `indexOf` gives a row's place among the counts, or -1 to leave it out. */
export function countRows(
  { samples }: Exact,
  rows: Uint32Array,
  length: number,
  indexOf: (row: number) => number,
): Counts {
  const counts = new Counts(length);
  for (let at = 0; at < rows.length; at++) {
    const row = rows[at];
    const index = indexOf(row);
    if (index >= 0) counts.add(index, samples.count[row], samples.count[row] * samples.weight[row]);
  }
  return counts;
}

export class Selection {
  /** For each node, the samples that pass through it. */
  readonly through: Counts;
  /** The nodes that have any, in order, without the root. */
  readonly nodes: Uint32Array;

  constructor(
    readonly data: Exact,
    readonly rows: Uint32Array,
  ) {
    const { tree, samples } = data;
    const through = countRows(data, rows, tree.caller.length, (row) => samples.node[row]);
    const nodes = new Uint32Array(tree.caller.length);
    let first = nodes.length;
    for (let node = nodes.length - 1; node > 0; node--) {
      if (through.samples[node] === 0) continue;
      through.add(tree.caller[node], through.samples[node], through.cpu[node]);
      nodes[--first] = node;
    }
    this.through = through;
    this.nodes = nodes.subarray(first);
  }

  /** Counts each sample once for an index, however many of its nodes have that index. */
  countOnce(length: number, indexOf: (node: number) => number): Counts {
    const { nodes, through, data } = this;
    const [counts, countedUntil] = [new Counts(length), new Uint32Array(length)];
    for (let at = 0; at < nodes.length; at++) {
      const node = nodes[at];
      const index = indexOf(node);
      if (index < 0 || node < countedUntil[index]) continue;
      countedUntil[index] = data.tree.end[node];
      counts.add(index, through.samples[node], through.cpu[node]);
    }
    return counts;
  }

  /** The function that a row is charged to. */
  ownerOf(row: number): number {
    const { tree, samples } = this.data;
    return tree.function[tree.owner[samples.node[row]]];
  }
}
