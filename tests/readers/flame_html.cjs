// Use HTML pages as a person would. Each line of input is a JSON list of an action below and its
// arguments, and is answered with a line of JSON that says what the page then shows.
const readline = require("node:readline");
const { report } = require("./browser.cjs");

const ROW = 19;

/** Runs in the page, before it. Keeps what is drawn on each canvas since that was last cleared. */
function watchCanvases() {
  const prototype = CanvasRenderingContext2D.prototype;
  const { fillRect, fillText, scale } = prototype;
  prototype.scale = function (...args) {
    this.canvas.drawn = [];
    scale.apply(this, args);
  };
  prototype.fillRect = function (x, y, width, height) {
    const [colour, alpha] = [this.fillStyle, this.globalAlpha];
    this.canvas.drawn.push({ x, y, width, height, colour, alpha });
    fillRect.call(this, x, y, width, height);
  };
  prototype.fillText = function (text, x, y) {
    this.canvas.drawn.push({ text, x, y });
    fillText.call(this, text, x, y);
  };
}

/** Runs in the page. What is not visible is null. */
function observe(row) {
  const shown = (id) => [document.getElementById(id)].find((node) => node.checkVisibility());
  const text = (id) => shown(id)?.innerText ?? null;
  const words = (node) => [...node.children].map((part) => part.textContent).join(" ");
  const cellText = (cell) => (cell.className.includes("weight") ? words(cell) : cell.textContent);
  const rows = (id) => shown(id) && [...shown(id).rows].map((tr) => [...tr.cells].map(cellText));
  const canvas = shown("canvas");
  const boxes = canvas?.drawn.flatMap((box, i, all) =>
    box.height === row - 1
      ? { ...box, label: all[i + 1]?.text ?? "", share: (box.width + 1) / canvas.clientWidth }
      : [],
  );
  const ids = ["status", "more", "matched", "tooltip", "chosen", "selected", "help", "empty"];
  return {
    ...Object.fromEntries(ids.map((id) => [id, text(id)])),
    title: document.title,
    url: location.href,
    header: document.querySelector("header").innerText,
    range: text("chip-range"),
    legend: text("legend"),
    pressed: [...document.querySelectorAll("[aria-pressed=true]")]
      .filter((button) => button.checkVisibility())
      .map((button) => button.textContent),
    events: shown("event") ? words(shown("event")).split(" ") : null,
    threads: shown("thread") ? [...shown("thread").options].map((option) => option.value) : null,
    boxes: boxes ?? null,
    heat: shown("heat")?.drawn ?? null,
    table: rows("listed") ?? null,
    callers: rows("callers") ?? null,
    callees: rows("callees") ?? null,
    background: getComputedStyle(document.body).backgroundColor,
    overflows: document.documentElement.scrollWidth > innerWidth,
    hacked: "hacked" in globalThis,
  };
}

report(async (page, problems) => {
  /** The middle of the row at a depth, while the root is in view. */
  async function inGraph(share, depth) {
    const { x, y, width, height } = await page.locator("#canvas").boundingBox();
    const isFlame = (await page.textContent("#view [aria-pressed=true]")) === "Flame";
    const fromRoot = (depth + 0.5) * ROW;
    return [x + share * width, isFlame ? y + height - fromRoot : y + fromRoot];
  }
  /** The cells of the heatmap's first row lie on the first rectangle that it draws. */
  async function inHeatmap(share) {
    const { x, y } = await page.locator("#heat").boundingBox();
    const strip = await page.$eval("#heat", ({ drawn }) => drawn.find(({ width }) => width));
    return [x + strip.x + share * strip.width, y + 5];
  }
  const nextFrame = () => page.evaluate(() => new Promise(requestAnimationFrame));
  const actions = {
    async open(url, width = 1232, height = 800, colorScheme = "light") {
      await page.goto("about:blank");
      await page.setViewportSize({ width, height });
      await page.emulateMedia({ colorScheme });
      await page.mouse.move(0, 0);
      await page.goto(url);
      await page.waitForSelector("#title", { timeout: problems.errors.length ? 1 : 60_000 });
    },
    hover: async (share, depth) => page.mouse.move(...(await inGraph(share, depth))),
    click: async (share, depth) => page.mouse.click(...(await inGraph(share, depth))),
    double: async (share, depth) => page.mouse.dblclick(...(await inGraph(share, depth))),
    point: async (share) => page.mouse.move(...(await inHeatmap(share))),
    async drag(from, to) {
      await page.mouse.move(...(await inHeatmap(from)));
      await page.mouse.down();
      await page.mouse.move(...(await inHeatmap(to)));
      await page.mouse.up();
    },
    async scroll(id, top) {
      await page.$eval(`#${id}`, (node, top) => (node.scrollTop = top), top);
      await nextFrame().then(nextFrame);
    },
    search: (text) => page.fill("#search", text),
    thread: (value) => page.selectOption("#thread", { value }),
    button: (name) => page.getByRole("button", { name }).first().click(),
    row: (id, index) => page.locator(`#${id} tr`).nth(index).click(),
    back: () => page.goBack().then(nextFrame),
    async press(...keys) {
      for (const key of keys) await page.keyboard.press(key);
    },
  };

  await page.addInitScript(watchCanvases);
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [action, ...args] = JSON.parse(line);
    const view = await actions[action](...args)
      .then(() => page.evaluate(observe, ROW))
      .catch((error) => void problems.errors.push(String(error)));
    const [errors, requests] = [problems.errors.splice(0), problems.requests.splice(0)];
    console.log(JSON.stringify({ ...view, errors, requests }));
  }
});
