// Usage: viewer.cjs PAGE RUNS
// Print as JSON the milliseconds that each action took in Chromium, each time that it was done.
const { pathToFileURL } = require("node:url");
const { report } = require("../tests/readers/browser.cjs");

const ROW = 19;
/** Places to click, as a share of the width, and in rows from the root's edge of the window. */
const CLICKS = [0.1, 0.35, 0.6, 0.85].flatMap((share) => [2, 18].map((row) => [share, row]));

/** Runs in the page, before it. A task queued by a frame's callback runs once that is painted. */
function watchInput() {
  const painted = () =>
    new Promise((resolve) =>
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))),
    );
  globalThis.opened = new Promise((resolve) => {
    const check = () => document.body?.className === "" && resolve(painted());
    new MutationObserver(check).observe(document, { subtree: true, attributeFilter: ["class"] });
  });
  for (const type of ["pointerup", "click", "keydown", "input"]) {
    const time = ({ timeStamp }) => (globalThis.answered = painted().then((at) => at - timeStamp));
    addEventListener(type, time, { capture: true });
  }
}

report(async (page) => {
  const url = pathToFileURL(process.argv[2]).href;
  const times = {};
  const note = (name, ms) => (times[name] ??= []).push(ms);
  /** An action that changes nothing, such as a click beside the frames, is not counted. */
  async function timed(name, action) {
    const before = await page.evaluate(() => location.hash);
    await action();
    const [ms, after] = await page.evaluate(async () => [await globalThis.answered, location.hash]);
    if (after !== before) note(name, ms);
  }
  const press = (name, key) => timed(name, () => page.keyboard.press(key));
  async function zoomAround(isFlame) {
    const { x, y, width, height } = await page.locator("#canvas").boundingBox();
    for (const [share, row] of CLICKS) {
      const fromRoot = (row + 0.5) * ROW;
      const place = [x + share * width, isFlame ? y + height - fromRoot : y + fromRoot];
      await timed("zoom", () => page.mouse.click(...place));
      await press("zoom", "Escape");
    }
  }
  async function dragRange() {
    const { x, y, width } = await page.locator("#heat").boundingBox();
    await page.mouse.move(x + 0.3 * width, y + 5);
    await page.mouse.down();
    await page.mouse.move(x + 0.9 * width, y + 5);
    await timed("range", () => page.mouse.up());
  }

  await page.setViewportSize({ width: 1920, height: 1080 });
  await page.addInitScript(watchInput);
  for (let run = 0; run < Number(process.argv[3]); run++) {
    for (const fragment of ["", "#view=flame"]) {
      await page.goto("about:blank");
      await page.goto(url + fragment);
      note("open", await page.evaluate(() => globalThis.opened));
    }
    await zoomAround(true);
    await press("invert", "3");
    await zoomAround(false);
    await press("table", "4");
    await page.keyboard.press("1");
    await dragRange();
    await timed("search", () => page.fill("#search", "Flush"));
    await page.locator("#search").blur();
    await press("step", "n");
    await press("mine", "a");
  }
  return { times };
});
