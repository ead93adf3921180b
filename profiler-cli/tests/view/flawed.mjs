// The view of two hosts whose history has every flaw. `tests/live/view/flawed.rs` makes it.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { gunzipSync } from "node:zlib";
import * as view from "./support.mjs";

const { ask, askAsShown, press, rowsOf, textOf } = view;
const { SERVER, TLS_SERVER, KEYS, START } = process.env;
const source = ["--server", SERVER];
const browser = await view.launch();
after(() => browser.close());

/** In seconds. Stacks have expired until 120, 150 samples are lost from 240, 300 to 320 is a gap, and a layer fails from 380. */
const span = (from, to) => [from, to].map((second) => Number(START) + second * 1e6).join("..");
const FLAWS = ["20.0 s not recorded", "stacks of 2.0 min expired", "150 samples lost", "a layer failed: categories"];

async function open(context, link, options = source) {
  return view.open(context, browser, `${(await view.serve(context, ...options)).url}#${link}`);
}

test("each flaw is marked, and stated on every screen and in the report", async (context) => {
  const page = await open(context, `window=${span(0, 420)}`);
  const report = await view.open(context, browser, `file://${await view.download(page, "This view")}`);
  for (const [one, tabs] of [[page, view.TABS], [report, view.TABS.slice(0, -1)]]) {
    for (const tab of tabs) {
      await press(one, tab, "tab");
      assert.deepEqual(await one.getByLabel("Coverage").locator(".flaw").allTextContents(), FLAWS, tab);
      const marks = await one.locator(".mark.flaw").evaluateAll((all) => all.map(({ ariaLabel }) => ariaLabel));
      assert.deepEqual(marks.toSorted(), FLAWS.toSorted(), tab);
    }
  }
  await press(page, "Functions", "tab");
  const [top] = await askAsShown(page);
  assert.deepEqual([top.samples, top.lost, top.gaps.length], [await view.samplesOf(page), 150, 1]);
});

test("a range states its own flaws, and no others", async (context) => {
  for (const [from, to, coverage] of [[150, 200, "nothing missing"], [242, 305, "5.00 s not recorded90 samples lost"]]) {
    const page = await open(context, `window=${span(120, 420)}&range=${span(from, to)}`);
    assert.equal(await textOf(page, "Coverage"), coverage);
    assert.equal((await askAsShown(page))[0].lost, coverage.includes("lost") ? 90 : 0);
  }
});

test("each download says what it lacks, on the page and where its format has room", async (context) => {
  const page = await open(context, `window=${span(0, 420)}&page=https://site-10.test`);
  const lacks = [/only 28000 of 40000 samples, since the stacks of the rest have expired/, /not recorded/, /lost in this range: 150/, /the layer `categories` was not read/];
  for (const format of ["Recording", "Folded", "SVG", "Firefox", "pprof", ".cpuprofile"]) {
    const path = await view.download(page, format);
    const texts = [await page.locator(".banners").textContent()];
    if (format === "Recording") assert.deepEqual([ask("top", path).lost, ask("top", path).gaps.length], [150, 2]);
    else if (format !== "Folded") texts.push(String((format === "pprof" ? gunzipSync : String)(readFileSync(path))));
    for (const text of texts) lacks.forEach((lack) => assert.match(text, lack, format));
  }
  await press(page, "Clear filters");
  await view.download(page, ".cpuprofile");
  assert.match(await page.locator(".banners").textContent(), /has one thread/);
});

test("a window inside a gap says that it was not recorded", async (context) => {
  const page = await open(context, `window=${span(305, 315)}`);
  for (const tab of ["Overview", "Flame graph", "Functions", "Handlers", "Tasks"]) {
    await press(page, tab, "tab");
    await page.getByText("This time was not recorded").waitFor();
  }
  await press(page, "Incidents", "tab");
  await page.getByText("That says nothing of what is missing: 10.0 s not recorded").waitFor();
});

test("where stacks have expired, a thread has one core and a stall has its function", async (context) => {
  const page = await open(context, `window=${span(50, 64)}&pid=10`);
  assert.match(await textOf(page, "Coverage"), /rounded outward to minutes/);
  assert.deepEqual([...new Set(await view.coresOf(page))], [1]);

  const stalls = await open(context, `window=${span(60, 180)}`);
  const boxes = await Promise.all((await stalls.locator(".mark.stall").all()).map((mark) => mark.boundingBox()));
  const [first, second] = boxes.toSorted((one, other) => one.x - other.x);
  assert.ok(boxes.length === 3 && second.x < first.x + first.width && second.y >= first.y + first.height, JSON.stringify(boxes));
  await press(stalls, /^Stall of 3.00 s in guilty/);
  assert.match(await stalls.locator(".details").textContent(), /^guilty.*100\.0% of the time.*not held any more/);
});

test("a comparison has no verdict across a restart or many lost samples, and takes rates of unlike ranges", async (context) => {
  const compare = (before, after) => open(context, `tab=compare&window=${span(120, 420)}&before=${span(...before)}&after=${span(...after)}`);
  for (const [later, why] of [[[297, 322], /No verdictAfter has a gap of 20s/], [[230, 255], /No verdictAfter has lost 5.7%/]]) {
    const text = await (await compare([150, 175], later)).locator(".verdicts").textContent();
    assert.match(text, why);
    assert.doesNotMatch(text, /Faster|[+−]\d+%/);
  }
  assert.match(await (await compare([150, 175], [370, 395])).locator(".verdicts").textContent(), /after: at times the layer `categories` was not read/);
  const page = await compare([150, 161], [170, 197]);
  assert.match(await page.locator(".verdicts").textContent(), /^Before1.00 s\/s.*After1.00 s\/s.*Rate[+−]0%.*No row changed/);
  assert.equal(await page.locator(".mark.before, .mark.after").count(), 2);
  assert.ok(Math.abs((await askAsShown(page))[0].total.change) < 1e-6);
  await press(page, "Sums");
  assert.match(await page.locator(".verdicts").textContent(), /\+145%.*the ranges differ in length/);
});

test("a browser that was left behind comes first, and processes sort", async (context) => {
  const page = await open(context, `window=${span(120, 300)}`);
  await press(page, /^Processes.*1 left behind/, "tab");
  const names = async () => (await rowsOf(page, "Processes")).map(([name]) => name);
  assert.deepEqual(await names(), ["browser 9", "renderer 10", "renderer 11"]);
  await press(page, "CPU");
  assert.equal((await names())[0], "renderer 10");
});

test("a fleet over TLS is split by host, and names the host that does not answer", async (context) => {
  const fleet = [...source, "--server", TLS_SERVER, "--server", "unix:/nonexistent", "--tls-ca", `${KEYS}/ca.crt`, "--token-file", `${KEYS}/token`];
  // The first has only sums, and the second its samples.
  for (const [from, samples] of [[0, "30,300"], [120, "18,000"]]) {
    const page = await open(context, `window=${span(from, 300)}`, fleet);
    assert.deepEqual((await rowsOf(page, "Overview")).map((row) => [row[0], row[3]]).toSorted(), [["north", samples], ["west", samples]]);
    assert.match(await textOf(page, "Coverage"), /a host did not answer: unix:\/nonexistent/);
    await page.getByRole("button", { name: /a host did not answer/ }).waitFor();
    await page.getByLabel("Timeline").hover();
    assert.match(await page.locator(".tooltip").textContent(), /2 cores.*(north 50.0%, west 50.0%|west 50.0%, north 50.0%)/);
    await view.assertListsEqualTheirCommands(page);
    await view.download(page, "Folded");
    assert.match(await page.getByRole("status").allTextContents().then(String), /partial: unix:\/nonexistent/);
  }
});
