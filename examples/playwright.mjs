// Opens a page in Chromium with V8's profiling flags, and leaves it running for a moment.
//
//   npm ci
//   sudo renderprof record -- node examples/playwright.mjs file://$PWD/examples/demo/index.html
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { chromium } from "playwright-core";

const url = process.argv[2];
if (!url) throw new Error("give the URL of a page");

// V8 never deletes its files, so they get a folder that we do.
const folder = await mkdtemp(join(tmpdir(), "v8-names-"));
const v8Flags = [
  `--perf-basic-prof --perf-basic-prof-path=${folder}`,
  `--perf-prof --perf-prof-path=${folder}`,
  "--interpreted-frames-native-stack --logfile=+ --no-logfile-per-isolate",
];
try {
  // Playwright turns the sandbox off by default, as these flags need.
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
    args: [`--js-flags=${v8Flags.join(" ")}`],
  });
  const page = await browser.newPage();
  await page.goto(url);
  await page.waitForTimeout(2000);
  await browser.close();
} finally {
  await rm(folder, { recursive: true });
}
