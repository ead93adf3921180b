// Where the data comes from: the page itself in a report, and otherwise `renderprof view`.

import { type Data, type Span, decode } from "./data";
import type { Filter } from "./filter";

export interface Part extends Partial<Filter> {
  side: number;
  span?: Span;
}

export interface Change {
  before: number;
  after: number;
  change: number;
  interval: [number, number];
}

export type ChangedRow = Change & { name: string; url: string; line: number | null; functions: number };

/** As `diff --json` prints it. */
export interface Comparison {
  regressions: ChangedRow[];
  improvements: ChangedRow[];
  unit: "cpu_seconds" | "samples";
  total: Change;
  before: { samples: number; lost: number };
  after: { samples: number; lost: number };
  /** What limits the trust in it, such as gaps and hosts that did not answer. */
  notes: string[];
}

const KEPT_ANSWERS = 4;
const embedded = document.getElementById("data")?.textContent;
export const isReport = embedded !== undefined;

async function ask(question: object): Promise<Response> {
  const response = await fetch(`ask${location.search}`, { method: "POST", body: JSON.stringify(question) }).catch(
    () => {
      throw new Error("renderprof view no longer answers. Start it again, and open the URL that it prints.");
    },
  );
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function unpack(base64: string): Response {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/** The one that was used last comes last. */
const answers = new Map<string, Promise<Data>>();

export function askData(part: Part): Promise<Data> {
  const key = JSON.stringify(part);
  const read = async (): Promise<Data> => {
    const response = embedded ? unpack(embedded) : await ask({ data: part });
    return decode(new Uint8Array(await response.arrayBuffer()));
  };
  const answer = answers.get(key) ?? read();
  answer.catch(() => answers.delete(key));
  answers.delete(key);
  answers.set(key, answer);
  for (const old of [...answers.keys()].slice(0, -KEPT_ANSWERS)) answers.delete(old);
  return answer;
}

export async function askDiff(before: Part, after: Part, by: string): Promise<Comparison> {
  return (await ask({ diff: { before, after, by } })).json();
}

/** The notes say what the file lacks. */
export async function askExport(part: Part, format: string): Promise<{ file: Blob; notes: string[] }> {
  const bytes = new Uint8Array(await (await ask({ export: { part, format } })).arrayBuffer());
  const lineEnd = bytes.indexOf("\n".charCodeAt(0));
  const notes: string[] = JSON.parse(new TextDecoder().decode(bytes.subarray(0, lineEnd)));
  return { file: new Blob([bytes.subarray(lineEnd + 1)]), notes };
}
