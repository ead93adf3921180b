// The list of processes, as `renderprof processes` has it.

import { isReport } from "../ask";
import { advice, box, element, span } from "../dom";
import { isNarrowing } from "../filter";
import { cpuTime, megabytes, moment, nanoseconds } from "../format";
import type { Process } from "../records";
import type { Scene } from "../scene";
import { amount } from "../selection";
import { change } from "../state";
import { areOfSeveralHosts, hostOf, jobOf, pagesText, processDetails } from "./process-details";
import { type Column, matcher, table, textColumn } from "./table";

const memoryOf = ({ memory, exit }: Process): number => (exit ? 0 : (memory.at(-1)?.[1] ?? 0));

function numberColumn(
  title: string,
  numberOf: (process: Process) => number,
  text: (number: number) => string,
  needs?: Column<Process>["needs"],
): Column<Process> {
  const cell = (process: Process): string => (numberOf(process) > 0 ? text(numberOf(process)) : "");
  return { title, cell, compare: (one, other) => numberOf(other) - numberOf(one), isNumber: true, width: 5.6, needs };
}

function endCell({ exit, isLeftover }: Process): HTMLElement {
  if (isLeftover) return span("badge leftover", "left behind");
  return span(exit?.isDeath ? "badge death" : "faint", exit?.text ?? "");
}

/** What the list leaves out, beyond what all screens do. */
export function processRemarks({ processes, detail }: Scene): HTMLElement[] {
  const notes = processes.notes.filter((note) => !detail.notes.includes(note));
  const failure = processes.failure ? [`Processes and deaths are not known: ${processes.failure}`] : [];
  return [...failure, ...notes].map((note) => box("warning", note));
}

export function processesTab(scene: Scene): { panes: HTMLElement[]; draw?: () => void } {
  const { processes, state, whole, window, range, filter } = scene;
  const matches = matcher(state.search);
  const rows = processes.rows.filter((process) =>
    matches(`${process.type} ${process.pid}`, hostOf(process), jobOf(process), ...process.pages),
  );
  const rank = ({ isLeftover, exit }: Process): number => (isLeftover ? 2 : Number(exit?.isDeath ?? 0));
  const startOf = ({ start }: Process): number => start ?? 0;
  const list = table<Process>({
    name: "Processes",
    rows: rows.toSorted(
      (one, other) => Number(other.isLeftover) - Number(one.isLeftover) || amount(other.count) - amount(one.count),
    ),
    columns: [
      { ...textColumn<Process>("Process", ({ type, pid }) => `${type} ${pid}`), width: 11 },
      ...(areOfSeveralHosts(rows) ? [textColumn<Process>("Host", hostOf, "medium")] : []),
      {
        ...numberColumn("Start", startOf, (time) => moment(time, 1e6, whole.span[0], [time, window[1]]), "medium"),
        width: 7.5,
      },
      { ...numberColumn("CPU", ({ count }) => amount(count), String), cell: ({ count }) => cpuTime(count) },
      numberColumn("Waiting", ({ waiting }) => waiting, nanoseconds, "medium"),
      numberColumn("Throttled", ({ throttled }) => throttled, nanoseconds, "wide"),
      numberColumn("Memory", memoryOf, megabytes, "medium"),
      numberColumn("Peak", ({ peak }) => peak, megabytes),
      { title: "End", cell: endCell, compare: (one, other) => rank(other) - rank(one) },
      textColumn<Process>("Job", jobOf, "medium"),
      textColumn<Process>("Pages", pagesText, rows.some(jobOf) ? "wide" : "medium"),
    ],
    keyOf: (process) => process.key,
    isChosen: (process) => process.key === state.opened,
    classOf: (process) => (process.isLeftover ? "leftover" : ""),
    choose: (process) => change({ opened: process.key === state.opened ? "" : process.key }),
    sort: [state.sort, ""],
  });
  const isOfAll = isReport && (range !== whole.span || isNarrowing(filter));
  const pane = box(
    "",
    ...processRemarks(scene),
    isOfAll &&
      element("p", { className: "warning" }, "In a report, a process's figures are those of the whole report."),
    rows.length > 0 ? list : advice("No process is listed", "Widen the range, the filters or the search."),
  );
  const opened = processes.rows.find((process) => process.key === state.opened);
  const details = opened && processDetails(opened, scene);
  return { panes: details ? [pane, details.pane] : [pane], draw: details?.draw };
}
