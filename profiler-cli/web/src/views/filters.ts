// Menus for the page, the process and the thread, and a field for labels.

import { isReport } from "../ask";
import type { Thread } from "../data";
import { box, button, element, fill, menu } from "../dom";
import { isNarrowing, passes } from "../filter";
import type { Scene } from "../scene";
import { amount, countCases, samplesOf } from "../selection";
import { change } from "../state";
import { windowControls } from "./time-controls";

const MAX_CHOICES = 500;

export const filters = box("filters row");
export const clearFilters = (): void => change({ page: "", pid: undefined, tid: undefined, labels: [] });

const rankings = new WeakMap<object, Thread[]>();

/** The busiest first. */
function threadsOf({ whole }: Scene): Thread[] {
  if (whole.sums) return whole.threads;
  const rank = (): Thread[] => {
    const counts = countCases(
      whole,
      samplesOf(whole, whole.span, { labels: [] }),
      whole.cases.thread,
      whole.threads.length,
    );
    return whole.threads
      .map((_, index) => index)
      .toSorted((one, other) => amount(counts.at(other)) - amount(counts.at(one)))
      .map((index) => whole.threads[index]);
  };
  const ranking = rankings.get(whole) ?? rank();
  rankings.set(whole, ranking);
  return ranking;
}

function choice(
  label: string,
  all: string,
  choices: [string, string][],
  chosen: string,
  choose: (value: string) => void,
): HTMLElement {
  const distinct = new Map([["", all], ...[...new Map(choices)].slice(0, MAX_CHOICES)]);
  if (!distinct.has(chosen)) distinct.set(chosen, chosen);
  const select = menu(label, [...distinct], chosen, choose);
  select.classList.toggle("set", chosen !== "");
  return select;
}

function labelField(threads: Thread[], labels: string[]): HTMLElement {
  const known = new Set(threads.flatMap((thread) => thread.labels.map((pair) => pair.join("="))));
  const options = [...known].slice(0, MAX_CHOICES).map((value) => element("option", { value }));
  const field = element("input", {
    key: "Label",
    ariaLabel: "Label",
    placeholder: "Label: key=value",
    pattern: "[^=]+=.*",
    title: "key=value",
    required: true,
  });
  field.setAttribute("list", "labels");
  const add = (event: Event): void => {
    event.preventDefault();
    // No process has two values of one key.
    const key = field.value.slice(0, field.value.indexOf("=") + 1);
    change({ labels: [...labels.filter((label) => !label.startsWith(key)), field.value] });
  };
  // Picking from the list is no typing.
  field.addEventListener(
    "input",
    (event) =>
      known.has(field.value) && !(event instanceof InputEvent && event.inputType === "insertText") && add(event),
  );
  return element("form", { onsubmit: add }, field, element("datalist", { id: "labels" }, ...options));
}

export function showFilters(scene: Scene): void {
  const { state, filter, whole } = scene;
  filters.hidden = scene.isFixed;
  const [threads, number] = [
    threadsOf(scene),
    (value: string): number | undefined => (value ? Number(value) : undefined),
  ];
  const pages = whole.sums?.pages ?? threads.map((thread) => thread.page).filter(Boolean);
  const ofProcess = threads.filter((thread) => passes(thread, { pid: state.pid, labels: [] }));
  const without = (label: string) => (): void => change({ labels: state.labels.filter((other) => other !== label) });
  fill(
    filters,
    choice(
      "Page",
      "All pages",
      pages.map((page) => [page, page]),
      state.page,
      (page) => change({ page }),
    ),
    choice(
      "Process",
      "All processes",
      threads.map(({ pid, process }) => [`${pid}`, process]),
      `${state.pid ?? ""}`,
      (pid) => change({ pid: number(pid), tid: undefined }),
    ),
    choice(
      "Thread",
      "All threads",
      ofProcess.map(({ pid, tid, name }) => [`${tid}`, `${tid} ${tid === pid ? "main" : name}`]),
      `${state.tid ?? ""}`,
      (tid) => change({ tid: number(tid) }),
    ),
    labelField(threads, state.labels),
    ...state.labels.map((label) =>
      button(`${label} ×`, without(label), { className: "set", title: "Remove this filter" }),
    ),
    isNarrowing(filter) && button("Clear filters", clearFilters),
    box("grow"),
    whole.grows && !isReport && box("row", ...windowControls(scene)),
  );
}
