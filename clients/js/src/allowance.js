// The daemon's limits on the labels of one process, with a margin.

const KEYS = 24;
const CHARACTERS = 1000;
const VALUES_IN_A_SPAN = 400;
const SPAN_MS = 10_000;

/** A call that does not wait never hears of a refusal, so only one that is far from the limits may be such. */
export class Allowance {
  #keys = /** @type {Set<string>} */ (new Set());
  #spanEnd = 0;
  #values = 0;

  get isUntouched() {
    return this.#keys.size === 0;
  }

  /**
   * Says whether these labels are sure to be accepted.
   * @param {Record<string, string>} labels
   */
  spend(labels) {
    if (performance.now() > this.#spanEnd) [this.#spanEnd, this.#values] = [performance.now() + SPAN_MS, 0];
    this.#values += Object.keys(labels).length;
    for (const key of Object.keys(labels)) if (this.#keys.size <= KEYS) this.#keys.add(key);
    const characters = [...this.#keys, ...Object.values(labels)].join("").length;
    return this.#keys.size <= KEYS && characters <= CHARACTERS && this.#values <= VALUES_IN_A_SPAN;
  }
}
