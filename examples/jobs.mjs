// Runs four jobs at once in one browser, labels the renderer of each, and prints what each cost.
// It needs a running daemon, and works in a container that has the daemon's socket:
//
//   npm ci
//   node examples/jobs.mjs [--server unix:PATH]
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { promisify } from "node:util";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

/** @param {string[]} words */
async function renderprof(...words) {
  const program = process.env.RENDERPROF ?? "renderprof";
  return (await promisify(execFile)(program, [...words, ...process.argv.slice(2)])).stdout;
}

/**
 * Chrome tells a page's pid only at the start of a trace. The pid is in this script's namespace,
 * and the daemon translates it.
 * @param {Page} page
 * @returns {Promise<number>}
 */
async function rendererPid(page) {
  const session = await page.context().newCDPSession(page);
  /** @type {any[]} */
  const events = [];
  session.on("Tracing.dataCollected", ({ value }) => events.push(...value));
  const complete = new Promise((resolve) => session.once("Tracing.tracingComplete", resolve));
  const includedCategories = ["disabled-by-default-devtools.timeline"];
  await session.send("Tracing.start", { traceConfig: { includedCategories, excludedCategories: ["*"] } });
  await session.send("Tracing.end");
  await complete;
  await session.detach();
  const { frames } = events.find(({ name }) => name === "TracingStartedInBrowser").args.data;
  return frames.find((/** @type {{ parent?: string }} */ { parent }) => !parent).processId;
}

/** @param {number} millions */
function work(millions) {
  let hash = 1;
  for (let round = 0; round < millions * 1e6; round++) hash = (Math.imul(hash, 31) + round) | 0;
  return hash;
}

const run = randomUUID();
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium" });
try {
  await renderprof("profile", "start", run);
  const jobs = [];
  // Only one trace can run at a time.
  for (const number of [1, 2, 3, 4]) {
    // Pages of different contexts never share a renderer.
    const page = await (await browser.newContext()).newPage();
    // Going to another site would take another renderer, so the label follows the navigation.
    await page.goto(`data:text/html,<title>Job ${number}</title>`);
    const pid = String(await rendererPid(page));
    await renderprof("label", "--pid", pid, "--from-start", `run=${run}`, `job=job-${number}`);
    jobs.push(() => page.evaluate(work, 200 * number));
  }
  await Promise.all(jobs.map((job) => job()));
} finally {
  await browser.close();
  // This returns once the last samples can be read.
  await renderprof("profile", "stop", run);
}

const top = await renderprof("top", "--marker", run, "--label", `run=${run}`, "--by", "label:job", "--json");
for (const row of JSON.parse(top).rows) console.log(`${row.name} ${row.self_seconds.toFixed(2)} s of CPU`);
await renderprof("profile", "delete", run);
