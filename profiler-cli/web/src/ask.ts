// Where the data comes from: the page itself in a report, and otherwise `renderprof view`.

import { type Data, type Ranking, type Span, decode } from "./data";
import type { Comparison, Filter, ProcessList, Pulse, Start } from "./records";

export interface Part extends Partial<Filter> {
  side: number;
  span?: Span;
}

const embedded = document.getElementById("data")?.textContent;
export const isReport = embedded !== undefined;

async function ask(question: object | string): Promise<Response> {
  const response = await fetch(`ask${location.search}`, { method: "POST", body: JSON.stringify(question) }).catch(
    () => {
      throw new Error("renderprof view no longer answers. Start it again, and open the URL that it prints.");
    },
  );
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const caches: Map<string, unknown>[] = [];

/** Remembers the answers that were used last, unless they failed. */
function cached<Answer>(kept: number): (key: object, read: () => Promise<Answer>) => Promise<Answer> {
  const answers = new Map<string, Promise<Answer>>();
  caches.push(answers);
  return (question, read) => {
    const key = JSON.stringify(question);
    const answer = answers.get(key) ?? read();
    answer.catch(() => answers.get(key) === answer && answers.delete(key));
    answers.delete(key);
    answers.set(key, answer);
    for (const old of [...answers.keys()].slice(0, -kept)) answers.delete(old);
    return answer;
  };
}

const [wholes, parts, rankings, lists, comparisons] = [
  cached<Data>(2),
  cached<Data>(5),
  cached<Ranking>(12),
  cached<ProcessList>(4),
  cached<Comparison>(4),
];

/** For when the source's past has changed. */
export const forgetAnswers = (): void => caches.forEach((cache) => cache.clear());

function unpack(base64: string): Response {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/** Sums come with their ranking by `split`, which saves a question. */
export function askData(part: Part, split?: string): Promise<Data> {
  return (Object.keys(part).length === 1 ? wholes : parts)(part, async () => {
    const response = embedded ? unpack(embedded) : await ask({ data: { part, split } });
    return decode(new Uint8Array(await response.arrayBuffer()));
  });
}

export async function askStart(): Promise<Start> {
  return (isReport && (await askData({ side: 0 })).start) || (await ask("start")).json();
}

export const askPulse = async (): Promise<Pulse> => (await ask("pulse")).json();

export const askRanking = (part: Part, by: string): Promise<Ranking> =>
  rankings([part, by], async () => (await ask({ ranking: { part, by } })).json());

export const askProcesses = (part: Part): Promise<ProcessList> =>
  lists(part, async () => {
    const list: ProcessList = await (await ask({ processes: part })).json();
    if (list.failure) throw new Error(list.failure);
    return list;
  });

export const askDiff = (before: Part, after: Part, by: string, rates: boolean): Promise<Comparison> =>
  comparisons([before, after, by, rates], async () => (await ask({ diff: { before, after, by, rates } })).json());

/** `view` is the fragment that a report is to open with. The notes say what the file lacks. */
export async function askExport(part: Part, format: string, view: string): Promise<{ file: Blob; notes: string[] }> {
  const bytes = new Uint8Array(await (await ask({ export: { part, format, view } })).arrayBuffer());
  const lineEnd = bytes.indexOf("\n".charCodeAt(0));
  const notes: string[] = JSON.parse(new TextDecoder().decode(bytes.subarray(0, lineEnd)));
  return { file: new Blob([bytes.subarray(lineEnd + 1)]), notes };
}
