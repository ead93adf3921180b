// Keeps a renderer's labels in step with the jobs of the pages that use it.

import { existsSync, readFileSync } from "node:fs";
import { setLabels } from "./daemon.js";
import { Allowance } from "./allowance.js";
import { warnOnce } from "./warning.js";

/** The daemon gives the browser's other processes values of the same form. */
const SHARED = "[shared: renderer]";
const RETRY_MS = 2000;

/** @typedef {Record<string, string>} Labels */
/** @typedef {{ labels: Labels }} Tenant */

/** @type {Map<number, Renderer>} */
const renderers = new Map();

/**
 * A browser on another host, or in another container, has pids that mean nothing here.
 * @param {number} pid
 */
export function runsPagesHere(pid) {
  try {
    return /--type=(renderer|zygote)|--single-process/.test(readFileSync(`/proc/${pid}/cmdline`, "latin1"));
  } catch {
    return false;
  }
}

/**
 * @param {Labels[]} jobs
 * @returns {Labels}
 */
function common(jobs) {
  const keys = new Set(jobs.flatMap(Object.keys));
  const value = (/** @type {string} */ key) => (jobs.every((job) => job[key] === jobs[0][key]) ? jobs[0][key] : SHARED);
  return Object.fromEntries([...keys].map((key) => [key, value(key)]));
}

export class Renderer {
  /** For each page, how many of its frames are here. One with none has left, but is not done with its job. */
  #tenants = /** @type {Map<Tenant, number>} */ (new Map());
  /** The keys that the daemon may have a value for. */
  #keys = /** @type {Set<string>} */ (new Set());
  /** What it is known to have, as JSON. */
  #told = "{}";
  #calls = Promise.resolve();
  #allowance = new Allowance();
  /** @type {NodeJS.Timeout | undefined} */
  #retry;
  #pid;

  /** @param {number} pid */
  static of(pid) {
    for (const known of renderers.keys()) if (!existsSync(`/proc/${known}`)) renderers.delete(known);
    const renderer = renderers.get(pid) ?? new Renderer(pid);
    renderers.set(pid, renderer);
    return renderer;
  }

  /** @param {number} pid */
  constructor(pid) {
    this.#pid = pid;
  }

  /**
   * @param {Tenant} page
   * @param {1 | -1} change
   */
  countFrame(page, change) {
    this.#tenants.set(page, (this.#tenants.get(page) ?? 0) + change);
  }

  /**
   * Says whether the page had no frame here, and so is forgotten.
   * @param {Tenant} page
   */
  forgetIfGone(page) {
    return this.#tenants.get(page) === 0 && this.#tenants.delete(page);
  }

  /**
   * The calls go one at a time, so that the daemon ends up with the latest labels.
   * @param {boolean} fromStart whether the labels also hold for its time so far, if no job has had it yet
   */
  tellDaemon(fromStart) {
    const send = this.#send.bind(this, this.#labels(), fromStart);
    return (this.#calls = this.#calls.then(send).catch((cause) => warnOnce("call", `a job got no labels: ${cause}`)));
  }

  #labels() {
    const pages = [...this.#tenants].filter(([page]) => Object.keys(page.labels).length > 0);
    const present = pages.filter(([, frames]) => frames > 0);
    return common((present.length > 0 ? present : pages).map(([page]) => page.labels));
  }

  /**
   * @param {Labels} labels
   * @param {boolean} fromStart
   */
  async #send(labels, fromStart) {
    clearTimeout(this.#retry);
    const wanted = JSON.stringify(labels);
    // Labels that were replaced while they waited for their turn would only hold up the latest.
    const isLatest = wanted === JSON.stringify(this.#labels());
    if (wanted !== this.#told && isLatest && runsPagesHere(this.#pid)) {
      const removals = Object.fromEntries([...this.#keys].map((key) => [key, ""]));
      const request = { pid: this.#pid, labels: { ...removals, ...labels } };
      fromStart &&= this.#allowance.isUntouched;
      const outcome = await setLabels({ ...request, fromStart, withoutWaiting: this.#allowance.spend(request.labels) });
      if (outcome === "try again") {
        Object.keys(labels).forEach((key) => this.#keys.add(key));
        this.#told = "";
        this.#retry = setTimeout(() => this.tellDaemon(false), RETRY_MS).unref();
        return;
      }
      // The last job must not get this one's time.
      if (outcome === "refused") await setLabels({ pid: this.#pid, labels: removals });
      this.#keys = new Set(outcome === "set" ? Object.keys(labels) : []);
      this.#told = wanted;
    }
  }
}
