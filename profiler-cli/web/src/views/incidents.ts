// Stalls and deaths: their list, and the details of one.

import { shortfallsIn } from "../coverage";
import type { Func } from "../data";
import { advice, box, button, definitions, element, fact, span } from "../dom";
import { length, moment, nanoseconds, percent, spanText } from "../format";
import type { Incident } from "../incidents";
import type { Stall } from "../records";
import type { Scene } from "../scene";
import { change } from "../state";
import {
  areOfSeveralHosts,
  hostOf,
  jobOf,
  labelDefinitions,
  onlyProcess,
  pagesText,
  processDetails,
} from "./process-details";
import { processRemarks } from "./processes";
import { functionCell, matcher, table, textColumn } from "./table";
import { withRange } from "./time-controls";

const CAUSES: Partial<Record<string, string>> = {
  running: "For most of this time, its own code kept the CPU busy.",
  starved: "For most of this time it was ready to run, while other programs had the CPUs.",
  throttled: "For most of this time it was ready to run, but its cgroup had used up its quota of CPU.",
  blocked: "For most of this time it slept inside its task, as for a synchronous request, a dialog or a debugger.",
};

const lengthOf = ({ kind, span: [start, end] }: Incident): number => (kind === "stall" ? end - start : 0);
const stillHangs = (incident: Incident): boolean => incident.kind === "stall" && incident.stall.isOngoing;

function stackList(stack: Func[] | null | undefined): HTMLElement {
  if (!stack) return element("p", { className: "faint" }, "Its stack is not held any more, or not in this report.");
  if (stack.length === 0) return element("p", { className: "faint" }, "No script was on its stack.");
  const columns = [{ title: "Stack, from the innermost function", cell: functionCell }];
  return table({ name: "Stack", rows: stack, columns, keyOf: (func) => func.key, firstRows: 12 });
}

function stallDetails(stall: Stall, scene: Scene): HTMLElement {
  const { function: func, times, task, thread, cause, isOngoing } = stall;
  const showCpu = (): void =>
    change({ ...withRange([stall.span[0], stall.span[1] + 1], scene), ...onlyProcess(thread, scene), tid: thread.tid });
  return box(
    "details",
    element(
      "h2",
      {},
      `${func.name} `,
      span("badge stall", cause ?? "cause open"),
      " ",
      isOngoing && span("badge death", "still hangs"),
    ),
    element("p", {}, cause ? CAUSES[cause] : `The cause is left open: ${stall.causeNote}.`),
    box(
      "row facts",
      fact("Length", length(stall.span[1] - stall.span[0]), isOngoing ? "so far" : ""),
      fact("On the CPU", nanoseconds(times.cpu)),
      ...(task
        ? [
            fact(
              "Waiting for a CPU",
              nanoseconds(times.waiting),
              times.throttled > 0 ? `${nanoseconds(times.throttled)} throttled` : "",
            ),
            fact("Blocked", nanoseconds(times.blocked)),
          ]
        : []),
      times.offCpu > 0 && fact("Waiting or blocked", nanoseconds(times.offCpu)),
    ),
    definitions(
      ["Function", span("", functionCell(func), span("faint", ` with ${percent(stall.share)} of the time`))],
      ["Time", spanText(stall.span, scene.whole.span[0])],
      [
        "Task",
        task
          ? span("", task.kind, span("faint", ` ${task.interface || task.postedFrom}`))
          : "not read, so this may be many short ones",
      ],
      ["Page", thread.page],
      ["Process", thread.process],
      ...labelDefinitions(thread),
    ),
    stackList(scene.stack),
    !scene.isFixed && scene.stack && times.cpu > 0 ? box("row", button("Show its flame graph", showCpu)) : undefined,
  );
}

function noIncidents({ detail, range }: Scene): HTMLElement {
  const unseen = shortfallsIn(detail.flaws, range).filter(({ kind }) => kind !== "expired" && kind !== "rounded");
  const but =
    unseen.length > 0 ? ` That says nothing of what is missing: ${unseen.map(({ text }) => text).join("; ")}.` : "";
  const stalls = detail.lacksStalls ? "" : "no task of a page's main thread took over a second, and ";
  return advice("No incident is known", `In what is held and selected, ${stalls}no process died.${but}`);
}

export function incidentsTab(scene: Scene): { panes: HTMLElement[]; draw?: () => void } {
  const { incidents, incident, state, whole, window, detail } = scene;
  const remarks = [
    ...processRemarks(scene),
    detail.lacksStalls &&
      box(
        "warning",
        "Stalls are not listed: ClickHouse finds them only in a range with fewer samples, and with its stacks.",
      ),
  ];
  if (!incident) return { panes: [box("", ...remarks, noIncidents(scene))] };
  const matches = matcher(state.search);
  const list = table<Incident>({
    name: "Incidents",
    rows: incidents.filter((it) =>
      matches(it.kind, it.cause, it.function?.name ?? "", jobOf(it), hostOf(it), ...it.pages),
    ),
    columns: [
      {
        title: "Start",
        cell: (it) => moment(it.span[0], 1e6, whole.span[0], window),
        compare: (one, other) => other.span[0] - one.span[0],
        width: 6.5,
        isNumber: true,
      },
      {
        title: "Incident",
        cell: (it) => span("", span(`badge ${it.kind}`, stillHangs(it) ? "still hangs" : it.kind), ` ${it.cause}`),
        compare: (one, other) => one.kind.localeCompare(other.kind) || one.cause.localeCompare(other.cause),
        width: 11,
      },
      {
        title: "Length",
        cell: (it) => (it.kind === "stall" ? length(lengthOf(it)) : ""),
        compare: (one, other) => lengthOf(other) - lengthOf(one),
        width: 4.6,
        isNumber: true,
      },
      textColumn<Incident>("Function", (it) => it.function?.name ?? ""),
      ...(incidents.some(jobOf) ? [textColumn<Incident>("Job", jobOf, "medium")] : []),
      textColumn<Incident>("Page", pagesText, incidents.some(jobOf) ? "wide" : "medium"),
      ...(areOfSeveralHosts(incidents) ? [textColumn<Incident>("Host", hostOf, "medium")] : []),
    ],
    keyOf: (it) => it.key,
    isChosen: (it) => it === incident,
    choose: (it) => change({ opened: it.key }),
    sort: [state.sort, "Start"],
  });
  const { pane, draw } =
    incident.kind === "death"
      ? processDetails(incident.process, scene)
      : { pane: stallDetails(incident.stall, scene), draw: undefined };
  return { panes: [box("", ...remarks, list), pane], draw };
}
