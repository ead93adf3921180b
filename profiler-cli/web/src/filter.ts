// Narrows by page, process, thread, label, category and task, as the command line does.

import type { Thread } from "./data";
import type { Filter, Process, Stall } from "./records";
import type { State } from "./state";

export const NO_LABEL = "[no label]";
export const NO_PAGE = "[no page]";
export const UNKNOWN_TASK = "[unknown task]";
export const NO_FILTER: Filter = { pages: [], pids: [], labels: [] };

type Fields = Pick<State, "page" | "pid" | "tid" | "labels" | "category" | "task">;
type Labelled = Pick<Thread, "labels">;

export function filterOf({ page, pid, tid, labels, category, task }: Fields): Filter {
  const pairs = labels.map((label): [string, string] => {
    const [key, ...value] = label.split("=");
    return [key, value.join("=")];
  });
  return { pages: page, pids: pid, tid, labels: pairs, category: category || undefined, task: task || undefined };
}

export const fieldsOf = ({ pages, pids, tid, labels, category, task }: Filter): Fields => ({
  page: pages,
  pid: pids,
  tid: tid ?? undefined,
  labels: labels.map((pair) => pair.join("=")),
  category: category ?? "",
  task: task ?? "",
});

export const isNarrowing = ({ pages, pids, tid, labels, category, task }: Filter): boolean =>
  (pages[0] ?? pids[0] ?? tid ?? labels[0] ?? category ?? task ?? null) !== null;

/** Where both select the same thing, the first is the narrower. */
export function within(filter: Filter, given: Filter): Filter {
  return {
    pages: filter.pages.length > 0 ? filter.pages : given.pages,
    pids: filter.pids.length > 0 ? filter.pids : given.pids,
    tid: filter.tid ?? given.tid,
    labels: [...given.labels, ...filter.labels],
    category: filter.category ?? given.category,
    task: filter.task ?? given.task,
  };
}

export const labelOf = ({ labels }: Labelled, key: string): string =>
  labels.find(([own]) => own === key)?.[1] ?? NO_LABEL;

/** No process has two values of one key. */
export const withLabel = (labels: string[], key: string, value: string): string[] => [
  ...labels.filter((label) => !label.startsWith(`${key}=`)),
  `${key}=${value}`,
];

/** A thread's row in a ranking by page or by a label. */
export const rowOf = (thread: Thread, by: string): string =>
  by === "page" ? thread.page : labelOf(thread, by.slice("label:".length));

/** The change that leaves only this row of a ranking. */
export function onlyRow(by: string, name: string, { labels }: Fields): Partial<Fields> {
  if (by === "page") return { page: [name] };
  return by.startsWith("label:") ? { labels: withLabel(labels, by.slice("label:".length), name) } : { [by]: name };
}

const isAny = <Item>(wanted: Item[], ...own: Item[]): boolean =>
  wanted.length === 0 || own.some((item) => wanted.includes(item));
const hasLabels = (owner: Labelled, { labels }: Filter): boolean =>
  labels.every(([key, value]) => labelOf(owner, key) === value);

export const passes = (thread: Thread, filter: Filter): boolean =>
  isAny(filter.pages, thread.page) &&
  isAny(filter.pids, thread.pid) &&
  (filter.tid ?? thread.tid) === thread.tid &&
  hasLabels(thread, filter);

export const stallPasses = ({ thread, task }: Stall, filter: Filter): boolean =>
  passes(thread, filter) && (!filter.task || filter.task === (task?.kind ?? UNKNOWN_TASK));

/** By its last labels. The source knows those that it had before, too. */
export function processPasses(process: Process, filter: Filter): boolean {
  const nameless = filter.pages.filter((page) => page.endsWith(` pid ${process.pid}`));
  const pages = process.type === "renderer" ? [...process.pages, ...nameless] : [...process.pages, NO_PAGE];
  return isAny(filter.pages, ...pages) && isAny(filter.pids, process.pid) && hasLabels(process, filter);
}
