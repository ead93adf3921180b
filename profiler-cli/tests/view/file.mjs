// The view and the report of RECORDING, which is of pages/freeze.html.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { after, test } from "node:test";
import * as view from "./support.mjs";

const { ask, drag, number, open, press, rowsOf, run, serve, spanOf, stateOf } = view;
const file = process.env.RECORDING;
const browser = await view.launch();
after(() => browser.close());

const report = `${file}.html`;
run("export", file, "--format", "html", "-o", report);
const [stall] = ask("stalls", file).stalls.filter((found) => found.function.name === "guilty");

/** Where the stall's mark lies, as shares of the timeline's width. */
async function findStall(page) {
  const [mark, { x, width }] = await Promise.all([page.getByRole("button", { name: /^Stall .* in guilty/ }), page.getByLabel("Timeline")].map((part) => part.boundingBox()));
  return [mark.x, mark.x + mark.width].map((edge) => (edge - x) / width);
}

const counts = async (page, name) => Object.fromEntries((await rowsOf(page, name)).map((row) => [row[0], number(row.at(-1))]));

/** From the leaf to the root, with only their names. */
function stacksOf(page) {
  const lines = run("export", file, "--format", "folded", "-o", "-", ...view.optionsOf(page)).trimEnd().split("\n");
  return lines.map((line) => ({ names: line.split(";").map((frame) => frame.split(" ")[0]).toReversed(), samples: Number(line.split(" ").at(-1)) }));
}
const samplesWith = (stacks, name) => stacks.reduce((sum, { names, samples }) => sum + (names.includes(name) ? samples : 0), 0);

for (const form of ["view", "report"]) {
  test(`the ${form} leads from a freeze to its function and its handlers`, async (context) => {
    const page = await open(context, browser, form === "view" ? (await serve(context, file)).url : `file://${report}`);
    const first = await rowsOf(page, "Top functions");
    assert.equal(first[0][0], "guilty");
    assert.ok(first.some(([name]) => name === "</script><img src=x onerror=alert(1)>\\u{202e}"));
    await drag(page, ...(await findStall(page)));
    const range = spanOf(page, "range");
    [stall.start_time, stall.end_time].forEach((time, at) => assert.ok(Math.abs(range[at] / 1000 - Date.parse(time)) < 50, `${time} ${range}`));

    await page.getByRole("row", { name: "guilty" }).click();
    const options = [file, ...view.optionsOf(page)];
    const { rows: [guilty] } = ask("top", ...options);
    assert.equal(await page.locator(".details h2").textContent(), "guilty");
    assert.deepEqual(Object.keys(guilty.tiers), ["interpreted"]);
    assert.equal(await page.locator(".tiers").textContent(), "interpreted 100.0%");
    assert.deepEqual(await counts(page, "Callers"), { onLoad: guilty.total });
    assert.equal((await counts(page, "Callees")).helper, samplesWith(stacksOf(page), "helper"));
    const handlers = await counts(page, "Handlers it ran");
    assert.equal(Object.values(handlers).reduce((sum, samples) => sum + samples), guilty.self);

    // No other function of the page has this operator.
    assert.equal(handlers.BitwiseXor, ask("handlers", ...options).rows.find((row) => row.name === "BitwiseXor").self);
    await page.getByRole("cell", { name: "BitwiseXor", exact: true }).click();
    assert.deepEqual(await counts(page, "Functions behind it"), { guilty: handlers.BitwiseXor });
    await view.assertEqualsTheCommandLine(page, [file]);
    await press(page, "Clear");
    await view.assertEqualsTheCommandLine(page, [file]);

    await press(page, "Functions", "tab");
    await page.getByRole("row", { name: /^light/ }).click();
    const [[light], lines] = ["function", "line"].map((by) => ask("top", file, "--by", by, "--limit", "0").rows.filter((row) => row.name === "light" && row.line && row.self));
    assert.deepEqual(await counts(page, "Hot lines"), Object.fromEntries(lines.map((row) => [`freeze.html:${row.line}`, row.self])));
    for (const entry of await page.locator(".tiers .entry").allTextContents()) {
      const [tier, share] = entry.split(" ");
      assert.ok(Math.abs(parseFloat(share) - (100 * light.tiers[tier]) / light.self) <= 0.051, entry);
    }
    assert.equal(await page.locator(".tiers .entry").count(), Object.keys(light.tiers).length);
  });
}

test("filters, the heat map and the keys select what the URL then shares", async (context) => {
  const { url } = await serve(context, file);
  const page = await open(context, browser, url);
  await page.getByLabel("Page", { exact: true }).selectOption(stall.page);
  await page.getByLabel("Process", { exact: true }).selectOption(String(stall.pid));
  await page.getByLabel("Label").fill("process_type=renderer");
  await page.keyboard.press("Enter");
  await press(page, "Heat map");
  await drag(page, 0.3, 0.8);
  await page.getByLabel("Timeline").press("ArrowLeft");
  await press(page, "Dark");
  assert.deepEqual([...stateOf(page).keys()], ["range", "heat", "page", "pid", "labels", "theme"]);
  const shared = await open(context, browser, page.url());
  assert.equal(await shared.locator("body").getAttribute("data-theme"), "dark");
  await view.assertEqualsTheCommandLine(shared, [file]);

  const [thread] = ask("top", file, "--by", "thread", ...view.optionsOf(page)).rows;
  await page.getByLabel("Thread").selectOption(String(thread.tid));
  await view.settled(page);
  assert.equal(await view.samplesOf(page), thread.self);
  await page.getByLabel("Label").fill("job=none");
  await page.keyboard.press("Enter");
  await page.getByText("No samples here").waitFor();
  await page.goBack();
  await page.getByLabel("Flame graph").press("6");
  await press(page, /^Total$/);
  const totals = (await rowsOf(page, "Functions")).map((row) => number(row[5]));
  assert.deepEqual(totals, totals.toSorted((one, other) => other - one));
});

test("the flame graph zooms, inverts, searches and shows all frames", async (context) => {
  const page = await open(context, browser, `file://${report}`);
  const [stacks, { rows, samples }] = [stacksOf(page), ask("top", file)];
  const step = async (...keys) => {
    for (const key of keys) await page.getByLabel("Flame graph").press(key);
    const [name, ...rest] = await page.locator(".tooltip div").allTextContents();
    return [name, number(/([\d,]+) samples/.exec(rest.join())[1])];
  };
  assert.deepEqual(await step("ArrowDown"), ["onLoad", samplesWith(stacks, "onLoad")]);
  assert.deepEqual(await step("Enter", "ArrowDown"), ["guilty", rows[0].total]);
  assert.equal(stateOf(page).get("zoom").split(".").length, 1);
  await press(page, "Invert");
  assert.deepEqual(await step("ArrowDown"), ["guilty", rows[0].self]);
  assert.deepEqual(await step("ArrowDown"), ["onLoad", rows[0].self]);
  await press(page, "All frames");
  const [leaf, own] = await step("ArrowDown");
  assert.ok(leaf !== "guilty" && own > 0 && own < rows[0].self, leaf);
  await page.keyboard.press("/");
  await page.keyboard.type("HELPER");
  const matched = parseFloat(await page.getByLabel("Matches").textContent());
  assert.ok(Math.abs(matched - (100 * samplesWith(stacks, "helper")) / samples) < 0.1, String(matched));
  assert.deepEqual((await rowsOf(page, "Top functions")).map(([name]) => name), ["helper"]);
  await page.keyboard.type(" ");
  assert.equal(parseFloat(await page.getByLabel("Matches").textContent()), matched);
  // Among all frames, a box with no name has that of its category.
  const [{ self: compiling }] = ask("top", file, "--by", "category").rows.filter(({ name }) => name === "compile");
  await page.getByLabel("Search").fill("[compile]");
  assert.ok(compiling > 0);
  assert.doesNotMatch(await page.getByLabel("Matches").textContent(), /^0\.0%/);
});

async function assertVerdicts(page, diff) {
  assert.ok(diff.regressions.length > 0);
  assert.deepEqual((await rowsOf(page, "Slower")).map(([name]) => name), diff.regressions.map(({ name }) => view.printable(name)));
}

test("two ranges and two files get the verdicts of diff, and a range downloads", async (context) => {
  const page = await open(context, browser, `${(await serve(context, file)).url}#tab=compare&page=${stall.page}`);
  const [start, end] = await findStall(page);
  await drag(page, end + 0.02, 0.999);
  await press(page, "Use the selection as before");
  await drag(page, start, end);
  await press(page, "Use the selection as after");
  await press(page, "Rates");
  const sides = ["before", "after"].flatMap((name) => [`--${name}`, spanOf(page, name).map(view.timeOf).join("..")]);
  await assertVerdicts(page, ask("diff", file, "--page", stall.page, "--rate", ...sides));

  assert.deepEqual((await view.askAsShown(page))[0].regressions.map(({ name }) => view.printable(name)), (await rowsOf(page, "Slower")).map(([name]) => name));
  await page.getByRole("row", { name: "guilty" }).click();
  assert.match(await view.textOf(page, "The function before"), /no samples on this side/);
  assert.match(await view.textOf(page, "The function after"), /guilty.*Callers.*onLoad/);

  await press(page, "Flame graph", "tab");
  await drag(page, start, end);
  await press(page, "Invert");
  await page.getByLabel("Search").fill("guilty");
  const download = (format) => view.download(page, format);
  for (const format of ["Recording", "Firefox", "pprof", "Folded"]) assert.equal(ask("top", await download(format)).samples, await view.samplesOf(page), format);
  assert.equal(ask("top", await download(".cpuprofile")).rows[0].name, "guilty");
  assert.match(readFileSync(await download("SVG"), "utf8"), /^<svg.*guilty/s);
  const part = await open(context, browser, `file://${await download("This view")}`);
  assert.equal(await view.samplesOf(part), await view.samplesOf(page));
  assert.deepEqual(["tab", "search", "inverted"].map((name) => stateOf(part).get(name)), ["flame", "guilty", "true"]);
  await part.getByText(`only page ${stall.page}`).waitFor();

  const calm = `${file}.calm`;
  run("export", file, "--format", "rprof", "--since", stall.end_time, "-o", calm);
  const both = await open(context, browser, `${(await serve(context, calm, file)).url}#`);
  await assertVerdicts(both, ask("diff", calm, file));
  await press(both, /^After:/);
  assert.equal(await view.samplesOf(both), ask("top", file).samples);
});

test("the overview, the tasks and the processes equal their commands, and a row filters every screen", async (context) => {
  const page = await open(context, browser, (await serve(context, file)).url);
  await view.assertListsEqualTheirCommands(page);
  for (const [split, row] of [["category", "javascript"], ["page", "[no page]"]]) {
    await press(page, "Overview", "tab");
    await view.pick(page, "Split", split);
    const samples = number((await rowsOf(page, "Overview")).find(([name]) => name === row)[3]);
    await page.getByRole("cell", { name: row, exact: true }).click();
    await view.settled(page);
    assert.deepEqual([await view.samplesOf(page), (await view.askAsShown(page))[0].samples], [samples, samples]);
    if (split === "category") await view.assertEqualsTheCommandLine(page, [file]);
    await press(page, `${split} ${row} ×`);
  }
});

test("at 900 pixels and at 500, functions have their names and their details in sight", async (context) => {
  for (const width of [900, 500]) {
    const page = await open(context, browser, `file://${report}#tab=functions`, { viewport: { width, height: 900 } });
    const [name, details] = await Promise.all([page.getByRole("cell", { name: /^guilty/ }).first(), page.locator(".details h2")].map((part) => part.boundingBox()));
    assert.ok(name.width > 200 && details.y + details.height < 900, JSON.stringify([name, details]));
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
  }
});

test("an import has at most one core for a thread, and says that its format has no handlers", async (context) => {
  const nodes = [{ id: 1, callFrame: { functionName: "(root)" }, children: [2] }, { id: 2, callFrame: { functionName: "f", url: "http://a.test/a.js" } }];
  const timeDeltas = Array.from({ length: 2000 }, (_, at) => (at % 100 === 99 ? 60_000 : 500));
  writeFileSync(`${file}.cpuprofile`, JSON.stringify({ nodes, startTime: 0, endTime: 2_190_000, samples: timeDeltas.map(() => 2), timeDeltas }));
  const page = await open(context, browser, `${(await serve(context, `${file}.cpuprofile`)).url}#tab=handlers`);
  await page.getByText("This format has none").waitFor();
  assert.equal(Math.max(...(await view.coresOf(page))), 1);
});

test("two files compare a page whose port has changed", async (context) => {
  const traces = [[8001, 100], [8002, 400]].map(([port, slow]) => {
    const url = `http://a.test:${port}/`;
    const nodes = ["(root)", "same", "slow"].map((functionName, at) => ({ id: at + 1, parent: at > 0 ? 1 : undefined, callFrame: { functionName, url: at > 0 ? `${url}a.js` : "", lineNumber: at } }));
    const samples = Array.from({ length: 400 + slow }, (_, at) => ((at * slow) % (400 + slow) < slow ? 3 : 2));
    const event = (name, data) => ({ name, ph: "P", id: "0x1", pid: 7, tid: 7, ts: 1, args: { data } });
    const frames = [{ frame: "A", url, processId: 7 }];
    const traceEvents = [{ ...event("TracingStartedInBrowser", { frames }), ph: "I" }, event("Profile", { startTime: 1 }), event("ProfileChunk", { cpuProfile: { nodes, samples }, timeDeltas: samples.map(() => 1000) })];
    writeFileSync(`${file}.${port}.json`, JSON.stringify({ traceEvents }));
    return `${file}.${port}.json`;
  });
  const page = await open(context, browser, (await serve(context, ...traces, "--page", "http://a.test:8001")).url);
  await page.getByText("after: the page has another port there: http://a.test:8002").waitFor();
  await page.getByRole("row", { name: /^slow/ }).click();
  assert.match(await view.textOf(page, "The function before"), /a\.test:8001.*100 samples/);
  assert.match(await view.textOf(page, "The function after"), /a\.test:8002.*400 samples/);
});

test("a report and a download hold none of their maker's folders", async (context) => {
  const maps = mkdtempSync(`${file}.private`);
  writeFileSync(`${maps}/other.js`, "");
  const page = await open(context, browser, (await serve(context, file, "--source-maps", maps)).url);
  const shared = await open(context, browser, `file://${await view.download(page, "This view")}`);
  for (const text of [await shared.locator("header").textContent(), readFileSync(await view.download(page, "SVG"), "utf8")]) {
    assert.ok(text.includes("has no map for any script") && !text.includes(maps), text.slice(-500));
  }
});

test("a file with no times has all but a timeline", async (context) => {
  run("export", file, "--format", "folded", "-o", `${file}.folded`);
  const page = await open(context, browser, (await serve(context, `${file}.folded`)).url);
  assert.equal(await view.samplesOf(page), ask("top", file).samples);
  assert.equal((await rowsOf(page, "Top functions"))[0][0], "guilty");
});

test("a long URL is no burden", async (context) => {
  const callFrame = { functionName: "far", url: `http://a.test/${"1:".repeat(1900)}/x/b.js`, scriptId: "1", lineNumber: 0, columnNumber: 0 };
  const nodes = [{ id: 1, callFrame: { functionName: "(root)" }, children: [2] }, { id: 2, callFrame }];
  writeFileSync(`${file}.json`, JSON.stringify({ nodes, startTime: 0, endTime: 2000, samples: [2, 2], timeDeltas: [0, 1000] }));
  const page = await open(context, browser, `${(await serve(context, `${file}.json`)).url}#heat&follow=5`);
  await page.getByRole("row", { name: "far b.js:1:1" }).press("Enter");
  assert.match(await page.evaluate(() => document.activeElement.textContent), /^far|^Function/);
});

test("the server answers only its own page", async (context) => {
  const { url } = await serve(context, file);
  const reply = (address, headers) => new Promise((resolve) => get(address, { headers }, (response) => resolve(response.resume())));
  const bare = url.split("?")[0];
  for (const [address, headers] of [[bare], [`${bare}ask`], [`${url}0`], [url, { host: "rebound.test" }], [url, { origin: "http://127.0.0.1:1" }], [url, { origin: "null" }]]) {
    assert.equal((await reply(address, headers)).statusCode, 403, `${address} ${JSON.stringify(headers)}`);
  }
  const { statusCode, headers } = await reply(url, { host: "localhost:8000" });
  assert.equal(statusCode, 200);
  assert.match(headers["content-security-policy"], /^default-src 'none'; script-src 'sha256-[^ ]+';.*frame-ancestors 'none'$/);
  assert.throws(() => run("view", file, "--http", "0.0.0.0:0"), { status: 2 });
  assert.throws(() => run("view", report), { status: 1 });
});
