// Amounts over time, for the charts.

import { CATEGORIES, type Data, type Span, type Split } from "./data";
import type { Filter } from "./filter";
import { keptThreads, rowsOf } from "./selection";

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

/** `layerOf` gives the layer of a category or a handler, or -1 to leave it out. */
export function seriesOf(
  data: Data,
  filter: Filter,
  span: Span,
  bins: number,
  split: Split,
  layerOf: (name: string) => number,
): Series {
  const layers: Float64Array[] = [];
  const layer = (name: string): Float64Array | undefined => {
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
    for (const step of data.sums.steps) {
      const [start, end] = [Math.max(step.span[0], data.span[0]), Math.min(step.span[1], data.span[1])];
      for (const [name, samples, cpu] of step[split])
        if (start < end) spread(layer(name), start, end, amount(samples, cpu));
    }
    return { span, layers, isInCores };
  }
  const [{ count, weight, thread, [split]: column }, { time, case: cases }] = [data.cases, data.rows];
  const bars = (split === "category" ? CATEGORIES : data.handlers).map(layer);
  const [[first, end], isKept] = [rowsOf(data, span), keptThreads(data, filter)];
  for (let row = first; row < end; row++) {
    const index = cases[row];
    if (!isKept[thread[index]]) continue;
    // A sample stands for the time before it.
    spread(
      bars[column[index]],
      time[row] - weight[index] / 1000,
      time[row] + 1,
      amount(count[index], count[index] * weight[index]),
    );
  }
  return { span, layers, isInCores };
}
