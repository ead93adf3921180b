// The view and the report of RECORDING, in Firefox.
import assert from "node:assert/strict";
import { test } from "node:test";
import { launch } from "puppeteer-core";
import { TABS, ask, number, run, serve } from "./support.mjs";

const file = process.env.RECORDING;

test("every screen opens, with the commands' numbers", async (context) => {
  const browser = await launch({ browser: "firefox", executablePath: "/usr/bin/firefox-esr" });
  context.after(() => browser.close());
  run("export", file, "--format", "html", "-o", `${file}.html`);
  for (const [url, tabs] of [[(await serve(context, file)).url, TABS], [`file://${file}.html`, TABS.slice(0, -1)]]) {
    const [page, errors, screens] = [await browser.newPage(), [], {}];
    page.on("pageerror", (error) => errors.push(error));
    await page.setViewport({ width: 1366, height: 768 });
    await page.goto(url);
    const textOf = (selector) => page.$eval(selector, (element) => element.innerText);
    for (const tab of tabs) {
      await page.waitForSelector("body[aria-busy=false]");
      await page.click(`[role=tab][data-key="${tab}"]`);
      await page.waitForSelector(`body[aria-busy=false] [aria-selected=true][data-key="${tab}"]`);
      screens[tab] = await textOf("[role=tabpanel]");
    }
    const top = ask("top", file);
    assert.equal(number(/([\d,]+) samples/.exec(await textOf("[aria-label=Totals]"))[1]), top.samples);
    assert.match(screens.Incidents, /stall\s+running.*guilty.*onLoad/s);
    assert.match(screens.Functions, new RegExp(`guilty.{0,60}\\s${top.rows[0].self.toLocaleString("en")}\\s`, "s"));
    assert.deepEqual([await textOf(".banners"), errors], ["", []]);
  }
});
