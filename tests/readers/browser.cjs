// What the readers that run in Chromium share. NODE_PATH and CHROMIUM say where things are.
const { chromium } = require("playwright-core");

/**
 * Print as JSON what `visit` finds in a new page, with the errors and network requests it caused.
 * No request leaves the browser. `visit` is also given those two lists, as they grow.
 */
async function report(visit) {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
  try {
    const page = await browser.newPage({ viewport: { width: 1232, height: 700 } });
    const [errors, requests] = [[], []];
    page.on("pageerror", (error) => errors.push(String(error)));
    page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
    await page.route(/^(?!file:)/, (route) => {
      requests.push(route.request().url());
      return route.abort();
    });
    console.log(JSON.stringify({ ...(await visit(page, { errors, requests })), errors, requests }));
  } finally {
    await browser.close();
  }
}

module.exports = { report };
