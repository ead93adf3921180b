// The view of the daemon at SERVER. Its history has many repeats of pages/freeze.html, and then a gap.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import * as view from "./support.mjs";

const source = ["--server", process.env.SERVER];
const browser = await view.launch();
after(() => browser.close());

test("a long range comes as sums, and a stall in it with its stacks", async (context) => {
  const page = await view.open(context, browser, (await view.serve(context, ...source)).url);
  await page.getByText("A flame graph needs stacks").waitFor();
  await view.drag(page, 0.001, 0.9);
  await view.assertEqualsTheCommandLine(page, source);
  await page.getByLabel("Page", { exact: true }).selectOption({ index: 1 });
  await view.settled(page);
  await view.assertEqualsTheCommandLine(page, source);

  await view.press(page, "Events", "tab");
  const kinds = (await view.rowsOf(page, "Events")).map(([, , kind, name]) => `${kind} ${name}`);
  assert.ok(["stall guilty", "gap No data", "marker <b>deploy</b>"].every((kind) => kinds.includes(kind)), String(kinds));
  await page.getByRole("row", { name: "guilty" }).first().click();
  await page.getByLabel("Flame graph").waitFor();
  assert.equal((await view.rowsOf(page, "Top functions"))[0][0], "guilty");
  await page.getByLabel("Thread").selectOption("");
  await view.settled(page);
  await view.assertEqualsTheCommandLine(page, source);
});

test("a download says what it lacks", async (context) => {
  const page = await view.open(context, browser, (await view.serve(context, ...source)).url);
  await page.getByText("Download", { exact: true }).click();
  await Promise.all([page.waitForEvent("download"), view.press(page, "Folded")]);
  assert.match(await page.getByText("About the download").textContent(), /not recorded/);
});

test("it follows what runs now, and says so when its server is gone", async (context) => {
  const { url, server } = await view.serve(context, ...source);
  const page = await view.open(context, browser, `${url}#search=arrivesLater`);
  await view.press(page, "Follow");
  const other = await browser.newPage();
  await other.evaluate(function arrivesLater() {
    for (const end = Date.now() + 700; Date.now() < end; );
  });
  await page.getByRole("row", { name: "arrivesLater" }).waitFor();
  assert.deepEqual(page.errors, []);
  server.kill();
  await page.getByRole("alert").getByText("Start it again").waitFor();
  await page.close();
  page.errors.length = 0;
});
