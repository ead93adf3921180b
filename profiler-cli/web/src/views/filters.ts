// Every filter that is set, and the menus and the field that set more.

import { isReport } from "../ask";
import type { Thread } from "../data";
import { box, button, element, fill, menu, renew } from "../dom";
import { NO_FILTER, fieldsOf, isNarrowing, withLabel } from "../filter";
import type { Filter } from "../records";
import type { Scene } from "../scene";
import { amount, countCases, samplesOf } from "../selection";
import { change, state } from "../state";
import { showWindowControls, windowControls } from "./window-controls";

const MAX_CHOICES = 500;

export const filters = box("filters row");
export const clearFilters = (): void => change(fieldsOf(NO_FILTER));

const rankings = new WeakMap<object, Thread[]>();

/** The busiest first. */
function threadsOf({ whole }: Scene): Thread[] {
  if (whole.sums) return whole.threads;
  const rank = (): Thread[] => {
    const counts = countCases(whole, samplesOf(whole, whole.span, NO_FILTER), whole.cases.thread, whole.threads.length);
    return whole.threads
      .map((_, index) => index)
      .toSorted((one, other) => amount(counts.at(other)) - amount(counts.at(one)))
      .map((index) => whole.threads[index]);
  };
  const ranking = rankings.get(whole) ?? rank();
  rankings.set(whole, ranking);
  return ranking;
}

function choice(label: string, choices: [string, string][], choose: (value: string) => void): HTMLElement {
  const distinct = [...new Map(choices)].slice(0, MAX_CHOICES);
  return menu(label, [["", label], ...distinct], "", (value) => value && choose(value));
}

const knownLabels = element("datalist", { id: "labels" });
const labelField = element("input", {
  ariaLabel: "Label",
  placeholder: "Label: key=value",
  pattern: "[^=]+=.*",
  title: "key=value",
  required: true,
});
labelField.setAttribute("list", "labels");

function addLabel(event: Event): void {
  event.preventDefault();
  const [key, ...value] = labelField.value.split("=");
  labelField.value = "";
  change({ labels: withLabel(state().labels, key.trim(), value.join("=")) });
}

const labelForm = element("form", { onsubmit: addLabel }, labelField, knownLabels);
// Picking from the list is no typing.
labelField.addEventListener("input", (event) => {
  const isKnown = Array.from(knownLabels.options).some(({ value }) => value === labelField.value);
  if (isKnown && !(event instanceof InputEvent && event.inputType === "insertText")) addLabel(event);
});

/** Each with the filter that is left without it. */
function partsOf(filter: Filter): [text: string, rest: Filter][] {
  const { pages, pids, labels } = filter;
  const parts: [string | false, Partial<Filter>][] = [
    ...pages.map((page, at): [string, Partial<Filter>] => [`page ${page}`, { pages: pages.toSpliced(at, 1) }]),
    ...pids.map((pid, at): [string, Partial<Filter>] => [`pid ${pid}`, { pids: pids.toSpliced(at, 1) }]),
    [typeof filter.tid === "number" && `thread ${filter.tid}`, { tid: undefined }],
    ...labels.map((pair, at): [string, Partial<Filter>] => [pair.join("="), { labels: labels.toSpliced(at, 1) }]),
    [Boolean(filter.category) && `category ${filter.category}`, { category: undefined }],
    [Boolean(filter.task) && `task ${filter.task}`, { task: undefined }],
  ];
  return parts.flatMap(([text, changes]) => (text ? [[text, { ...filter, ...changes }]] : []));
}

export function showFilters(scene: Scene): void {
  const [{ filter, whole, start, isFixed }, threads] = [scene, threadsOf(scene)];
  const known = new Set(threads.flatMap((thread) => thread.labels.map((pair) => pair.join("="))));
  renew(knownLabels, ...[...known].slice(0, MAX_CHOICES).map((value) => element("option", { value })));
  const pages = [...threads.map(({ page }) => page), ...whole.processes.rows.flatMap((process) => process.pages)];
  const ofProcess = threads.filter(({ pid }) => filter.pids.length === 0 || filter.pids.includes(pid));
  const menus = [
    choice(
      "Page",
      pages.map((page) => [page, page]),
      (page) => change({ page: [page] }),
    ),
    choice(
      "Process",
      threads.map(({ pid, process }) => [`${pid}`, process]),
      (pid) => change({ pid: [Number(pid)], tid: undefined }),
    ),
    choice(
      "Thread",
      ofProcess.map(({ pid, tid, name }) => [`${tid}`, `${tid} ${tid === pid ? "main" : name}`]),
      (tid) => change({ tid: Number(tid) }),
    ),
    labelForm,
  ];
  const held = isReport ? partsOf(start.given.filter) : [];
  const movesInTime = start.grows && !isReport;
  if (movesInTime) showWindowControls(scene);
  fill(
    filters,
    ...(isFixed ? [] : menus),
    ...held.map(([text]) =>
      element("span", { className: "chip", tip: [text, "This report holds nothing else."] }, `only ${text}`),
    ),
    ...partsOf(filter).map(([text, rest]) =>
      button(`${text} ×`, () => change(fieldsOf(rest)), {
        className: "chip set",
        tip: [text, "A click removes this filter."],
      }),
    ),
    isNarrowing(filter) && button("Clear filters", clearFilters),
    box("grow"),
    movesInTime && windowControls,
  );
}
