// Amounts over time, for the charts.

import type { Data, Exact, Ranking, Span } from "./data";
import { columnOf } from "./figures";
import { labelOf } from "./filter";
import type { Filter } from "./records";
import { keptCases, rowsOf } from "./selection";

/** With fewer samples in a bin, a busy thread looks ragged. */
const SAMPLES_IN_A_BIN = 4;

export interface Series {
  span: Span;
  /** For each layer and bin: busy cores, or samples a second if the source has no CPU times. */
  layers: Float64Array[];
  isInCores: boolean;
}

/** How many bins the data can fill, up to `most`. */
export function binsFor(data: Data, [start, end]: Span, most: number): number {
  const shortest = data.sums
    ? 0
    : (SAMPLES_IN_A_BIN * (data.cases.weight[data.rows.case[data.rows.case.length >> 1]] ?? 0)) / 1000;
  return Math.max(1, Math.floor(Math.min(most, (end - start) / shortest)));
}

/** For each thread of the data, a number that it shares with those that are the same thread. -1 if it may be several. */
function realThreads({ threads }: Exact): Int32Array {
  const numbers = new Map<string, number>();
  return Int32Array.from(threads, (thread, index) => {
    const key = `${labelOf(thread, "host")} ${thread.pid} ${thread.tid}`;
    if (!numbers.has(key)) numbers.set(key, index);
    return thread.tid === 0 && threads.length > 1 ? -1 : (numbers.get(key) ?? index);
  });
}

/** `layerOf` gives the layer of a row of `top --by`, or -1 to leave it out. Sums by page or label need their ranking. */
export function seriesOf(
  data: Data,
  filter: Filter,
  span: Span,
  bins: number,
  by: string,
  layerOf: (name: string | null) => number,
  ranking?: Ranking,
): Series {
  const layers: Float64Array[] = [];
  const layer = (name: string | null): Float64Array | undefined => {
    const index = layerOf(name);
    while (layers.length <= index) layers.push(new Float64Array(bins));
    return layers[index];
  };
  const binLength = (span[1] - span[0]) / bins;
  /** Spreads an amount over the bins that its time covers. */
  const spread = (bars: Float64Array | undefined, start: number, end: number, amount: number): void => {
    if (!bars) return;
    const from = (start - span[0]) / binLength;
    const to = (end - span[0]) / binLength;
    if (from >= 0 && to < bins && (from | 0) === (to | 0)) {
      bars[from | 0] += amount / binLength;
      return;
    }
    for (let bin = Math.max(0, Math.floor(from)); bin < to && bin < bins; bin++) {
      bars[bin] += (amount * (Math.min(to, bin + 1) - Math.max(from, bin))) / (to - from) / binLength;
    }
  };
  const isInCores = data.sums ? data.sums.all.cpu > 0 : data.cases.weight.some((weight) => weight > 0);
  const amount = (samples: number, cpu: number): number => (isInCores ? cpu / 1000 : samples * 1e6);
  if (data.sums) {
    const [first, last] = data.sums.span;
    const isOwn = by === "category" || by === "handler";
    const steps = isOwn ? data.sums.steps.map((step) => ({ span: step.span, counts: step[by] })) : ranking?.steps;
    for (const step of steps ?? []) {
      const [start, end] = [Math.max(step.span[0], first), Math.min(step.span[1], last)];
      for (const [name, samples, cpu] of step.counts)
        if (start < end) spread(layer(name), start, end, amount(samples, cpu));
    }
    return { span, layers, isInCores };
  }
  const [{ count, weight, thread }, { time, case: cases }, [column, names]] = [
    data.cases,
    data.rows,
    columnOf(data, by),
  ];
  const [[first, end], isKept, bars] = [rowsOf(data, span), keptCases(data, filter), names.map(layer)];
  const [threads, busyUntil] = [realThreads(data), new Float64Array(data.threads.length).fill(-Infinity)];
  for (let row = first; row < end; row++) {
    const index = cases[row];
    if (!isKept[index]) continue;
    // A sample stands for the time before it, but a thread does only one thing at a time.
    const [real, length] = [threads[thread[index]], (count[index] * weight[index]) / 1000];
    let start = time[row] - length;
    if (real >= 0 && length > 0) busyUntil[real] = (start = Math.max(start, busyUntil[real])) + length;
    spread(bars[column[index]], start, start + (length || 1), amount(count[index], 1000 * length));
  }
  return { span, layers, isInCores };
}
