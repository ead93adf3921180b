// Two ranges or two files, with the verdicts of `diff`.

import { type Change, type ChangedRow, type Comparison, type Part, askDiff } from "../ask";
import { advice, box, button, element, fill, menu, messageOf, span } from "../dom";
import { length, samplesText, spanText, whole } from "../format";
import type { Scene } from "../scene";
import { change } from "../state";
import { functionCell, table } from "./table";

const GROUPINGS = ["function", "category", "handler", "page", "tier"];

const result = box("verdicts");
let asked: { key: string; answer: Promise<Comparison> } | undefined;

function verdicts({
  total,
  regressions,
  improvements,
  unit,
  before,
  after,
  notes,
}: Comparison): (HTMLElement | false)[] {
  const amount = (number: number): string => (unit === "samples" ? whole(number) : length(number * 1e6));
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
      keyOf: (row) => row.name,
      columns: [
        { title: name, cell: nameCell },
        { title: "Change", cell: (row) => span(name.toLowerCase(), signed(row.change)), width: 6, isNumber: true },
        { title: "By", cell: ratio, width: 5, isNumber: true },
        { title: "Interval", cell: interval, width: 13, isNumber: true },
        { title: "Before", cell: (row) => amount(row.before), width: 5.5, isNumber: true },
        { title: "After", cell: (row) => amount(row.after), width: 5.5, isNumber: true },
      ],
    });
  const fact = (name: string, figure: string, text: string): HTMLElement =>
    box("fact", span("faint", name), element("strong", {}, figure), span("faint", text));
  const isNoise = total.interval[0] <= 0 && total.interval[1] >= 0;
  return [
    box(
      "row facts",
      fact("Before", amount(total.before), `${samplesText(before.samples)}, ${whole(before.lost)} lost`),
      fact("After", amount(total.after), `${samplesText(after.samples)}, ${whole(after.lost)} lost`),
      fact("Total", ratio(total), interval(total) + (isNoise ? ", within noise" : "")),
    ),
    ...notes.map((note) => box("warning", note)),
    list("Slower", regressions),
    list("Faster", improvements),
    regressions.length + improvements.length === 0 &&
      advice("No row changed by more than noise", "Longer ranges can show smaller changes."),
  ];
}

async function compare(before: Part, after: Part, by: string): Promise<void> {
  const key = JSON.stringify([before, after, by]);
  if (asked?.key !== key) {
    asked = { key, answer: askDiff(before, after, by) };
    fill(result, advice("Comparing…", "Both sides are being read."));
  }
  const own = asked;
  const shown = await own.answer.then(verdicts, (error) => [
    advice("These can't be compared", `${messageOf(error)}. Pick other ranges, or clear the filters.`),
  ]);
  if (own === asked) fill(result, ...shown);
}

export function compareTab({
  state,
  filter,
  whole: {
    sides,
    span: [origin],
  },
}: Scene): HTMLElement {
  const areFiles = sides.length > 1;
  const side = (name: "before" | "after", index: number): HTMLElement => {
    const times = state[name];
    const isHere = !areFiles || state.side === index;
    const text = times
      ? isHere
        ? spanText(times, origin)
        : length(times[1] - times[0])
      : areFiles
        ? "all of it"
        : "not set";
    return box(
      "side row",
      element("strong", {}, index ? "After" : "Before"),
      areFiles && sides[index],
      span("faint", text),
      button(`Use the selection as ${name}`, () => change({ [name]: state.range }), {
        disabled: !state.range || !isHere,
      }),
      times && button("Clear", () => change({ [name]: undefined }), { key: `clear ${name}` }),
    );
  };
  // Two recordings share no process.
  const common = areFiles ? { ...filter, pid: undefined, tid: undefined } : filter;
  const ignoresIds = areFiles && (filter.pid ?? filter.tid) !== undefined;
  const isReady = areFiles || (state.before && state.after);
  if (isReady)
    void compare(
      { ...common, side: 0, span: state.before },
      { ...common, side: sides.length - 1, span: state.after },
      state.by,
    );
  return box(
    "compare",
    box(
      "row",
      side("before", 0),
      side("after", 1),
      box("grow"),
      menu(
        "Compare by",
        GROUPINGS.map((by) => [by, `By ${by}`]),
        state.by,
        (by) => change({ by }),
      ),
    ),
    ignoresIds &&
      box("warning", "Two files share no process or thread, so those filters do not apply here. Pages and labels do."),
    isReady
      ? result
      : advice(
          "Pick two ranges",
          "Drag over the timeline and use the selection as before, then do the same for after. Take ranges that did the same work. To compare two files, give both to renderprof view.",
        ),
  );
}
