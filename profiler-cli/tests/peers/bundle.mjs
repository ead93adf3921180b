// Bundles a script as each bundler does for production, with its source map.
//   node bundle.mjs BUNDLER SCRIPT FOLDER
import { promisify } from "node:util";

const [bundler, entry, folder] = process.argv.slice(2);

async function esbuild(options) {
  const { build } = await import("esbuild");
  await build({ entryPoints: [entry], outfile: `${folder}/app.js`, bundle: true, minify: true, sourcemap: true, ...options });
}

const bundlers = {
  esbuild,
  "esbuild-keep-names": () => esbuild({ keepNames: true }),
  "esbuild-inline": () => esbuild({ sourcemap: "inline" }),
  async webpack() {
    const { default: webpack } = await import("webpack");
    const output = { path: folder, filename: "app.js", sourceMapFilename: "maps/[contenthash].map" };
    const stats = await promisify(webpack)({ mode: "production", devtool: "source-map", entry, output });
    if (stats.hasErrors()) throw new Error(stats.toString());
  },
  async vite() {
    const { build } = await import("vite");
    const rollupOptions = { input: entry, output: { entryFileNames: "app.js" } };
    await build({ logLevel: "error", configFile: false, build: { outDir: folder, sourcemap: true, rollupOptions } });
  },
};
await bundlers[bundler]();
