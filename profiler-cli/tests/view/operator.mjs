// The view of the daemon at SERVER, whose browser has a hot job, a job that hangs and one that died.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import * as view from "./support.mjs";

const { askAsShown, press, rowsOf } = view;
const source = ["--server", process.env.SERVER];
const HOT = "hot <b>'$(id)";
const browser = await view.launch();
after(() => browser.close());

async function firstScreen(context, link = "", ...options) {
  return view.open(context, browser, (await view.serve(context, ...source, ...options)).url + link);
}

const factsOf = (page) => page.locator(".fact").evaluateAll((all) => Object.fromEntries(all.map(({ children }) => [children[0].textContent, children[1].textContent])));
const secondsOf = (text) => parseFloat(text) / (text.endsWith("ms") ? 1000 : 1);

test("one click leads to what the hot job ran", async (context) => {
  const page = await firstScreen(context);
  assert.equal((await rowsOf(page, "Overview")).find(([name]) => !name.startsWith("["))[0], HOT);
  await view.assertRankingEqualsItsCommand(page, "Overview");
  await page.getByRole("cell", { name: HOT }).click();
  assert.equal((await rowsOf(page, "Top functions"))[0][0], "loop");
  const [top] = await askAsShown(page);
  assert.deepEqual([top.rows[0].name, top.samples], ["loop", await view.samplesOf(page)]);
});

test("one click leads to the job that still hangs", async (context) => {
  const page = await firstScreen(context);
  await press(page, /^Hangs for .* in request/);
  const details = await page.locator(".details").textContent();
  for (const part of ["blocked", "still hangs", "job=hanging", "timer"]) assert.ok(details.includes(part), details);
  assert.equal((await rowsOf(page, "Stack"))[0][0], "request");
  const [[{ stalls }], facts] = [await askAsShown(page), await factsOf(page)];
  const stall = stalls.find((it) => it.function.name === "request");
  assert.deepEqual([stall.cause, stall.labels.job], ["blocked", "hanging"]);
  // It has gone on since the page asked, and the command gives it whole.
  const grown = stall.seconds - secondsOf(facts.Length);
  assert.ok(grown > -0.06 && Math.abs(secondsOf(facts.Blocked) + grown - stall.blocked_seconds) < 0.11, JSON.stringify([facts, stall]));
});

test("one click leads to the death, its function and its memory", async (context) => {
  const page = await firstScreen(context);
  await press(page, "Death: heap-limit in hoard");
  assert.match(await page.locator(".details").textContent(), /heap-limit.*JavaScript heap.*hoard.*job=dying/);
  const [{ stalls }, { processes }] = await askAsShown(page);
  const death = processes.find(({ exit }) => exit.reason === "heap-limit");
  assert.equal((await factsOf(page))["Peak memory"], `${Math.round(death.peak_memory_bytes / 1e6)} MB`);
  assert.equal((await rowsOf(page, "Incidents")).length, stalls.length + processes.length);
  assert.ok(await page.getByLabel("Memory over time").isVisible());
  await view.assertListsEqualTheirCommands(page);
});

test("a label that is set for the past shows by itself", async (context) => {
  const page = await firstScreen(context);
  await view.drag(page, 0.5, 0.999);
  view.run("label", ...source, "--pid", process.env.UNLABELLED_PID, "--from-start", "job=late");
  await page.getByRole("cell", { name: "late", exact: true }).waitFor();
  await view.assertRankingEqualsItsCommand(page, "Overview");
});

async function assertGoesOn(page, times = 2) {
  for (let time = 0; time < times; time++) {
    const command = await view.textOf(page, "Command");
    await page.waitForFunction((old) => document.querySelector("footer code").textContent !== old, command);
  }
}

test("it follows on while labels and times are typed, and leaves tooltips and errors", async (context) => {
  const page = await firstScreen(context, "#follow=600");
  await page.getByLabel("Label").fill("job=none");
  await page.keyboard.press("Enter");
  await assertGoesOn(page);
  await page.getByText("Download", { exact: true }).click();
  await press(page, "Folded");
  await page.getByText("The download failed").waitFor();
  await page.getByLabel("From").fill("2030-01-02T03:04:05");
  await page.getByLabel("Label").pressSequentially("half");
  await page.getByLabel("Timeline").hover();
  await assertGoesOn(page);
  const fields = await Promise.all(["From", "Label"].map((name) => page.getByLabel(name).inputValue()));
  assert.deepEqual(fields, ["2030-01-02T03:04:05", "half"]);
  assert.ok((await page.locator(".tooltip").isVisible()) && (await page.getByText("The download failed").isVisible()));
});

test("a daemon that is stopped leaves every screen marked as stale, and all recovers with it", async (context) => {
  const signal = (name) => process.kill(Number(process.env.DAEMON_PID), name);
  context.after(() => signal("SIGCONT"));
  const [following, page] = [await firstScreen(context, "#follow=600"), await firstScreen(context, "#tab=compare", "--timeout", "3s")];
  await view.drag(page, 0.5, 0.999);
  await press(page, "Use the selection as before");
  await view.drag(page, 0.5, 0.999);
  signal("SIGSTOP");
  await following.getByRole("alert").getByText("No answer since").waitFor({ timeout: 10_000 });
  assert.ok((await rowsOf(following, "Overview")).length > 0);
  await press(page, "Use the selection as after");
  await page.getByText("These can't be compared").waitFor();
  for (const tab of ["Overview", "Functions", "Compare"]) {
    await press(page, tab, "tab");
    assert.match(await page.locator(".banners").textContent(), /Stale/);
  }
  signal("SIGCONT");
  // The range begins before the daemon did.
  await page.getByText("No verdict").waitFor();
  await assertGoesOn(following);
  for (const one of [page, following]) await one.locator("body:not(.stale)").waitFor();
});
