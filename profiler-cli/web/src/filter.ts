// Narrows by page, process, thread and label, as the command line does.

import type { Thread } from "./data";
import type { State } from "./state";

export interface Filter {
  page?: string;
  pid?: number;
  tid?: number;
  labels: [key: string, value: string][];
}

export function filterOf({ page, pid, tid, labels }: State): Filter {
  const pairs = labels.map((label): [string, string] => {
    const [key, ...value] = label.split("=");
    return [key, value.join("=")];
  });
  return { page: page || undefined, pid, tid, labels: pairs };
}

export const isNarrowing = ({ page, pid, tid, labels }: Filter): boolean =>
  (page ?? pid ?? tid ?? labels[0]) !== undefined;

export function passes(thread: Thread, { page, pid, tid, labels }: Filter): boolean {
  const has = ([key, value]: [string, string]): boolean =>
    thread.labels.some((own) => own[0] === key && own[1] === value);
  return (
    (page ?? thread.page) === thread.page &&
    (pid ?? thread.pid) === thread.pid &&
    (tid ?? thread.tid) === thread.tid &&
    labels.every(has)
  );
}
