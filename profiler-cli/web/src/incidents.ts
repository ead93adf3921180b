// Stalls and deaths as one list.

import { type Func, type Span, type Thread, overlap } from "./data";
import { stallPasses } from "./filter";
import type { Filter, Process, Stall } from "./records";

export type Incident = {
  key: string;
  span: Span;
  /** Such as `blocked` or `heap-limit`. */
  cause: string;
  function: Func | null;
  pages: string[];
  pid: number;
  labels: Thread["labels"];
} & ({ kind: "stall"; stall: Stall } | { kind: "death"; process: Process });

function ofStall(stall: Stall): Incident {
  const { key, span, thread, cause } = stall;
  const { page, pid, labels } = thread;
  const times: Span = [span[0], span[1] + 1];
  return {
    kind: "stall",
    stall,
    key,
    span: times,
    cause: cause ?? "cause open",
    function: stall.function,
    pages: [page],
    pid,
    labels,
  };
}

function ofDeath(process: Process): Incident[] {
  const { key, exit, lastSeen, pages, pid, labels } = process;
  if (!exit?.isDeath) return [];
  return [
    {
      kind: "death",
      process,
      key,
      span: [lastSeen, lastSeen + 1],
      cause: exit.text,
      function: exit.function,
      pages,
      pid,
      labels,
    },
  ];
}

/** The newest first. The processes have passed the filter already. */
export function incidentsIn(stalls: Stall[], processes: Process[], filter: Filter, span: Span): Incident[] {
  const all = [...stalls.filter((stall) => stallPasses(stall, filter)).map(ofStall), ...processes.flatMap(ofDeath)];
  return all.filter((incident) => overlap(incident.span, span)).toSorted((one, other) => other.span[0] - one.span[0]);
}

/** A stall's start is in its key, and may move a little as more of the stall is seen. */
export function findIncident(incidents: Incident[], key: string): Incident | undefined {
  const [kind, pid, start] = key.split("-");
  const isNear = (incident: Incident): boolean =>
    incident.kind === kind && incident.pid === Number(pid) && Math.abs(incident.span[0] - Number(start)) < 0.9e6;
  return incidents.find((incident) => incident.key === key) ?? incidents.find(isNear);
}
