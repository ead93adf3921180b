// The bytecode handlers: their counts, over time too, and the functions behind each.

import { HANDLER_COLOURS, REST_COLOUR } from "../colours";
import { advice, box, button, element, span, swatch } from "../dom";
import { type Row, functionsBehind } from "../figures";
import type { Scene } from "../scene";
import { binsFor, seriesOf } from "../series";
import { change } from "../state";
import { prepare } from "./canvas";
import { AXIS_HEIGHT, drawAxis, drawBars } from "./chart";
import { NEEDS_STACKS } from "./functions";
import { breakdown, countColumns, matcher, openRow, table } from "./table";

const PIXELS_PER_BAR = 8;
const canvas = element("canvas", { className: "chart", role: "img", ariaLabel: "Handlers over time" });

/** As `renderprof handlers` has it. */
const isInInterpreter = ({ name }: Row): boolean => !name.startsWith("[") || name === "[entry trampoline]";

export function handlersTab(scene: Scene): { panes: HTMLElement[]; draw?: () => void } {
  const { figures, state, detail, filter, range } = scene;
  const rows = figures.handler.filter((row) => state.allHandlers || isInInterpreter(row));
  if (rows.length === 0 && detail.formatLacksHandlers) {
    const why = "The tool that made this file does not see V8's bytecode handlers. renderprof record does.";
    return { panes: [advice("This format has none", why)] };
  }
  if (rows.length === 0 && figures.handler.some(({ name }) => name === "[unknown]")) {
    const why = "V8's builtins were not found in this build of Chrome. renderprof doctor on its host says why.";
    return { panes: [advice("The handlers are not known", why)] };
  }
  if (rows.length === 0) {
    const why = "Hot code soon leaves the interpreter. V8's --no-opt --no-maglev --no-sparkplug keep it there.";
    return {
      panes: [
        advice(
          "No sample was in a bytecode handler",
          why,
          button("Show where they were", () => change({ allHandlers: true })),
        ),
      ],
    };
  }
  const chosen = rows.find(({ name }) => name === state.handler) ?? rows[0];
  // The chosen one lies on the axis, where its shape can be read.
  const coloured = [chosen, ...rows.filter((row) => row !== chosen)]
    .slice(0, HANDLER_COLOURS.length)
    .map(({ name }) => name);
  const colours = [...HANDLER_COLOURS.slice(0, coloured.length), REST_COLOUR];
  const draw = (): void => {
    const [[pen, width, height], shown] = [prepare(canvas), new Set(rows.map(({ name }) => name))];
    const layerOf = (name: string | null): number =>
      name === null || !shown.has(name) ? -1 : coloured.includes(name) ? coloured.indexOf(name) : coloured.length;
    const series = seriesOf(detail, filter, range, binsFor(detail, range, width / PIXELS_PER_BAR), "handler", layerOf);
    drawBars(pen, series, colours, width, 0, height - AXIS_HEIGHT);
    drawAxis(pen, range, scene.whole.span[0], width, height - AXIS_HEIGHT);
  };
  const found = rows.filter(({ name }) => matcher(state.search)(name));
  const list = table<Row>({
    name: "Handlers",
    rows: found,
    columns: [
      { title: "Handler", cell: (row) => span("name", row.name) },
      ...countColumns<Row>("Share", (row) => row.count, figures.all),
    ],
    keyOf: (row) => row.name,
    isChosen: (row) => row === chosen,
    choose: (row) => change({ handler: row.name }),
  });
  const legend = [...coloured, ...(rows.length > coloured.length ? ["the rest"] : [])].map((name, at) =>
    span("entry", swatch(colours[at]), name),
  );
  const behind = figures.selection
    ? breakdown("Functions behind it", functionsBehind(figures.selection, chosen.name), chosen.count, openRow, 20)
    : advice("The functions behind it need stacks", NEEDS_STACKS);
  return {
    panes: [
      found.length > 0 ? list : advice("No handler matches", "Search for a part of its name."),
      box("details", element("h2", {}, chosen.name), box("legend", ...legend), canvas, behind),
    ],
    draw,
  };
}
