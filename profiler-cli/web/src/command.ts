// The command that prints the numbers of a view.

import { isReport } from "./ask";
import type { Span } from "./data";
import { within } from "./filter";
import type { Filter } from "./records";
import type { Scene } from "./scene";

const spell = (sign: string): string =>
  Array.from(new TextEncoder().encode(sign), (byte) => `\\x${byte.toString(16).padStart(2, "0")}`).join("");

/** As one word of a shell, whatever a page has put into it. Signs that don't show are spelled as bytes. */
export function quoted(word: string): string {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word)) return word;
  if (!/[\p{C}\p{Zl}\p{Zp}]/u.test(word)) return `'${word.replace(/['\\]/g, (sign) => `'\\${sign}'`)}'`;
  return `$'${word.replace(/[\p{C}\p{Zl}\p{Zp}'\\!]/gu, spell)}'`;
}

function timeWord(time: number): string {
  const microseconds = ((time % 1e6) + 1e6) % 1e6;
  const fraction = `.${String(microseconds).padStart(6, "0")}`.replace(/\.?0*$/, "");
  return new Date((time - microseconds) / 1000).toISOString().replace(".000", fraction);
}

const option = (name: string, ...values: (string | number | null | undefined)[]): string[] =>
  values.flatMap((value) => {
    if (value === null || value === undefined) return [];
    return String(value).startsWith("-") ? [`${name}=${value}`] : [name, String(value)];
  });

const filterWords = ({ pages, pids, tid, labels, category, task }: Filter): string[] => [
  ...option("--page", ...pages),
  ...option("--pid", ...pids),
  ...option("--tid", tid),
  ...option("--label", ...labels.map((pair) => pair.join("="))),
  ...option("--category", category),
  ...option("--task", task),
];

const sideWord = (times?: Span): string => times?.map(timeWord).join("..") ?? "..";

/** Some screens need two. */
export function commandsOf({ start, state, tab, filter, range, whole, split, pairing }: Scene): string[] {
  const files = start.files.map((file) => (file.startsWith("-") ? `./${file}` : file));
  const line = (...words: string[]): string => ["renderprof", ...words, ...start.options].map(quoted).join(" ");
  if (tab === "compare") {
    if (!pairing) return [];
    const { before, after } = state;
    const sides = (before ?? after) ? ["--before", sideWord(before), "--after", sideWord(after)] : [];
    const rates = pairing.asRates ? ["--rate"] : [];
    return [line("diff", ...files, ...sides, "--by", state.by, ...rates, ...filterWords(pairing.filter))];
  }
  const given = isReport ? [start.given.since, start.given.until] : [];
  const [since, until] = start.grows || range !== whole.span ? range : given;
  const selection = [
    ...option("--since", typeof since === "number" ? timeWord(since) : null),
    ...option("--until", typeof until === "number" ? timeWord(until) : null),
    ...filterWords(isReport ? within(filter, start.given.filter) : filter),
  ];
  const questions = {
    overview: [["top", "--by", split]],
    incidents: [["stalls"], ["processes", "--died"]],
    processes: [["processes"]],
    tasks: [["top", "--by", "task"]],
    flame: [["top"]],
    functions: [state.sort === "Total" ? ["top", "--sort", "total"] : ["top"]],
    handlers: [state.allHandlers ? ["handlers", "--show-all"] : ["handlers"]],
    events: [["top", "--by", "category"]],
  }[tab];
  return questions.map(([name, ...rest]) =>
    line(name, ...files.slice(state.side, state.side + 1), ...rest, ...selection),
  );
}
