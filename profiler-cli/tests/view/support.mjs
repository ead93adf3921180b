// Drives the web view in a real Chromium, beside the command line.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const launch = () => chromium.launch({ executablePath: "/usr/bin/chromium" });

export const run = (...words) => execFileSync(process.env.RENDERPROF, words, { encoding: "utf8", stdio: "pipe", maxBuffer: 1 << 28 });
export const ask = (...words) => JSON.parse(run(...words, "--json"));

/** Runs `renderprof view` until the test ends. */
export async function serve(test, ...words) {
  const server = spawn(process.env.RENDERPROF, ["view", "--no-open", ...words], { stdio: ["ignore", "pipe", "inherit"] });
  test.after(() => server.kill());
  const [url] = await Promise.race([once(createInterface(server.stdout), "line"), once(server, "exit")]);
  assert.match(String(url), /^http:\/\/127\.0\.0\.1:\d+\/\?token=[0-9a-f]{32}$/);
  return { url, server };
}

export const settled = (page) => page.waitForSelector("body[aria-busy=false]");

/** The test fails on any error in the console that it does not take out of `page.errors`. */
export async function open(test, browser, url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1366, height: 768 }, ...options });
  page.errors = [];
  // The page itself shows a question that has failed, and tests look for that there.
  const isFault = (message) => ["error", "warning"].includes(message.type()) && !message.text().startsWith("Failed to load resource");
  page.on("console", (message) => isFault(message) && page.errors.push(message.text()));
  page.on("pageerror", (error) => page.errors.push(error.stack));
  page.on("dialog", (dialog) => page.errors.push(dialog.message()));
  page.on("request", (request) => /^(data|blob):/.test(request.url()) || request.url().startsWith(url.split(/[?#]/)[0]) || page.errors.push(request.url()));
  test.after(async () => {
    await page.close();
    assert.deepEqual(page.errors, []);
  });
  await page.goto(url);
  await settled(page);
  return page;
}

export async function press(page, name, role = "button") {
  await page.getByRole(role, { name }).first().click();
  await settled(page);
}

/** Between two shares of the timeline's width. */
export async function drag(page, from, to) {
  const { x, y, width, height } = await page.getByLabel("Timeline").boundingBox();
  await page.mouse.move(x + from * width, y + 0.6 * height);
  await page.mouse.down();
  await page.mouse.move(x + to * width, y + 0.7 * height, { steps: 3 });
  await page.mouse.up();
  await settled(page);
}

export const TABS = ["Overview", "Incidents", "Processes", "Tasks", "Flame graph", "Functions", "Handlers", "Events", "Compare"];

export const textOf = (page, label) => page.getByLabel(label, { exact: true }).textContent();

export async function pick(page, menu, choice) {
  await page.getByLabel(menu, { exact: true }).selectOption(choice);
  await settled(page);
}

/** Returns the path of the file. */
export async function download(page, format) {
  await page.getByText("Download", { exact: true }).click();
  const [file] = await Promise.all([page.waitForEvent("download"), press(page, format)]);
  const path = `${await file.path()}.${file.suggestedFilename()}`;
  await file.saveAs(path);
  return path;
}

/** Has a shell run what the page shows as its command, and returns each answer. */
export async function askAsShown(page) {
  const script = `renderprof() { "$RENDERPROF" "$@" --json $([ "$1" = diff ] || echo --limit 0); }; ${await textOf(page, "Command")}`;
  return execFileSync("bash", ["-ec", script], { encoding: "utf8", stdio: "pipe", maxBuffer: 1 << 28 }).trim().split("\n").map((line) => JSON.parse(line));
}

/** Of the overview or the tasks. */
export async function assertRankingEqualsItsCommand(page, name) {
  const [rows, [top]] = [await rowsOf(page, name), await askAsShown(page)];
  assert.ok(rows.length > 0);
  assert.deepEqual(rows.map(([row, , , samples]) => [row, number(samples)]).toSorted(), top.rows.map((row) => [row.name, row.self]).toSorted());
}

export async function assertListsEqualTheirCommands(page) {
  await press(page, "Overview", "tab");
  for (const split of await page.getByLabel("Split").locator("option").evaluateAll((all) => all.map(({ value }) => value))) {
    await pick(page, "Split", split);
    await assertRankingEqualsItsCommand(page, "Overview");
  }
  await press(page, "Tasks", "tab");
  await assertRankingEqualsItsCommand(page, "Tasks");
  await press(page, "Processes", "tab");
  const [rows, [{ processes }]] = [await rowsOf(page, "Processes"), await askAsShown(page)];
  assert.deepEqual(rows.map(([title]) => Number(title.split(" ").at(-1))).toSorted(), processes.map(({ pid }) => pid).toSorted());
}

/** What the tooltip says of the timeline's load at each tenth pixel, in cores. */
export const coresOf = (page) =>
  page.getByLabel("Timeline").evaluate((canvas) => {
    const { left, top, width } = canvas.getBoundingClientRect();
    return Array.from({ length: width / 10 }, (_, step) => {
      canvas.dispatchEvent(new PointerEvent("pointermove", { clientX: left + 10 * step + 1, clientY: top + 30 }));
      const [, amount, isShare] = /^([\d.]+)(%?) (of a )?core/m.exec(document.querySelector(".tooltip").innerText) ?? [];
      return Number(amount ?? 0) / (isShare ? 100 : 1);
    });
  });

export const stateOf = (page) => new URLSearchParams(new URL(page.url()).hash.slice(1));
export const printable = (name) => name.replace("\u202e", "\\u{202e}");
export const number = (text) => Number(text.replaceAll(",", ""));
export const timeOf = (microseconds) => new Date(Math.floor(microseconds / 1000)).toISOString().replace("Z", `${String(microseconds % 1000).padStart(3, "0")}Z`);
export const spanOf = (page, name) => stateOf(page).get(name)?.split("..").map(Number);

/** The options that select what the page's URL does. */
export function optionsOf(page) {
  const [state, span] = [stateOf(page), spanOf(page, "range") ?? spanOf(page, "window")];
  const filters = [["page", "--page"], ["pid", "--pid"], ["tid", "--tid"], ["labels", "--label"], ["category", "--category"], ["task", "--task"]].flatMap(([name, option]) => state.getAll(name).flatMap((value) => [option, value]));
  return [...(span ? ["--since", timeOf(span[0]), "--until", timeOf(span[1])] : []), ...filters];
}

/** All its rows. A function's cell is just its name. */
export async function rowsOf(page, name) {
  const table = page.getByRole("table", { name, exact: true });
  await table.waitFor();
  const more = table.locator("+ .more");
  while (await more.count()) await more.click();
  return table.evaluate(({ tBodies }) => [...tBodies[0].rows].map((row) => [...row.cells].map((cell) => (cell.querySelector(".name") ?? cell).textContent)));
}

export const samplesOf = async (page) => number(/([\d,]+) samples/.exec(await page.getByLabel("Totals").textContent())[1]);

export async function assertEqualsTheCommandLine(page, source) {
  const options = [...source, ...optionsOf(page), "--limit", "0"];
  const [top, categories, handlers] = [["top"], ["top", "--by", "category"], ["handlers"]].map((words) => ask(...words, ...options));
  assert.ok(top.samples > 0);
  assert.equal(await samplesOf(page), top.samples);
  await press(page, "Functions", "tab");
  assert.deepEqual(
    (await rowsOf(page, "Functions")).map(([name, , , own, , total]) => [name, number(own), number(total)]).toSorted(),
    top.rows.map((row) => [printable(row.name), row.self, row.total]).toSorted(),
  );
  assert.deepEqual(
    (await page.locator(".timeline .entry").allTextContents()).map((entry) => entry.split(" ")[0]).toSorted(),
    categories.rows.map((row) => row.name).toSorted(),
  );
  const largest = categories.rows[0];
  const share = parseFloat((await page.locator(".timeline .entry").first().textContent()).split(" ")[1]);
  assert.ok(Math.abs(share - (100 * largest.self_seconds) / categories.cpu_seconds) <= 0.051);
  await press(page, "Handlers", "tab");
  assert.deepEqual(
    handlers.rows.length > 0 ? (await rowsOf(page, "Handlers")).map(([name, , , samples]) => [name, number(samples)]).toSorted() : [],
    handlers.rows.map((row) => [row.name, row.self]).toSorted(),
  );
}
