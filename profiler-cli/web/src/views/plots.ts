// The timeline's two pictures. Each maps between its pixels and time.

import { themed } from "../colours";
import type { Ranking, Span } from "../data";
import { isWallClock, length, percent } from "../format";
import type { Scene } from "../scene";
import { binsFor, seriesOf } from "../series";
import { drawBars, rate, roundStep, sumAt } from "./chart";

const PIXELS_PER_BAR = 3;
const PIXELS_PER_COLUMN = 4;
const FEWEST_COLUMNS = 8;
const HEAT_ROWS = 25;

export interface Area {
  width: number;
  top: number;
  bottom: number;
}

/** What a plot is stacked by. Rows with other names share one more colour. */
export interface Layers {
  by: string;
  names: string[];
  colours: string[];
  ranking?: Ranking;
}

export interface Plot {
  /** From its left edge to its right. */
  span: Span;
  /** Between two ticks of its axis. */
  shortestStep?: number;
  draw(pen: CanvasRenderingContext2D): void;
  timeAt(x: number, y: number): number;
  /** Adds the shape of a span to the pen's path. */
  trace(pen: CanvasRenderingContext2D, span: Span): void;
  describe(time: number): string[];
}

const clamp = (ratio: number): number => Math.max(0, Math.min(1, ratio));
export const ratioOf = (time: number, [start, end]: Span): number => clamp((time - start) / (end - start));
const binOf = (time: number, span: Span, bins: number): number =>
  Math.min(bins - 1, Math.floor(ratioOf(time, span) * bins));

export function stackedPlot(
  { plotted, filter, window: span }: Scene,
  { width, top, bottom }: Area,
  { by, names, colours, ranking }: Layers,
): Plot {
  const bins = binsFor(plotted, span, width / PIXELS_PER_BAR);
  const layerOf = (name: string | null): number =>
    name !== null && names.includes(name) ? names.indexOf(name) : names.length;
  const series = seriesOf(plotted, filter, span, bins, by, layerOf, ranking);
  return {
    span,
    draw: (pen) => drawBars(pen, series, colours, width, top, bottom),
    timeAt: (x) => Math.round(span[0] + clamp(x / width) * (span[1] - span[0])),
    trace(pen, times) {
      const [left, right] = times.map((time) => ratioOf(time, span) * width);
      pen.rect(left, top, Math.max(1, right - left), bottom - top);
    },
    describe(time) {
      const bin = binOf(time, span, bins);
      const [all, parts] = [
        sumAt(series, bin),
        series.layers.map((bars, layer) => ({ name: names[layer] ?? "the rest", amount: bars[bin] })),
      ];
      const largest = parts.filter(({ amount }) => amount > 0).toSorted((one, other) => other.amount - one.amount);
      return [
        rate(all, series),
        largest
          .slice(0, 3)
          .map(({ name, amount }) => `${name} ${percent(amount / all)}`)
          .join(", "),
      ];
    },
  };
}

/** A column is a second, unless the window is very long or short, and is read upward. */
export function heatPlot({ plotted, filter, window, whole }: Scene, { width, top, bottom }: Area): Plot {
  const [extent, zero] = [window[1] - window[0], isWallClock(whole.span[0]) ? 0 : whole.span[0]];
  const period = roundStep(Math.max(Math.min(1e6, extent / FEWEST_COLUMNS), (extent * PIXELS_PER_COLUMN) / width));
  const edge = (time: number, round: (columns: number) => number): number =>
    zero + round((time - zero) / period) * period;
  const span: Span = [edge(window[0], Math.floor), edge(window[1], Math.ceil)];
  const columns = (span[1] - span[0]) / period;
  const series = seriesOf(plotted, filter, span, columns * HEAT_ROWS, "category", () => 0);
  const [cells, columnWidth, height] = [series.layers[0] ?? new Float64Array(), width / columns, bottom - top];
  const peak = cells.reduce((most, cell) => Math.max(most, cell), 0);
  const leftOf = (column: number): number => Math.round(column * columnWidth);
  return {
    span,
    shortestStep: period,
    draw(pen) {
      pen.fillStyle = themed("heat");
      cells.forEach((cell, index) => {
        const [column, row] = [Math.floor(index / HEAT_ROWS), index % HEAT_ROWS];
        const [upper, lower] = [row + 1, row].map((rows) => Math.round(bottom - (rows * height) / HEAT_ROWS));
        pen.globalAlpha = cell > 0 ? 0.08 + (0.92 * cell) / peak : 0;
        pen.fillRect(
          leftOf(column),
          upper,
          leftOf(column + 1) - leftOf(column) - Number(columnWidth > 8),
          lower - upper,
        );
      });
      pen.globalAlpha = 1;
    },
    timeAt(x, y) {
      const column = Math.min(columns - 1, Math.floor(clamp(x / width) * columns));
      return Math.round(span[0] + (column + clamp((bottom - y) / height)) * period);
    },
    trace(pen, times) {
      const [from, to] = times.map((time) => ratioOf(time, span) * columns);
      for (let column = Math.floor(from); column < to; column++) {
        const [lower, upper] = [from, to].map((end) => clamp(end - column) * height);
        pen.rect(leftOf(column), bottom - upper, leftOf(column + 1) - leftOf(column), upper - lower);
      }
    },
    describe: (time) => [
      rate(cells[binOf(time, span, cells.length)] ?? 0, series),
      `A column is ${length(period)}, read upward. A cell is ${length(period / HEAT_ROWS)}.`,
    ],
  };
}
