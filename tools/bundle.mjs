// Bundles each script with the modules that it imports, since a widget takes one script and
// a page opened from disk may import none. With --check, it only names the stale bundles.

import { existsSync, readFileSync } from "node:fs";
import { buildSync } from "esbuild";

const BUNDLES = [
  ["minitransformer/viz/explorer/web/explorer.js", "esm"],
  ["minitransformer/viz/explorer/web/page.js", "esm"],
  ["tools/site/live/web/explore.js", "esm"],
  ["tools/site/live/web/worker.js", "esm"],
  ["tools/site/web/site.js", "iife"],
];

for (const [source, format] of BUNDLES) {
  const { outputFiles = [] } = buildSync({
    entryPoints: [source],
    outfile: source.replace("/web/", "/bundles/"),
    format,
    bundle: true,
    minify: true,
    banner: { js: `// Written by "npm run build" from ${source}; do not edit.` },
    write: !process.argv.includes("--check"),
  });
  for (const { path, text } of outputFiles) {
    if (existsSync(path) && readFileSync(path, "utf8") === text) continue;
    console.error(`${path} is out of date: run "npm run build".`);
    process.exitCode = 1;
  }
}
