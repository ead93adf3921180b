// Times the overview of the last day of the daemon at SERVER, from the request for the page. It fails above its bound.
import { launch, rowsOf, samplesOf, serve, settled } from "../tests/view/support.mjs";

const MAX_MS = 6000;
const ROUNDS = 5;

const [browser, cleanUps, times] = [await launch(), [], []];
const { url } = await serve({ after: (cleanUp) => cleanUps.push(cleanUp) }, "--server", process.env.SERVER, "--since", "24h");
for (let round = 0; round < ROUNDS; round++) {
  const page = await browser.newPage({ viewport: { width: 1366, height: 768 } });
  await page.goto(url, { waitUntil: "commit" });
  await settled(page);
  times.push(await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))))));
  if (round === 0) console.log(`  the overview has ${await samplesOf(page)} samples in ${(await rowsOf(page, "Overview")).length} rows`);
  await page.close();
}
await browser.close();
cleanUps.forEach((cleanUp) => cleanUp());

const sorted = times.toSorted((one, other) => one - other).map(Math.round);
console.log(`  it shows after ${sorted[ROUNDS >> 1]} ms (${sorted[0]} to ${sorted.at(-1)})`);
if (sorted[ROUNDS >> 1] > MAX_MS) process.exitCode = 1;
