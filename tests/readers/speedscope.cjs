// Usage: speedscope.cjs FILE...
// Import each file into the speedscope app, and print what the app then exports.
const fs = require("node:fs");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { report } = require("./browser.cjs");

const release = path.dirname(require.resolve("speedscope/dist/release/index.html"));

report(async (page) => {
  const exports = [];
  for (const file of process.argv.slice(2)) {
    await page.goto(pathToFileURL(path.join(release, "index.html")).href);
    await page.setInputFiles("input[type=file]", file);
    const exportButton = page.getByText("Export");
    await exportButton.or(page.getByText("Something went wrong")).waitFor();
    const [download] = await Promise.all([page.waitForEvent("download"), exportButton.click()]);
    exports.push(JSON.parse(fs.readFileSync(await download.path(), "utf8")));
  }
  return { exports };
});
