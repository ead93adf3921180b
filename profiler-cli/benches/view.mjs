// Times the web view of the file in RECORDING, from the start of the command. It fails past its bounds.
import { drag, launch, samplesOf, serve, settled } from "../tests/view/support.mjs";

const MAX_MS = {
  "the first picture": 2700,
  "a zoom of the flame graph": 120,
  "a new range": 200,
  "a zoom of the timeline": 180,
  "a search": 110,
  inverting: 350,
  "opening a function": 200,
};
const ROUNDS = 5;

const browser = await launch();
const times = new Map();
const note = (what, milliseconds) => times.set(what, [...(times.get(what) ?? []), milliseconds]);

/** From the last input event to the frame after the page has settled, by the page's own clock. */
async function time(page, what, act) {
  await page.evaluate(() => {
    window.answered = new Promise((resolve) => {
      const measure = ({ timeStamp }) => requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - timeStamp)));
      for (const type of ["pointerup", "input"]) addEventListener(type, measure, { once: true });
    });
  });
  await act();
  note(what, await page.evaluate(() => window.answered));
}

for (let round = 0; round < ROUNDS; round++) {
  const [page, cleanUps] = [await browser.newPage({ viewport: { width: 1366, height: 768 } }), []];
  const started = performance.now();
  const { url } = await serve({ after: (cleanUp) => cleanUps.push(cleanUp) }, process.env.RECORDING);
  await page.goto(`${url}#tab=flame`);
  await settled(page);
  await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
  note("the first picture", performance.now() - started);
  if (round === 0) console.log(`The view of ${await samplesOf(page)} samples:`);
  const [flame, press] = [page.getByLabel("Flame graph"), (name) => page.getByRole("button", { name }).click()];
  await time(page, "a zoom of the flame graph", () => flame.click({ position: { x: 20, y: 100 } }));
  await time(page, "a new range", () => drag(page, 0.02, 0.98));
  await time(page, "a zoom of the timeline", () => press("Zoom in"));
  await time(page, "a search", () => page.getByLabel("Search").fill("check"));
  await page.getByLabel("Search").fill("");
  await time(page, "inverting", () => press("Invert"));
  await time(page, "opening a function", () => page.getByRole("row").nth(3).click());
  await page.close();
  cleanUps.forEach((cleanUp) => cleanUp());
}
await browser.close();

for (const [what, all] of times) {
  const sorted = all.toSorted((one, other) => one - other).map(Math.round);
  const median = sorted[ROUNDS >> 1];
  console.log(`  ${what}: ${median} ms (${sorted[0]} to ${sorted.at(-1)})`);
  if (!(median <= MAX_MS[what])) process.exitCode = 1;
}
