// Says in a few words what a range lacks. The query layer has found the flaws.

import { type Span, overlap } from "./data";
import { length, samplesText } from "./format";
import type { Flaw } from "./records";

const NAMED_SUBJECTS = 3;

/** What some flaws of one kind come to. */
export interface Shortfall {
  kind: Flaw["kind"];
  text: string;
  explanation: string;
}

/** How much of the span they cover. Those of several hosts may overlap. */
export function coveredBy(flaws: Flaw[], [start, end]: Span): number {
  let [sum, reached] = [0, start];
  for (const { span } of flaws.toSorted((one, other) => one.span[0] - other.span[0])) {
    sum += Math.max(0, Math.min(end, span[1]) - Math.max(reached, span[0]));
    reached = Math.max(reached, span[1]);
  }
  return sum;
}

export const lostIn = (flaws: Flaw[]): number => flaws.reduce((lost, { samples }) => lost + samples, 0);

/** They are all of one kind. */
export function shortfallOf(flaws: Flaw[], span: Span): Shortfall {
  const [{ kind }, subjects] = [flaws[0], [...new Set(flaws.map(({ subject }) => subject))]];
  const names = subjects.slice(0, NAMED_SUBJECTS).join(", ") + (subjects.length > NAMED_SUBJECTS ? ", …" : "");
  const [one, time] = [subjects.length === 1, length(coveredBy(flaws, span))];
  const text = {
    gap: `${time} not recorded`,
    lost: `${samplesText(lostIn(flaws))} lost`,
    expired: `stacks of ${time} expired`,
    rounded: "rounded outward to minutes",
    host: `${one ? "a host" : `${subjects.length} hosts`} did not answer: ${names}`,
    layer: `${one ? "a layer" : "layers"} failed: ${names}`,
    damaged: "the source is damaged",
  }[kind];
  const explanations = new Set(flaws.map(({ explanation }) => explanation));
  return { kind, text, explanation: [...explanations].slice(0, NAMED_SUBJECTS).join(" ") };
}

export function shortfallsIn(flaws: Flaw[], span: Span): Shortfall[] {
  const within = flaws.filter((flaw) => overlap(flaw.span, span));
  const kinds = [...new Set(within.map(({ kind }) => kind))];
  return kinds.map((kind) =>
    shortfallOf(
      within.filter((flaw) => flaw.kind === kind),
      span,
    ),
  );
}
