// The timeline's two pictures. Each maps between its pixels and time.

import { categoryColour, themed } from "../colours";
import { CATEGORIES, type Span } from "../data";
import { length, percent } from "../format";
import type { Scene } from "../scene";
import { binsFor, seriesOf } from "../series";
import { drawBars, rate, roundStep, sumAt } from "./chart";

const PIXELS_PER_BAR = 3;
const PIXELS_PER_COLUMN = 4;
const HEAT_ROWS = 25;

export interface Area {
  width: number;
  top: number;
  bottom: number;
}

export interface Plot {
  /** From its left edge to its right. */
  span: Span;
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

export function stackedPlot({ overview, filter, window: span }: Scene, { width, top, bottom }: Area): Plot {
  const bins = binsFor(overview, span, width / PIXELS_PER_BAR);
  const series = seriesOf(overview, filter, span, bins, "category", (name) => CATEGORIES.indexOf(name));
  return {
    span,
    draw: (pen) => drawBars(pen, series, CATEGORIES.map(categoryColour), width, top, bottom),
    timeAt: (x) => Math.round(span[0] + clamp(x / width) * (span[1] - span[0])),
    trace(pen, times) {
      const [left, right] = times.map((time) => ratioOf(time, span) * width);
      pen.rect(left, top, Math.max(1, right - left), bottom - top);
    },
    describe(time) {
      const bin = binOf(time, span, bins);
      const [all, parts] = [
        sumAt(series, bin),
        series.layers.map((bars, layer) => ({ name: CATEGORIES[layer], amount: bars[bin] })),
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

/** A column is a second, or more in a long window, and is read upward. */
export function heatPlot({ overview, filter, window }: Scene, { width, top, bottom }: Area): Plot {
  const period = roundStep(Math.max(1e6, ((window[1] - window[0]) * PIXELS_PER_COLUMN) / width));
  const span: Span = [Math.floor(window[0] / period) * period, Math.ceil(window[1] / period) * period];
  const columns = (span[1] - span[0]) / period;
  const series = seriesOf(overview, filter, span, columns * HEAT_ROWS, "category", () => 0);
  const [cells, columnWidth, height] = [series.layers[0] ?? new Float64Array(), width / columns, bottom - top];
  const peak = cells.reduce((most, cell) => Math.max(most, cell), 0);
  const leftOf = (column: number): number => Math.round(column * columnWidth);
  return {
    span,
    draw(pen) {
      pen.fillStyle = themed("heat");
      cells.forEach((cell, index) => {
        const [column, row] = [Math.floor(index / HEAT_ROWS), index % HEAT_ROWS];
        const [upper, lower] = [row + 1, row].map((edge) => Math.round(bottom - (edge * height) / HEAT_ROWS));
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
        const [lower, upper] = [from, to].map((edge) => clamp(edge - column) * height);
        pen.rect(leftOf(column), bottom - upper, leftOf(column + 1) - leftOf(column), upper - lower);
      }
    },
    describe: (time) => [
      rate(cells[binOf(time, span, cells.length)] ?? 0, series),
      `A column is ${length(period)}, read upward. A cell is ${length(period / HEAT_ROWS)}.`,
    ],
  };
}
