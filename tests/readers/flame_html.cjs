// Use HTML pages and SVG flame graphs as a person would. Each line of input is a JSON list of an action below and its
// arguments, and is answered with a line of JSON that says what the page then shows.
const fs = require("node:fs");
const readline = require("node:readline");
const { report } = require("./browser.cjs");
const { findFrame, observeSvg } = require("./flame_svg.cjs");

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
    this.canvas.drawn?.push({ x, y, width, height, colour, alpha });
    fillRect.call(this, x, y, width, height);
  };
  prototype.fillText = function (text, x, y) {
    this.canvas.drawn?.push({ text, x, y });
    fillText.call(this, text, x, y);
  };
}

/** Runs in the page. What is not visible is null. */
function observe(row) {
  const shown = (id) => [document.getElementById(id)].find((node) => node.checkVisibility());
  const text = (id) => shown(id)?.innerText ?? null;
  const words = (node) => [...node.children].map((part) => part.textContent).join(" ");
  const cellText = (cell) =>
    cell.className.includes("weight")
      ? words(cell)
      : cell.textContent.replace(/(new|gone)$/, cell.querySelector("mark") ? " $1" : "$1");
  const rows = (id) => shown(id) && [...shown(id).rows].map((tr) => [...tr.cells].map(cellText));
  const canvas = shown("canvas");
  const boxes = canvas?.drawn.flatMap((box, i, all) =>
    box.height === row - 1
      ? { ...box, label: all[i + 1]?.text ?? "", share: (box.width + 1) / canvas.clientWidth }
      : [],
  );
  const ids = ["more", "matched", "tooltip", "chosen", "selected", "help", "empty", "notice"];
  const tables = ["lines", "owners", "callers", "types", "callees"];
  const sections = shown("summary") ? [...shown("summary").children] : [];
  const describeSection = (section) => ({
    text: section.innerText,
    rows: [...section.querySelectorAll("tbody tr")].map((tr) => [...tr.cells].map(cellText)),
  });
  const isWhole = (node) =>
    node.getBoundingClientRect().right <= innerWidth && node.scrollWidth <= node.offsetWidth + 1;
  return {
    ...Object.fromEntries(ids.map((id) => [id, text(id)])),
    ...Object.fromEntries(tables.map((id) => [id, rows(id) ?? []])),
    summary: Object.fromEntries(sections.map((section) => [section.id, describeSection(section)])),
    status: shown("status").textContent,
    cut: [...document.querySelectorAll("#status span, #listed .short")]
      .filter((node) => node.checkVisibility() && !isWhole(node))
      .map((node) => node.textContent),
    scrolled: document.getElementById("listing").scrollTop,
    violations: globalThis.violations ?? null,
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
    background: getComputedStyle(document.body).backgroundColor,
    overflows: document.documentElement.scrollWidth > innerWidth,
    hacked: "hacked" in globalThis,
  };
}

/** Runs in the page. */
async function searchEnded() {
  while (document.querySelector("[aria-busy=true]")) await new Promise(requestAnimationFrame);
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
  const isSvg = () => /\.svg(#|$)/.test(page.url());
  const actions = {
    async open(url, width = 1232, height = 800, colorScheme = "light") {
      await page.goto("about:blank");
      await page.setViewportSize({ width, height });
      await page.emulateMedia({ colorScheme });
      await page.mouse.move(0, 0);
      // A stock Firefox cannot be told which theme the system has.
      await page.goto(process.env.FIREFOX && colorScheme === "dark" ? `${url}&theme=dark` : url);
      const isReady = () => Boolean(document.getElementById("status")?.textContent);
      await page.waitForFunction(isReady, null, { timeout: problems.errors.length ? 1 : 60_000 });
    },
    hover: async (share, depth) => page.mouse.move(...(await inGraph(share, depth))),
    click: async (share, depth) => page.mouse.click(...(await inGraph(share, depth))),
    async double(share, depth) {
      const place = await inGraph(share, depth);
      if (!process.env.FIREFOX) return page.mouse.dblclick(...place);
      // Firefox counts clicks by the clock, which a busy machine would defeat.
      await page.mouse.click(...place);
      for (const type of ["click", "dblclick"])
        await page.dispatchEvent("#canvas", type, { detail: 2 });
    },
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
    async search(text) {
      await page.evaluate(() => {
        document.getElementById("search").focus();
        document.getElementById("search").select();
      });
      await (text ? page.keyboard.insertText(text) : page.keyboard.press("Backspace"));
    },
    async pattern() {
      const { x, y } = await page.evaluate(() =>
        document.getElementById("regex").getBoundingClientRect().toJSON(),
      );
      await page.mouse.click(x + 5, y + 5);
    },
    frame: async (name) => page.mouse.click(...(await page.evaluate(findFrame, name))),
    follow: (text) =>
      page.locator("#summary :is(a, summary)", { hasText: text }).first().click().then(nextFrame),
    async audit() {
      await page.evaluate(`${fs.readFileSync(require.resolve("axe-core/axe.min.js"), "utf8")};0`);
      await page.evaluate(async () => {
        const { violations, incomplete } = await globalThis.axe.run();
        // A rule that throws is only "incomplete", and would pass for a clean one.
        const failed = [...violations, ...incomplete.filter(({ error }) => error)];
        globalThis.violations = failed.map(({ id, nodes }) => `${id}: ${nodes[0]?.html}`);
      });
    },
    screenshot: (path) => page.screenshot({ path }),
    thread: (value) => page.selectOption("#thread", { value }),
    button: (name) => page.locator("button:visible", { hasText: name }).first().click(),
    titled: (title) => page.getByTitle(title).click(),
    row: (id, index) => page.locator(`#${id} tr`).nth(index).click(),
    back: () =>
      page.evaluate(
        () =>
          new Promise((resolve) => {
            addEventListener("popstate", () => resolve(), { once: true });
            history.back();
          }),
      ),
    async press(...keys) {
      for (const key of keys) await page.keyboard.press(key);
    },
  };

  await page.addInitScript(watchCanvases);
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [action, ...args] = JSON.parse(line);
    const view = await actions[action](...args)
      .then(() => page.evaluate(searchEnded))
      .then(() => page.evaluate(isSvg() ? observeSvg : observe, ROW))
      .catch((error) => void problems.errors.push(String(error)));
    const [errors, requests] = [problems.errors.splice(0), problems.requests.splice(0)];
    console.log(JSON.stringify({ ...view, errors, requests }));
  }
});
