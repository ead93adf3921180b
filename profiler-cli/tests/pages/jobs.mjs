// Uses the helper as a job would. It is copied to where the packed helper is installed.
//   node jobs.mjs REPOSITORY SCENE URL
import { createRequire } from "node:module";
import { label } from "renderprof";

const [repository, scene, url] = process.argv.slice(2);
const puppeteer = createRequire(`${repository}/`)("puppeteer-core");
const args = ["--no-sandbox", "--site-per-process"];
const browser = await puppeteer.launch({ executablePath: process.env.CHROMIUM, args });
const otherSite = url.replace("127.0.0.1", "localhost");

const spin = (name) => `(function ${name}() {
  let x = 1;
  for (const end = Date.now() + 500; Date.now() < end;) for (let i = 0; i < 1e5; i++) x = (Math.imul(x, 31) + i) | 0;
  return x;
})()`;

async function open(context = browser) {
  const page = await context.newPage();
  await page.goto(url);
  return page;
}

const scenes = {
  async follow() {
    const page = await open();
    await page.evaluate(spin("beforeAnyJob"));
    await label(page, { job: "a", step: 1 });
    await page.evaluate(spin("onFirstSite"));
    await page.goto(otherSite);
    await page.evaluate(spin("onOtherSite"));
    await page.evaluate(async (source) => {
      const worker = new Worker(URL.createObjectURL(new Blob([`${source}; postMessage(0)`])));
      await new Promise((resolve) => worker.addEventListener("message", resolve));
    }, spin("inWorker"));

    // A window that a page opens on its own site has the same renderer.
    const [popup] = await Promise.all([new Promise((resolve) => page.once("popup", resolve)), page.evaluate("void open(location)")]);
    await label(popup, { job: "b", step: 1 });
    await popup.evaluate(spin("inSharedRenderer"));
    await label(page, {});
    await popup.evaluate(spin("alone"));
    await popup.close();
    // Closing does not wait for the daemon, and this does.
    await label(page, {});
    await page.evaluate(spin("afterAllJobs"));

    const guest = await puppeteer.connect({ browserWSEndpoint: browser.wsEndpoint() });
    await label((await guest.pages()).find((same) => same.url() === page.url()), { job: "gone" });
    await guest.disconnect();
    await label(page, { job: "d" });
    await page.evaluate(spin("afterDisconnecting"));

    const context = await browser.createBrowserContext();
    await label(context, { job: "c" });
    await (await open(context)).evaluate(spin("inContext"));
  },

  async print() {
    const page = await open();
    for (const job of ["a", "b", "c"]) {
      await label(page, { job });
      await page.setContent(`<table border=1>${"<tr><td>Bolts and nuts<td>12<td>0.40".repeat(2500)}</table>`);
      await page.pdf();
      await page.screenshot();
    }
  },

  async time() {
    const times = { first: [], later: [] };
    for (let round = 0; round < 25; round++) {
      const page = await browser.newPage();
      for (let job = 0; job < 5; job++) {
        const start = performance.now();
        await label(page, { job: `${round}-${job}` });
        times[job ? "later" : "first"].push(performance.now() - start);
        await page.goto(url);
      }
      await page.close();
    }
    const median = (some) => some.sort((one, other) => one - other)[some.length >> 1];
    console.log(JSON.stringify({ first: median(times.first), later: median(times.later) }));
  },

  async misuse() {
    const page = await open();
    for (const job of [1, 2, 3]) await label(page, { job });
    await Promise.all([label(undefined, {}), label(page, null), label(browser, { job: 4 })]);
    await page.close();
    await label(page, { job: 5 });
  },
};
await scenes[scene]().finally(() => browser.close());
