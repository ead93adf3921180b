// Draws the flame graph, root on top, and moves through it. Only the rows in sight are laid out.

import { type Box, Flame, labelOf, lineOf, pathOf } from "../boxes";
import { categoryColour, themed, tierColour } from "../colours";
import { CATEGORIES, type Func, TIERS } from "../data";
import { box as division, element, fill, span, swatch } from "../dom";
import { cpuTime, percent, share, samplesText } from "../format";
import type { Scene } from "../scene";
import { type Selection, amount } from "../selection";
import { change } from "../state";
import { fit, prepare } from "./canvas";
import { tierSplit } from "./functions";
import { matcher, openFunction } from "./table";
import { hideTooltip, showTooltip } from "./tooltip";

const ROW_HEIGHT = 19;
const NARROWEST = 1;
const ROWS_AHEAD = 12;
const ROWS_ABOVE_ZOOM = 3;
const INK = "#1b1f27";

interface Placed {
  box: Box;
  left: number;
  width: number;
}

const canvas = element("canvas", { tabIndex: 0, role: "application", ariaLabel: "Flame graph" });
const sheet = division("sheet", canvas);
const scroller = division("scroller", sheet);
const matchShare = element("output", { className: "selected", ariaLabel: "Matches" });
const legend = division("legend");
export const flameGraph = division("flame", scroller, legend);

let shown: { flame: Flame; zoomed: Box; listed: Set<Func>; isMatch?: (box: Box) => boolean } | undefined;
let rows: Placed[][] = [];
let cursor: Box | undefined;
/** A double click comes after its first click has zoomed. */
let clicked: Box | undefined;

const shadeOf = (box: Box): string => tierSplit(box.tiers)[0]?.[0] ?? CATEGORIES[box.category];
const colourOf = (shade: string): string => (TIERS.includes(shade) ? tierColour(shade) : categoryColour(shade));

function layOut(flame: Flame, zoomed: Box, width: number, rowCount: number): void {
  const scale = width / amount(zoomed.count);
  rows = lineOf(zoomed).map((box) => [{ box, left: 0, width }]);
  while (rows.length < rowCount) {
    const row: Placed[] = [];
    for (const parent of rows[rows.length - 1]) {
      let { left } = parent;
      for (const box of flame.childrenOf(parent.box)) {
        if (!(amount(box.count) * scale >= NARROWEST)) break;
        row.push({ box, left, width: amount(box.count) * scale });
        left += amount(box.count) * scale;
      }
    }
    if (row.length === 0) return;
    rows.push(row);
  }
}

function draw(scrollTop = scroller.scrollTop): void {
  if (!shown) return;
  const [{ flame, zoomed, isMatch }, height] = [shown, scroller.clientHeight];
  const [first, end] = [Math.floor(scrollTop / ROW_HEIGHT), Math.ceil((scrollTop + height) / ROW_HEIGHT)];
  layOut(flame, zoomed, sheet.clientWidth, end + ROWS_AHEAD);
  canvas.style.height = `${height}px`;
  sheet.style.height = `${Math.max(height, rows.length * ROW_HEIGHT)}px`;
  scroller.scrollTop = scrollTop;
  if (scroller.scrollTop < scrollTop - 1) return draw();
  const [[pen], zoomDepth] = [prepare(canvas), lineOf(zoomed).length - 1];
  const shades = new Set(rows.slice(1, end).flatMap((row) => row.map(({ box }) => shadeOf(box))));
  const entries = [...TIERS, ...CATEGORIES].filter((shade) => shades.has(shade));
  fill(legend, matchShare, ...entries.map((shade) => span("entry", swatch(colourOf(shade)), shade)));
  rows.slice(first, end).forEach((row, at) => {
    const top = Math.round((first + at) * ROW_HEIGHT - scrollTop);
    for (const { box, left, width } of row) {
      const isFaint = isMatch ? !isMatch(box) : first + at < zoomDepth;
      pen.globalAlpha = isFaint ? 0.25 : 1;
      pen.fillStyle = colourOf(shadeOf(box));
      pen.fillRect(left, top, width > 3 ? width - 1 : width, ROW_HEIGHT - 1);
      pen.globalAlpha = 1;
      pen.fillStyle = isFaint ? themed("faint") : INK;
      if (width > 28) pen.fillText(fit(pen, box.label, width - 8), left + 4, top + ROW_HEIGHT / 2);
      if (box === cursor && canvas.matches(":focus-visible")) {
        pen.lineWidth = 2;
        pen.strokeStyle = themed("accent");
        pen.strokeRect(left + 1, top + 1, Math.max(1, width - 3), ROW_HEIGHT - 3);
      }
    }
  });
}

export function showFlame({ state, figures }: Scene, selection: Selection): void {
  const old = shown?.flame;
  const isSameKind = old?.allFrames === state.allFrames && old.inverted === state.inverted;
  const flame = Flame.of(selection, state.allFrames, state.inverted);
  const [zoomed, matches, isSearching] = [flame.find(state.zoom), matcher(state.search), state.search.trim() !== ""];
  const isMatch = (func: Func, category: number): boolean => matches(labelOf(func, category), func.name, func.place);
  const hasMoved = !shown || !isSameKind || pathOf(shown.zoomed) !== pathOf(zoomed);
  shown = {
    flame,
    zoomed,
    listed: new Set(figures.functions.map((row) => row.function)),
    isMatch: isSearching ? (box) => box.function !== undefined && isMatch(box.function, box.category) : undefined,
  };
  cursor = hasMoved || !cursor ? zoomed : flame.find(pathOf(cursor));

  const matched = isSearching && flame.matching(isMatch);
  fill(matchShare, matched && `${share(matched, figures.all)} match`);
  matchShare.hidden = !matched;
  draw(hasMoved ? Math.max(0, lineOf(zoomed).length - 1 - ROWS_ABOVE_ZOOM) * ROW_HEIGHT : undefined);
}

function describe(box: Box, x: number, y: number): void {
  const { label, count, tiers, category } = box;
  const all = shown?.flame.root.count ?? count;
  const split = tierSplit(tiers, count.samples).map(([name, ratio]) => `${name} ${percent(ratio)}`);
  const kind = box.function && (split.join(", ") || CATEGORIES[category]);
  showTooltip(canvas, x, y, [
    label,
    box.function?.place,
    `${share(count, all)} · ${cpuTime(count)} · ${samplesText(count.samples)}`,
    kind,
  ]);
}

function boxAt({ offsetX: x, offsetY: y }: MouseEvent): Box | undefined {
  return rows[Math.floor((y + scroller.scrollTop) / ROW_HEIGHT)]?.find(
    ({ left, width }) => left <= x && x < left + width,
  )?.box;
}

/** The engine's frames count toward the function above them. */
function open(box?: Box): void {
  const line = box ? lineOf(box) : [];
  const func = (shown?.flame.inverted ? line.slice(-1) : line).findLast(
    (step) => step.function && shown?.listed.has(step.function),
  )?.function;
  if (func) openFunction(func);
}

function moveCursor(from: Box, key: string): void {
  const depth = lineOf(from).length - 1;
  const at = rows[depth]?.findIndex(({ box }) => box === from) ?? -1;
  const [rowAt, next] = {
    ArrowLeft: [depth, rows[depth]?.[at - 1]] as const,
    ArrowRight: [depth, rows[depth]?.[at + 1]] as const,
    ArrowUp: [depth - 1, rows[depth - 1]?.find(({ box }) => box === from.parent)] as const,
    ArrowDown: [depth + 1, rows[depth + 1]?.find(({ box }) => box.parent === from)] as const,
  }[key] ?? [depth, undefined];
  if (!next) return;
  cursor = next.box;
  const top = rowAt * ROW_HEIGHT;
  draw(Math.min(top, Math.max(scroller.scrollTop, top + 2 * ROW_HEIGHT - scroller.clientHeight)));
  describe(cursor, next.left, top - scroller.scrollTop);
}

scroller.addEventListener("scroll", () => draw());
canvas.addEventListener("focus", () => draw());
canvas.addEventListener("blur", () => {
  hideTooltip();
  if (canvas.isConnected) draw();
});
canvas.addEventListener("pointerleave", hideTooltip);
canvas.addEventListener("pointermove", (event) => {
  const box = boxAt(event);
  canvas.style.cursor = box ? "pointer" : "";
  if (box) describe(box, event.offsetX, event.offsetY);
  else hideTooltip();
});
canvas.addEventListener("click", (event) => {
  if (event.detail > 1) return open(clicked);
  clicked = boxAt(event);
  if (clicked) change({ zoom: pathOf(clicked) });
});
canvas.addEventListener("keydown", (event) => {
  if (!cursor || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key.startsWith("Arrow")) moveCursor(cursor, event.key);
  else if (event.key === "Enter") change({ zoom: pathOf(cursor) });
  else if (event.key === "Escape") change({ zoom: "" });
  else if (event.key.toLowerCase() === "f") open(cursor);
  else return;
  event.preventDefault();
});
