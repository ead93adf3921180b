// A pool of reused pages prints PDFs, and each job is labelled. It needs a running daemon:
//
//   npm ci
//   node examples/pdf-pool.mjs [puppeteer|playwright]
//   renderprof top --since 1m --by label:job,category
import { once } from "node:events";
import { createServer } from "node:http";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";
import { label } from "renderprof";

const PAGES = 2;
/** `work` is in millions of steps. A job with a frame does half of them there, on another site. */
const JOBS = [
  { job: "small", work: 400 },
  { job: "large", work: 1200 },
  { job: "framed", work: 800, hasFrame: true },
  { job: "medium", work: 800 },
  { job: "last", work: 400 },
];

const server = createServer((request, response) => {
  const query = new URL(request.url ?? "", "http://localhost").searchParams;
  const [work, hasFrame] = [Number(query.get("work")), query.has("frame")];
  const frame = hasFrame ? `<iframe src="http://localhost:${port}/?work=${work}"></iframe>` : "";
  const row = "<tr><td>Bolts<td>12<td>0.40";
  response.setHeader("content-type", "text/html");
  response.end(`<!doctype html><table>${row.repeat(300)}</table>${frame}<script>
    function addUp(millions) {
      let sum = 1;
      for (let step = 0; step < 1e6; step++) sum = (Math.imul(sum, 31) + step + millions) | 0;
      return sum;
    }
    for (let left = ${work}; left > 0; left--) document.title = addUp(left);
  </script>`);
});
await once(server.listen(0, "127.0.0.1"), "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());

const executablePath = process.env.CHROMIUM ?? "/usr/bin/chromium";
const args = ["--site-per-process", ...(process.getuid?.() === 0 ? ["--no-sandbox"] : [])];
const browser = await (process.argv[2] === "playwright" ? chromium : puppeteer).launch({ executablePath, args });

async function takeJobs() {
  const page = await browser.newPage();
  // A tab in the background gets the CPU last, so on a busy host it can take minutes.
  page.setDefaultTimeout(600_000);
  for (let next; (next = JOBS.shift()); ) {
    const { job, work, hasFrame } = next;
    await label(page, { job, template: hasFrame ? "report" : "invoice" });
    await page.goto(`http://127.0.0.1:${port}/?${hasFrame ? `frame&work=${work / 2}` : `work=${work}`}`);
    const pdf = await page.pdf();
    console.log(`${job}: ${pdf.length} bytes`);
  }
  await label(page, {});
}

try {
  await Promise.all(Array.from({ length: PAGES }, takeJobs));
} finally {
  await browser.close();
  server.close();
}
