// Two ranges or two files, with the verdicts of `diff`.

import { advice, box, button, element, fact, menu, span, toggle } from "../dom";
import type { Figures } from "../figures";
import { fieldsOf, onlyRow } from "../filter";
import { length, samplesText, spanText, whole } from "../format";
import { type Pairing, keyOfRow, wantsRates } from "../pairing";
import type { Change, ChangedRow, Comparison } from "../records";
import type { Scene } from "../scene";
import { GROUPINGS, change } from "../state";
import { functionDetails } from "./functions";
import { functionCell, table } from "./table";

const SIDES = ["before", "after"] as const;
const TITLES = ["Before", "After"];

/** A function opens on both sides. A row that can be a filter leads to its functions. */
function rowOpener({ state }: Scene): ((row: ChangedRow) => void) | undefined {
  if (state.by === "function") return (row) => change({ opened: keyOfRow(row) });
  if (state.by === "handler")
    return ({ name }) => change({ tab: "handlers", handler: name, allHandlers: name.startsWith("[") });
  const canFilter = state.by === "category" || state.by === "task";
  return canFilter ? ({ name }) => change({ ...onlyRow(state.by, name, state), by: "function" }) : undefined;
}

function verdicts(comparison: Comparison, scene: Scene): (HTMLElement | false)[] {
  const { total, regressions, improvements, unit, per_second: isRate, notes, refusal } = comparison;
  const amount = (number: number): string =>
    (unit === "samples" ? whole(number) : length(number * 1e6)) + (isRate ? "/s" : "");
  const signed = (number: number): string => (number < 0 ? "−" : "+") + amount(Math.abs(number));
  const ratio = (row: Change): string =>
    row.before > 0 ? `${row.change < 0 ? "−" : "+"}${Math.abs((100 * row.change) / row.before).toFixed(0)}%` : "new";
  const interval = (row: Change): string => row.interval.map(signed).join(" to ");
  const nameCell = ({ name, url, line, functions }: ChangedRow): HTMLElement =>
    functionCell({
      key: "",
      name: functions > 1 ? `${name} and ${functions - 1} more` : name,
      place: line ? `${url}:${line}` : url,
    });
  const list = (name: string, rows: ChangedRow[]): HTMLElement | false =>
    rows.length > 0 &&
    table<ChangedRow>({
      name,
      rows,
      keyOf: keyOfRow,
      isChosen: (row) => row === scene.pairing?.opened,
      choose: rowOpener(scene),
      columns: [
        { title: name, cell: nameCell },
        { title: "Change", cell: (row) => span(name.toLowerCase(), signed(row.change)), width: 6, isNumber: true },
        { title: "By", cell: ratio, width: 4.5, isNumber: true },
        { title: "Interval", cell: interval, width: 14, isNumber: true, needs: "medium" },
        { title: "Before", cell: (row) => amount(row.before), width: 5.5, isNumber: true, needs: "narrow" },
        { title: "After", cell: (row) => amount(row.after), width: 5.5, isNumber: true, needs: "narrow" },
      ],
    });
  const sums = SIDES.map((name, side) => {
    const { samples, lost } = comparison[name];
    return fact(TITLES[side], amount(total[name]), samplesText(samples) + (lost > 0 ? `, ${whole(lost)} lost` : ""));
  });
  const warnings = notes.map((note) => box("warning", note));
  if (refusal)
    return [
      advice("No verdict", `${refusal.replace(/^no verdict: /, "").replace(/^./, (first) => first.toUpperCase())}.`),
      ...warnings,
    ];
  const isNoise = total.interval[0] <= 0 && total.interval[1] >= 0;
  return [
    box(
      "row facts",
      ...sums,
      fact(isRate ? "Rate" : "Total", ratio(total), interval(total) + (isNoise ? ", within noise" : "")),
    ),
    ...warnings,
    list("Slower", regressions),
    list("Faster", improvements),
    regressions.length + improvements.length === 0 &&
      advice("No row changed by more than noise", "Longer ranges can show smaller changes."),
  ];
}

function bothSides({ opened, parts, filter }: Pairing, sides: Figures[]): HTMLElement {
  const columns = sides.map((figures, side) => {
    const [part, row] = [parts[side], figures.functions.find((it) => it.function.key === opened?.keys[side])];
    const there = {
      ...fieldsOf({ ...filter, pages: part.pages ?? [] }),
      side: part.side,
      window: part.span,
      range: undefined,
      follow: undefined,
    };
    const open = button(`Open it ${SIDES[side]}`, () =>
      change({ ...there, tab: "functions", function: row?.function.key, opened: "" }),
    );
    return element(
      "section",
      { className: "details", ariaLabel: `The function ${SIDES[side]}` },
      box("row", span(`badge ${SIDES[side]}`, TITLES[side]), row && open),
      // Rows in here would open functions of the range on the timeline, and not of this side.
      ...(row
        ? functionDetails(row, figures, false)
        : [element("p", { className: "faint" }, "It has no samples on this side.")]),
    );
  });
  return box("sides", ...columns);
}

function sidePicker(
  side: number,
  {
    state,
    start: { titles },
    whole: {
      span: [origin],
    },
  }: Scene,
): HTMLElement {
  const [name, areFiles] = [SIDES[side], titles.length > 1];
  const [times, isHere] = [state[name], !areFiles || state.side === side];
  const text = times && (isHere ? spanText(times, origin) : length(times[1] - times[0]));
  return box(
    "side row",
    span(`badge ${name}`, TITLES[side]),
    areFiles && titles[side],
    span("faint", text ?? (areFiles ? "all of it" : "not set")),
    button(`Use the selection as ${name}`, () => change({ [name]: state.range, range: undefined, opened: "" }), {
      disabled: !state.range || !isHere,
    }),
    times && button("Clear", () => change({ [name]: undefined, opened: "" }), { key: `clear ${name}` }),
  );
}

export const compareTools = ({ state }: Scene): HTMLElement[] => [
  toggle(
    [
      ["Sums", false],
      ["Rates", true],
    ],
    wantsRates(state),
    (asRates) => change({ amounts: asRates ? "rates" : "sums" }),
  ),
  menu(
    "Compare by",
    GROUPINGS.map((by) => [by, `By ${by}`]),
    state.by,
    (by) => change({ by, opened: "" }),
  ),
];

export function compareTab(scene: Scene): HTMLElement[] {
  const { pairing, sideFigures, filter, start } = scene;
  const ignoresIds = start.titles.length > 1 && (filter.pids[0] ?? filter.tid) !== undefined;
  const result = (): (HTMLElement | false)[] => {
    const how =
      "Drag over the timeline and use the selection as before, then do the same for after. To compare two files, give both to renderprof view.";
    if (!pairing) return [advice("Pick two ranges", how)];
    if (typeof pairing.comparison === "object") return verdicts(pairing.comparison, scene);
    return [
      advice(
        "These can't be compared",
        pairing.comparison,
        button("Try again", () => change({})),
      ),
    ];
  };
  const pane = box(
    "compare",
    box("row", sidePicker(0, scene), sidePicker(1, scene)),
    ignoresIds &&
      box("warning", "Two files share no process or thread, so those filters do not apply here. The others do."),
    box("verdicts", ...result()),
  );
  return pairing && sideFigures ? [pane, bothSides(pairing, sideFigures)] : [pane];
}
