// Runs each job in a renderer of its own, which spins for 300 ms and is closed.
// Arguments: the number of jobs, then Chromium's switches.
import { chromium } from "playwright-core";

const [jobs, ...args] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath: "/usr/bin/chromium-headless-shell", args });
async function run(job) {
  const page = await browser.newPage();
  await page.evaluate(`(function job${job}() {
    const end = performance.now() + 300;
    while (performance.now() < end) for (let i = 0; i < 2000; i++) window.sink = i;
  })()`);
  await page.close();
}
for (let job = 0; job < Number(jobs); job += 2) await Promise.all([run(job), run(job + 1)]);
await browser.close();
