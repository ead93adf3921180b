import { FollowedPage } from "./page.js";
import { warnOnce } from "./warning.js";

/** @typedef {import("./renderer.js").Labels} Labels */

/** After so long a job runs on, and gets its labels when a busy page or daemon answers. */
const LONGEST_WAIT_MS = 250;

/** @type {WeakMap<object, FollowedPage>} */
const pages = new WeakMap();
/** @type {WeakMap<object, Labels>} */
const contexts = new WeakMap();

/** @param {unknown} cause */
const report = (cause) => warnOnce("driver", `a job got no labels: ${cause}`);

/**
 * @param {any} page
 * @param {Labels} labels
 * @param {boolean} isNew
 */
function labelPage(page, labels, isNew = false) {
  if (page.isClosed()) return;
  const known = pages.get(page);
  if (known) return known.beginJob(labels);
  const followed = new FollowedPage(page, labels, isNew);
  pages.set(page, followed);
  return followed.started.catch((cause) => {
    pages.delete(page);
    if (!page.isClosed()) throw cause;
  });
}

/**
 * @param {any} context
 * @param {Labels} labels
 */
async function labelContext(context, labels) {
  if (!contexts.has(context)) {
    const welcome = (/** @type {any} */ page) =>
      page && !pages.has(page) && labelPage(page, contexts.get(context) ?? {}, true);
    // The first is Playwright's event, and the second Puppeteer's.
    context.on("page", (/** @type {any} */ page) => Promise.resolve(page).then(welcome).catch(report));
    context.on("targetcreated", (/** @type {any} */ target) => target.page().then(welcome).catch(report));
  }
  contexts.set(context, labels);
  await Promise.all((await context.pages()).map((/** @type {any} */ page) => labelPage(page, labels)));
}

/**
 * @param {any} target
 * @param {import("../index.js").Labels} given
 */
async function begin(target, given) {
  const entries = Object.entries(given).map(([key, value]) => [key, String(value ?? "")]);
  const labels = Object.fromEntries(entries.filter(([, value]) => value !== ""));
  if (target?.mainFrame) await labelPage(target, labels);
  else if (target?.pages && target.browser) await labelContext(target, labels);
  else throw new TypeError("label() takes a Page or a BrowserContext of Puppeteer or Playwright");
}

/** @type {import("../index.js").label} */
export function label(target, labels) {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, LONGEST_WAIT_MS);
    begin(target, labels)
      .catch(report)
      .finally(() => resolve(clearTimeout(timer)));
  });
}
