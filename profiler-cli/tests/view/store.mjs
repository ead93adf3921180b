// The view of the ClickHouse at STORE.
import { test } from "node:test";
import * as view from "./support.mjs";

test("it has the command line's numbers", async (context) => {
  const [source, browser] = [["--clickhouse", process.env.STORE], await view.launch()];
  const page = await view.open(context, browser, (await view.serve(context, ...source)).url);
  context.after(() => browser.close());
  await view.assertListsEqualTheirCommands(page);
  await view.assertEqualsTheCommandLine(page, source);
});
