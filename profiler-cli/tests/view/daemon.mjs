// The view of the daemon at SERVER. Its history has many repeats of pages/freeze.html, and then a gap.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import * as view from "./support.mjs";

const source = ["--server", process.env.SERVER];
const browser = await view.launch();
after(() => browser.close());

test("a long range comes as sums, and a stall in it with its stacks", async (context) => {
  const page = await view.open(context, browser, (await view.serve(context, ...source)).url);
  await view.rowsOf(page, "Overview");
  await view.drag(page, 0.001, 0.9);
  await view.assertListsEqualTheirCommands(page);
  await view.press(page, "Flame graph", "tab");
  await page.getByText("A flame graph needs stacks").waitFor();
  await view.assertEqualsTheCommandLine(page, source);
  await page.getByLabel("Page", { exact: true }).selectOption({ index: 1 });
  await view.settled(page);
  await view.assertEqualsTheCommandLine(page, source);

  await view.press(page, /^Clear$/);
  await view.press(page, "Events", "tab");
  const kinds = (await view.rowsOf(page, "Events")).map(([, , kind, name]) => `${kind} ${name}`);
  assert.ok([/^gap .* not recorded/, /^marker <b>deploy<\/b>/].every((kind) => kinds.some((it) => kind.test(it))), String(kinds));
  await view.press(page, "Incidents", "tab");
  await page.getByRole("row", { name: /stall.*guilty/ }).last().click();
  await view.settled(page);
  assert.deepEqual((await view.rowsOf(page, "Stack")).flat(), ["guilty", "onLoad"]);
  await view.press(page, "Show its flame graph");
  await page.getByLabel("Flame graph").waitFor();
  assert.equal((await view.rowsOf(page, "Top functions"))[0][0], "guilty");
  await view.press(page, /^thread \d+ ×/);
  await view.assertEqualsTheCommandLine(page, source);
});

test("a report of sums has every list", async (context) => {
  const page = await view.open(context, browser, (await view.serve(context, ...source)).url);
  await view.drag(page, 0.001, 0.9);
  await view.pick(page, "Split", "label:user");
  const report = await view.open(context, browser, `file://${await view.download(page, "This view")}`);
  assert.match(await page.getByRole("status").getByText("not recorded").first().textContent(), /not recorded/);
  for (const name of ["Overview", "Incidents", "Tasks", "Functions"]) {
    for (const one of [page, report]) await view.press(one, name, "tab");
    assert.deepEqual(await view.rowsOf(report, name), await view.rowsOf(page, name));
  }
});

test("it follows what runs now, and says so when its server is gone", async (context) => {
  const { url, server } = await view.serve(context, ...source);
  const page = await view.open(context, browser, `${url}#tab=functions&search=arrivesLater`);
  await view.press(page, "Follow");
  const other = await browser.newPage();
  await other.evaluate(function arrivesLater() {
    for (const end = Date.now() + 700; Date.now() < end; );
  });
  await page.getByRole("row", { name: "arrivesLater" }).waitFor();
  server.kill();
  await page.getByRole("alert").getByText("Start it again").first().waitFor();
  assert.ok(await page.getByRole("row", { name: "arrivesLater" }).isVisible());
});
