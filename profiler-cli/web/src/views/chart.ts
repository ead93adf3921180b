// Draws a series as stacked bars over an axis of time.

import { themed } from "../colours";
import type { Span } from "../data";
import { clock, isWallClock, whole, zoneOffset } from "../format";
import type { Series } from "../series";

export const AXIS_HEIGHT = 18;
const PIXELS_PER_TICK = 110;
const ROUND_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400];

/** The next of 1, 2, 5, 10 and so on. */
function roundUp(number: number): number {
  const power = 10 ** Math.floor(Math.log10(number));
  return power * ([1, 2, 5].find((factor) => factor * power >= number) ?? 10);
}

/** The next length that is round on a clock. */
export function roundStep(microseconds: number): number {
  if (microseconds < 1e6) return roundUp(Math.max(1, microseconds));
  return (
    1e6 * (ROUND_SECONDS.find((seconds) => seconds * 1e6 >= microseconds) ?? 86_400 * roundUp(microseconds / 86_400e6))
  );
}

export function drawAxis(
  pen: CanvasRenderingContext2D,
  [start, end]: Span,
  origin: number,
  width: number,
  top: number,
  shortestStep = 0,
): void {
  const step = roundStep(Math.max(shortestStep, ((end - start) * PIXELS_PER_TICK) / width));
  const zero = isWallClock(origin) ? -zoneOffset(start) : origin;
  pen.fillStyle = themed("line");
  pen.fillRect(0, top, width, 1);
  pen.fillStyle = themed("faint");
  for (
    let time = zero + Math.ceil((start - zero) / step) * step, ticks = 0;
    time < end && ticks < width;
    time += step, ticks++
  ) {
    const [x, label] = [Math.round(((time - start) / (end - start)) * width), clock(time, step, origin)];
    pen.fillRect(x, top, 1, 5);
    if (x + 4 + pen.measureText(label).width < width) pen.fillText(label, x + 4, top + 11);
  }
}

export function rate(amount: number, { isInCores }: Series): string {
  if (!isInCores) return `${whole(amount)} samples/s`;
  return amount < 0.995
    ? `${Number((100 * amount).toPrecision(2))}% of a core`
    : `${Number(amount.toFixed(1))} ${amount < 1.05 ? "core" : "cores"}`;
}

export const sumAt = ({ layers }: Series, bin: number): number => layers.reduce((sum, bars) => sum + bars[bin], 0);

export function drawBars(
  pen: CanvasRenderingContext2D,
  series: Series,
  colours: string[],
  width: number,
  top: number,
  bottom: number,
): void {
  const bins = series.layers[0]?.length ?? 0;
  let peak = 0;
  for (let bin = 0; bin < bins; bin++) peak = Math.max(peak, sumAt(series, bin));
  if (peak === 0) return;
  const [scale, heights] = [(bottom - top - 14) / peak, new Float64Array(bins)];
  series.layers.forEach((bars, layer) => {
    pen.fillStyle = colours[layer];
    bars.forEach((bar, bin) => {
      const left = Math.round((bin * width) / bins);
      heights[bin] += bar * scale;
      if (bar > 0)
        pen.fillRect(left, bottom - heights[bin], Math.round(((bin + 1) * width) / bins) - left, bar * scale);
    });
  });
  pen.fillStyle = themed("line");
  pen.fillRect(0, top + 14, width, 1);
  pen.fillStyle = themed("faint");
  pen.fillText(rate(peak, series), 0, top + 7);
}
