// What the readers that run in a browser share. NODE_PATH says where the packages are, and FIREFOX
// or else CHROMIUM where the browser is.
const { chromium, firefox } = require("playwright-core");

function launch() {
  // This channel drives a stock Firefox, over WebDriver BiDi.
  return process.env.FIREFOX
    ? firefox.launch({ channel: "moz-firefox", executablePath: process.env.FIREFOX })
    : chromium.launch({ executablePath: process.env.CHROMIUM });
}

/**
 * Print as JSON what `visit` finds in a new page, with the errors and network requests it caused.
 * No request leaves the browser. `visit` is also given those two lists, as they grow.
 */
async function report(visit) {
  const browser = await launch();
  try {
    const page = await browser.newPage({ viewport: { width: 1232, height: 700 } });
    const [errors, requests] = [[], []];
    page.on("pageerror", (error) => errors.push(String(error)));
    page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
    await page.route(/^(?!file:|blob:|data:)/, (route) => {
      requests.push(route.request().url());
      return route.abort();
    });
    console.log(JSON.stringify({ ...(await visit(page, { errors, requests })), errors, requests }));
  } finally {
    await browser.close();
  }
}

module.exports = { report };
