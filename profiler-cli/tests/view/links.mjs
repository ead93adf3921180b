// The state of the view of RECORDING: its links, its Back button, and its filters.
import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { after, test } from "node:test";
import * as view from "./support.mjs";

const { ask, open, press, serve, stateOf } = view;
const file = process.env.RECORDING;
const browser = await view.launch();
after(() => browser.close());

const [stall] = ask("stalls", file).stalls.filter((found) => found.function.name === "guilty");

test("what the command line selects shows, and can be cleared", async (context) => {
  const options = ["--page", stall.page, "--pid", String(stall.pid), "--label", "process_type=renderer", "--since", stall.start_time];
  const page = await open(context, browser, (await serve(context, file, ...options)).url);
  assert.equal(await view.samplesOf(page), ask("top", file, ...options).samples);
  for (const chip of [`page ${stall.page}`, `pid ${stall.pid}`, "process_type=renderer"]) await press(page, `${chip} ×`);
  await press(page, "Zoom out");
  assert.equal(await view.samplesOf(page), ask("top", file).samples);
  assert.equal(await view.samplesOf(await open(context, browser, page.url())), ask("top", file).samples);
});

test("a clicked stall filters only when asked to, and then shows how", async (context) => {
  const page = await open(context, browser, (await serve(context, file)).url);
  await press(page, /^Stall .* in guilty/);
  assert.deepEqual((await view.rowsOf(page, "Stack")).flat(), ["guilty", "onLoad"]);
  assert.equal(await view.samplesOf(page), ask("top", file).samples);
  await press(page, "Show its flame graph");
  assert.deepEqual(await page.locator(".chip").allTextContents(), [`pid ${stall.pid} ×`, `thread ${stall.pid} ×`]);
  assert.equal(await view.samplesOf(page), (await view.askAsShown(page))[0].samples);
});

test("Back undoes a search or a sort, and nothing else", async (context) => {
  const page = await open(context, browser, (await serve(context, file)).url);
  await press(page, "Functions", "tab");
  await page.getByLabel("Search").pressSequentially("light");
  await press(page, /^Total$/);
  const states = [];
  for (let step = 0; step < 3; step++) {
    await page.goBack();
    await view.settled(page);
    states.push(String(stateOf(page)));
  }
  assert.deepEqual(states, ["tab=functions&search=light", "tab=functions", ""]);
});

test("a wrong or stale link opens the nearest view, and says so", async (context) => {
  const { url } = await serve(context, file);
  for (const [link, nearest, complaint] of [
    ["tab=nonsense&range=9..1&inverted&colour=red", "inverted=true", /left out: colour, tab, range/],
    ["side=1&window=1..2&follow=5", "", /no second file; there is nothing to follow; its window lies outside/],
    ["tab=functions&function=0123", "tab=functions", /its function is not in this range/],
    ["tab=flame&zoom=abc.def", "tab=flame", /its box is not/],
    ["tab=incidents&opened=stall-1-1", "tab=incidents", /what it opens is not/],
  ]) {
    const page = await open(context, browser, `${url}#${link}`);
    assert.match((await page.getByRole("alert").allTextContents()).join(), complaint);
    assert.deepEqual([String(stateOf(page)), await view.samplesOf(page)], [nearest, ask("top", file).samples]);
  }
});

test("a file that is overwritten is read again, for every screen", async (context) => {
  const copy = `${file}.copy`;
  copyFileSync(file, copy);
  const page = await open(context, browser, (await serve(context, copy)).url);
  view.run("export", file, "--format", "rprof", "--since", stall.end_time, "-o", copy);
  await page.getByLabel("Totals").getByText(`${ask("top", copy).samples.toLocaleString("en")} samples`).waitFor();
  await view.assertEqualsTheCommandLine(page, [copy]);
});

test("times are in the zone of the commands, wherever the page is opened", async (context) => {
  process.env.TZ = "Asia/Kathmandu";
  context.after(() => delete process.env.TZ);
  const page = await open(context, browser, `${(await serve(context, file)).url}#tab=incidents`, { timezoneId: "America/Lima" });
  const [start] = (await view.rowsOf(page, "Incidents")).find((row) => row.includes("guilty"));
  assert.match(view.run("stalls", file), new RegExp(` ${start} .*guilty`));
  assert.match(await view.textOf(page, "Totals"), /Asia\/Kathmandu/);
});
