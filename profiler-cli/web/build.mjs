// Bundles src into one page, with the content security policy that allows just that page.
//   node build.mjs FOLDER
import { createHash } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

/** @param {string} entry */
async function bundle(entry) {
  const { outputFiles, metafile } = await build({
    absWorkingDir: fileURLToPath(new URL(".", import.meta.url)),
    entryPoints: [`src/${entry}`],
    bundle: true,
    format: "esm",
    metafile: true,
    minify: true,
    target: ["chrome111", "firefox128", "safari17.5"],
    write: false,
  });
  const foreign = Object.keys(metafile.inputs).find((path) => !path.startsWith("src/"));
  if (foreign) throw new Error(`the bundle may hold only our own code, and not ${foreign}`);
  const { text } = outputFiles[0];
  return { text, source: `'sha256-${createHash("sha256").update(text).digest("base64")}'` };
}

const [script, style] = await Promise.all([bundle("main.ts"), bundle("style.css")]);
const policy =
  `default-src 'none'; script-src ${script.source}; style-src ${style.source}; connect-src 'self'; ` +
  "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'";
// A report appends its data, so the body stays open.
const page = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>renderprof</title>
<style>${style.text}</style>
<script type="module">${script.text}</script>
<body>
<noscript>This page needs JavaScript.</noscript>
`;
await writeFile(join(process.argv[2], "page.html"), page);
await writeFile(join(process.argv[2], "policy.txt"), `${policy}\n`);
