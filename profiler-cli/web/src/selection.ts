// The samples of a range and a filter, and their sums by stack.

import { CATEGORIES, type Count, type Exact, type Span } from "./data";
import { passes } from "./filter";
import type { Filter } from "./records";

/** A count for each index. */
export class Counts {
  readonly samples: Float64Array;
  readonly cpu: Float64Array;

  constructor(length: number) {
    this.samples = new Float64Array(length);
    this.cpu = new Float64Array(length);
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

/** The first row of the span, and the one after its last. */
export const rowsOf = ({ rows }: Exact, span: Span): number[] => span.map((time) => firstAtOrAfter(rows.time, time));

/** 1 for each case that passes. */
export function keptCases({ threads, tasks, cases }: Exact, filter: Filter): Uint8Array {
  const ofThreads = Uint8Array.from(threads, (thread) => Number(passes(thread, filter)));
  const ofCategories = Uint8Array.from(CATEGORIES, (name) => Number(name === (filter.category ?? name)));
  const ofTasks = Uint8Array.from(tasks, (name) => Number(name === (filter.task ?? name)));
  const [{ thread, category, task }, kept] = [cases, new Uint8Array(cases.node.length)];
  for (let index = 0; index < kept.length; index++)
    kept[index] = ofThreads[thread[index]] & ofCategories[category[index]] & ofTasks[task[index]];
  return kept;
}

/** The samples of each case. */
export function samplesOf(data: Exact, span: Span, filter: Filter): Float64Array {
  const [{ count }, ofRows, [first, end], isKept] = [
    data.cases,
    data.rows.case,
    rowsOf(data, span),
    keptCases(data, filter),
  ];
  const samples = new Float64Array(count.length);
  for (let row = first; row < end; row++) samples[ofRows[row]]++;
  for (let index = 0; index < samples.length; index++) samples[index] *= count[index] * isKept[index];
  return samples;
}

/** Adds up the cases by a column. `only` leaves out those where another column has another value. */
export function countCases(
  data: Exact,
  samples: Float64Array,
  by: Uint32Array,
  length: number,
  only?: [column: Uint32Array, value: number],
): Counts {
  const [counts, { weight }, [column, value] = []] = [new Counts(length), data.cases, only];
  const { samples: sums, cpu } = counts;
  for (let index = 0; index < samples.length; index++) {
    if (samples[index] === 0 || (column && column[index] !== value)) continue;
    sums[by[index]] += samples[index];
    cpu[by[index]] += samples[index] * weight[index];
  }
  return counts;
}

export class Selection {
  /** For each node, the samples that pass through it. */
  readonly through: Counts;

  /** `samples` are those of each case. */
  constructor(
    readonly data: Exact,
    readonly samples: Float64Array,
  ) {
    const { caller } = data.tree;
    this.through = this.count(data.cases.node, caller.length);
    const { samples: sums, cpu } = this.through;
    for (let node = caller.length - 1; node > 0; node--) {
      sums[caller[node]] += sums[node];
      cpu[caller[node]] += cpu[node];
    }
  }

  count(by: Uint32Array, length: number, only?: [column: Uint32Array, value: number]): Counts {
    return countCases(this.data, this.samples, by, length, only);
  }

  /** Like `count` for the nodes, but a sample counts once for an index, however many of its nodes have that. */
  countOnce(by: Uint32Array, length: number, only?: [column: Uint32Array, value: number]): Counts {
    const [counts, countedUntil, [column, value] = []] = [new Counts(length), new Uint32Array(length), only];
    const [{ samples, cpu }, { end }] = [this.through, this.data.tree];
    for (let node = 1; node < end.length; node++) {
      const index = by[node];
      if (index >= length || (column && column[node] !== value) || node < countedUntil[index]) continue;
      countedUntil[index] = end[node];
      counts.samples[index] += samples[node];
      counts.cpu[index] += cpu[node];
    }
    return counts;
  }
}
